"""Heterogeneous graph networks and graph rewriting. `rgsn.api` lists what is offered here."""

import os
from typing import TYPE_CHECKING

from rgsn import api

if TYPE_CHECKING:
    from rgsn.api import *  # noqa: F403

# Without this, DGL's first import prints to stdout and writes a file in the user's home.
os.environ.setdefault("DGLBACKEND", "pytorch")

__all__, __getattr__ = list(api.HOMES), api.find
