"""Starts the processes of an example."""

from __future__ import annotations

import multiprocessing
import random
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import riomaster

WORKERS = 3


def run_fleet(work: Callable[[str, Path], None], url: str, folder: Path) -> int:
    """Kills and replaces a worker again and again, and returns how often."""

    def start() -> multiprocessing.Process:
        worker = multiprocessing.Process(target=work, args=(url, folder), daemon=True)
        worker.start()
        return worker

    fleet = [start() for _ in range(WORKERS)]
    kills = 0
    with riomaster.Client(url) as observer:
        while "stopped" not in observer.status():
            time.sleep(0.3)
            victim = fleet.pop(random.randrange(WORKERS))
            victim.kill()
            victim.join()
            fleet.append(start())
            kills += 1
    for worker in fleet:
        worker.join()
    return kills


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
