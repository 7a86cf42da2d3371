"""Imported by the process that `tests.processes` forks from, to pay once for each slow start."""

import gc
import os

# OpenMP's threads do not survive a fork.
os.environ |= {"NUMBA_THREADING_LAYER": "workqueue", "OMP_NUM_THREADS": "1"}
os.environ |= {"MKL_NUM_THREADS": "1", "WANDB_ERROR_REPORTING": "false"}

import lightgbm  # noqa: F401
import pytest  # noqa: F401
import torch
import torch._dynamo
import wandb  # noqa: F401

import rgsn
import rgsn.cli.commands.table
import rgsn.cli.commands.train
from tests.graphs import random_dataset, small_settings

rgsn.fit(random_dataset(dtype=torch.float32), small_settings(ft=True, flag=True, dropout=0.5))
gc.freeze()  # or each child's first collection would copy every page
gc.set_threshold(100_000)
