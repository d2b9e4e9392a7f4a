"""Many chunks, many trainers, and a status page that is being watched."""

from __future__ import annotations

import resource
import threading
import time
from functools import partial

from rig import Figures, Goal, Outcome, Server, compare, master, scratch, small_chunks

FLEET = ("--connections=10000", "--heartbeats", "--warm_up=2s", "--time=4s")


def dispatch(chunks: int) -> Figures:
    with master(small_chunks(chunks)) as server:
        return server.load()


def pauses() -> Figures:
    """Long and fast enough for several passes and many snapshots."""
    with scratch() as state, master(small_chunks(10**7), "--state_dir", state) as server:
        figures = server.load("--connections=16", "--max_tasks=64", "--time=9s")
        assert b'"pass":0' not in server.fetch("/v1/Status")
        return figures


def watch(server: Server, done: threading.Event) -> None:
    """The page asks every two seconds. A scrape is usually rarer."""
    while not done.wait(1):
        server.fetch("/overview")
        done.wait(1)
        server.fetch("/metrics")


def fleet(*flags: str, watched: bool = False) -> Figures:
    with master(small_chunks(10**6), "--chunk_per_task=1") as server:
        before = server.peak_bytes()
        done = threading.Event()
        watcher = threading.Thread(target=watch, args=(server, done))
        if not watched:
            done.set()
        watcher.start()
        figures = server.load(*FLEET, *flags)
        done.set()
        watcher.join()
        figures["kib_per_trainer"] = (server.peak_bytes() - before) / 1024 / 10000
        if watched:
            begun = time.perf_counter()
            for path in ("/overview", "/metrics") * 20:
                server.fetch(path)
            figures["page_and_scrape_ms"] = (time.perf_counter() - begun) * 1000 / 20
        return figures


def run() -> Outcome:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    figures = compare(
        {
            "1M chunks": partial(dispatch, 10**6),
            "10M chunks": partial(dispatch, 10**7),
            "10M chunks, durable, 64 tasks per request": pauses,
        }
    )
    figures |= compare(
        {
            "10,000 trainers, flat out": fleet,
            "10,000 trainers, flat out, watched": partial(fleet, watched=True),
        }
    )
    peaks = {"their peak": "10,000 trainers, flat out", "the peak of 64": "1M chunks"}
    figures |= compare(
        {
            f"10,000 trainers, half {name}": partial(
                fleet, f"--rate={figures[peak]['rate'] / 2:.0f}"
            )
            for name, peak in peaks.items()
        }
    )
    paced = figures["10,000 trainers, half their peak"]
    watched = figures["10,000 trainers, flat out, watched"]
    return figures, [
        Goal(
            "dispatch, 10M / 1M chunks",
            figures["10M chunks"]["rate"] / figures["1M chunks"]["rate"],
            0.95,
        ),
        Goal(
            "longest wait across snapshots and passes, ms",
            figures["10M chunks, durable, 64 tasks per request"]["max_ms"],
            at_most=50,
        ),
        Goal("10,000 trainers: errors", paced["errors"], at_most=0),
        Goal("10,000 trainers: KiB each", paced["kib_per_trainer"], at_most=16),
        *(
            Goal(f"{row}: p99, ms", figures[row]["p99_ms"], at_most=10)
            for row in figures
            if "half" in row
        ),
        Goal(
            "dispatch, watched / not",
            watched["rate"] / figures["10,000 trainers, flat out"]["rate"],
            0.95,
        ),
        Goal(
            "time that a page and a scrape take, %",
            watched["page_and_scrape_ms"] / 2000 * 100,
            at_most=5,
        ),
    ]
