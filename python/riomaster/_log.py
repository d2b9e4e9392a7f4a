"""Warnings go where those of the native library go, and no filter hides them."""

import sys


def warn(message: str) -> None:
    print(f"riomaster: {message}", file=sys.stderr, flush=True)
