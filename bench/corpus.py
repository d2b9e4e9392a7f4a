"""Documents like those of a web crawl, and shards of them."""

from __future__ import annotations

import io
import itertools
import json
import random
import string
import tarfile
from collections.abc import Iterable, Iterator
from pathlib import Path

Document = dict[str, str]


def documents(count: int, seed: int = 0) -> Iterator[Document]:
    """Of 2.5 KB on average. Their words follow Zipf's law, so they compress about as text does."""
    rng = random.Random(0)
    words = [
        "".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 9))) for _ in range(50_000)
    ]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    rng = random.Random(seed)
    # Far more than a codec's window, so that cutting pieces from it repeats next to nothing.
    text = " ".join(rng.choices(words, cum_weights=weights, k=min(count * 400, 8_000_000)))
    at = 0
    for number in range(count):
        size = rng.randint(200, 4600)
        at = at + size if at + size < len(text) else size
        url = f"https://example.org/{rng.getrandbits(64):x}"
        yield {"id": f"{seed}-{number}", "url": url, "text": text[at - size : at]}


def write_jsonl(path: Path, rows: Iterable[Document]) -> None:
    with open(path, "w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def write_samples(path: Path, samples: Iterable[dict[str, bytes]]) -> None:
    with tarfile.TarFile(path, "w") as archive:
        for number, sample in enumerate(samples):
            for field, data in sample.items():
                member = tarfile.TarInfo(f"{number:09}.{field}")
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))


def write_tar(path: Path, rows: Iterable[Document]) -> None:
    write_samples(path, ({"txt": row["text"].encode(), "url": row["url"].encode()} for row in rows))
