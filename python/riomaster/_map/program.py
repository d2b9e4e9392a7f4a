"""A program that answers each line with a line, as a function of batches."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import select
import signal
import subprocess
import termios
import time
from typing import Any

from .._files import Record
from .caller import Miscount
from .formats import to_json
from .processes import end_with_parent

_STEP = 0.05  # Seconds.


class Program:
    """It keeps running, unless it only answers once its input has ended, as `sed` does."""

    def __init__(self, command: list[str], answers_json: bool) -> None:
        self._command, self._answers_json = command, answers_json
        self._process: subprocess.Popen[bytes] | None = None
        self._patience = 1.0  # Seconds of silence, after it has taken its input.
        self._is_new, self._seems_to_buffer = True, False

    def __call__(self, records: list[Record]) -> list[Any]:
        lines = [
            record if isinstance(record, bytes) else to_json(record).encode() for record in records
        ]
        if any(b"\n" in line for line in lines):
            raise ValueError("the record has several lines")
        was_running = self._process is not None
        try:
            answers = self._exchange(b"\n".join([*lines, b""]), len(lines))
            if len(answers) != len(lines):
                raise Miscount(
                    f"{self._command[0]} has answered {len(lines)} lines with {len(answers)}. It "
                    "must print one for each, an empty one for no output, and all else to stderr"
                    + ". Its earlier answers may be shifted, so start over in a new folder"
                    * (was_running and len(answers) > len(lines))
                )
        except BaseException:
            self._end()
            raise
        found = [line if line.strip() else None for line in answers]
        return [line and json.loads(line) for line in found] if self._answers_json else found

    def _end(self) -> None:
        if process := self._process:
            self._process = None
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            with contextlib.suppress(OSError), process:
                pass

    def _exchange(self, data: bytes, count: int) -> list[bytes]:
        process = self._process = self._process or subprocess.Popen(
            self._command,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
            preexec_fn=end_with_parent,
        )
        stdin, stdout = process.stdin, process.stdout
        assert stdin and stdout
        os.set_blocking(stdin.fileno(), False)
        left, output, lines = memoryview(data), bytearray(), 0
        began = heard = time.monotonic()
        closed_at = 0.0
        while lines < count or closed_at:
            readable, writable, _ = select.select(
                [stdout],
                [stdin] if left else [],
                [],
                _STEP if self._patience or left or closed_at else 0,
            )
            if writable:
                with contextlib.suppress(BrokenPipeError):
                    left = left[stdin.write(left) or 0 :]
            if readable:
                if not (more := stdout.read(1 << 20)):
                    return self._after_end(process, bytes(output), closed_at)
                output += more
                lines += more.count(b"\n")
            if closed_at:
                continue
            if (
                readable
                or left
                or (self._patience and fcntl.ioctl(stdin, termios.FIONREAD, bytes(4)) != bytes(4))
            ):
                heard = time.monotonic()
            elif time.monotonic() >= heard + self._patience:
                closed_at = time.monotonic()
                stdin.close()
        # If it has written a line too many, an answer is still to come.
        each = (time.monotonic() - began) / count
        if select.select(
            [stdout], [], [], max(0.25, 2 * each) if self._is_new else each * min(2, count / 32)
        )[0]:
            output += stdout.read(1 << 20)
        self._is_new = False
        return bytes(output).removesuffix(b"\n").split(b"\n")

    def _after_end(
        self, process: subprocess.Popen[bytes], output: bytes, closed_at: float
    ) -> list[bytes]:
        if status := process.wait():
            raise ChildProcessError(f"{self._command[0]} has ended with status {status}")
        self._end()
        if closed_at and self._patience:
            seconds = time.monotonic() - closed_at
            is_sure, self._seems_to_buffer = self._seems_to_buffer, seconds < self._patience / 4
            self._patience = (
                0 if is_sure and self._seems_to_buffer else 2 * (self._patience + seconds)
            )
        return output.removesuffix(b"\n").split(b"\n") if output else []
