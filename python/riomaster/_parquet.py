"""A row group as Arrow batches. The native readers call this from their own threads."""

from __future__ import annotations

import os
import pickle
import re
import weakref
from itertools import takewhile
from typing import Any
from urllib.parse import unquote

from . import _native
from ._extras import advice
from ._seekable import Seekable
from .errors import DataError, FileError, InvalidArgument

try:
    import pyarrow as pa
    import pyarrow.parquet as pq
    from pyarrow import types
except ImportError as missing:
    raise InvalidArgument(f"{advice('Parquet', 'pyarrow', 'parquet')} ({missing})") from None
if int(pa.__version__.split(".")[0]) < 15:  # An older one cannot check a page's checksum.
    raise InvalidArgument(f"Parquet needs pyarrow 15 or newer, and this is {pa.__version__}")

_BATCH_BYTES = 512 << 10
_BATCH_BYTES_OF_A_COLUMN = 2 << 10  # At least, since each costs time in every batch.
_FIRST_BATCH_ROWS = 4
_MOST_BATCH_ROWS = 8192
_SPLIT_BYTES = 16 << 20  # The native code splits a larger page, if it has old codecs and encodings.
_LEAST_SPLIT_BYTES = 16 << 10
_LEAST_PIECE_BYTES = 32 << 10  # With smaller pages, pyarrow's buffer grows and never empties.
_LARGE_BYTES = 32 << 20
_FEW_GROUPS = 8
_PAGE_BYTES = 1 << 20  # Writers check a page's size only once in _PAGE_ROWS values.
_PAGE_ROWS = 1024
# What an older pyarrow says of a sound file with a newer encoding. It must not pass for damage.
_LACKS = ("implemented", "support", "not built", "unknown encoding")
_OLD_ENCODINGS = {"PLAIN", "PLAIN_DICTIONARY", "RLE", "RLE_DICTIONARY", "BIT_PACKED"}
_OLD_CODECS = {"UNCOMPRESSED", "SNAPPY", "GZIP", "ZSTD"}
_VALUE_BYTES = {"BOOLEAN": 0, "INT32": 4, "INT64": 8, "INT96": 12, "FLOAT": 4, "DOUBLE": 8}
# These leave a dictionary's header out of its column's size.
_SHORT_COUNTING = re.compile(r"parquet-mr($| version 1\.[012]\.)")


def _metadata_of(lent: _native.LentFile) -> pq.FileMetaData:
    """With that one row group."""
    if (footer := lent.footer()) is None:
        raise FileError("its row groups are not those that were indexed")
    try:
        return pq.read_metadata(pa.BufferReader(footer))
    except (OSError, pa.ArrowException) as error:
        raise FileError(f"pyarrow {pa.__version__} cannot read the footer: {error}") from None


def _type_of(column: pq.ColumnSchema) -> tuple[int | None, int, int]:
    is_fixed = column.physical_type == "FIXED_LEN_BYTE_ARRAY"
    value_bytes = column.length if is_fixed else _VALUE_BYTES.get(column.physical_type)
    return value_bytes, column.max_repetition_level, column.max_definition_level


def _is_old(chunk: pq.ColumnChunkMetaData) -> bool:
    return chunk.compression in _OLD_CODECS and set(chunk.encodings) <= _OLD_ENCODINGS


