"""What `import rgsn` offers."""

from rgsn.data import load_dataset
from rgsn.graph import Dataset
from rgsn.settings import Settings
from rgsn.train.build import build_graph
from rgsn.train.checkpoint import load_checkpoint
from rgsn.train.loop import fit
from rgsn.train.run import run

__all__ = ["Dataset", "Settings", "build_graph", "fit", "load_checkpoint", "load_dataset", "run"]
