"""Trains a tiny language model on a mix of token files, and goes on from its last save.

usage: torchrun ... train_language_model.py FOLDER WEIGHTS_AS_JSON [STEP_TO_DIE_AT]
"""

from __future__ import annotations

import json
import os
import signal
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from riomaster.torch import DataLoader
from torch import nn

STEPS = 120
GLOBAL_BATCH = 24
CONTEXT = 32
VOCABULARY = 257


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, 32)
        self.remember = nn.GRU(32, 64, batch_first=True)
        self.predict = nn.Linear(64, VOCABULARY)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        """The loss of predicting each next token."""
        scores = self.predict(self.remember(self.embed(tokens[:, :-1]))[0])
        return nn.functional.cross_entropy(scores.flatten(0, 1), tokens[:, 1:].flatten())


def decode(record: bytes) -> torch.Tensor:
    return torch.frombuffer(bytearray(record), dtype=torch.int16).long()


def main(folder: Path, weights: dict[str, float], die_at: int) -> None:
    dist.init_process_group("gloo")
    model = Model()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    loader = DataLoader(
        files={name: folder / f"{name}/*.bin" for name in weights},
        weights=weights,
        format=f"tokens:{CONTEXT}:uint16",
        batch_size=GLOBAL_BATCH // dist.get_world_size(),
        shuffle=True,
        transform=decode,
    )
    save, done = folder / "save.pt", 0
    if save.exists():
        saved = torch.load(save)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        loader.load_state_dict(saved["data"])
        done = saved["step"]
    parallel = nn.parallel.DistributedDataParallel(model)

    for step, batch in zip(range(done + 1, STEPS + 1), loader, strict=False):
        optimizer.zero_grad()
        loss = parallel(batch)
        loss.backward()
        optimizer.step()
        if dist.get_rank() == 0 and (step == 1 or step % 20 == 0):
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
            torch.save(state | {"data": loader.state_dict(), "step": step}, f"{save}.partial")
            os.replace(f"{save}.partial", save)
            drawn = [f"{now['records']} of {name}" for name, now in loader.progress().items()]
            print(f"step {step}: loss {loss.item():.2f}, {', '.join(drawn)}", flush=True)
        if step == die_at:
            os.kill(os.getpid(), signal.SIGKILL)
    dist.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]), json.loads(sys.argv[2]), int(sys.argv[3]) if len(sys.argv) > 3 else -1)
