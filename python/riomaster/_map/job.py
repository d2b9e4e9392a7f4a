"""`_job.json`: the settings, the input's files in the order of their numbers, and the parts.

Each run with new files first writes them to the next `_job-N.json`, which only one run can do. So
`_job.json` can be behind, and is then read together with those.
"""

from __future__ import annotations

import json
from bisect import bisect_right
from dataclasses import asdict
from itertools import accumulate, groupby
from typing import Any

from .._ranges import Range
from ..errors import DataError, InvalidArgument
from .inputs import Input, InputFile, Stretch
from .storage import Storage

FORMAT_VERSION = 1
JOB_FILE = "_job.json"
SUCCESS_FILE = "_SUCCESS"
# A part is about a task, so that a fast worker does it in one go. A large input gets larger ones.
PART_BYTES, PART_RECORDS, USUAL_MOST_PARTS = 16 << 20, 1 << 18, 10_000
Json = dict[str, Any]


class Job:
    def __init__(self, stored: Json) -> None:
        self.additions: int = stored["additions"]
        self.files = [InputFile(**file) for file in stored["files"]]
        self._starts = [0, *accumulate(file.records for file in self.files)]
        self.firsts = dict(zip((file.path for file in self.files), self._starts, strict=False))
        self.versions = {file.path: file.version for file in self.files}
        self._edges: list[int] = [0, *stored["part_ends"]]
        self.records, self.parts = self._starts[-1], len(self._edges) - 1

    def range_of(self, part: int) -> Range:
        return self._edges[part], self._edges[part + 1]

    def part_of(self, number: int) -> int:
        return bisect_right(self._edges, number) - 1

    def place_of(self, number: int) -> tuple[InputFile, int]:
        file = bisect_right(self._starts, number) - 1
        return self.files[file], number - self._starts[file]

    def name(self, number: int) -> str:
        file, index = self.place_of(number)
        return f"record {index} of {file.path or 'the dataset'}"


def addition_name(number: int) -> str:
    return f"_job-{number:05d}.json"


def _part_ends(stretches: list[Stretch], begin: int) -> list[int]:
    tasks = [list(some) for _, some in groupby(stretches, lambda stretch: stretch.task)]
    sizes = [(sum(s.records for s in task), sum(s.bytes for s in task)) for task in tasks]
    weights = [max(records / PART_RECORDS, size / PART_BYTES) for records, size in sizes]
    unit = max(1, 2 * sum(weights) / USUAL_MOST_PARTS)
    ends, open_weight = [begin], 0.0
    for (records, _), weight in zip(sizes, weights, strict=True):
        if weight > 2 * unit:
            count = round(weight / unit)
            ends += [begin + records * i // count for i in range(count)]
        begin, open_weight = begin + records, open_weight + weight
        if open_weight >= unit / 4:
            ends, open_weight = [*ends, begin], 0
    return sorted({*ends, begin})[1:]


def _addition(stored: Json, found: Input) -> Json:
    known = {file["path"] for file in stored["files"]}
    begin = stored["part_ends"][-1] if stored["part_ends"] else 0
    return {
        "fingerprint": found.fingerprint,
        "files": [asdict(file) for path, file in found.files.items() if path not in known],
        "part_ends": _part_ends([s for s in found.stretches if s.path not in known], begin),
    }


def _with(stored: Json, addition: Json) -> Json:
    lists = {key: stored[key] + addition[key] for key in ("files", "part_ends")}
    return stored | addition | lists


def _read(storage: Storage, name: str) -> Json | None:
    try:
        stored: Json | None = json.loads(storage.read(name) or "null")
    except ValueError as error:
        raise DataError(f"{storage.root}/{name} is damaged: {error}") from None
    return stored


def check_settings(storage: Storage, settings: Json) -> Json | None:
    """Gives what is stored, and refuses a folder that holds anything else."""
    others = [
        name for name in storage.list() if not name.startswith((".", "_work/.", "_work/master-"))
    ]
    stored = _read(storage, JOB_FILE)
    if not (isinstance(stored, dict) and "riomaster_map" in stored):
        if others:
            raise InvalidArgument(
                f"{storage.root} holds other files, such as {min(others)}: give an empty folder"
            )
        return None
    if stored["riomaster_map"] != FORMAT_VERSION:
        raise InvalidArgument(f"{storage.root} was written by a newer release of riomaster")
    for key, value in settings.items():
        if stored[key] != value:
            raise InvalidArgument(
                f"{storage.root} holds a job with {key}={stored[key]!r}, and this call has "
                f"{value!r}: give another folder, or delete that one"
            )
    return stored


def _check_files(storage: Storage, stored: Json, found: Input) -> None:
    way_on = f"{storage.root} has begun with it. Put it back, or give another output folder"
    for file in (InputFile(**file) for file in stored["files"]):
        if "" in (file.path, *found.files) and file != found.files.get(file.path):
            began = "files" if file.path else f"a dataset of length {file.records}"
            raise DataError(f"{storage.root} has begun with {began}: give another output folder")
        if file.path not in found.files:
            raise DataError(f"{file.path} is no longer among the input files, and {way_on}")
        if not file.is_like(found.files[file.path]):
            raise DataError(f"{file.path} has changed since {way_on}")
    was, now = stored["fingerprint"], found.fingerprint
    if was != now and was.split("-")[0] == now.split("-")[0]:
        raise DataError(f"an input file has changed since {way_on}")


def open_job(storage: Storage, settings: Json, found: Input) -> Job:
    """Makes the job, or checks it and adds the new files."""
    if own := [path for path in found.files if path.startswith(storage.root + "/")]:
        raise InvalidArgument(f"the input takes in {own[0]}: keep the output folder outside it")
    while not (stored := check_settings(storage, settings)):
        empty = {
            "riomaster_map": FORMAT_VERSION,
            **settings,
            "additions": 0,
            "files": [],
            "part_ends": [],
        }
        storage.write(JOB_FILE, json.dumps(_with(empty, _addition(empty, found))).encode())
    additions = stored["additions"]
    while True:
        name = addition_name(stored["additions"] + 1)
        if addition := _read(storage, name):
            stored = _with(stored, addition) | {"additions": stored["additions"] + 1}
            continue
        _check_files(storage, stored, found)
        if len(stored["files"]) == len(found.files):
            break
        storage.delete(SUCCESS_FILE)
        storage.write(name, json.dumps(_addition(stored, found)).encode())
    if stored["additions"] > additions:
        storage.write(JOB_FILE, json.dumps(stored).encode(), replace=True)
    return Job(stored)
