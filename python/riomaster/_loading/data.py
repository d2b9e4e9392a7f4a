"""What a loader reads, as its arguments say: one dataset or a mix, from files or from a master."""

from __future__ import annotations

import numbers
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from .. import _native
from .._options import Options, Path, check_names, column_list, native_options
from ..errors import InvalidArgument

DEFAULT_URL = "http://127.0.0.1:8080"
_LIKE_FILES = re.compile(r"^(s3|gs)://|^[./~]|[*{]|^https?://[^/]+/\w")
Url = str | Sequence[str]
Globs = Path | Sequence[Path]
Files = Globs | Mapping[str, Globs]
Format = str | Mapping[str, str]
SkipLimit = int | str | None
Core = _native.Loader


class Share(NamedTuple):
    """Which batches of the data a rank gets."""

    rank: int
    ranks: int
    batch_size: int
    lanes: int
    drop_last: bool


def encode_globs(globs: Globs, what: str) -> list[bytes]:
    listed = [globs] if isinstance(globs, (str, os.PathLike)) else globs
    if isinstance(listed, Mapping) or not (encoded := [os.fsencode(glob) for glob in listed or ()]):
        raise InvalidArgument(f"{what} must be a glob, a path, or a list of at least one")
    return encoded


def _is_url(url: object) -> bool:
    if isinstance(url, Collection):
        return all(isinstance(part, str) for part in url)
    return isinstance(url, Iterator)


def _is_data(url: object) -> bool:
    if isinstance(url, (list, tuple)):
        return any(map(_is_data, url))
    return isinstance(url, (os.PathLike, Mapping)) or (
        isinstance(url, str) and bool(_LIKE_FILES.search(url))
    )


def _check_weights(weights: Mapping[str, float]) -> dict[str, float]:
    if not isinstance(weights, Mapping):
        raise InvalidArgument("weights must be a dict, from the name of each source to its weight")
    for name, weight in weights.items():
        if not (isinstance(name, str) and name):
            raise InvalidArgument(f"the name of a source must be some text, not {name!r}")
        if not isinstance(weight, numbers.Real):
            raise InvalidArgument(f"the weight of source {name} must be a number, not {weight!r}")
    return {name: float(weight) for name, weight in sorted(weights.items())}


def _check_known(argument: str, names: Mapping[str, object], sources: Mapping[str, object]) -> None:
    if unknown := [name for name in names if name not in sources]:
        known = ", ".join(map(str, sources))
        raise InvalidArgument(
            f"{argument} names the unknown source {unknown[0]}: files has {known}"
        )


def _own_value(key: str, value: bytes) -> bytes:
    return value


class Data:
    """The checked arguments. It pickles."""

    def __init__(
        self,
        url: Url | None,
        files: Files | None,
        options: Options,
        *,
        dataset: str,
        weights: Mapping[str, float] | None,
        shuffle: bool,
        seed: int,
        format: Format | None,
        grow: bool,
        max_skipped: SkipLimit,
        skip_bad_files: bool,
    ) -> None:
        check_names(options)
        switches = {"shuffle": shuffle, "grow": grow, "skip_bad_files": skip_bad_files}
        for name, switch in switches.items():
            if switch not in (True, False, None):
                raise InvalidArgument(f"{name} must be True or False, not {switch!r}")
        self.url = DEFAULT_URL if url is None else url
        self.has_master = files is None
        self.dataset, self.shuffle, self.seed, self.grow = dataset, shuffle, seed, grow
        self.max_skipped = None if max_skipped is None else str(max_skipped)
        self._skip_bad_files = bool(skip_bad_files)
        self.columns = column_list(options.get("columns"))
        if weights is not None and not weights:
            raise InvalidArgument("weights must name at least one source")
        self.weights = None if weights is None else _check_weights(weights)
        if self.weights is not None and dataset != "train":
            raise InvalidArgument("give dataset or weights, not both")
        if files is None:
            if _is_data(url):
                raise InvalidArgument("the first argument is a master's url: give data as files=")
            if not _is_url(self.url):
                raise InvalidArgument(
                    f"the first argument is a master's url, not a {type(url).__name__}. The loader "
                    "reads files and takes no Dataset: write its records with riomaster.Writer, "
                    "and give files="
                )
            of_files = {**switches, "seed": seed, "format": format}
            if given := [name for name, value in of_files.items() if value]:
                raise InvalidArgument(f"{given[0]} needs files=; with a master, its flags decide")
        elif url is not None:
            raise InvalidArgument("give a master's url or files, not both")
        elif options.get("path_map"):
            raise InvalidArgument(
                "path_map needs a master; with files=, give this machine's own paths"
            )
        self._globs = self._globs_of(files)
        if not isinstance(format, Mapping):
            format = dict.fromkeys(self._globs, format or "")
        elif self.weights is None:
            raise InvalidArgument("format can be a dict only if files is one")
        _check_known("format", format, self._globs)
        self._formats = dict(format)

    def _globs_of(self, files: Files | None) -> dict[str, list[bytes]]:
        if files is None:
            return {name: [] for name in self.weights or [self.dataset]}
        if not isinstance(files, Mapping):
            if self.weights is not None:
                raise InvalidArgument("with weights, files must be a dict that names each source")
            return {self.dataset: encode_globs(files, "files")}
        if not files:
            raise InvalidArgument("files must name at least one source")
        _check_known("weights", self.weights or {}, files)
        if missing := [name for name in files if name not in (self.weights or {})]:
            raise InvalidArgument(f"weights has no weight for source {missing[0]}")
        return {
            name: encode_globs(globs, f"the files of source {name}")
            for name, globs in files.items()
        }

    @property
    def mixed(self) -> bool:
        return self.weights is not None

    def open_twin(self, options: Options, timeout: float, share: Share) -> Core:
        """A reader that no master and no other rank knows of."""
        unnamed: Options = {**options, "name": "", "nodes": 0}
        client = native_options(self.url, unnamed, share.batch_size, timeout)
        return self.open(client, share, read_only=True, agree=_own_value)

    def open(
        self,
        client: _native.ClientOptions,
        share: Share,
        *,
        read_only: bool,
        agree: Callable[[str, bytes], bytes] | None = None,
    ) -> Core:
        options = _native.LoaderOptions(
            [] if self.mixed else self._globs[self.dataset],
            self.shuffle,
            self.seed,
            "" if self.mixed else self._formats[self.dataset],
            self.dataset,
            *share,
            read_only,
            self.grow,
        )
        options.skip_bad_files = self._skip_bad_files
        options.limit_damage(self.max_skipped)
        if agree:
            options.agree_through(agree)
        options.mix = [
            _native.MixSource(name, weight, self._globs[name], self._formats.get(name) or "")
            for name, weight in (self.weights or {}).items()
        ]
        return _native.Loader(client, options, self.columns)
