"""Record files, with no master."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import Any, Literal, TypeAlias

from . import _native
from ._options import column_list
from .errors import DataError, InvalidArgument, UsageError

Record: TypeAlias = Any
"""bytes, or a dict for a tar's sample and a Parquet row. The files decide, so no checker can."""


class Reader:
    """An iterator over the records of a file of any format.

    Damage raises DataError. Iterating further goes on behind it, where the format allows that.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        format: str | None = None,
        columns: Sequence[str] | None = None,
    ) -> None:
        _native.check_format(format or "")
        arguments = os.fsencode(path), format or "", column_list(columns)
        try:
            self._native: _native.Reader | None = _native.Reader(*arguments)
        except InvalidArgument as foreign:
            raise DataError(str(foreign)) from None
        self._block: Iterator[Record] = iter(())

    def __iter__(self) -> Reader:
        return self

    def __next__(self) -> Record:
        for record in self._block:
            return record
        if self._native is None:
            raise UsageError("the reader is closed")
        self._block = iter(self._native.next_block())
        return next(self._block)

    def close(self) -> None:
        self._native, self._block = None, iter(())

    def __enter__(self) -> Reader:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Writer:
    """Writes a paddle file, which appears on close(). An exception in `with` leaves no file."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        compressor: Literal["none", "snappy", "gzip"] = "snappy",
        chunk_bytes: int = _native.default_chunk_bytes,
        chunk_records: int = _native.max_chunk_records,
    ) -> None:
        self._native: _native.Writer | None = _native.Writer(
            os.fsencode(path), compressor, max(chunk_bytes, 0), max(chunk_records, 0)
        )
        self._process = os.getpid()

    def write(self, record: bytes | bytearray | memoryview) -> None:
        """Takes bytes, or any object with a buffer."""
        self._open().write(record if isinstance(record, bytes) else memoryview(record).tobytes())

    def close(self) -> None:
        if self._native is not None:
            native, self._native = self._open(), None
            native.close()

    def _open(self) -> _native.Writer:
        if self._native is None:
            raise UsageError("the writer is closed")
        if self._process != os.getpid():
            raise UsageError("this writer was made before a fork, and belongs to the parent")
        return self._native

    def __enter__(self) -> Writer:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure is None:
            self.close()
        self._native = None
