"""The peers that Debian lacks, from conda-forge."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path

from rig import BUILD

PEERS = Path(os.environ.get("RIOMASTER_BENCH_PEERS", BUILD / "peers"))
_PACKAGES = [
    "python=3.11",
    "pytorch-cpu=2",
    "datasets=5",
    "zstandard",
    "webdataset",
    "torchdata",
    "tokenizers",
    "pillow",
    "minio-server",
]


def has_peers(suite: str) -> bool:
    """Installs them if it can, and otherwise says that the suite is left out."""
    if not PEERS.exists() and shutil.which("micromamba"):
        command = ["micromamba", "create", "-yqp", str(PEERS), "-c", "conda-forge", *_PACKAGES]
        subprocess.check_call(command, stdout=sys.stderr)
    if not PEERS.exists():
        print(f"The suite `{suite}` is left out: its peers are installed with micromamba\n")
    return PEERS.exists()
