"""A pass with fewer tasks than trainers, against the same pass in small tasks."""

from __future__ import annotations

import subprocess
import time
from functools import partial

from rig import Figures, Goal, Outcome, compare, master, program

TRAINERS = 16


def one_pass(chunk_per_task: int) -> Figures:
    with master("tails.rio", f"--chunk_per_task={chunk_per_task}", pin=False) as server:
        command = program(
            "riomaster",
            "read",
            f"--master=127.0.0.1:{server.port}",
            "--pass=0",
            "--record_time=2ms",
        )
        begun = time.perf_counter()
        trainers = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(TRAINERS)]
        errors = sum(trainer.wait() != 0 for trainer in trainers)
        return {"seconds": time.perf_counter() - begun, "errors": errors}


def run() -> Outcome:
    subprocess.check_call(
        program("riomaster", "generate", "tails.rio", "--records=16000", "--chunk_records=10")
    )
    figures = compare({"1,600 tasks": partial(one_pass, 1), "10 tasks": partial(one_pass, 160)})
    ratio = figures["10 tasks"]["seconds"] / figures["1,600 tasks"]["seconds"]
    return figures, [Goal("16 trainers: a pass of 10 tasks / of 1,600", ratio, at_most=1.5)]
