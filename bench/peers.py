"""Dispatch at 64 connections, beside a fixed-reply server, Redis Streams and beanstalkd."""

from __future__ import annotations

import csv
import json
import os
import socket
import subprocess
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from rig import (
    LOAD_CORE,
    ROUNDS,
    SERVER_CORE,
    Figures,
    Goal,
    Outcome,
    Server,
    compare,
    free_port,
    master,
    pinned,
    program,
    running,
    scratch,
    small_chunks,
    wait_until,
)

TASKS = 1_000_000
OUTSIDE_READS = 80_000
Run = Callable[[], Figures]


def send_all(port: int, commands: bytes, replies: int) -> None:
    """Pipelines the commands, and waits for so many lines in reply."""
    with socket.create_connection(("127.0.0.1", port)) as peer:
        sender = threading.Thread(target=peer.sendall, args=(commands,))
        sender.start()
        while replies > 0:
            if not (data := peer.recv(1 << 20)):
                raise ConnectionError("the peer has gone")
            replies -= data.count(b"\n")
        sender.join()


def burst(server: Server, *flags: str) -> Figures:
    return server.load("--warm_up=100ms", "--time=600ms", *flags)


def wrk(server: Server) -> Figures:
    """GetTask alone, so the leases pile up."""
    Path("post.lua").write_text("""wrk.method, wrk.body = "POST", '{"trainer":"outside"}'""")
    url = f"http://127.0.0.1:{server.port}/v1/GetTask"
    command = ["wrk", "-t1", "-c64", "-d1s", "-spost.lua", url]
    output = subprocess.check_output(pinned(LOAD_CORE, command), text=True)
    assert "Non-2xx" not in output, output
    return {"rate": float(output.split("Requests/sec:")[1].split()[0])}


def redis_benchmark(port: int, refill: Callable[[int], None]) -> Figures:
    """XREADGROUP alone."""
    command = ["redis-benchmark", "-h", "127.0.0.1", "-p", str(port), "-c", "64", "--csv"]
    read = "XREADGROUP GROUP g outside COUNT 1 STREAMS tasks >"
    command += ["-n", str(OUTSIDE_READS), *read.split()]
    output = subprocess.check_output(pinned(LOAD_CORE, command), text=True)
    send_all(port, b"XGROUP DELCONSUMER tasks g outside\r\n", 1)
    refill(OUTSIDE_READS)
    return {"rate": float(next(csv.DictReader(output.splitlines()))["rps"])}


def ours(durable: bool, load: Callable[[Server], Figures] = burst) -> Figures:
    with (
        scratch() as state,
        master(
            small_chunks(TASKS), "--chunk_per_task=1", *(["--state_dir", state] if durable else [])
        ) as server,
    ):
        return load(server)


def start(stack: ExitStack, command: list[str], port: int) -> Server:
    return stack.enter_context(running(pinned(SERVER_CORE, command), port))


def queue(server: Server, kind: str, refill: Callable[[int], None]) -> Run:
    def run() -> Figures:
        figures = burst(server, f"--kind={kind}")
        refill(round(figures["rate"] * 0.7))
        return figures

    return run


def redis(stack: ExitStack, task: bytes, durable: bool) -> tuple[Run, Run]:
    """Under the load generator, and under redis-benchmark."""
    port, folder = free_port(), stack.enter_context(scratch())
    command = [
        "redis-server",
        "--bind",
        "127.0.0.1",
        "--port",
        str(port),
        "--dir",
        folder,
        "--save",
        "",
    ]
    # Rewriting its log in the background would take its core.
    command += [
        "--appendonly",
        "yes" if durable else "no",
        "--appendfsync",
        "always",
        "--auto-aof-rewrite-percentage",
        "0",
    ]
    server = start(stack, command, port)
    add = b"*5\r\n$4\r\nXADD\r\n$5\r\ntasks\r\n$1\r\n*\r\n$1\r\nt\r\n$%d\r\n%s\r\n" % (
        len(task),
        task,
    )
    send_all(port, add * TASKS + b"XGROUP CREATE tasks g 0\r\n", 2 * TASKS + 1)

    def refill(tasks: int) -> None:
        send_all(port, add * tasks + b"XTRIM tasks MAXLEN %d\r\n" % (TASKS + 1000), 2 * tasks + 1)

    return queue(server, "redis", refill), partial(redis_benchmark, port, refill)


def beanstalkd(stack: ExitStack, task: bytes, durable: bool) -> Run:
    port, folder = free_port(), stack.enter_context(scratch())
    command = [
        "beanstalkd",
        "-l",
        "127.0.0.1",
        "-p",
        str(port),
        *(["-b", folder] if durable else []),
    ]

    def refill(tasks: int) -> None:
        send_all(port, b"put 0 0 1200 %d\r\n%s\r\n" % (len(task), task) * tasks, tasks)

    server = start(stack, [*command, "-F"], port)
    refill(TASKS)
    if durable:  # Filling it with a sync for each task would take minutes.
        server.process.kill()
        server.process.wait()
        server = start(stack, [*command, "-f0"], port)
        wait_until(lambda: send_all(port, b"use default\r\n", 1))
    return queue(server, "beanstalkd", refill)


def run() -> Outcome:
    with master(small_chunks(TASKS), "--chunk_per_task=1") as server:
        reply = server.fetch("/v1/GetTask", {}).decode()
    # The queues' own ids stand for the lease.
    fields = {key: json.loads(reply)["tasks"][0][key] for key in ("id", "skip", "records", "spans")}
    task = json.dumps(fields, separators=(",", ":")).encode()
    with ExitStack() as stack:
        port = free_port()
        in_memory, durable = redis(stack, task, False), redis(stack, task, True)
        contenders: dict[str, Run] = {
            "fixed reply": partial(
                burst, start(stack, program("bench_baseline", "floor", port, reply), port)
            ),
            "riomaster": partial(ours, False),
            "Redis": in_memory[0],
            "beanstalkd": beanstalkd(stack, task, False),
            "riomaster, durable": partial(ours, True),
            "Redis, durable": durable[0],
            "beanstalkd, durable": beanstalkd(stack, task, True),
            "riomaster, 64 tasks per request": partial(
                ours, False, lambda server: burst(server, "--max_tasks=64")
            ),
            "wrk": partial(ours, False, wrk),
            "redis-benchmark": in_memory[1],
            "wrk, durable": partial(ours, True, wrk),
            "redis-benchmark, durable": durable[1],
        }
        os.sync()
        figures = compare(contenders, 3 * ROUNDS)

    def ratio(ours: str, theirs: str, goal: float) -> Goal:
        return Goal(f"{ours} / {theirs}", figures[ours]["rate"] / figures[theirs]["rate"], goal)

    return figures, [
        ratio("riomaster", "fixed reply", 0.85),
        ratio("riomaster", "Redis", 2.5),
        ratio("riomaster", "beanstalkd", 3),
        ratio("riomaster, durable", "riomaster", 0.6),
        ratio("riomaster, durable", "Redis, durable", 2),
        ratio("riomaster, durable", "beanstalkd, durable", 10),
        ratio("riomaster, 64 tasks per request", "riomaster", 8),
        ratio("wrk", "redis-benchmark", 1.3),
        ratio("wrk, durable", "redis-benchmark, durable", 2),
    ]
