"""The output formats. An *item* is one output, as its format keeps it."""

from __future__ import annotations

import io
import json
import tarfile
import zlib
from _json import make_encoder
from array import array
from collections.abc import Callable, Iterable, Mapping
from itertools import accumulate, pairwise
from json.encoder import encode_basestring
from pathlib import Path
from typing import Any, Protocol

from .. import _native
from .._files import Writer
from ..errors import InvalidArgument

_BYTES = (bytes, bytearray, memoryview)
_TOKEN_CODES = {
    f"{sign}int{bits}": code.upper() if sign else code
    for sign in ("", "u")
    for bits, code in {8: "b", 16: "h", 32: "i", 64: "q"}.items()
}


class Format(Protocol):
    extension: str

    def item(self, output: Any, number: int, nth: int) -> Any:
        """For the `nth` output of a record. It raises if the format cannot hold it."""

    def gather(self, items: list[Any]) -> Any:
        """Gives them in a form that can be sliced, and that the methods below take."""

    def dump(self, items: Any) -> bytes: ...

    def load(self, data: memoryview, count: int) -> Any: ...

    def write(self, path: Path, runs: Iterable[Any]) -> None: ...


def _plain(value: Any) -> Any:
    if not hasattr(value, "tolist"):  # As NumPy's and torch's values have.
        raise TypeError(f"JSON has no {type(value).__name__}: convert it, or try parquet")
    return value.tolist()


# As json.dumps with ensure_ascii and allow_nan off, which takes longer to make one than to use it.
_encode = make_encoder(None, _plain, encode_basestring, None, ": ", ", ", False, False, False)


def to_json(value: Any) -> str:
    return "".join(_encode(value, 0))


def kind_error(wanted: str, value: object) -> TypeError:
    return TypeError(f"it takes {wanted}, not {type(value).__name__}")


class _Bytes:
    """A format whose file is its items, end to end."""

    ending = b""

    def __init__(self, extension: str) -> None:
        self.extension = extension

    def gather(self, items: list[bytes]) -> list[bytes]:
        return items

    def dump(self, items: list[bytes]) -> bytes:
        return b"".join([array("Q", map(len, items)).tobytes(), *items])

    def load(self, data: memoryview, count: int) -> list[memoryview]:
        edges = accumulate(data[: 8 * count].cast("Q"), initial=8 * count)
        return [data[begin:end] for begin, end in pairwise(edges)]

    def write(self, path: Path, runs: Iterable[list[bytes]]) -> None:
        codec: Any = {
            ".gz": lambda: zlib.compressobj(wbits=31),
            ".zst": _native.ZstdCompressor,
        }.get(Path("part" + self.extension).suffix, lambda: None)()
        with open(path, "wb") as file:
            for items in runs:
                data = b"".join(items)
                file.write(codec.compress(data) if codec else data)
            file.write(codec.flush() if codec else self.ending)


class _Lines(_Bytes):
    def item(self, output: Any, number: int, nth: int) -> bytes:
        if not isinstance(output, (str, *_BYTES)):
            raise kind_error("text or bytes", output)
        line = output.encode() if isinstance(output, str) else bytes(output)
        if b"\n" in (line := line.removesuffix(b"\n")) or not line.strip():
            raise ValueError("it is blank, or has several lines")
        return line + b"\n"


class _JsonLines(_Lines):
    def item(self, output: Any, number: int, nth: int) -> bytes:
        if type(output) is dict or not isinstance(output, _BYTES):
            return (to_json(output) + "\n").encode()
        try:
            json.loads(bytes(output).decode())
        except ValueError as error:
            raise ValueError(f"bytes must be JSON ({error}); the format lines takes any") from None
        return super().item(output, number, nth)


class _Records(_Bytes):
    def item(self, output: Any, number: int, nth: int) -> bytes:
        if not isinstance(output, (str, *_BYTES)):
            raise kind_error("bytes or text", output)
        return output.encode() if isinstance(output, str) else bytes(output)

    def write(self, path: Path, runs: Iterable[list[bytes]]) -> None:
        with Writer(path) as writer:
            for items in runs:
                for item in items:
                    writer.write(item)


class _Tokens(_Bytes):
    def __init__(self, code: str) -> None:
        super().__init__(".bin")
        self._code = code

    def item(self, output: Any, number: int, nth: int) -> bytes:
        tokens = output.tolist() if hasattr(output, "tolist") else output
        if not isinstance(tokens, (list, tuple, range)):
            raise kind_error("a list or an array of whole numbers", output)
        try:
            return array(self._code, tokens).tobytes()
        except OverflowError:
            raise ValueError(f"its tokens go from {min(tokens)} to {max(tokens)}") from None


class _Tar(_Bytes):
    ending = bytes(2 * tarfile.BLOCKSIZE)

    def item(self, output: Any, number: int, nth: int) -> bytes:
        if not isinstance(output, Mapping):
            raise kind_error("a dict from extensions to contents", output)
        key = str(output.get("__key__", f"{number:09d}" + f"-{nth}" * bool(nth)))
        fields = {name: value for name, value in output.items() if not name.startswith("__")}
        if not fields or "." in (base := key.rpartition("/")[2]) or not base:
            raise ValueError("a sample needs a field, and a __key__ with no dot in its last name")
        members = []
        for name, value in fields.items():
            if not name or "/" in name:
                raise ValueError(f"the field {name!r} is no extension")
            data = _field_bytes(name, value)
            header = tarfile.TarInfo(f"{key}.{name}")
            header.size = len(data)
            members += [header.tobuf(), data, bytes(-len(data) % tarfile.BLOCKSIZE)]
        return b"".join(members)

    def write(self, path: Path, runs: Iterable[list[bytes]]) -> None:
        last = None

        def checked(item: bytes) -> bytes:
            nonlocal last
            with tarfile.open(fileobj=io.BytesIO(item[:8192]), mode="r:") as archive:
                folder, _, base = archive.next().name.rpartition("/")  # type: ignore[union-attr]
            if last == (last := (folder, base.partition(".")[0])):
                raise InvalidArgument(
                    f"two samples in a row have the __key__ {last[1]!r}, and would be read as one. "
                    "Mend the function, and delete _work in the output folder"
                )
            return item

        super().write(path, ([*map(checked, items)] for items in runs))


def _field_bytes(name: str, value: Any) -> bytes:
    if isinstance(value, _BYTES):
        return bytes(value)
    if name.endswith("json") or isinstance(value, (int, float)):
        return to_json(value).encode()
    if not isinstance(value, str):
        raise kind_error(f"bytes, text or a number as {name!r}, or anything as 'json'", value)
    return value.encode()


def format_named(name: str, parquet: Callable[[], Format]) -> Format:
    if name in ("jsonl", "jsonl.gz", "jsonl.zst"):
        return _JsonLines("." + name)
    if str(name).startswith("tokens:") and name[7:] in _TOKEN_CODES:
        return _Tokens(_TOKEN_CODES[name[7:]])
    others: dict[str, Callable[[], Format]] = {
        "lines": lambda: _Lines(".txt"),
        "parquet": parquet,
        "tar": lambda: _Tar(".tar"),
        "rio": lambda: _Records(".rio"),
    }
    if name not in others:
        raise InvalidArgument(
            "output_format must be jsonl, jsonl.gz, jsonl.zst, lines, parquet, tar, rio, or "
            f"tokens:TYPE as in tokens:uint16, not {name!r}"
        )
    return others[name]()
