"""What `import rgsn` offers."""

from rgsn.data import load_dataset
from rgsn.graph import Dataset, DeviceGraph
from rgsn.settings import Settings
from rgsn.train.checkpoint import load_checkpoint
from rgsn.train.loop import fit
from rgsn.train.run import run

__all__ = ["Dataset", "DeviceGraph", "Settings", "fit", "load_checkpoint", "load_dataset", "run"]
