"""Trains a tiny language model on packed rows from a mix of two JSON Lines files, kills it, and
resumes it at another size with other weights.

usage: language_model.py
"""

from __future__ import annotations

import json
import random
import tempfile
from pathlib import Path

from launch import torchrun

DOCUMENTS = 1500  # Of each source.


def story() -> str:
    who, what = random.sample(["the cat", "the dog", "a fox", "an owl", "my goat"], 2)
    return f"{who} {random.choice(['saw', 'chased', 'met'])} {what}, and then {who} went home."


def addition() -> str:
    first, second = random.randrange(10), random.randrange(10)
    return f"{first} + {second} = {first + second}"


SOURCES = {"stories": story, "sums": addition}


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for source, write in SOURCES.items():
            lines = (json.dumps({"text": write()}) + "\n" for _ in range(DOCUMENTS))
            (folder / f"{source}.jsonl").write_text("".join(lines))

        script = "train_language_model.py"
        assert torchrun(2, script, folder, '{"stories": 3, "sums": 1}', 67) != 0
        print("killed on 2 ranks; resuming on 3, with more sums", flush=True)
        assert torchrun(3, script, folder, '{"stories": 1, "sums": 1}') == 0


if __name__ == "__main__":
    main()
