"""The positions of prepared loaders in Accelerate's checkpoints.

Accelerate itself would give states to loaders by the order in which they were prepared. But a
program may prepare others than the one that saved, so a state goes to the loader of its files.
"""

from __future__ import annotations

import json
import weakref
from pathlib import Path
from typing import Any, Protocol

from ._lockstep import Lockstep

STATE_FILE = "riomaster.json"
Saved = dict[str, Any]
"""A loader's state, with a fingerprint of its "files"."""

_untaken: weakref.WeakKeyDictionary[Any, list[Saved]] = weakref.WeakKeyDictionary()


class Loader(Protocol):
    @property
    def _lockstep(self) -> Lockstep: ...

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state_dict: Saved) -> None: ...


def save(accelerator: Any, loaders: list[Loader], folder: str) -> None:
    on_each = accelerator.project_configuration.save_on_each_node
    if loaders and (accelerator.is_local_main_process if on_each else accelerator.is_main_process):
        saved = [
            loader.state_dict() | {"files": loader._lockstep._core.files()} for loader in loaders
        ]
        Path(folder, STATE_FILE).write_text(json.dumps(saved))


def load(accelerator: Any, loaders: list[Loader], folder: str) -> None:
    file = Path(folder, STATE_FILE)
    saved = json.loads(file.read_text()) if file.exists() else []
    # transformers' Trainer has a file of the same name, which is its own affair.
    _untaken[accelerator] = saved = saved if isinstance(saved, list) else []
    # Of loaders that were made anew, the last one counts.
    others = [loader for loader in reversed(loaders) if not hand_over(accelerator, loader)]
    mixes = [state for state in saved if state["checkpoint"].startswith("riomix")]
    for loader in others:
        if loader._lockstep._mixed and mixes:  # It may have other sources now.
            loader.load_state_dict(mixes.pop())
        else:
            loader._lockstep._lacks_position = True
    if any(not loader._lockstep._restart for loader in loaders):
        saved.clear()  # What is left is of loaders that the training has done with.


def hand_over(accelerator: Any, loader: Loader) -> bool:
    """Gives it the last state of its files that no other loader has taken, if there is one."""
    saved = _untaken.get(accelerator, [])
    files = loader._lockstep._core.files() if saved else None
    fitting = [state for state in saved if state["files"] == files]
    if fitting:
        saved.remove(fitting[-1])
        loader.load_state_dict(fitting[-1])
    return bool(fitting)
