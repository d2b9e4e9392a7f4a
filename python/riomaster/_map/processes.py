"""How a worker starts, and its share of the machine."""

from __future__ import annotations

import contextlib
import ctypes
import glob
import math
import multiprocessing
import os
import pickle
import re
import signal
import sys
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from ..errors import InvalidArgument

_PR_SET_PDEATHSIG, _OMP_PAUSE_HARD = 1, 2
_prctl = ctypes.CDLL(None).prctl


def end_with_parent() -> None:
    """As a preexec_fn."""
    _prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))


def _gpus_of(workers: int, each: float) -> list[str]:
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is None:
        gpus = [*map(str, range(len(glob.glob("/dev/nvidia[0-9]*"))))]
    else:
        gpus = re.findall(r"[^,\s]+", listed)
    before = workers * int(os.environ.get("LOCAL_RANK") or os.environ.get("SLURM_LOCALID") or 0)
    if "LOCAL_RANK" not in os.environ and (before + workers) * each > len(gpus):
        before = 0  # Slurm may show each task only its own.
    if (before + workers) * each > len(gpus) + 1e-6:
        raise InvalidArgument(
            f"{before + workers} workers with gpus_per_worker={each} need more than the "
            f"{len(gpus)} GPUs that are visible"
        )
    firsts = [int((before + worker) * each + 1e-6) for worker in range(workers)]
    return [",".join(gpus[first : first + math.ceil(each)]) for first in firsts]


def environments_of(workers: int, gpus_each: float | None) -> list[dict[str, str]]:
    cores = max(1, len(os.sched_getaffinity(0)) // workers)
    shared = {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS") or str(cores)}
    if gpus_each is None:
        return [shared] * workers
    return [shared | {"CUDA_VISIBLE_DEVICES": gpus} for gpus in _gpus_of(workers, gpus_each)]


def _loaded(pattern: str) -> list[ctypes.CDLL]:
    paths = re.findall(
        rf" (/.*/{pattern}[^/\s]*)$", Path("/proc/self/maps").read_text("latin1"), re.M
    )
    return [ctypes.CDLL(path.encode("latin1")) for path in set(paths)]


def _can_fork() -> bool:
    """CUDA does not survive a fork. Nor do the threads of OpenMP, so this ends them."""
    chosen = multiprocessing.get_start_method(allow_none=True)
    count = ctypes.byref(ctypes.c_int())
    has_cuda = any(cuda.cuDeviceGetCount(count) == 0 for cuda in _loaded(r"libcuda\.so"))
    if has_cuda or (chosen or multiprocessing.get_all_start_methods()[0]) != "fork":
        return False
    for openmp in _loaded("lib[gi]?omp"):
        with contextlib.suppress(AttributeError):
            openmp.omp_pause_resource_all(_OMP_PAUSE_HARD)
    return True


def share_cores() -> None:
    """After a fork, torch has long since read the variable."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(int(os.environ["OMP_NUM_THREADS"].split(",")[0]))


def reseed() -> None:
    if torch := sys.modules.get("torch"):
        torch.seed()
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed()


def start_process(
    target: Callable[..., None], *arguments: Any, environment: dict[str, str]
) -> BaseProcess:
    """It begins with SIGINT and SIGTERM blocked."""
    # A fork server would keep this environment for the user's later processes.
    context: Any = multiprocessing.get_context("fork" if _can_fork() else "spawn")
    process: BaseProcess = context.Process(target=target, args=arguments)
    before = {name: os.environ.get(name) for name in environment}
    os.environ.update(environment)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
    try:
        process.start()
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise InvalidArgument(
            f"workers start by {context.get_start_method()} here, so the function must be one that "
            f"pickle takes, such as one at the top level of a file: {error}"
        ) from None
    finally:
        for name, value in before.items():
            os.environ.pop(name) if value is None else os.environ.update({name: value})
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return process
