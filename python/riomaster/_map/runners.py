"""Where a worker's calls run: on its main thread, on other threads, or on an event loop."""

from __future__ import annotations

import asyncio
import contextlib
import threading
from collections.abc import Callable, Coroutine
from queue import SimpleQueue
from typing import Any

from .caller import Caller
from .orders import Bundle

Ended = SimpleQueue[Bundle | BaseException]
Start = Callable[[Bundle], object]


def start_runner(caller: Caller, is_async: bool, slots: list[memoryview], ended: Ended) -> Start:
    """Makes the function. No more bundles may be under way than there are slots."""

    async def run(bundle: Bundle) -> None:
        slot = slots.pop()
        try:
            await caller.run(bundle, slot)
        except BaseException as error:
            ended.put(error)
        else:
            slots.append(slot)
            ended.put(bundle)

    if is_async:
        return _on_loop(caller, run)
    caller.make()

    def run_here(bundle: Bundle) -> None:
        with contextlib.suppress(StopIteration):
            run(bundle).send(None)

    if len(slots) == 1:
        return run_here
    todo: SimpleQueue[Bundle] = SimpleQueue()

    def serve() -> None:
        while True:
            run_here(todo.get())

    for _ in slots:
        threading.Thread(target=serve, daemon=True).start()
    return todo.put


def _on_loop(caller: Caller, run: Callable[[Bundle], Coroutine[Any, Any, None]]) -> Start:
    async def make() -> None:  # An HTTP session must be made on its loop.
        caller.make()

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    asyncio.run_coroutine_threadsafe(make(), loop).result()
    tasks: set[asyncio.Task[None]] = set()  # The loop holds them only weakly.

    def start(bundle: Bundle) -> None:
        tasks.add(task := loop.create_task(run(bundle)))
        task.add_done_callback(tasks.discard)

    return lambda bundle: loop.call_soon_threadsafe(start, bundle)
