"""Numbers in memory that a worker shares with its supervisor, and that outlast its crash."""

from __future__ import annotations

from multiprocessing.sharedctypes import RawArray

(
    ORDERED,  # The number of the latest orders,
    OBEYED,  # and of those that the worker follows.
    WAITING,  # 1 while it waits for the master.
    WORKED,  # It grows whenever the function shows that it works.
    SETTLED,  # Records that have a result, or have failed.
    FAILED,
    DOUBTED,  # Records that failed while nothing was known to work.
    _SLOTS,
) = range(8)

# A slot for each call that can be under way. The records' numbers follow these.
(
    CALLS,
    COUNT,  # Of the records, or IDLE.
    VOUCHED,  # 1 if another record has worked just before.
    NUMBERS,
) = range(4)
IDLE = -1


class Gauges:
    def __init__(self, slots: int, batch_size: int) -> None:
        self._width = NUMBERS + batch_size
        self._memory = RawArray("q", _SLOTS + slots * self._width)
        for slot in self.slots():
            slot[COUNT] = IDLE

    def view(self) -> memoryview:
        return memoryview(self._memory).cast("B").cast("q")

    def slots(self) -> list[memoryview]:
        view = self.view()
        return [view[at : at + self._width] for at in range(_SLOTS, len(view), self._width)]
