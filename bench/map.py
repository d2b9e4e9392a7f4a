"""riomaster.map beside a bare Pool and datasets.map, its sharing, its lost work and its memory."""

from __future__ import annotations

import json
import multiprocessing
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import riomaster
from corpus import documents, write_jsonl
from peer_environment import PEERS, has_peers
from rig import Figures, Goal, Outcome, compare

FILES, DOCUMENTS = 8, 20_000  # 400 MB in all.
SLOW_WORKERS, SLOW_RECORDS, SLOW_SECONDS = 16, 6400, 0.05
KILLS_AT = (0.2, 0.45, 0.85)


def count_words(row: dict[str, Any]) -> dict[str, Any]:
    return {
        "id": row["id"],
        "words": row["text"].count(" ") + 1,
        "start": row["text"][:200].upper(),
    }


def light(line: bytes) -> dict[str, Any]:
    return count_words(json.loads(line))


def slow(line: bytes) -> int:
    time.sleep(SLOW_SECONDS)
    with open("calls", "ab") as calls:
        calls.write(b".")
    return len(line)


def one_file(path: Path) -> None:
    with open(path, "rb") as lines, open(Path("out", path.name), "w") as output:
        for line in lines:
            output.write(json.dumps(light(line)) + "\n")


def bytes_read() -> int:
    """By this process, and by the children that it has waited for."""
    return int(Path("/proc/self/io").read_text().split()[1])


def work(who: str, folder: str) -> None:
    """In a process of its own, whose imports do not count."""
    paths = sorted(Path(folder).iterdir())
    if who == "datasets":
        import datasets
    began, read = time.perf_counter(), bytes_read()
    if who == "pool":
        Path("out").mkdir()
        with multiprocessing.Pool(2) as pool:
            pool.map(one_file, paths, 1)
    elif who == "datasets":
        rows = datasets.load_dataset(
            "json", data_files=[*map(str, paths)], split="train", num_proc=2
        )
        rows.map(count_words, num_proc=2, remove_columns=["url", "text"]).to_json(
            "out/all.jsonl", num_proc=2
        )
    elif who == "slow":
        riomaster.map(slow, files=folder, output="out", workers=SLOW_WORKERS)
    else:
        riomaster.map(light, files=folder, output="out", workers=2)
    figures = {"seconds": time.perf_counter() - began, "read_mb": (bytes_read() - read) / 1e6}
    figures["largest_child_mb"] = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    print(json.dumps(figures))


def start(
    python: Path | str, who: str, folder: str, afresh: bool = True
) -> subprocess.Popen[bytes]:
    if afresh:
        for name in ("out", "cache"):
            shutil.rmtree(name, ignore_errors=True)
        Path("calls").write_bytes(b"")
        os.sync()  # Or our syncs would pay for what the last contender has written.
    cache = os.path.abspath("cache")
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": cache, "XDG_CACHE_HOME": cache}
    return subprocess.Popen(
        [python, __file__, who, folder],
        env=os.environ | offline,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def measure(python: Path | str, who: str, folder: str, afresh: bool = True) -> Figures:
    with start(python, who, folder, afresh) as process:
        assert process.stdout
        figures: Figures = json.loads(process.stdout.read())
    return figures


def lost_seconds() -> float:
    for share in KILLS_AT:
        with start(sys.executable, "slow", "slow", afresh=share == KILLS_AT[0]) as process:
            while os.path.getsize("calls") < SLOW_RECORDS * share:
                time.sleep(0.01)
            os.killpg(process.pid, signal.SIGKILL)
    measure(sys.executable, "slow", "slow", afresh=False)
    return (os.path.getsize("calls") - SLOW_RECORDS) * SLOW_SECONDS / SLOW_WORKERS / len(KILLS_AT)


def run() -> Outcome:
    for folder in ("light", "tenfold", "slow"):
        Path(folder).mkdir()
    for file in range(FILES):
        write_jsonl(Path(f"light/{file}.jsonl"), documents(DOCUMENTS, file))
        for copy in range(10):
            shutil.copy(f"light/{file}.jsonl", f"tenfold/{file}-{copy}.jsonl")
    write_jsonl(Path("slow/0.jsonl"), documents(SLOW_RECORDS))
    os.sync()
    python = PEERS / "bin/python" if (peers := has_peers("map")) else sys.executable
    figures = compare(
        {who: partial(measure, python, who, "light") for who in ("riomaster", "pool")}, rounds=9
    )
    if peers:  # Apart, since its large cache on disk slows whoever comes next.
        figures |= compare({"datasets": partial(measure, python, "datasets", "light")}, rounds=3)
    others = list(figures)[1:]
    figures["ten times the input"] = tenfold = measure(python, "riomaster", "tenfold")
    figures["its rerun"] = measure(python, "riomaster", "tenfold", afresh=False)
    figures["50 ms a record"] = measure(sys.executable, "slow", "slow")
    ours, perfect = figures["riomaster"], SLOW_RECORDS * SLOW_SECONDS / SLOW_WORKERS
    speeds = {who: figures[who]["seconds"] / ours["seconds"] for who in others}
    return figures, [
        *(
            Goal(f"Speed / {who}", speeds[who], at_least=0.8 if who == "pool" else 1)
            for who in speeds
        ),
        Goal(
            "16 workers / perfect sharing",
            perfect / figures["50 ms a record"]["seconds"],
            at_least=0.9,
        ),
        Goal("Seconds that a worker does again after SIGKILL", lost_seconds(), at_most=10),
        Goal(
            "Memory at ten times the input / at once",
            tenfold["largest_child_mb"] / ours["largest_child_mb"],
            at_most=1.1,
        ),
        Goal("MB that a rerun reads, of 4,000", figures["its rerun"]["read_mb"], at_most=10),
    ]


if __name__ == "__main__":
    work(*sys.argv[1:])
