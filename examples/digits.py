"""Trains under torchrun on data that is sorted by class, about one to a chunk. It kills the job,
resumes it at another size, and compares it with a run on torch's own full shuffle.

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits" by E. Alpaydin and
C. Kaynak, from the UCI Machine Learning Repository.

usage: digits.py
"""

from __future__ import annotations

import tempfile
from pathlib import Path

import riomaster
import torch
import torch.utils.data
from launch import torchrun
from sklearn.datasets import load_digits
from train_digits import EPOCHS, GLOBAL_BATCH, decode, learn, new_model


def accuracy(model: torch.nn.Module, records: list[bytes]) -> float:
    images, labels = torch.utils.data.default_collate([decode(record) for record in records])
    return float((model(images).argmax(1) == labels).float().mean())


def main() -> None:
    records = [
        bytes([*map(int, image), label])
        for image, label in zip(*load_digits(return_X_y=True), strict=True)
    ]
    test = records[::5]
    train = sorted(
        (record for i, record in enumerate(records) if i % 5), key=lambda record: record[64]
    )

    model, _ = new_model()
    with tempfile.TemporaryDirectory() as folder:
        data, save = Path(folder, "digits.rio"), Path(folder, "save.pt")
        with riomaster.Writer(data, chunk_records=144) as writer:
            for record in train:
                writer.write(record)
        assert torchrun(2, "train_digits.py", data, save, 205) != 0
        print("killed on 2 ranks; resuming on 3", flush=True)
        assert torchrun(3, "train_digits.py", data, save) == 0
        model.load_state_dict(torch.load(save.with_suffix(".final")))

    baseline, optimizer = new_model()
    samples = torch.utils.data.TensorDataset(
        *torch.utils.data.default_collate([decode(record) for record in train])
    )
    for _ in range(EPOCHS):
        for batch in torch.utils.data.DataLoader(samples, GLOBAL_BATCH, shuffle=True):
            learn(baseline, optimizer, batch)
    ours, theirs = accuracy(model, test), accuracy(baseline, test)
    print(f"accuracy: {ours:.3f} with riomaster, {theirs:.3f} with a full shuffle")


if __name__ == "__main__":
    main()
