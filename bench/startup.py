"""The time and memory that a master needs before it serves. Files are in the page cache."""

from __future__ import annotations

import shutil
import subprocess
import time
from functools import partial
from pathlib import Path

from rig import Figures, Goal, Outcome, compare, kib_records, master, program, scratch, small_chunks


def start(data: str, *flags: object) -> Figures:
    with master(data, *flags, pin=False) as server:
        return {
            "seconds": server.start_seconds,
            "memory_mb": server.peak_bytes() / 2**20,
            "read_mb": server.proc("io", "rchar") / 2**20,
        }


def one_read_per_header(data: str) -> Figures:
    begun = time.perf_counter()
    subprocess.check_output(program("bench_baseline", "headers", *Path(data).iterdir()))
    return {"seconds": time.perf_counter() - begun}


def durable_start(data: str, state: str | None) -> Figures:
    """On a copy of `state`, without its index cache, or on none."""
    with scratch() as folder:
        if state:
            shutil.copytree(
                state, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("index")
            )
        return start(data, "--chunk_per_task=1", "--shuffle", "--state_dir", folder)


def run() -> Outcome:
    million = small_chunks(10**6)
    with scratch() as state:
        with master(million, "--chunk_per_task=1", "--shuffle", "--state_dir", state) as server:
            server.load("--max_tasks=16")
        figures = compare(
            {
                "one read per header, 1M chunks": partial(one_read_per_header, million),
                "10 chunks": partial(start, small_chunks(10)),
                "1M chunks": partial(start, million),
                "10M chunks": partial(start, small_chunks(10**7)),
                "200 MB in chunks of 1 MiB": partial(start, kib_records("none")),
                "100,000 files": partial(start, small_chunks(10**5, files=10**5)),
                "1M tasks, first durable start": partial(durable_start, million, None),
                "1M tasks, restart after a kill": partial(durable_start, million, state),
            }
        )
    seconds = {name: row["seconds"] for name, row in figures.items()}
    grown = {
        name: figures[name]["memory_mb"] - figures["10 chunks"]["memory_mb"]
        for name in ("1M chunks", "10M chunks")
    }
    return figures, [
        Goal(
            "one read per header / start-up",
            seconds["one read per header, 1M chunks"] / seconds["1M chunks"],
            3,
        ),
        Goal("bytes of memory per chunk", grown["1M chunks"] * 2**20 / 10**6, at_most=24),
        Goal("start-up, 10M / 1M chunks", seconds["10M chunks"] / seconds["1M chunks"], at_most=10),
        Goal(
            "memory, 10M / 1M chunks",
            figures["10M chunks"]["memory_mb"] / figures["1M chunks"]["memory_mb"],
            at_most=10,
        ),
        Goal(
            "restart / first start",
            seconds["1M tasks, restart after a kill"] / seconds["1M tasks, first durable start"],
            at_most=2,
        ),
    ]
