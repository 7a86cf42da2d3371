"""What is predicted. Each task is one file, and `Task` says what it must provide."""

from rgsn.tasks.base import SPLITS, Task
from rgsn.tasks.classification import Classification
from rgsn.tasks.links import LinkRanking, LinkValues
from rgsn.tasks.multilabel import MultiLabel
from rgsn.tasks.regression import Regression

__all__ = [
    "SPLITS",
    "Classification",
    "LinkRanking",
    "LinkValues",
    "MultiLabel",
    "Regression",
    "Task",
]
