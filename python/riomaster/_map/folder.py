"""What an output folder holds at one moment, and how it is finished."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection
from typing import NamedTuple

from .._ranges import Range, merged, size, without
from ..errors import InvalidArgument, MapFailed
from .job import SUCCESS_FILE, addition_name
from .parts import Parts, Receipt, failures_left, receipts_among
from .pieces import Piece

_UNFINISHED_LIST = "_failed/unfinished.jsonl"
# Without it, Hugging Face's datasets would take _job.json for data.
_DATASETS_FILE = ".huggingface.yaml"
_DATASETS_TEXT = b"configs:\n- config_name: default\n  data_files: part-*\n"


class MapResult(NamedTuple):
    """What the output folder holds, from this run and earlier ones."""

    records: int
    outputs: int
    failed: int


class Folder:
    def __init__(self, parts: Parts) -> None:
        self._parts, self._storage, self._job = parts, parts.storage, parts.job
        self._sizes = self._storage.list()
        names = {parts.name_of(part) for part in range(self._job.parts)}
        others = [name for name in self._sizes if name[0] not in "._" and name not in names]
        if others and not self._has_grown():
            raise InvalidArgument(
                f"{self._storage.root} holds other files, such as {min(others)}, which would be "
                "read as outputs: move them away"
            )
        receipts: dict[int, list[Receipt]] = defaultdict(list)
        for receipt in receipts_among(self._sizes):
            receipts[receipt.part].append(receipt)
        found = [
            parts.receipt_of(part, self._sizes, receipts[part]) for part in range(self._job.parts)
        ]
        self._finished = [receipt for receipt in found if receipt]
        self._open: dict[int, list[Piece]] = {part: [] for part, one in enumerate(found) if not one}
        for piece in parts.pieces.among(self._sizes):
            self._open.get(piece.part, []).append(piece)

    @property
    def failed_pieces(self) -> set[str]:
        return {piece.name for pieces in self._open.values() for piece in pieces if piece.failures}

    def failures(self, names: Collection[str]) -> list[Range]:
        """Of the pieces with those names."""
        pieces = [piece for some in self._open.values() for piece in some if piece.name in names]
        return merged(failure[:2] for piece in pieces for failure in piece.failures)

    def missing(self, retried: Collection[str] = ()) -> list[Range]:
        """What has no result, and has not failed but in the pieces that are `retried`."""
        missing = []
        for part, pieces in self._open.items():
            spans = [piece.done if piece.name in retried else [piece[2:4]] for piece in pieces]
            missing += without(self._job.range_of(part), [one for some in spans for one in some])
        return merged(missing)

    def done(self) -> list[Range]:
        """Records that are known to have a result."""
        clean = [self._job.range_of(one.part) for one in self._finished if not one.failed]
        return clean + [one for some in self._open.values() for piece in some for one in piece.done]

    def begin(self) -> None:
        if _DATASETS_FILE not in self._sizes:
            self._storage.write(_DATASETS_FILE, _DATASETS_TEXT)
        if self._open and SUCCESS_FILE in self._sizes:
            self._storage.delete(SUCCESS_FILE)

    def finish(self, most_failed: float) -> MapResult | None:
        """None says to look at the folder again."""
        if self.missing():
            return None
        left = {part: failures_left(pieces) for part, pieces in self._open.items()}
        failures = [failure for some in left.values() for failure in some]
        failed = sum(one.failed for one in self._finished) + size(one[:2] for one in failures)
        ready = [part for part in self._open if failed <= most_failed or not left[part]]
        for part in ready:
            self._parts.join(part, self._open[part])
        if ready:
            return None
        lists = {receipt.failed_name for receipt in self._finished}
        finished = {f"_failed/part-{receipt.part:05d}" for receipt in self._finished}
        self._tidy(lambda name: name.rpartition("-")[0] in finished and name not in lists)
        if not (has_grown := self._has_grown()) and not failures:
            self._tidy(_UNFINISHED_LIST.__eq__)
        if failed > most_failed:
            text = f"{failed} of {self._job.records} records have failed, more than max_failed. "
            text += f"{self._storage.root}/_failed lists them. "
            if not failures:
                raise MapFailed(text + "To try them again, delete those lists, and their parts")
            self._storage.write(_UNFINISHED_LIST, self._parts.list_of(failures), replace=True)
            raise MapFailed(
                f"{text}Run the job again to try just those, or give a higher max_failed. The "
                f"first is {self._job.name(failures[0].begin)}: {failures[0].error}"
            )
        if not has_grown:
            self._tidy(lambda name: name.startswith("_work/"))
            self._storage.mark(SUCCESS_FILE)
        return MapResult(self._job.records, sum(one.outputs for one in self._finished), failed)

    def _has_grown(self) -> bool:
        """Whether a later run has added files. The rest of the folder is its affair then."""
        return self._storage.read(addition_name(self._job.additions + 1)) is not None

    def _tidy(self, is_stale: Callable[[str], bool]) -> None:
        for name in filter(is_stale, self._sizes):
            self._storage.delete(name)
