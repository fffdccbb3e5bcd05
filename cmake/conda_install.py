"""Usage: conda_install.py PREFIX SPEC...

Installs packages of conda-forge into the folder PREFIX. It needs no conda, only py-rattler, and writes the
unpacked packages, with their licences, to PREFIX/pkgs.
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def install(prefix: Path, specs: list[str]) -> None:
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, cache_dir=prefix / "pkgs", show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]).resolve(), sys.argv[2:]))
    # rattler's threads outlive the call, and can crash an interpreter that is shutting down.
    os._exit(0)
