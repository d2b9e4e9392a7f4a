"""The torch loader on a dataset, beside torch's own and torchdata's StatefulDataLoader."""

from __future__ import annotations

import io
import json
import subprocess
import time
from functools import partial
from itertools import islice
from typing import Any

from peer_environment import PEERS, has_peers
from rig import Figures, Goal, Outcome, compare

BATCH = 64


class Jpegs:
    def __init__(self, count: int) -> None:
        from loader import jpegs

        self.files, self.fetched = list(jpegs(count)), 0

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> Any:
        import numpy
        from PIL import Image

        self.fetched += 1
        return numpy.array(Image.open(io.BytesIO(self.files[index])).resize((224, 224)))


def one_pass(kind: Any, dataset: Any, workers: int) -> Figures:
    begun = time.perf_counter()
    steps = sum(1 for _ in kind(dataset, BATCH, True, num_workers=workers))
    return {"rate": steps * BATCH / (time.perf_counter() - begun)}


def fetched_again(kind: Any, dataset: Jpegs) -> Figures:
    loader, resumed = (kind(dataset, BATCH, True) for _ in range(2))
    used = sum(map(len, islice(loader, 2)))
    resumed.load_state_dict(loader.state_dict())
    dataset.fetched = 0
    list(resumed)
    return {"fetched_again": dataset.fetched + used - len(dataset)}


def measure() -> dict[str, Figures]:
    """In the peers' Python."""
    import riomaster.torch
    import torch.utils.data
    from torchdata.stateful_dataloader import StatefulDataLoader

    kinds = {
        "riomaster": riomaster.torch.DataLoader,
        "torch": torch.utils.data.DataLoader,
        "torchdata": StatefulDataLoader,
    }
    datasets = {
        "tiny": torch.utils.data.TensorDataset(torch.randn(32_000, 16), torch.arange(32_000)),
        "JPEG": Jpegs(256),
    }
    figures: dict[str, Figures] = {}
    for name, dataset in datasets.items():
        for workers in (0, 2):
            figures |= compare(
                {
                    f"{who}, {name}, {workers} workers": partial(one_pass, kind, dataset, workers)
                    for who, kind in kinds.items()
                },
                9,
            )
    for who in ("riomaster", "torchdata"):
        figures[f"{who}, resume"] = fetched_again(kinds[who], Jpegs(256))
    return figures


def run() -> Outcome:
    if not has_peers("any_dataset"):
        return {}, []
    figures = json.loads(subprocess.check_output([PEERS / "bin/python", __file__]))
    goals = [
        Goal(
            f"{name} / torch", row["rate"] / figures[name.replace("riomaster", "torch")]["rate"], 1
        )
        for name, row in figures.items()
        if name.startswith("riomaster") and "rate" in row
    ]
    again = figures["riomaster, resume"]["fetched_again"]
    return figures, [*goals, Goal("Used records that a resume fetches", again, at_most=0)]


if __name__ == "__main__":
    print(json.dumps(measure()))
