"""Trains on handwritten digits, and goes on from its last save if there is one.

usage: torchrun ... train_digits.py FILES SAVE [STEP_TO_DIE_AT]
"""

from __future__ import annotations

import os
import signal
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from riomaster.torch import DataLoader
from torch import nn

EPOCHS = 20
GLOBAL_BATCH = 60


def decode(record: bytes) -> tuple[torch.Tensor, int]:
    """64 pixels from 0 to 16, and the label."""
    return torch.tensor(list(record[:64])) / 16, record[64]


def new_model() -> tuple[nn.Module, torch.optim.Optimizer]:
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))
    return model, torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)


def learn(model: nn.Module, optimizer: torch.optim.Optimizer, batch: list[torch.Tensor]) -> None:
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(batch[0]), batch[1]).backward()
    optimizer.step()


def main(files: str, save: Path, die_at: int) -> None:
    dist.init_process_group("gloo")
    model, optimizer = new_model()
    batch_size = GLOBAL_BATCH // dist.get_world_size()
    loader = DataLoader(files=files, batch_size=batch_size, shuffle=True, transform=decode)
    if save.exists():
        saved = torch.load(save)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        loader.load_state_dict(saved["data"])
    parallel = nn.parallel.DistributedDataParallel(model)

    step = 0
    for _ in range(loader.epoch, EPOCHS):
        for batch in loader:
            learn(parallel, optimizer, batch)
            step += 1
            if dist.get_rank() == 0 and step % 10 == 0:
                state = {
                    "model": model.state_dict(),
                    "optimizer": optimizer.state_dict(),
                    "data": loader.state_dict(),
                }
                torch.save(state, f"{save}.partial")
                os.replace(f"{save}.partial", save)
            if step == die_at:
                os.kill(os.getpid(), signal.SIGKILL)
    if dist.get_rank() == 0:
        torch.save(model.state_dict(), save.with_suffix(".final"))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]) if len(sys.argv) > 3 else -1)
