"""What `import rgsn` offers."""

from rgsn.data import from_dgl, from_tables, load_dataset
from rgsn.graph import Dataset
from rgsn.settings import Settings
from rgsn.train.build import build_graph
from rgsn.train.checkpoint import load_checkpoint
from rgsn.train.loop import fit
from rgsn.train.plus import plus_settings
from rgsn.train.run import run
from rgsn.trained.live import Live
from rgsn.trained.predictor import Predictor

__all__ = [
    "Dataset",
    "Live",
    "Predictor",
    "Settings",
    "build_graph",
    "fit",
    "from_dgl",
    "from_tables",
    "load_checkpoint",
    "load_dataset",
    "plus_settings",
    "run",
]
