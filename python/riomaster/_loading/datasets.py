"""Datasets that are read by index, such as PyTorch's, and how they are told from files and URLs."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Protocol

from ..errors import InvalidArgument, UsageError

_LIKE_FILES = re.compile(r"^(?!http)\w+://|^[./~]|[*{]|^https?://[^/]+/\w")
_MASTER = re.compile(r"\s*https?://[^/\s]+/?\s*")
_GLOB = re.compile(r"\S*\*\S*\.\w+")


class Indexable(Protocol):
    def __getitem__(self, index: int, /) -> Any: ...


def is_path(value: object) -> bool:
    return isinstance(value, (str, os.PathLike))


def _all_match(pattern: re.Pattern[str], values: Any) -> bool:
    return (
        isinstance(values, (list, tuple, set))
        and len(values) > 0
        and all(isinstance(value, str) and pattern.fullmatch(value) for value in values)
    )


def is_url(first: object) -> bool:
    """Whether a loader's first argument names a master, and not a dataset."""
    is_like_files = isinstance(first, str) and _LIKE_FILES.search(first)
    if isinstance(first, os.PathLike) or is_like_files or _all_match(_GLOB, first):
        raise InvalidArgument(
            "the first argument is a dataset or a master's url: give data as files="
        )
    return isinstance(first, str) or _all_match(_MASTER, first)


def is_mix(dataset: object) -> bool:
    """A dict with whole numbers as keys is one dataset."""
    return isinstance(dataset, Mapping) and isinstance(next(iter(dataset), ""), str)


def is_globs(value: object) -> bool:
    if isinstance(value, (list, tuple, set)):
        return all(map(is_path, value))
    return is_path(value) or not (isinstance(value, Collection) or hasattr(value, "__getitem__"))


def length_of(dataset: Any, what: str) -> int:
    kind = type(dataset)
    if any(base.__name__ == "IterableDataset" for base in kind.__mro__) or (
        isinstance(dataset, Iterable) and not hasattr(kind, "__getitem__")
    ):
        raise InvalidArgument(
            f"{what} is a {kind.__name__}. Like any IterableDataset it can only be read from its "
            "start, and so not resumed exactly. Give its files as files=, with a transform, or "
            "give a dataset with __len__ and __getitem__, as load_dataset() does without streaming"
        )
    if not (hasattr(kind, "__len__") and hasattr(kind, "__getitem__")):
        raise InvalidArgument(
            f"{what} needs __len__ and __getitem__, which a {kind.__name__} lacks"
        )
    return len(dataset)


def fetch(dataset: Any, indices: Sequence[int], records: list[Any], apart: bool = True) -> Any:
    """As torch does. It gives `records`, which an exception leaves filled up to its cause, or what
    the dataset has made of the whole batch, unless that is collated and they are needed `apart`."""
    if several := getattr(dataset, "__getitems__", None):
        made = several(indices)
        if not apart or (isinstance(made, list) and len(made) == len(indices)):
            return made
    for index in indices:
        records.append(dataset[index])
    return records


class Datasets:
    """Those of a loader, by the names of their sources."""

    def __init__(self, given: Mapping[str, Indexable], mixed: bool) -> None:
        self.given = dict(given)
        self._names = {name: f"source {name}" if mixed else "the dataset" for name in given}
        self.lengths = {name: length_of(one, self._names[name]) for name, one in given.items()}

    def __bool__(self) -> bool:
        return bool(self.given)

    def check_lengths(self) -> None:
        for name, then in self.lengths.items():
            if (now := length_of(self.given[name], self._names[name])) != then:
                raise UsageError(
                    f"{self._names[name]} had a length of {then} when this loader was made, and "
                    f"has {now} now. Make a new loader, and call its set_epoch()"
                )
