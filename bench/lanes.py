"""The loader's shuffle, a resume deep in a pass, and what one rank of many costs."""

from __future__ import annotations

import json
import os
import random
import statistics
import struct
import subprocess
import sys
import time
import zlib
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import riomaster
from rig import Figures, Goal, Outcome, compare, master

BATCH = 64

# What one rank of a billion records does up to its 100th batch: `python -c ONE_RANK URL RANKS`.
ONE_RANK = """
import itertools, json, pathlib, sys, time, riomaster
begun = time.perf_counter()
with riomaster.Loader(sys.argv[1], 64, ranks=int(sys.argv[2])) as loader:
    assert sum(map(len, itertools.islice(loader, 100))) == 6400
    state = loader.state_dict()["checkpoint"]
peak = pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
seconds = time.perf_counter() - begun
print(json.dumps({"seconds": seconds, "memory_mb": int(peak) / 1024, "state_bytes": len(state)}))
"""


def class_mix(classes: int, records: int, record_bytes: int, chunk_records: int) -> Figures:
    """The classes in a batch from files sorted by class, over those after a full shuffle."""
    labels = [number * classes // records for number in range(records)]
    with riomaster.Writer("sorted.rio", chunk_records=chunk_records, chunk_bytes=1 << 28) as writer:
        for label in labels:
            writer.write(b"%04d" % label + bytes(record_bytes - 4))
    with riomaster.Loader(files="sorted.rio", batch_size=BATCH, shuffle=True) as loader:
        ours = statistics.mean(
            len({r[:4] for r in batch}) for batch in islice(loader, records // BATCH)
        )
    full = statistics.mean(len(set(random.sample(labels, BATCH))) for _ in range(2000))
    return {"classes": ours, "of a full shuffle": ours / full}


def billion_records() -> str:
    """A million chunks of a thousand one-byte records, in 100 files."""
    body = zlib.compress((struct.pack("<I", 1) + b"x") * 1000, wbits=31)
    chunk = b"\x04\x03\x02\x01" + struct.pack("<4I", zlib.crc32(body), 2, len(body), 1000) + body
    Path("billion").mkdir()
    for i in range(100):
        Path(f"billion/{i}.rio").write_bytes(chunk * 10_000)
    return "billion"


def state_after(data: str, steps: int, resizes: int = 0) -> dict[str, Any]:
    with riomaster.Loader(files=data, batch_size=BATCH, shuffle=True) as loader:
        loader.skip(steps)
        state = loader.state_dict()
    for ranks in islice(cycle([7, 11, 13, 8]), resizes):
        with riomaster.Loader(files=data, batch_size=BATCH, shuffle=True, ranks=ranks) as loader:
            loader.load_state_dict(state)
            loader.skip(steps)
            state = loader.state_dict()
    return state


def first_batch(data: str, state: dict[str, Any]) -> Figures:
    begun = time.perf_counter()
    with riomaster.Loader(files=data, batch_size=BATCH, shuffle=True) as loader:
        loader.load_state_dict(state)
        next(iter(loader))
        return {"seconds": time.perf_counter() - begun}


def one_rank(data: str, ranks: int) -> Figures:
    with master(data, "--shuffle", pin=False) as server:

        def busy_seconds() -> float:
            threads = Path(f"/proc/{server.process.pid}/task").glob("*/schedstat")
            return sum(int(path.read_text().split()[0]) for path in threads) / 1e9

        before = busy_seconds()
        command = [sys.executable, "-c", ONE_RANK, f"127.0.0.1:{server.port}", str(ranks)]
        figures: Figures = json.loads(subprocess.check_output(command))
        return figures | {"master's seconds": busy_seconds() - before}


def run() -> Outcome:
    os.environ["XDG_CACHE_HOME"] = os.getcwd()
    figures = {
        f"{classes} classes, {name}": class_mix(classes, *shape)
        for classes in (10, 100, 1000)
        for name, shape in (
            ("chunks of 10 records", (20_000, 100, 10)),
            ("chunks of 4 MB", (200_000, 4000, 1000)),
        )
    }
    worst = min(row["of a full shuffle"] for row in figures.values())
    data = billion_records()
    figures |= compare(
        {
            "first batch at step 1": partial(first_batch, data, state_after(data, 1)),
            "first batch at step 15,000,000": partial(
                first_batch, data, state_after(data, 15_000_000)
            ),
            "first batch after 600 resizes": partial(
                first_batch, data, state_after(data, 1000, 600)
            ),
            **{f"one rank of {ranks}": partial(one_rank, data, ranks) for ranks in (8, 256, 8192)},
        }
    )
    few, many = figures["one rank of 8"], figures["one rank of 8192"]
    resume = (
        figures["first batch at step 15,000,000"]["seconds"]
        / figures["first batch at step 1"]["seconds"]
    )
    return figures, [
        Goal("classes in a batch / a full shuffle's, at worst", worst, 0.9),
        Goal("a deep resume / an early one", resume, at_most=1.5),
        Goal(
            "seconds of a resume after 600 resizes",
            figures["first batch after 600 resizes"]["seconds"],
            at_most=1,
        ),
        *(
            Goal(f"one rank of 8,192 / of 8: {key}", many[key] / few[key], at_most=2)
            for key in ("seconds", "memory_mb", "master's seconds")
        ),
        Goal("bytes of a state at 8,192 ranks", many["state_bytes"], at_most=1023),
    ]
