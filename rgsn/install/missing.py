"""Makes `import dgl` say how to install DGL, on the Pythons where pip could not."""

import sys
from importlib.util import find_spec

from rgsn.errors import RgsnError
from rgsn.install import COMMAND


class MissingDGLError(RgsnError, ModuleNotFoundError):
    """DGL is not installed."""


class _LastFinder:
    """Python asks this finder only for modules that all the others have failed to find."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "dgl":
            raise MissingDGLError(
                "DGL is not installed: pip has no working wheel of it past Python 3.11. "
                f"Run this once:\n  {COMMAND}"
            )


def explain_missing_dgl() -> None:
    """Changes nothing where DGL is installed."""
    if "dgl" not in sys.modules and find_spec("dgl") is None:
        sys.meta_path.append(_LastFinder())
