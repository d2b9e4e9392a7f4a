"""Batch inference on a fleet whose workers keep being killed. No output is lost.

usage: batch_inference.py
"""

from __future__ import annotations

import json
import tempfile
import time
from pathlib import Path

import riomaster
from launch import run_fleet
from local_master import local_master

FILES = 2
RECORDS = 4000


def infer(record: bytes) -> int:
    time.sleep(0.002)
    return int(record) ** 2


def work(url: str, folder: Path) -> None:
    with riomaster.Client(url) as client:
        for task in client.tasks():
            with task:  # The master hears of the task only after its output is in place.
                lines = [
                    json.dumps([task.path, task.index, infer(record)]) + "\n" for record in task
                ]
                partial = folder / f"{client.trainer}.partial"
                partial.write_text("".join(lines))
                partial.rename(folder / f"{task.epoch}-{task.id}-{task.position}.out")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for part in range(FILES):
            with riomaster.Writer(folder / f"input-{part}.rio", chunk_records=4) as writer:
                for number in range(part, RECORDS, FILES):
                    writer.write(b"%d" % number)
        with local_master(
            "--training_dataset", folder / "input-*.rio", "--passes=1", "--trainer_timeout=1s"
        ) as url:
            kills = run_fleet(work, url, folder)
        # A kill between an output and its report repeats records. Path and index name each one.
        lines = [
            json.loads(line)
            for path in folder.glob("*.out")
            for line in path.read_text().splitlines()
        ]
        results = {(path, index): value for path, index, value in lines}
    assert sorted(results.values()) == [number**2 for number in range(RECORDS)]
    print(
        f"{kills} kills, {len(results)} of {RECORDS} results, {len(lines) - len(results)} repeats"
    )


if __name__ == "__main__":
    main()
