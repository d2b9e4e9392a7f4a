"""The torch loader beside webdataset and Hugging Face's streaming, on the same files.

It runs in an environment from conda-forge, which has the peers. Each run is a process of its own:
`formats.py CONTENDER FOLDER`.
"""

from __future__ import annotations

import json
import os
import random
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import torch
import torch.utils.data
from corpus import documents, write_jsonl, write_samples, write_tar
from peer_environment import PEERS, has_peers
from rig import Figures, Goal, Outcome, compare, family_mb
from riomaster.torch import DataLoader

BATCH, WORKERS, SHARDS = 64, 2, 8
# What each folder holds is in its name: the records, and the files' extension.
CASES = [
    ("pictures.tar", "webdataset", 1.8),
    ("text.tar", "webdataset", 1.8),
    ("text.jsonl", "datasets", 3),
    ("text.jsonl.zst", "datasets", 3),
    ("text.parquet", "datasets", 3),
]


def peek(record: Any) -> torch.Tensor:
    """Next to nothing, so that the loader is what is measured. The peer parses JSON by itself."""
    row = json.loads(record) if isinstance(record, bytes) else record
    data = row["text"][:64].encode() if "text" in row else (row.get("jpg") or row["txt"])[:64]
    return torch.frombuffer(bytearray(data), dtype=torch.uint8)


def write(folder: Path) -> None:
    folder.mkdir()
    for shard in range(SHARDS):
        path = folder / f"{shard}{folder.suffixes[0]}"
        if folder.name == "pictures.tar":
            write_samples(
                path, ({"jpg": random.randbytes(110_000), "cls": b"7"} for _ in range(2000))
            )
        elif path.suffix == ".parquet":
            import pyarrow.parquet

            table = pyarrow.Table.from_pylist(list(documents(25_000, shard)))
            pyarrow.parquet.write_table(table, path, row_group_size=1000)
        elif path.suffix == ".tar":
            write_tar(path, documents(10_000, shard))
        else:
            write_jsonl(path, documents(25_000, shard))
        if folder.suffix == ".zst":
            subprocess.check_call(["zstd", "--quiet", "--rm", path])
    os.sync()


def over_webdataset(files: list[str]) -> Iterable[Any]:
    import webdataset

    samples = webdataset.WebDataset(files, shardshuffle=SHARDS).shuffle(1000).map(peek)
    return torch.utils.data.DataLoader(samples, BATCH, num_workers=WORKERS)


class Peeked(torch.utils.data.IterableDataset[torch.Tensor]):
    """Cheaper than the library's own map()."""

    def __init__(self, rows: Iterable[Any]) -> None:
        self.rows = rows

    def __iter__(self) -> Any:
        return map(peek, self.rows)


def over_datasets(files: list[str]) -> Iterable[Any]:
    import datasets

    kind = "parquet" if files[0].endswith(".parquet") else "json"
    rows = datasets.load_dataset(kind, data_files=files, split="train", streaming=True)
    # By default one buffer would draw from all the shards, and leave the second worker idle.
    shuffled = rows.shuffle(0, buffer_size=1000, max_buffer_input_shards=SHARDS // WORKERS)
    return torch.utils.data.DataLoader(Peeked(shuffled), BATCH, num_workers=WORKERS)


def over_riomaster(files: list[str]) -> Iterable[Any]:
    return DataLoader(
        files=files, batch_size=BATCH, shuffle=True, transform=peek, num_workers=WORKERS
    )


CONTENDERS = {"webdataset": over_webdataset, "datasets": over_datasets, "riomaster": over_riomaster}


def bytes_read() -> int:
    return int(Path("/proc/self/io").read_text().split()[1])


def memory_of(loader: Iterable[Any], steps: int) -> float:
    idle = family_mb()
    return (
        max(family_mb() for step, _ in enumerate(islice(loader, steps)) if step % 50 == 49) - idle
    )


def measure(contender: str, folder: Path) -> Figures:
    """One loader indexes the files and shows the memory. Another's first pass gives the rate."""
    files = sorted(map(str, folder.iterdir()))
    figures = {
        "memory_mb": memory_of(
            CONTENDERS[contender](files), 200 if "pictures" in folder.name else 1000
        )
    }
    if folder.name.startswith("more"):
        return figures
    loader = CONTENDERS[contender](files)
    begun, read = time.perf_counter(), bytes_read()
    figures["rate"] = sum(map(len, loader)) / (time.perf_counter() - begun)
    if contender == "riomaster":  # It reads in the main process.
        figures["reads_per_byte"] = (bytes_read() - read) / sum(map(os.path.getsize, files))
    return figures


def with_peers(*arguments: object) -> bytes:
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": os.getcwd(), "XDG_CACHE_HOME": os.getcwd()}
    command = [str(PEERS / "bin/python"), __file__, *map(str, arguments)]
    return subprocess.check_output(command, env=os.environ | offline)


def in_a_process(contender: str, folder: Path) -> Figures:
    figures: Figures = json.loads(with_peers(contender, folder))
    return figures


def ten_times(folder: Path) -> Path:
    (larger := Path(f"more {folder}")).mkdir()
    for copy in range(10):
        for path in folder.iterdir():
            os.link(path, larger / f"{copy}-{path.name}")
    return larger


def run() -> Outcome:
    if not has_peers("formats"):
        return {}, []
    figures: dict[str, Figures] = {}
    goals = []
    for case, peer, least in CASES:
        with_peers("write", folder := Path(case))
        names = (peer, "riomaster")
        figures |= compare(
            {f"{name}, {case}": partial(in_a_process, name, folder) for name in names}, 3
        )
        ours = figures[f"riomaster, {case}"]
        goals.append(
            Goal(
                f"{case}: riomaster / {peer}",
                ours["rate"] / figures[f"{peer}, {case}"]["rate"],
                least,
            )
        )
        if peer == "datasets":
            larger = in_a_process("riomaster", ten_times(folder))
            figures[f"riomaster, ten times {case}"] = larger
            growth = larger["memory_mb"] / ours["memory_mb"]
            goals.append(Goal(f"{case}: memory at ten times the files", growth, at_most=1.2))
        if case.endswith(".zst"):
            goals.append(
                Goal(f"{case}: times a byte is decoded", ours["reads_per_byte"], at_most=2)
            )
            folder = folder.rename(f"more of {case}")
            for path in folder.iterdir():
                path.write_bytes(path.read_bytes() * 10)
            longer = figures[f"riomaster, longer {case}"] = in_a_process("riomaster", folder)
            growth = longer["memory_mb"] / ours["memory_mb"]
            goals.append(Goal(f"{case}: memory at ten times the length", growth, at_most=1.2))
        shutil.rmtree(folder)
    return figures, goals


if __name__ == "__main__":
    if sys.argv[1] == "write":
        write(Path(sys.argv[2]))
    else:
        print(json.dumps(measure(sys.argv[1], Path(sys.argv[2]))))
