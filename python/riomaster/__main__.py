"""Starts the programs. They lie inside the package, where they find the wheel's libraries."""

import os
import sys
from functools import partial
from pathlib import Path


def _become(name: str) -> None:
    os.execv(Path(__file__).parent / "bin" / name, [name, *sys.argv[1:]])


riomaster = partial(_become, "riomaster")
master = partial(_become, "master")
trainer = partial(_become, "trainer")
recordio = partial(_become, "recordio")

if __name__ == "__main__":
    riomaster()
