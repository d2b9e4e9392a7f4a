"""How the ranks of a torch loader start together."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from .._loading.data import Core
from ..errors import Error, InvalidArgument
from ._group import Group, describe_values, name_ranks


class OtherFiles(InvalidArgument):
    pass


class Hello(NamedTuple):
    arguments: Mapping[str, object]
    """Those that must be equal on all ranks."""
    dp_rank: int
    loaded: bool
    told_epoch: int | None
    """What `loader.epoch` has last answered, if it still holds on this rank."""
    seed: int
    files: int = 0
    position: int = 0
    error: Error | None = None


class Verdict(NamedTuple):
    owner: str
    state: str
    speakers: set[int]
    """Of the ranks with one dp_rank, one speaks for all."""
    seed: int
    """Rank 0's, for the random numbers of transforms."""


def _check(hellos: list[Hello], dp_size: int) -> None:
    for name in hellos[0].arguments:
        if len(set(values := [hello.arguments[name] for hello in hellos])) > 1:
            raise InvalidArgument(
                f"all ranks must make their loaders alike, and {name} is {describe_values(values)}"
            )
    if len(hellos) > 1 and (missing := set(range(dp_size)) - {one.dp_rank for one in hellos}):
        raise InvalidArgument(
            f"every dp_rank needs a rank, and none has dp_{name_ranks(missing)}: "
            f"dp_rank is {describe_values(hello.dp_rank for hello in hellos)}"
        )
    if failed := {rank: hello.error for rank, hello in enumerate(hellos) if hello.error}:
        error = failed[min(failed)]
        if len(hellos) > 1:
            error.args = (f"{error} (on {name_ranks(failed)})",)
        raise error
    if odd := [rank for rank, hello in enumerate(hellos) if hello.files != hellos[0].files]:
        raise OtherFiles(
            f"the files on {name_ranks(odd)} differ from those on rank 0, or what where, pack or "
            "length has measured of them"
        )
    # A state that rank 0 alone has loaded goes for all.
    odd = [
        rank
        for rank, hello in enumerate(hellos)
        if hello.position != hellos[0].position and (hello.loaded or not hellos[0].loaded)
    ]
    if odd:
        raise InvalidArgument(
            f"the state on {name_ranks(odd)} differs from that on rank 0: "
            "load the same state on every rank, or on rank 0 alone before any rank takes a batch. "
            "To look at a batch on one rank, call peek()"
        )


def _check_epoch(hellos: list[Hello], epoch: int) -> None:
    if odd := [rank for rank, hello in enumerate(hellos) if hello.told_epoch not in (None, epoch)]:
        raise InvalidArgument(
            f"loader.epoch was {hellos[odd[0]].told_epoch} on {name_ranks(odd)}, but rank 0 has "
            f"loaded a state in epoch {epoch}, so they would run different numbers of epochs: "
            "load the same state on every rank"
        )


def shake_hands(native: Core, group: Group, hello: Hello, dp_size: int) -> Verdict:
    """Rank 0 claims the dataset, and all take its state. Or all get the same error."""
    try:
        hello = hello._replace(files=native.files(), position=native.position())
    except Error as error:
        hello = hello._replace(error=error)

    def decide(hellos: list[Hello]) -> Verdict:
        _check(hellos, dp_size)
        _check_epoch(hellos, native.epoch())
        speakers = {hello.dp_rank: rank for rank, hello in enumerate(hellos)}
        return Verdict(native.claim(), native.save(), set(speakers.values()), hello.seed)

    verdict = group.agree(hello, decide)
    if group.rank > 0:
        native.load(verdict.state)
        native.follow(verdict.owner)
    return verdict


def compare_starts(group: Group, hello: Hello, epoch: int, dp_size: int) -> Verdict:
    """For ranks that have each begun a loop, and so can take no other state."""

    def decide(hellos: list[Hello]) -> Verdict:
        _check([hello._replace(loaded=True) for hello in hellos], dp_size)
        _check_epoch(hellos, epoch)
        return Verdict("", "", set(range(len(hellos))), hello.seed)

    return group.agree(hello, decide)
