"""A mix of ten sources beside the same files as one dataset, and a resume far into a mix.

Each run of the first kind is a process of its own: `mix.py FOLDER one|mix`.
"""

from __future__ import annotations

import json
import os
import random
import shutil
import subprocess
import sys
import time
from functools import partial
from itertools import islice
from pathlib import Path

import riomaster
from rig import Figures, Goal, Outcome, compare

BATCH, SOURCES = 64, 10
SOURCE_BYTES = 200 << 20  # Together, far more than a loader may hold.
RECORD_BYTES = {"4 KB": 4000, "110 KB": 110_000}


def write(folder: Path, size: int) -> None:
    folder.mkdir()
    for source in range(SOURCES):
        with riomaster.Writer(folder / f"{source}.rio", compressor="none") as writer:
            for _ in range(SOURCE_BYTES // size):
                writer.write(random.randbytes(size))


def mix_of(folder: Path, ranks: int = 1, favourite: int = 1) -> riomaster.Loader:
    files = {path.stem: path for path in folder.iterdir()}
    weights = {name: 1 + int(name) for name in files} | {"0": favourite}
    return riomaster.Loader(
        files=files, weights=weights, batch_size=BATCH, shuffle=True, ranks=ranks
    )


def measure(folder: Path, kind: str) -> Figures:
    """From the first batch to the end of one pass over all files, or as many steps."""
    one = riomaster.Loader(files=folder, batch_size=BATCH, shuffle=True)
    steps = len(one) - 1
    batches = iter(one if kind == "one" else mix_of(folder))
    next(batches)
    begun = time.perf_counter()
    records = sum(map(len, islice(batches, steps)))
    rate = records / (time.perf_counter() - begun)
    peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    return {"rate": rate, "memory_mb": int(peak) / 1024}


def in_process(folder: Path, kind: str) -> Figures:
    figures: Figures = json.loads(subprocess.check_output([sys.executable, __file__, folder, kind]))
    return figures


def first_batch(folder: Path, records: int) -> Figures:
    """Saved on 4 ranks, and resumed on 3 with another weight."""
    with mix_of(folder, ranks=4) as loader:
        loader.skip(-(-records // (4 * BATCH)))
        state = loader.state_dict()
    begun = time.perf_counter()
    with mix_of(folder, ranks=3, favourite=5) as loader:
        loader.load_state_dict(state)
        next(iter(loader))
        return {"seconds": time.perf_counter() - begun, "state_bytes": len(state["checkpoint"])}


def run() -> Outcome:
    os.environ["XDG_CACHE_HOME"] = os.getcwd()
    figures: dict[str, Figures] = {}
    goals = []
    for name, size in RECORD_BYTES.items():
        write(folder := Path("sources"), size)
        one, mix = f"{name}, one dataset", f"{name}, a mix of ten"
        runs = {one: partial(in_process, folder, "one"), mix: partial(in_process, folder, "mix")}
        early, late = f"{name}, resume after 10^3", f"{name}, resume after 10^9"
        resumes = {
            early: partial(first_batch, folder, 10**3),
            late: partial(first_batch, folder, 10**9),
        }
        figures |= compare(runs, rounds=7) | compare(resumes, rounds=15)
        shutil.rmtree(folder)
        rate = figures[mix]["rate"] / figures[one]["rate"]
        resume = figures[late]["seconds"] / figures[early]["seconds"]
        goals += [
            Goal(f"{name}: a mix / one dataset", rate, 0.9),
            Goal(f"{name}: MiB of the mix's process", figures[mix]["memory_mb"], at_most=512),
            Goal(f"{name}: a resume after 10^9 records / after 10^3", resume, at_most=1),
        ]
    return figures, goals


if __name__ == "__main__":
    print(json.dumps(measure(Path(sys.argv[1]), sys.argv[2])))
