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
    ("pictures.parquet", "datasets", 2),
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

            rows: Any = documents(25_000, shard)
            if has_pictures := folder.stem == "pictures":
                rows = ({"jpg": random.randbytes(110_000), "cls": 7} for _ in range(2000))
            table = pyarrow.Table.from_pylist(list(rows))
            # Hugging Face writes pictures in groups of 100.
            pyarrow.parquet.write_table(table, path, row_group_size=100 if has_pictures else 1000)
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
    for copies in Path("riomaster").glob(".copies-*"):
        shutil.rmtree(copies)
    loader = CONTENDERS[contender](files)
    begun = time.perf_counter()
    figures["rate"] = sum(map(len, loader)) / (time.perf_counter() - begun)
    return figures


def with_peers(*arguments: object) -> bytes:
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": os.getcwd(), "XDG_CACHE_HOME": os.getcwd()}
    command = [str(PEERS / "bin/python"), __file__, *map(str, arguments)]
    return subprocess.check_output(command, env=os.environ | offline)


def in_a_process(contender: str, folder: Path) -> Figures:
    figures: Figures = json.loads(with_peers(contender, folder))
    return figures


def run() -> Outcome:
    if not has_peers("formats"):
        return {}, []
    figures: dict[str, Figures] = {}
    goals = []
    for case, peer, least in CASES:
        if case not in os.environ.get("RIOMASTER_BENCH_CASES", case).split():
            continue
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
        shutil.rmtree(folder)
        shutil.rmtree("riomaster")
    return figures, goals


if __name__ == "__main__":
    if sys.argv[1] == "write":
        write(Path(sys.argv[2]))
    else:
        print(json.dumps(measure(sys.argv[1], Path(sys.argv[2]))))
