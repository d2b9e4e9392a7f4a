"""The part of `riomaster verify` that needs pyarrow."""

from __future__ import annotations

import os
from collections.abc import Sequence

from . import _native
from ._log import warn
from .errors import DataError, Error


def _is_sound(path: str) -> bool:
    reader, records, sound = _native.Reader(os.fsencode(path), "", None), 0, True
    while True:
        try:
            if not (block := reader.next_block()):
                break
            records += len(block)
        except DataError as damage:
            warn(_printable(str(damage)))
            sound = False
    if sound:
        print(f"{_printable(path)}: ok, {records} records", flush=True)
    return sound


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def verify(paths: Sequence[str]) -> bool:
    sound = True
    for path in paths:
        try:
            sound &= _is_sound(path)
        except Error as error:
            warn(_printable(str(error)))
            sound = False
    return sound
