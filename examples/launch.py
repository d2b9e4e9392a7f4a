"""Starts the processes of an example."""

from __future__ import annotations

import socket
import subprocess
import sys
from pathlib import Path


def torchrun(ranks: int, script: str, *arguments: object) -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        f"--nproc_per_node={ranks}",
        f"--master_port={port}",
        "--monitor_interval=1",
    ]
    return subprocess.call([*launcher, str(Path(__file__).with_name(script)), *map(str, arguments)])
