"""Parquet as an output format. All parts have the schema in `_schema.arrow`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from .._extras import from_extra
from ..errors import InvalidArgument
from .formats import kind_error
from .storage import Storage

with from_extra("parquet", "Parquet", "pyarrow"):
    import pyarrow as pa
    import pyarrow.parquet as pq

_HARMLESS = {("int", "float"), ("int", "decimal"), ("string", "binary")}
_SCHEMA_FILE = "_schema.arrow"
_ROW_GROUP_BYTES, _ROW_GROUP_ROWS = 3 << 20, 1 << 14  # So that a loader can shuffle them.


def _own(value: Any) -> Any:
    """A copy in a form that pyarrow takes, since the function may use its buffers again."""
    if isinstance(value, dict):
        return {name: _own(part) for name, part in value.items()}
    if isinstance(value, list):
        return value[:] if not value or type(value[0]) in (int, float, str) else [*map(_own, value)]
    if hasattr(value, "detach"):
        value = value.detach().cpu().numpy()
    if not hasattr(value, "ndim") or not value.ndim:
        return value[()] if hasattr(value, "ndim") else value
    return value.copy() if value.ndim == 1 else [*map(_own, value)]


def _kind(type: pa.DataType) -> str:
    type = getattr(type, "storage_type", type)
    if pa.types.is_dictionary(type):
        return _kind(type.value_type)
    kinds = "null|bool|int|float|double|decimal|string|binary|timestamp|date|time|duration"
    found = None if type.num_fields else re.search(kinds, str(type))
    return found[0].replace("double", "float") if found else "nested"


def _changes(found: pa.DataType, wanted: pa.DataType) -> bool:
    """Whether pyarrow could take the values, but store others."""
    kinds = _kind(found), _kind(wanted)
    if pa.types.is_struct(found) and pa.types.is_struct(wanted):
        return any(
            wanted.get_field_index(f.name) < 0 or _changes(f.type, wanted[f.name].type)
            for f in found
        )
    if "list" in str(found).partition("<")[0] and "list" in str(wanted).partition("<")[0]:
        return _changes(found.value_type, wanted.value_type)
    return kinds[0] not in ("null", kinds[1]) and kinds not in _HARMLESS


class Parquet:
    extension = ".parquet"

    def __init__(self, storage: Storage, schema: pa.Schema | None) -> None:
        if not isinstance(schema, (pa.Schema, type(None))):
            raise InvalidArgument(f"schema must be a pyarrow.Schema, not {type(schema).__name__}")
        self._storage, self._given = storage, schema
        self._schema: pa.Schema | None = None

    def _stored(self) -> pa.Schema | None:
        if self._schema is None and (data := self._storage.read(_SCHEMA_FILE)):
            self._schema = pa.ipc.read_schema(pa.py_buffer(data))
            if self._given and not self._given.equals(self._schema):
                raise InvalidArgument(
                    f"{self._storage.root} holds parts of another schema: give another folder, or "
                    f"delete that one. It has\n{self._schema}"
                )
        return self._schema

    def item(self, output: Any, number: int, nth: int) -> Any:
        if not isinstance(output, Mapping) or not output:
            raise kind_error("a dict with at least one column", output)
        return _own(dict(output))

    def gather(self, items: list[dict[str, Any]]) -> pa.Table | list[Any]:
        if not items:
            return []
        try:
            found: pa.Array | None = pa.array(items)
        except pa.ArrowException as error:  # A schema may still take them, as a map's pairs.
            if not self._given:
                raise ValueError(
                    f"pyarrow finds no type for them ({error}). Give schema="
                ) from None
            found = None
        if not self._stored():
            first = self._given or pa.schema(found.type)  # type: ignore[union-attr]
            self._storage.write(_SCHEMA_FILE, first.serialize().to_pybytes())
        schema: pa.Schema = self._stored()
        if found is not None and found.type == pa.struct(schema):
            return pa.Table.from_arrays(found.flatten(), schema=schema)
        try:
            if extra := set().union(*items) - set(schema.names):
                raise ValueError(f"the column {min(extra)!r} is new")
            if found is not None and _changes(found.type, pa.struct(schema)):
                raise ValueError(f"they are of the type {found.type}")
            return pa.Table.from_pylist(items, schema)
        except (pa.ArrowException, ValueError, OverflowError) as error:
            advice = "" if self._given else ". To choose another, give schema= and a new folder"
            raise ValueError(
                f"{error}, and the parts' schema is {pa.struct(schema)}{advice}"
            ) from None

    def dump(self, items: pa.Table) -> bytes:
        sink = pa.BufferOutputStream()
        if len(items):
            with pa.ipc.new_stream(sink, items.schema) as writer:
                writer.write_table(items)
        return bytes(sink.getvalue())

    def load(self, data: memoryview, count: int) -> pa.Table:
        return pa.ipc.open_stream(pa.py_buffer(bytes(data))).read_all() if count else []

    def write(self, path: Path, runs: Iterable[pa.Table]) -> None:
        writer = None
        held: list[pa.Table] = []

        def flush() -> None:
            nonlocal writer
            table = pa.concat_tables(held)
            writer = writer or pq.ParquetWriter(path, table.schema, write_page_checksum=True)
            rows = 1 + _ROW_GROUP_BYTES * len(table) // (1 + table.nbytes)
            writer.write_table(table, min(rows, _ROW_GROUP_ROWS))
            held.clear()

        path.touch()
        size = 0
        for table in filter(len, runs):
            held.append(table)
            if (size := size + table.nbytes) >= _ROW_GROUP_BYTES:
                flush()
                size = 0
        if held:
            flush()
        if writer:
            writer.close()
