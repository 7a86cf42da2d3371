"""What is predicted. Each task is one file, and `Task` says what it must provide."""

from rgsn.tasks.base import SPLITS, Task
from rgsn.tasks.classification import Classification
from rgsn.tasks.multilabel import MultiLabel

__all__ = ["SPLITS", "Classification", "MultiLabel", "Task"]
