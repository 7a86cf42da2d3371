"""Installs what pip cannot choose for itself: torch's build for this machine, and DGL.

Only the standard library is used here, since it runs before anything else is installed.
"""

import shlex
import sys

COMMAND = f"{shlex.quote(sys.executable)} -m rgsn.install"
