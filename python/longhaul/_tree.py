"""Where the installed tree is: the folder that holds bin/, lib/ and include/."""

import os
from pathlib import Path


def root() -> Path:
    """Return $LONGHAUL_ROOT if that is set, and otherwise this package's own folder."""
    return Path(os.environ.get("LONGHAUL_ROOT") or Path(__file__).parent).resolve()
