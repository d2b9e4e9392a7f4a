"""The master's methods. docs/protocol.md has their replies; `pass` is spelt `epoch` here."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from .. import _native
from .._options import Path

Json = dict[str, Any]


def _with_epoch(fields: Json) -> Json:
    return fields | {"epoch": fields["pass"]} if "pass" in fields else fields


class Rpc:
    def __init__(self, native: _native.Client, job_id: str) -> None:
        self._native = native
        self._job_id = job_id

    @property
    def trainer(self) -> str:
        """The name that the master knows this client by."""
        return self._native.trainer()

    def call(self, method: str, /, **fields: object) -> Json:
        """Any method, with retries. Fields that are None are left out."""
        if "epoch" in fields:
            fields["pass"] = fields.pop("epoch")
        request = json.dumps({"job_id": self._job_id} | fields)
        reply: Json = json.loads(self._native.call(method, request), object_hook=_with_epoch)
        return reply

    def _once(self, method: str, /, **fields: object) -> Json:
        return self.call(
            method, trainer=self.trainer, request_id=self._native.new_request_id(), **fields
        )

    def _pages(self, method: str, key: str, /, **fields: object) -> list[Json]:
        entries: list[Json] = []
        page: Json = {"next": 0}
        while "next" in page:
            page = self.call(method, start=page["next"], **fields)
            entries += page[key]
        return entries

    def status(self) -> Json:
        return self.call("Status")

    def get_task(
        self,
        *,
        dataset: str = "train",
        epoch: int | None = None,
        max_tasks: int = 1,
        wait_ms: int = 0,
        finished: Sequence[str] = (),
    ) -> Json:
        return self._once(
            "GetTask",
            dataset=dataset,
            epoch=epoch,
            max_tasks=max_tasks,
            wait_ms=wait_ms,
            finished=finished,
        )

    def task_finished(self, lease: str, *, skipped: Sequence[Json] = ()) -> None:
        self.call("TaskFinished", lease=lease, skipped=skipped)

    def task_failed(self, lease: str, reason: str = "", *, consumed: int = 0) -> None:
        self.call("TaskFailed", lease=lease, reason=reason, consumed=consumed)

    def release_task(self, lease: str, consumed: int = 0, *, skipped: Sequence[Json] = ()) -> None:
        self.call("ReleaseTask", lease=lease, consumed=consumed, skipped=skipped)

    def heartbeat(self, progress: Sequence[Mapping[str, object]] = ()) -> Json:
        return self.call("Heartbeat", trainer=self.trainer, progress=progress)

    def get_checkpoint(self, *, dataset: str = "train") -> str:
        return str(self.call("GetCheckpoint", dataset=dataset)["checkpoint"])

    def restore(
        self, checkpoint: str | None = None, *, dataset: str = "train", exclusive: bool = False
    ) -> int:
        """Returns the checkpoint's epoch. Without a checkpoint, the dataset starts over."""
        return int(
            self._once("Restore", dataset=dataset, checkpoint=checkpoint, exclusive=exclusive)[
                "pass"
            ]
        )

    def list_skipped(self, *, dataset: str = "train", epoch: int | None = None) -> list[Json]:
        return self._pages("ListSkipped", "skipped", dataset=dataset, epoch=epoch)

    def set_dataset(self, name: str, globs: Path | Sequence[Path], format: str = "") -> Json:
        patterns = [globs] if isinstance(globs, (str, os.PathLike)) else globs
        texts = [os.fspath(glob) for glob in patterns]
        return self.call("SetDataset", name=name, globs=texts, format=format)

    def drop_dataset(self, name: str) -> bool:
        return bool(self.call("DropDataset", name=name)["dropped"])

    def request_save_model(self, block_ms: int = 60000) -> bool:
        return bool(
            self.call("RequestSaveModel", trainer=self.trainer, block_ms=block_ms)["granted"]
        )

    def report_model(
        self,
        name: Path,
        metric: float | None = None,
        *,
        lower_is_better: bool = False,
        checkpoint: str | None = None,
    ) -> bool:
        """Returns whether it is the best so far."""
        number = None if metric is None else float(metric)
        reply = self.call(
            "ReportModel",
            name=os.fspath(name),
            metric=number,
            lower_is_better=lower_is_better,
            checkpoint=checkpoint,
        )
        return bool(reply["best"])

    def set_phase(self, phase: str) -> None:
        self.call("SetPhase", phase=phase)

    def get_job(self, *, version: int | None = None, wait_ms: int = 0) -> Json:
        return self.call("GetJob", version=version, wait_ms=wait_ms)

    def list_trainers(self) -> list[Json]:
        return self._pages("ListTrainers", "trainers")

    def list_results(self) -> list[Json]:
        return self._pages("ListResults", "results")
