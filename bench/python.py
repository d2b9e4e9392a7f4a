"""Records of 1 KiB in Python, through a master."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from functools import partial

import riomaster
import torch
import torch.utils.data
from rig import Figures, Goal, Outcome, compare, kib_records, master
from riomaster.torch import DataLoader


def decode(record: bytes) -> torch.Tensor:
    """As little as a real transform does: a 32 by 32 image, scaled to floats."""
    return torch.frombuffer(bytearray(record), dtype=torch.uint8).view(32, 32) / 255


class Decoded(torch.utils.data.Dataset[torch.Tensor]):
    def __init__(self, records: list[bytes]) -> None:
        self.records = records

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: int) -> torch.Tensor:
        return decode(self.records[index])


def timed(records: int, source: Callable[[], Iterable[object]]) -> Figures:
    begun = time.perf_counter()
    for _ in source():
        pass
    return {"rate": records / (time.perf_counter() - begun)}


def slicing(buffer: bytes) -> Figures:
    begun = time.perf_counter()
    for at in range(0, len(buffer), 1024):
        buffer[at : at + 1024]
    return {"rate": len(buffer) / 1024 / (time.perf_counter() - begun)}


def through_client(data: str, records: int) -> Figures:
    with master(data, pin=False) as server, riomaster.Client(f"127.0.0.1:{server.port}") as client:
        return timed(records, lambda: client.records(0))


def through_loader(data: str, records: int) -> Figures:
    with (
        master(data, "--shuffle", pin=False) as server,
        DataLoader(f"127.0.0.1:{server.port}", 64, transform=decode, num_workers=2) as loader,
    ):
        return timed(records, lambda: loader)


def run() -> Outcome:
    data = kib_records("none")
    records = list(riomaster.Reader(data))
    count = len(records)
    in_memory = torch.utils.data.DataLoader(Decoded(records), 64, shuffle=True, num_workers=2)
    figures = compare(
        {
            "slicing a buffer": partial(slicing, b"".join(records)),
            "Client": partial(through_client, data, count),
            "Client, snappy": partial(through_client, kib_records("snappy"), count),
            "torch's DataLoader on a list": partial(timed, count, lambda: in_memory),
            "DataLoader": partial(through_loader, data, count),
        }
    )
    rate = {name: row["rate"] for name, row in figures.items()}
    return figures, [
        Goal("Client / slicing a buffer", rate["Client"] / rate["slicing a buffer"], 0.5),
        Goal(
            "DataLoader / torch's on a list",
            rate["DataLoader"] / rate["torch's DataLoader on a list"],
            0.9,
        ),
    ]
