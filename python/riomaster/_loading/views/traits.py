"""What can be seen of the user's functions without calling them: their code, and plain values
that it names. A difference casts doubt on numbers that were kept. A likeness proves nothing."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType
from typing import Any

_PLAIN = (int, float, str, bytes, range, re.Pattern, PurePath)
_MOST_VALUES, _MOST_DEPTH = 10**5, 6


def _text(value: Any, depth: int = 0) -> str:
    if isinstance(value, _PLAIN):
        return repr(value)
    if isinstance(value, CodeType):
        return f"{value.co_code!r} {value.co_names} {_text(value.co_consts, depth)}"
    if depth > _MOST_DEPTH or not isinstance(value, (list, tuple, set, frozenset, dict)):
        return ""
    if len(value) > _MOST_VALUES:
        return str(len(value))
    texts = [_text(one, depth + 1) for one in (value.items() if isinstance(value, dict) else value)]
    return f"[{','.join(texts if isinstance(value, (list, tuple)) else sorted(texts))}]"


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(one) for one in code.co_consts if isinstance(one, CodeType))
    return set(code.co_names).union(*inner)


def _is_the_users(code: CodeType) -> bool:
    file = code.co_filename
    return "-packages/" not in file and not file.startswith(os.path.dirname(os.__file__) + "/")


def _walk(value: Any, names: set[str], path: str, seen: set[int]) -> Iterator[str]:
    """`names` are those in the code that has led here."""
    if text := _text(value):
        yield f"{path} {text}"
    if text or id(value) in seen or path.count("/") > _MOST_DEPTH:
        return
    seen.add(id(value))
    parts: dict[str, Any]
    if isinstance(value, FunctionType):
        if not _is_the_users(code := value.__code__):
            return
        names = _names_in(code)
        parts = {name: value.__globals__.get(name) for name in names}
        for name, cell in zip(code.co_freevars, value.__closure__ or (), strict=True):
            parts[name] = cell.cell_contents if "empty" not in repr(cell) else None
        parts |= {"": code, "=": (value.__defaults__, value.__kwdefaults__)}
    elif isinstance(value, partial):
        parts = {"": value.func, "=": (value.args, value.keywords)}
    else:
        owner = value.__self__ if isinstance(value, MethodType) else value
        call = (
            value.__func__ if isinstance(value, MethodType) else vars(type(value)).get("__call__")
        )
        if isinstance(call, FunctionType):
            names = names | _names_in(call.__code__)
        fields = getattr(owner, "__dict__", {})
        parts = {name: fields[name] for name in names if name in fields} | {"": call}
    for name in sorted(parts):
        yield from _walk(parts[name], names, f"{path}/{name}", seen)


class Traits:
    def __init__(self, *functions: object) -> None:
        self._functions = functions
        self._before = self._look()

    def _look(self) -> set[bytes]:
        texts = (_walk(one, set(), str(nth), set()) for nth, one in enumerate(self._functions))
        return {
            hashlib.sha256(text.encode(errors="replace")).digest()
            for some in texts
            for text in islice(some, _MOST_VALUES)
        }

    def digest(self) -> str:
        """Without what the calls since have changed, such as a counter."""
        return hashlib.sha256(b"".join(sorted(self._before & self._look()))).hexdigest()[:12]
