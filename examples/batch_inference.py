"""Trains a small network on handwritten digits, and labels them all with riomaster.map. A worker
is killed on the way, and one record is cut short. digits.py credits the data.

usage: batch_inference.py
"""

from __future__ import annotations

import json
import os
import signal
import tempfile
from functools import partial
from pathlib import Path

import riomaster
import torch
import torch.utils.data
from sklearn.datasets import load_digits
from train_digits import GLOBAL_BATCH, decode, learn, new_model


class Classifier:
    def __init__(self, folder: Path) -> None:
        self.model, _ = new_model()
        self.model.load_state_dict(torch.load(folder / "model.pt"))
        self.killed = folder / "killed"

    def __call__(self, records: list[bytes], infos: list[riomaster.Info]) -> list[dict[str, int]]:
        if infos[0].index > 1000 and not self.killed.exists():  # As a preemption would.
            self.killed.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        images, labels = torch.utils.data.default_collate([*map(decode, records)])
        with torch.inference_mode():
            guesses = self.model(images).argmax(1)
        return [
            {"index": info.index, "guess": int(guess), "label": int(label)}
            for info, guess, label in zip(infos, guesses, labels, strict=True)
        ]


def main() -> None:
    images, labels = load_digits(return_X_y=True)
    records = [
        bytes([*map(int, image), label]) for image, label in zip(images, labels, strict=True)
    ]
    model, optimizer = new_model()
    for batch in torch.utils.data.DataLoader([*map(decode, records[::2])] * 10, GLOBAL_BATCH):  # type: ignore[arg-type]
        learn(model, optimizer, batch)
    records[500] = records[500][:10]

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        torch.save(model.state_dict(), folder / "model.pt")
        with riomaster.Writer(folder / "digits.rio") as writer:
            for record in records:
                writer.write(record)
        result = riomaster.map(
            partial(Classifier, folder),
            files=folder / "digits.rio",
            output=folder / "guesses",
            batch_size=64,
            with_info=True,
            workers=2,
            max_failed=1,
        )
        parts = sorted(folder.glob("guesses/part-*"))
        rows = [json.loads(line) for part in parts for line in riomaster.Reader(part)]
    assert [row["index"] for row in rows] == [i for i in range(len(records)) if i != 500]
    accuracy = sum(row["guess"] == row["label"] for row in rows) / len(rows)
    print(f"{result.outputs} outputs, {result.failed} failed, accuracy {accuracy:.3f}")


if __name__ == "__main__":
    main()
