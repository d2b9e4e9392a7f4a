"""When a machine gives up on the function."""

from __future__ import annotations

import time

from ..errors import MapFailed

# So that a few bad records at the very start do not stop the job.
_SECONDS_AT_FIRST, _TROUBLES_AT_FIRST = 3.0, 10
OUTAGE = 5  # It counts as so many troubles.


class Health:
    def __init__(self, retry_for: float) -> None:
        self._retry_for = retry_for
        self.has_worked = False
        self._troubles, self._since = 0, 0.0
        self.cause = ""

    def worked(self) -> None:
        self.has_worked, self._troubles = True, 0

    def trouble(self, cause: str, count: int = 1) -> None:
        if not self._troubles:
            self._since, self.cause = time.monotonic(), cause or self.cause
        self._troubles += count
        seconds = time.monotonic() - self._since
        if not self.has_worked:
            if self._troubles >= _TROUBLES_AT_FIRST and seconds > _SECONDS_AT_FIRST:
                raise self.failure()
        elif self._troubles > count and seconds > self._retry_for:
            raise MapFailed(
                f"no call of the function has worked for {seconds:.0f} s, which is more than "
                f"retry_for. No record is blamed, and what is done is kept. {self.cause}"
            )

    def failure(self) -> MapFailed:
        what = (
            "the job gets no further"
            if self.has_worked or not self.cause
            else "the function has never worked"
        )
        return MapFailed(f"{what}. {self.cause}".strip())
