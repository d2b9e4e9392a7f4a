"""Where a call of a Lightning Trainer has got to."""

from __future__ import annotations

from typing import Any

from ..torch._layout import Layout, lightning_layout
from ..torch._lockstep import Lockstep


class Call:
    def __init__(self, trainer: Any) -> None:
        self.trainer, self.running = trainer, True
        self.outer_hook: str | None = None
        """That the loops run in, as they do for the search of a learning rate."""
        self.fetched: Lockstep | None = None
        """Whose batch has just gone to Lightning."""

    @property
    def hook(self) -> str | None:
        """The user's, if one is being called."""
        name: str | None = self.trainer.lightning_module._current_fx_name
        return None if name == self.outer_hook else name

    @property
    def stage(self) -> str | None:
        """Such as "train" or "val"."""
        return getattr(self.trainer.state.stage, "dataloader_prefix", None)

    def layout(self) -> Layout | None:
        return lightning_layout(self.trainer.strategy)
