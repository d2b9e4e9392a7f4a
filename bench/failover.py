"""Dispatch on one etcd member, and the time from a leader's end to the next one's first reply."""

from __future__ import annotations

import itertools
import signal
import time
from functools import partial

from rig import (
    Figures,
    Goal,
    Outcome,
    compare,
    free_port,
    master,
    running,
    scratch,
    small_chunks,
    wait_until,
)

_jobs = itertools.count()


def job_flags(port: int) -> list[str]:
    return ["--chunk_per_task=1", f"--endpoints=127.0.0.1:{port}", f"--job_id={next(_jobs)}"]


def dispatch(port: int, tasks: int) -> Figures:
    with master(small_chunks(tasks), *job_flags(port), pin=False) as server:
        return server.load()


def take_over(port: int, how: signal.Signals) -> Figures:
    data, flags = small_chunks(10**6), job_flags(port)
    with master(data, *flags, pin=False) as first, master(data, *flags, pin=False) as second:
        first.load("--time=500ms")
        begun = time.perf_counter()
        first.process.send_signal(how)
        wait_until(lambda: second.fetch("/v1/GetTask", {}))
        return {"seconds": time.perf_counter() - begun}


def run() -> Outcome:
    port = free_port()
    url, peer = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{free_port()}"
    command = [
        "etcd",
        f"--listen-client-urls={url}",
        f"--advertise-client-urls={url}",
        f"--listen-peer-urls={peer}",
    ]
    command += [f"--initial-advertise-peer-urls={peer}", f"--initial-cluster=default={peer}"]
    with scratch() as folder, running([*command, f"--data-dir={folder}"], port) as etcd:
        wait_until(lambda: etcd.fetch("/v3/kv/range", {"key": "a2V5"}))
        figures = compare(
            {
                "etcd, sequential puts": partial(etcd.load, "--kind=etcd", "--connections=1"),
                "10,000 tasks": partial(dispatch, port, 10**4),
                "1M tasks": partial(dispatch, port, 10**6),
                "failover after SIGKILL": partial(take_over, port, signal.SIGKILL),
                "failover after SIGTERM": partial(take_over, port, signal.SIGTERM),
            }
        )
    rate = figures["1M tasks"]["rate"]
    return figures, [
        Goal(
            "dispatch on etcd / its sequential puts",
            rate / figures["etcd, sequential puts"]["rate"],
            10,
        ),
        Goal("dispatch on etcd, 1M / 10,000 tasks", rate / figures["10,000 tasks"]["rate"], 0.95),
        Goal(
            "failover after SIGKILL with --ttl 5, s",
            figures["failover after SIGKILL"]["seconds"],
            at_most=7,
        ),
        Goal("failover after SIGTERM, s", figures["failover after SIGTERM"]["seconds"], at_most=1),
    ]
