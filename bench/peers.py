"""Dispatch at 64 connections, beside a fixed-reply server, Redis Streams and beanstalkd."""

from __future__ import annotations

import json
import os
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from rig import (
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


def ours(durable: bool, *flags: str) -> Figures:
    with (
        scratch() as state,
        master(
            small_chunks(TASKS), "--chunk_per_task=1", *(["--state_dir", state] if durable else [])
        ) as server,
    ):
        return burst(server, *flags)


def start(stack: ExitStack, command: list[str], port: int) -> Server:
    return stack.enter_context(running(pinned(SERVER_CORE, command), port))


def queue(server: Server, kind: str, refill: Callable[[int], None]) -> Callable[[], Figures]:
    def run() -> Figures:
        figures = burst(server, f"--kind={kind}")
        refill(round(figures["rate"] * 0.7))
        return figures

    return run


def redis(stack: ExitStack, task: bytes, durable: bool) -> Callable[[], Figures]:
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

    return queue(server, "redis", refill)


def beanstalkd(stack: ExitStack, task: bytes, durable: bool) -> Callable[[], Figures]:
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
        contenders: dict[str, Callable[[], Figures]] = {
            "fixed reply": partial(
                burst, start(stack, program("bench_baseline", "floor", port, reply), port)
            ),
            "riomaster": partial(ours, False),
            "Redis": redis(stack, task, False),
            "beanstalkd": beanstalkd(stack, task, False),
            "riomaster, durable": partial(ours, True),
            "Redis, durable": redis(stack, task, True),
            "beanstalkd, durable": beanstalkd(stack, task, True),
            "riomaster, 64 tasks per request": partial(ours, False, "--max_tasks=64"),
        }
        os.sync()
        figures = compare(contenders, 3 * ROUNDS)

    def ratio(ours: str, theirs: str, goal: float) -> Goal:
        return Goal(f"{ours} / {theirs}", figures[ours]["rate"] / figures[theirs]["rate"], goal)

    return figures, [
        ratio("riomaster", "fixed reply", 0.85),
        ratio("riomaster", "Redis", 1.3),
        ratio("riomaster", "beanstalkd", 3),
        ratio("riomaster, durable", "riomaster", 0.6),
        ratio("riomaster, durable", "Redis, durable", 2),
        ratio("riomaster, durable", "beanstalkd, durable", 10),
        ratio("riomaster, 64 tasks per request", "riomaster", 8),
    ]
