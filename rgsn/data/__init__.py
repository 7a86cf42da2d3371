"""Published data sets and generated stand-ins, by name; and users' own graphs."""

from typing import TYPE_CHECKING

from rgsn import lazy

if TYPE_CHECKING:
    from rgsn.data.catalogue import NAMES as NAMES
    from rgsn.data.catalogue import load_dataset as load_dataset
    from rgsn.data.catalogue import pending_download as pending_download
    from rgsn.data.own import from_dgl as from_dgl
    from rgsn.data.own import from_pyg as from_pyg
    from rgsn.data.own import from_tables as from_tables

HOMES = {
    "NAMES": "catalogue",
    "load_dataset": "catalogue",
    "pending_download": "catalogue",
    "from_dgl": "own",
    "from_pyg": "own",
    "from_tables": "own",
}
__all__, __getattr__ = list(HOMES), lazy.on_first_use(__name__, HOMES)
