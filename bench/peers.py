"""Dispatch at 64 connections, beside a fixed-reply server, Redis Streams and beanstalkd."""

from __future__ import annotations

import json
import socket
import threading
from functools import partial

from rig import (
    SERVER_CORE,
    Figures,
    Goal,
    Outcome,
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


def ours(durable: bool, *flags: str) -> Figures:
    with (
        scratch() as state,
        master(
            small_chunks(TASKS), "--chunk_per_task=1", *(["--state_dir", state] if durable else [])
        ) as server,
    ):
        return server.load(*flags)


def floor(reply: str) -> Figures:
    port = free_port()
    with running(
        pinned(SERVER_CORE, program("bench_baseline", "floor", port, reply)), port
    ) as server:
        return server.load()


def redis(task: bytes, durable: bool) -> Figures:
    port = free_port()
    with scratch() as folder:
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
        with running(pinned(SERVER_CORE, command), port) as server:
            add = b"*5\r\n$4\r\nXADD\r\n$5\r\ntasks\r\n$1\r\n*\r\n$1\r\nt\r\n$%d\r\n%s\r\n" % (
                len(task),
                task,
            )
            send_all(port, add * TASKS + b"XGROUP CREATE tasks g 0\r\n", 2 * TASKS + 1)
            return server.load("--kind=redis")


def beanstalkd(task: bytes, durable: bool) -> Figures:
    port = free_port()
    # It takes a system call or more for each put, so it gets just what it can use.
    tasks = TASKS // (20 if durable else 4)
    with scratch() as folder:
        command = pinned(
            SERVER_CORE,
            [
                "beanstalkd",
                "-l",
                "127.0.0.1",
                "-p",
                str(port),
                *(["-b", folder] if durable else []),
            ],
        )
        with running([*command, "-F"], port) as server:
            send_all(port, b"put 0 0 1200 %d\r\n%s\r\n" % (len(task), task) * tasks, tasks)
            if not durable:
                return server.load("--kind=beanstalkd")
        with running([*command, "-f0"], port) as server:
            wait_until(lambda: send_all(port, b"use default\r\n", 1))
            return server.load("--kind=beanstalkd")


def run() -> Outcome:
    with master(small_chunks(TASKS), "--chunk_per_task=1") as server:
        reply = server.fetch("/v1/GetTask", {}).decode()
    # The queues' own ids stand for the lease.
    task = json.dumps(
        {key: json.loads(reply)["tasks"][0][key] for key in ("id", "skip", "records", "spans")},
        separators=(",", ":"),
    ).encode()
    figures = compare(
        {
            "fixed reply": partial(floor, reply),
            "riomaster": partial(ours, False),
            "Redis": partial(redis, task, False),
            "beanstalkd": partial(beanstalkd, task, False),
            "riomaster, durable": partial(ours, True),
            "Redis, durable": partial(redis, task, True),
            "beanstalkd, durable": partial(beanstalkd, task, True),
            "riomaster, 64 tasks per request": partial(ours, False, "--max_tasks=64"),
        }
    )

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
