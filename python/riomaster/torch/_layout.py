"""Which framework runs now, and which processes it gives the same batches."""

from __future__ import annotations

import math
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from .._loading.position import PositionedLoader
from ..errors import UsageError

_WITHIN_A_REPLICA = ("tp", "cp", "pp")


class Layout(NamedTuple):
    """A process's place among the data-parallel replicas."""

    rank: int
    ranks: int


class Host(Protocol):
    """A framework's trainer, while it runs."""

    def layout(self) -> Layout | None: ...

    def check_batch(self, loader: PositionedLoader) -> None:
        """Comes before each batch of any loader, also of one that the trainer was not given."""


hosts: list[Host] = []
"""The innermost is last."""


def lightning_layout(strategy: Any) -> Layout | None:
    """Of a Trainer's strategy, or Fabric's."""
    given: Mapping[str, int] | None = getattr(strategy, "distributed_sampler_kwargs", None)
    return Layout(given["rank"], given["num_replicas"]) if given else None


def replica_size(mesh: Any) -> int:
    """How many processes of a device mesh, or of None, work on one batch."""
    sizes = dict(zip(mesh.mesh_dim_names or (), mesh.shape, strict=False)) if mesh else {}
    return math.prod(sizes.get(name, 1) for name in _WITHIN_A_REPLICA)


def in_replicas_of(size: int) -> Layout | None:
    """Accelerate and transformers make a replica of neighbouring ranks."""
    if size == 1:
        return None
    dist = sys.modules["torch.distributed"]
    return Layout(dist.get_rank() // size, dist.get_world_size() // size)


def _accelerate_layout() -> Layout | None:
    module = sys.modules.get("accelerate.state")
    state = getattr(module and module.AcceleratorState, "_shared_state", {})
    if (
        megatron := state.get("megatron_lm_plugin")
    ) and megatron.tp_degree * megatron.pp_degree > 1:
        raise UsageError("with Megatron-LM, give the loader dp_rank and dp_size")
    config = state.get("parallelism_config")
    meshes = (state.get("device_mesh"), state.get("ds_device_mesh"))
    return in_replicas_of(
        max(*map(replica_size, meshes), config.tp_size * config.cp_size if config else 1)
    )


def running_layout() -> Layout | None:
    """Of the framework that runs now. It holds also for a loader that it has not been given yet."""
    return hosts[-1].layout() if hosts else _accelerate_layout()
