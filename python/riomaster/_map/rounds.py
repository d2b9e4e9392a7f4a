"""A run is rounds. Each tells the master what the folder lacks, and has the workers do that."""

from __future__ import annotations

import time
from collections.abc import Callable

from .._progress import Progress
from .._ranges import Range, size, within
from ..errors import Unavailable
from .crew import Crew
from .folder import Folder, MapResult
from .inputs import Input
from .masters import Master, Masters
from .orders import Orders
from .parts import Parts
from .pieces import Failure, Results
from .strikes import Strikes

_POLL, _STATUS_EVERY = 0.1, 0.5  # Seconds.
_MOST_IDLE_ROUNDS, _MOST_LOST_MASTERS = 3, 10


class Rounds:
    _parts: Parts
    _input: Input
    _strikes: Strikes

    def __init__(self, masters: Masters, crew: Crew, open_parts: Callable[[Input], Parts]) -> None:
        self._masters, self._crew, self._open_parts = masters, crew, open_parts
        self._master: Master | None = None
        self._retried: set[str] | None = None
        self._failed_before: list[Range] = []
        self._least = float("inf")  # Of records that were missing.
        self._idle_rounds = self._lost_masters = 0
        self._is_announced = self._went_back = self._must_list = False
        self.progress = Progress("map")

    def run(self, most_failed: Callable[[int], float]) -> MapResult:
        while True:
            try:
                if self._retried is None:
                    self._connect()
                folder = Folder(self._parts)
                if missing := folder.missing(self._retried or ()):
                    self._round(missing)
                    continue
                if self._masters.leave_foreign() or self._must_list:
                    self._must_list = True
                    self._connect()
                    self._must_list = False
                    continue
            except Unavailable:
                self._master, self._lost_masters = None, self._lost_masters + 1
                if self._masters.url or self._lost_masters > _MOST_LOST_MASTERS:
                    raise
                continue
            self._crew.stop()
            if result := Folder(self._parts).finish(most_failed(self._parts.job.records)):
                if self._masters.speaks:
                    self.progress.say("{:,} records, {:,} outputs, {:,} failed".format(*result))
                return result

    def _connect(self) -> None:
        master = self._masters.connect()
        self._input = Input(master.rpc)
        self._parts = self._open_parts(self._input)
        if self._retried is None:
            self._strikes = Strikes(self._parts.storage)
            (folder := Folder(self._parts)).begin()
            self._retried = folder.failed_pieces
            self._failed_before = folder.failures(self._retried)
        self._master, self._is_announced = master, False

    def _round(self, missing: list[Range]) -> None:
        if not self._master:
            self._connect()
            return
        master, job = self._master, self._parts.job
        if size(missing) < self._least:
            self._least, self._idle_rounds, self._lost_masters = size(missing), 0, 0
        if self._idle_rounds >= _MOST_IDLE_ROUNDS:
            raise self._crew.health.failure()
        if self._note_damage(master, missing):
            return
        status = master.rpc.status()["datasets"]["train"]
        ledger = status["records"]
        left = ledger["todo"] + ledger["pending"]
        # Leases lag behind the folder, and a needless Restore would take those of others.
        is_behind = (left if self._went_back else ledger["todo"]) > size(missing)
        if is_behind or not left or status["shuffle"] or status["pass"]:
            master.rpc.restore(self._input.checkpoint_leaving(missing, job.firsts))
        is_shown = self._masters.speaks
        if is_shown and not self._is_announced:
            self._is_announced = True
            self.progress.say(
                f"{size(missing):,} records to do; the status page is at {master.url}"
            )
        self._crew.order(
            Orders(master.url, master.token, self._parts, self._strikes, self._failed_before)
        )
        others = job.records - size(missing) - self._crew.settled
        self._went_back = not self._watch(master, others, is_shown)
        self._idle_rounds += not self._went_back

    def _watch(self, master: Master, others: int, is_shown: bool) -> bool:
        """False if the master has gone back, as after a restart with no state."""
        crew, asked_at, done = self._crew, 0.0, 0
        while not crew.tend(_POLL):
            if time.monotonic() < asked_at + _STATUS_EVERY:
                continue
            ledger = master.rpc.status()["datasets"]["train"]["records"]
            asked_at, before, done = time.monotonic(), done, ledger["done"] + ledger["skipped"]
            if done < before:
                return False
            if done > before:
                crew.progressed()
            if is_shown:
                shown = min(max(done, others + crew.settled), ledger["total"])
                self.progress.show(shown, ledger["total"], crew.failed)
        return True

    def _note_damage(self, master: Master, missing: list[Range]) -> bool:
        """Records that cannot be read have failed. Returns whether there were new ones."""
        parts, found = self._parts, False
        for entry in master.rpc.list_skipped(epoch=0):
            if entry["cause"] != "damaged" or "first_record" not in entry:
                continue
            first = parts.job.firsts[entry["path"]] + entry["first_record"]
            for begin, end in within((first, first + entry["records"]), missing):
                while begin < end:
                    part = parts.job.part_of(begin)
                    stop = min(end, parts.job.range_of(part)[1])
                    failure = Failure(begin, stop, f"DataError: {entry['reason']}")
                    parts.pieces.save(part, Results(begin, [0] * (stop - begin), [], [failure]))
                    begin, found = stop, True
        return found
