"""The torch loader beside torch's own over bare `pread` calls, and webdataset.

Each run is a process of its own: `loader.py CONTENDER FOLDER`.
"""

from __future__ import annotations

import io
import json
import os
import random
import shutil
import subprocess
import sys
import tarfile
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy
import riomaster
import torch
import torch.utils.data
from peer_environment import PEERS, has_peers
from PIL import Image
from rig import Figures, Goal, Outcome, compare, family_mb
from riomaster.torch import DataLoader

BATCH, WORKERS, SHARDS = 64, 2, 8
Transform = Callable[[bytes], torch.Tensor]


def peek(record: bytes) -> torch.Tensor:
    """Next to nothing, so that the loader is what is measured."""
    return torch.frombuffer(bytearray(record[:64]), dtype=torch.uint8)


def decode_jpeg(record: bytes) -> torch.Tensor:
    return torch.from_numpy(numpy.array(Image.open(io.BytesIO(record)).resize((224, 224))))


def noise(size: int, count: int) -> Iterator[bytes]:
    return (random.randbytes(size) for _ in range(count))


def jpegs(count: int) -> Iterator[bytes]:
    """Of 500 by 375 pixels and about 110 KB, as in ImageNet."""
    files = [io.BytesIO() for _ in range(16)]
    for file in files:
        Image.frombytes("RGB", (250, 188), random.randbytes(250 * 188 * 3)).resize((500, 375)).save(
            file, "JPEG", quality=83
        )
    return (files[i % 16].getvalue() for i in range(count))


def write(folder: Path, records: Iterable[bytes]) -> None:
    """The same records as uncompressed record files, as tar files, and end to end in one file."""
    folder.mkdir()
    writers = [riomaster.Writer(folder / f"{i}.rio", compressor="none") for i in range(SHARDS)]
    tars = [tarfile.TarFile(folder / f"{i}.tar", "w") for i in range(SHARDS)]
    offsets = [0]
    with open(folder / "flat", "wb") as flat:
        for number, record in enumerate(records):
            writers[number % SHARDS].write(record)
            member = tarfile.TarInfo(f"{number}.bin")
            member.size = len(record)
            tars[number % SHARDS].addfile(member, io.BytesIO(record))
            offsets.append(offsets[-1] + flat.write(record))
    for writer, tar in zip(writers, tars, strict=True):
        writer.close()
        tar.close()
    (folder / "offsets").write_text(json.dumps(offsets))
    os.sync()


class Flat(torch.utils.data.Dataset[torch.Tensor]):
    def __init__(self, folder: Path, transform: Transform) -> None:
        self.offsets: list[int] = json.loads((folder / "offsets").read_text())
        self.fd, self.transform = os.open(folder / "flat", os.O_RDONLY), transform

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> torch.Tensor:
        begin, end = self.offsets[index : index + 2]
        return self.transform(os.pread(self.fd, end - begin, begin))


def over_pread(folder: Path, transform: Transform) -> Iterable[Any]:
    return torch.utils.data.DataLoader(Flat(folder, transform), BATCH, True, num_workers=WORKERS)


def over_webdataset(folder: Path, transform: Transform) -> Iterable[Any]:
    import webdataset

    shards = webdataset.WebDataset(sorted(map(str, folder.glob("*.tar"))), shardshuffle=SHARDS)
    samples = shards.shuffle(1000).map(lambda sample: transform(sample["bin"]))
    return torch.utils.data.DataLoader(samples, BATCH, num_workers=WORKERS)


def over_riomaster(folder: Path, transform: Transform) -> Iterable[Any]:
    return DataLoader(
        files=folder / "*.rio",
        batch_size=BATCH,
        shuffle=True,
        transform=transform,
        num_workers=WORKERS,
    )


CONTENDERS = {"pread": over_pread, "webdataset": over_webdataset, "riomaster": over_riomaster}


def measure(contender: str, folder: Path) -> Figures:
    """Two passes for the rate, and a third for the memory."""
    loader = CONTENDERS[contender](folder, decode_jpeg if folder.name == "JPEG" else peek)
    idle, begun = family_mb(), time.perf_counter()
    records = sum(len(batch) for _ in range(2) for batch in loader)
    rate = records / (time.perf_counter() - begun)
    steps = records // (2 * BATCH)
    looks = [
        family_mb()
        for step, _ in zip(range(steps // 2), loader, strict=False)
        if step % (steps // 8) == 1
    ]
    return {"rate": rate, "memory_mb": max(looks) - idle}


def in_a_process(contender: str, folder: Path) -> Figures:
    figures: Figures = json.loads(
        subprocess.check_output([PEERS / "bin/python", __file__, contender, folder])
    )
    return figures


def run() -> Outcome:
    os.environ["XDG_CACHE_HOME"] = os.getcwd()
    if not has_peers("loader"):
        return {}, []
    names = list(CONTENDERS)
    figures: dict[str, Figures] = {}
    goals = []
    for size, records, least in (
        ("4 KB", noise(4096, 150_000), {"pread": 0.7, "webdataset": 2.4}),
        ("110 KB", noise(110_000, 16_000), {"pread": 0.8, "webdataset": 2}),
        ("JPEG", jpegs(1500), {"pread": 0.9, "webdataset": 1}),
    ):
        write(folder := Path(size), records)
        figures |= compare(
            {f"{name}, {size}": partial(in_a_process, name, folder) for name in names}, 3
        )
        shutil.rmtree(folder)
        for peer in names[:-1]:
            ratio = figures[f"riomaster, {size}"]["rate"] / figures[f"{peer}, {size}"]["rate"]
            goals.append(Goal(f"{size}: riomaster / {peer}", ratio, least[peer]))
    return figures, goals


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], Path(sys.argv[2]))))
