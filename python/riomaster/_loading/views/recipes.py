"""What the user's functions make of each source's records, and the number that each gets."""

from __future__ import annotations

import math
import numbers
import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from ..._info import Info
from ..._options import check_optional_counts
from ...errors import InvalidArgument

Function = Callable[..., Any]
Functions = Function | Mapping[str, Function | None] | None
"""One for all sources, or in a mix perhaps one for each."""
TooLong = Literal["split", "truncate", "drop"]

# As in order/regroup.h.
WHERE, PACK, LENGTH = range(3)
UNMEASURED, LEFT_OUT, LOST, KEPT = range(4)
_TOO_LONG = (None, "split", "truncate", "drop")
_MOST_TOKENS_OF_A_ROW = 2**24


class Rule(NamedTuple):
    kind: int
    size: float = 1
    too_long: int = 0

    def describe(self, number: int) -> str:
        if number < KEPT:
            return "damaged" if number == LOST else "left out"
        if self.kind == LENGTH:
            return "of length {:g}".format(*struct.unpack("f", struct.pack("I", number - KEPT)))
        return f"{(number + 1 - KEPT) // 2} tokens long" if self.kind == PACK else "kept"


class Raised(Exception):
    """Has the name of the user's function, and is caused by its exception."""


def _length_number(length: Any) -> int:
    """Rounded up, so that no batch comes out too long."""
    if not 0 <= (length := float(length)) < 1e38:
        raise ValueError(f"a length must be a number of at least 0, not {length}")
    stored = struct.pack("f", length)
    return KEPT + int(struct.unpack("I", stored)[0] + (struct.unpack("f", stored)[0] < length))


@dataclass(frozen=True)
class Recipe:
    """That of one source."""

    transform: Function | None
    where: Function | None
    length: Function | None
    rule: Rule | None

    @property
    def splits(self) -> bool:
        return bool(self.rule and _TOO_LONG[self.rule.too_long] in (None, "split"))

    def sample(self, record: Any, info: Info | None) -> Any:
        if self.transform is None:
            return record
        try:
            return self.transform(record) if info is None else self.transform(record, info)
        except Exception as error:
            raise Raised("transform") from error

    def measure(self, record: Any, info: Info | None) -> tuple[int, Any]:
        """Gives the record's number, and for packing its document."""
        who = "where"
        try:
            if self.where and not self.where(record):
                return LEFT_OUT, None
            who = "length"
            if self.length:
                return _length_number(self.length(record)), None
        except Exception as error:
            raise Raised(who) from error
        if not self.rule or self.rule.kind == WHERE:
            return KEPT, None
        from .packing import document_of

        sample = self.sample(record, info)
        try:
            document = document_of(sample)
        except (TypeError, ValueError) as error:
            raise Raised("pack") from error
        if not document:
            return LEFT_OUT, None
        return KEPT - 1 + 2 * len(document["input_ids"]) + ("labels" in document), document


def for_each(name: str, given: Any, sources: Sequence[str], mixed: bool) -> dict[str, Any]:
    """An argument that in a mix may be a dict. A source that it lacks gets None."""
    if not isinstance(given, Mapping):
        return dict.fromkeys(sources, given)
    if not mixed:
        raise InvalidArgument(f"{name} can be a dict only in a mix")
    if unknown := [source for source in given if source not in sources]:
        raise InvalidArgument(
            f"{name} names the unknown source {unknown[0]}: the sources are {', '.join(sources)}"
        )
    return {source: given.get(source) for source in sources}


def _rule_of(
    pack: int | None, has_length: bool, batch_length: float | None, too_long: TooLong | None
) -> Rule | None:
    check_optional_counts(pack=pack)
    if too_long not in _TOO_LONG:
        raise InvalidArgument(f"too_long must be 'split', 'truncate' or 'drop', not {too_long!r}")
    if has_length != (batch_length is not None):
        raise InvalidArgument("give both length and batch_length, or neither")
    if pack is not None:
        if has_length:
            raise InvalidArgument("give pack or batch_length, not both")
        if pack > _MOST_TOKENS_OF_A_ROW:
            raise InvalidArgument("pack must be at most 2**24")
        return Rule(PACK, int(pack), _TOO_LONG.index(too_long))
    if too_long and not (has_length and too_long == "drop"):
        raise InvalidArgument("too_long needs pack, or as 'drop' batch_length")
    if batch_length is None:
        return None
    if not (isinstance(batch_length, numbers.Real) and 0 < batch_length < math.inf):
        raise InvalidArgument(f"batch_length must be a number above 0, not {batch_length!r}")
    return Rule(LENGTH, float(batch_length), _TOO_LONG.index(too_long))


class Recipes(dict[str, Recipe]):
    """By source."""

    pack: int | None = None

    @classmethod
    def of(
        cls,
        sources: Sequence[str],
        mixed: bool,
        *,
        transform: Functions,
        where: Functions,
        pack: int | None,
        too_long: TooLong | None,
        length: Functions,
        batch_length: float | None,
        batch_size: int,
    ) -> Recipes:
        rule = _rule_of(pack, length is not None, batch_length, too_long)
        if length is not None and batch_size != 1:
            raise InvalidArgument("batch_length stands in place of batch_size: give only one")
        given = {"transform": transform, "where": where, "length": length}
        functions = {name: for_each(name, one, sources, mixed) for name, one in given.items()}
        recipes = cls()
        recipes.pack = pack
        for source in sources:
            own = {name: functions[name][source] for name in given}
            for name, function in own.items():
                is_needed = name == "length" and length is not None
                if not callable(function) and (function is not None or is_needed):
                    which = f" of source {source}" * mixed
                    raise InvalidArgument(f"{name}{which} must be a function, not {function!r}")
            recipes[source] = Recipe(**own, rule=rule or (Rule(WHERE) if own["where"] else None))
        return recipes

    @property
    def rules(self) -> dict[str, Rule]:
        return {source: recipe.rule for source, recipe in self.items() if recipe.rule}
