"""Checks that a framework still has the parts that are not public, and that riomaster needs."""

from __future__ import annotations

import inspect
import sys
from operator import attrgetter

from ..errors import UsageError

TESTED = {
    "lightning": "2.6",
    "pytorch_lightning": "2.6",
    "transformers": "5.17",
    "accelerate": "1.13",
}


def rely_on(package: str, thing: object, parts: str) -> None:
    """`parts` are dotted names. One such as `run(epoch,model)` must take those arguments."""
    missing = [part for part in parts.split() if not _has(thing, part)]
    if missing:
        raise UsageError(
            f"riomaster cannot keep its position under {package} "
            f"{sys.modules[package].__version__}, which lacks {', '.join(missing)}. Install the "
            f"version that it is tested on: pip install '{package}=={TESTED[package]}.*'"
        )


def _has(thing: object, part: str) -> bool:
    name, _, arguments = part.rstrip(")").partition("(")
    try:
        found = attrgetter(name)(thing)
    except AttributeError:
        return False
    return not arguments or set(arguments.split(",")) <= inspect.signature(found).parameters.keys()