def _split_and_held_bytes(
    chunks: list[pq.ColumnChunkMetaData], rows: int, most: int
) -> tuple[int, int]:
    """The more columns there are, the smaller must their pages be. pyarrow holds a page and a
    dictionary of each, and one of them also as it is stored."""
    sizes = [(chunk.total_uncompressed_size, _is_old(chunk)) for chunk in chunks]
    split = _SPLIT_BYTES
    while True:
        held = 0
        for size, can_split in sizes:
            page = max(_PAGE_BYTES, size * _PAGE_ROWS // rows)
            held += min(2 * size, 3 * (min(page, split) if can_split else page))
        if held <= most or split <= _LEAST_SPLIT_BYTES:
            return split, held
        split //= 2


def _is_plain(kind: pa.DataType) -> bool:
    """Whether the native code can write its values."""
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        return _is_plain(kind.value_type)
    if types.is_struct(kind):
        return all(_is_plain(field.type) for field in kind)
    texts = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
    others = (pa.null(), pa.bool_(), pa.float32(), pa.float64())
    return types.is_integer(kind) or kind.id in [plain.id for plain in texts + others]


def _pickled(column: pa.Array) -> pa.Array:
    # Protocol 3 numbers its memo itself, so its opcodes can stand inside another pickle.
    return pa.array(
        [pickle.dumps(value, 3)[2:-1] for value in column.to_pylist()], pa.large_binary()
    )


def _partition_of(path: str) -> dict[str, pa.Scalar]:
    """The columns that folders such as label=cat stand for, right above the file."""
    if path.startswith(("http://", "https://")):
        path = unquote(path)
    folders = takewhile(lambda name: "=" in name[1:], reversed(path.split("/")[:-1]))
    columns = {}
    for name, _, text in reversed([folder.partition("=") for folder in folders]):
        value = None if text == "__HIVE_DEFAULT_PARTITION__" else unquote(text)
        is_number = re.fullmatch(r"0|-?[1-9][0-9]{0,9}", text) and -(2**31) <= int(text) < 2**31
        columns[unquote(name)] = pa.scalar(int(text) if is_number else value)
    return columns


_open_groups: weakref.WeakSet[RowGroup] = weakref.WeakSet()


class RowGroup:
    def __init__(
        self, lent: _native.LentFile, stored_path: bytes, rows: int, columns: list[str] | None
    ) -> None:
        _open_groups.add(self)
        metadata = _metadata_of(lent)
        self._file = pq.ParquetFile(
            Seekable(lent.read, 1 << 62),
            metadata=metadata,
            buffer_size=lent.buffer_bytes,
            pre_buffer=False,
            page_checksum_verification=True,
        )
        names = self._file.schema_arrow.names
        path = os.fsdecode(stored_path)
        partition = _partition_of(path if "://" in path else os.path.abspath(path))
        self._partition = {name: value for name, value in partition.items() if name not in names}
        names += self._partition
        if unknown := [name for name in columns or () if name not in names]:
            raise InvalidArgument(f"it has no column {unknown[0]!r}, only {', '.join(names)}")
        self._columns = columns
        columns = columns and [name for name in columns if name not in self._partition]

        paths = self._file.reader.column_paths
        wanted = [i for i, parts in enumerate(paths) if columns is None or parts[0] in columns]
        chunks = list(map(metadata.row_group(0).column, wanted))
        split, self.held_bytes = _split_and_held_bytes(chunks, rows, lent.most_bytes // 2)
        lent.open_columns(
            [(i, *_type_of(metadata.schema.column(i))) for i in wanted],
            split,
            min(_PAGE_BYTES, max(_LEAST_PIECE_BYTES, split // 2)),
            100 if _SHORT_COUNTING.match(metadata.created_by) else 0,
        )
        self._may_be_too_new = not all(map(_is_old, chunks))
        size = sum(chunk.total_uncompressed_size for chunk in chunks)
        self._batch_bytes = max(_BATCH_BYTES, _BATCH_BYTES_OF_A_COLUMN * len(chunks))
        self._most_rows = min(_MOST_BATCH_ROWS, 1 + self._batch_bytes * rows // (1 + size))
        first = min(_FIRST_BATCH_ROWS, self._most_rows)
        self._batches = self._file.reader.iter_batches(
            first, [0], None if columns is None else wanted, use_threads=False
        )
        self._pickled: list[bool] | None = None

    def __del__(self) -> None:
        # pyarrow's allocator keeps memory for each thread, which is too much after large pages, or
        # with the many threads that wait for storage. Taking it back always would cost a third.
        if vars(self).get("held_bytes", 0) > _LARGE_BYTES or len(_open_groups) > _FEW_GROUPS:
            vars(self).clear()
            pa.default_memory_pool().release_unused()

    def next_batch(self, rows: int) -> tuple[Any, ...]:
        """Two capsules, which columns are pickled, the size, and how many rows to ask for next.
        Empty at the end. The first batch has a few rows, whatever is asked for."""
        self._file.reader.set_batch_size(rows)
        try:
            batch = next(self._batches, None)
            if batch is None:
                return ()
            batch.validate(full=True)
        except (OSError, pa.ArrowInvalid) as error:
            if self._may_be_too_new and any(words in str(error).lower() for words in _LACKS):
                raise
            raise DataError(f"the row group is damaged: {str(error).strip()}") from None
        if self._partition:
            added = [pa.repeat(value, len(batch)) for value in self._partition.values()]
            names = [*batch.schema.names, *self._partition]
            batch = pa.RecordBatch.from_arrays([*batch.columns, *added], names)
        if self._columns is not None:
            batch = batch.select(self._columns)
        columns = [
            column.dictionary_decode() if types.is_dictionary(column.type) else column
            for column in batch.columns
        ]
        if self._pickled is None:
            self._pickled = [not _is_plain(column.type) for column in columns]
        columns = [
            _pickled(column) if pickled else column
            for column, pickled in zip(columns, self._pickled, strict=True)
        ]
        batch = pa.RecordBatch.from_arrays(columns, batch.schema.names)
        # The footer's sizes are those before a dictionary is undone, so only a batch can tell.
        size = batch.get_total_buffer_size()
        rows = min(
            self._most_rows, 8 * len(batch), 1 + self._batch_bytes * len(batch) // (1 + size)
        )
        return (*batch.__arrow_c_array__(), self._pickled, size, rows)
