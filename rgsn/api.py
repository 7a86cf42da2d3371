"""What `import rgsn` offers. Each name is imported when it is first used."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rgsn.data import from_dgl as from_dgl
    from rgsn.data import from_pyg as from_pyg
    from rgsn.data import from_tables as from_tables
    from rgsn.data import load_dataset as load_dataset
    from rgsn.dataset import Dataset as Dataset
    from rgsn.paths.recipe import auto_settings as auto_settings
    from rgsn.paths.recipe import plus_settings as plus_settings
    from rgsn.predictor.live import Live as Live
    from rgsn.predictor.predictor import Predictor as Predictor
    from rgsn.runs.checkpoint import load_checkpoint as load_checkpoint
    from rgsn.runs.run import run as run
    from rgsn.settings import Settings as Settings
    from rgsn.train.build import build_graph as build_graph
    from rgsn.train.fit import fit as fit

HOMES = {
    "Dataset": "dataset",
    "Live": "predictor.live",
    "Predictor": "predictor.predictor",
    "Settings": "settings",
    "auto_settings": "paths.recipe",
    "build_graph": "train.build",
    "fit": "train.fit",
    "from_dgl": "data",
    "from_pyg": "data",
    "from_tables": "data",
    "load_checkpoint": "runs.checkpoint",
    "load_dataset": "data",
    "plus_settings": "paths.recipe",
    "run": "runs.run",
}
