"""Starts a master for an example."""

from __future__ import annotations

import contextlib
import subprocess
from collections.abc import Iterator


@contextlib.contextmanager
def local_master(*flags: object) -> Iterator[str]:
    """Yields its URL."""
    with subprocess.Popen(
        ["riomaster", "serve", "--port=0", *map(str, flags)], stdout=subprocess.PIPE, text=True
    ) as master:
        try:
            assert master.stdout
            yield master.stdout.readline().split()[-1]
        finally:
            master.terminate()
