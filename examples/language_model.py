"""Tokenises two JSON Lines sources on a fleet that is being killed. Then it trains a tiny language
model on a mix of the token files, kills it, and resumes it at another size with other weights.

usage: language_model.py
"""

from __future__ import annotations

import array
import json
import random
import tempfile
import time
from pathlib import Path

import riomaster
from launch import run_fleet, torchrun
from local_master import local_master

DOCUMENTS = 1500  # Of each source.
END_OF_TEXT = 256


def story() -> str:
    who, what = random.sample(["the cat", "the dog", "a fox", "an owl", "my goat"], 2)
    return f"{who} {random.choice(['saw', 'chased', 'met'])} {what}, and then {who} went home."


def addition() -> str:
    first, second = random.randrange(10), random.randrange(10)
    return f"{first} + {second} = {first + second}"


SOURCES = {"stories": story, "sums": addition}


def tokenise(record: bytes) -> list[int]:
    time.sleep(0.002)  # As a real tokeniser would.
    return [*json.loads(record)["text"].encode(), END_OF_TEXT]


def work(url: str, folder: Path) -> None:
    with riomaster.Client(url) as client:
        for task in client.tasks():
            with task:  # The master hears of the task only after its output is in place.
                rows = [[task.path, task.index, tokenise(record)] for record in task]
                partial = folder / f"{client.trainer}.partial"
                partial.write_text(json.dumps(rows))
                partial.rename(folder / f"{task.id}-{task.position}.out")


def write_token_files(folder: Path) -> int:
    """A kill can repeat documents, so each is taken once, by its path and index."""
    rows = (row for path in folder.glob("*.out") for row in json.loads(path.read_text()))
    documents = {(Path(path).stem, index): tokens for path, index, tokens in rows}
    for (name, _), tokens in sorted(documents.items()):
        with open(folder / f"{name}.bin", "ab") as file:
            array.array("H", tokens).tofile(file)
    return len(documents)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for source, write in SOURCES.items():
            lines = (json.dumps({"text": write()}) + "\n" for _ in range(DOCUMENTS))
            (folder / f"{source}.jsonl").write_text("".join(lines))
        flags = ("--chunk_bytes=1KiB", "--chunk_per_task=1", "--passes=1", "--trainer_timeout=1s")
        with local_master("--training_dataset", folder / "*.jsonl", *flags) as url:
            kills = run_fleet(work, url, folder)
        done = write_token_files(folder)
        print(f"{kills} kills, {done} of {DOCUMENTS * len(SOURCES)} documents", flush=True)

        script = "train_language_model.py"
        assert torchrun(2, script, folder, '{"stories": 3, "sums": 1}', 67) != 0
        print("killed on 2 ranks; resuming on 3, with more sums", flush=True)
        assert torchrun(3, script, folder, '{"stories": 1, "sums": 1}') == 0


if __name__ == "__main__":
    main()
