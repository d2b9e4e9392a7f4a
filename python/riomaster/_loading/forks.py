"""Keeps a forked child from tidying up what is its parent's."""

from __future__ import annotations

import ctypes
import os
import weakref
from typing import TypeVar

T = TypeVar("T")
_of_the_parent: weakref.WeakSet[object] = weakref.WeakSet()


def never_ended_by_children(thing: T) -> T:
    """Its end would wait for threads that the child lacks, and stop the parent's workers."""
    _of_the_parent.add(thing)
    return thing


def _keep_for_ever() -> None:
    for thing in list(_of_the_parent):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))


os.register_at_fork(after_in_child=_keep_for_ever)
