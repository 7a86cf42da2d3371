"""Heterogeneous graph networks and graph rewriting. `rgsn.api` lists what is offered here."""

import os
from typing import TYPE_CHECKING

from rgsn import api, lazy
from rgsn.install import missing

if TYPE_CHECKING:
    from rgsn.api import *  # noqa: F403

# Without this, DGL's first import prints to stdout and writes a file in the user's home.
os.environ.setdefault("DGLBACKEND", "pytorch")
missing.explain_missing_dgl()

__all__, __getattr__ = list(api.HOMES), lazy.on_first_use(__name__, api.HOMES)
