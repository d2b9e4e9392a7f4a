"""Trains a tiny language model on packed text, and goes on from its last save.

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
CONTEXT = 128
END_OF_TEXT = 256


class Model(nn.Module):
    """One layer of attention, which stays within each document of a row."""

    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(END_OF_TEXT + 1, 32), nn.Embedding(CONTEXT, 32)
        self.attend = nn.MultiheadAttention(32, 1, batch_first=True)
        self.predict = nn.Linear(32, END_OF_TEXT + 1)

    def forward(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        """The loss of predicting each next token."""
        document = (batch["position_ids"] == 0).cumsum(1)
        visible = (document[:, :, None] == document[:, None, :]).tril()
        state = self.tokens(batch["input_ids"]) + self.positions(batch["position_ids"])
        scores = self.predict(state + self.attend(state, state, state, attn_mask=~visible)[0])
        return nn.functional.cross_entropy(
            scores[:, :-1].flatten(0, 1), batch["labels"][:, 1:].flatten()
        )


def tokenize(record: bytes) -> list[int]:
    return [*json.loads(record)["text"].encode(), END_OF_TEXT]


def main(folder: Path, weights: dict[str, float], die_at: int) -> None:
    dist.init_process_group("gloo")
    model = Model()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    loader = DataLoader(
        files={name: folder / f"{name}.jsonl" for name in weights},
        weights=weights,
        transform=tokenize,
        pack=CONTEXT,
        batch_size=GLOBAL_BATCH // dist.get_world_size(),
        shuffle=True,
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
            drawn = [f"{now['tokens']} tokens of {name}" for name, now in loader.progress().items()]
            print(f"step {step}: loss {loss.item():.2f}, {', '.join(drawn)}", flush=True)
        if step == die_at:
            os.kill(os.getpid(), signal.SIGKILL)
    dist.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]), json.loads(sys.argv[2]), int(sys.argv[3]) if len(sys.argv) > 3 else -1)
