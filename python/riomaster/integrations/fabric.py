"""Fabric's setup_dataloaders() gives one of our loaders back as it is, on Fabric's device.

Fabric has no hook for that. Its own wrapper would hide the loader's members, and go back to epoch 0
after a resume.
"""

from __future__ import annotations

from functools import cache, wraps
from typing import Any

from ..torch import DataLoader
from ..torch._layout import lightning_layout
from ..torch._lockstep import Lockstep


@cache
def wrap_setup(fabric_class: Any) -> None:
    method = fabric_class.setup_dataloaders

    @wraps(method)
    def setup_dataloaders(fabric: Any, *dataloaders: Any, **options: Any) -> Any:
        if not any(isinstance(loader, DataLoader) for loader in dataloaders):
            return method(fabric, *dataloaders, **options)
        ready = [
            _set_up(fabric, loader, options)
            if isinstance(loader, DataLoader)
            else method(fabric, loader, **options)
            for loader in dataloaders
        ]
        return ready[0] if len(ready) == 1 else ready

    fabric_class.setup_dataloaders = setup_dataloaders


def _set_up(fabric: Any, loader: DataLoader, options: dict[str, Any]) -> DataLoader:
    if isinstance(loader._loader, Lockstep):
        loader._loader._member.follow(lightning_layout(fabric.strategy))
    if options.get("move_to_device", True):
        loader._destination.choose(fabric.device)
    return loader
