"""Trainers that keep a history of what the master acknowledged, to hold it against later."""

import http.client
import itertools
import threading
import time

from harness import Refused


class RecordingTrainers:
    """Each takes one task after another. `masters` are tried in turn until one answers."""

    def __init__(self, masters, count=4):
        self.masters = masters
        self.granted = []  # (pass, id, lease)
        self.finished = 0  # Acknowledged.
        self.errors = []
        self.stopping = False
        self.threads = [
            threading.Thread(target=self.work, args=(f"t{i}",), daemon=True) for i in range(count)
        ]

    def __enter__(self):
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, failure, *_):
        self.stopping = "now" if failure else "at the end of the pass"
        for thread in self.threads:
            thread.join(0 if failure else 120)
        assert failure or not any(thread.is_alive() for thread in self.threads)
        assert self.errors == []

    def call(self, method, **fields):
        """The reply, and whether it took more than one try."""
        for tries, master in enumerate(itertools.cycle(self.masters)):
            try:
                return master.call(method, **fields), tries > 0
            except Refused as refusal:
                if refusal.status != 503:
                    raise
            except (OSError, http.client.HTTPException):
                pass
            assert self.stopping != "now"
            time.sleep(0.002)
        raise AssertionError("there is no master")

    def work(self, name):
        try:
            epoch, held = 0, []
            for request in itertools.count():
                reply, retried = self.call(
                    "GetTask",
                    trainer=name,
                    request_id=str(request),
                    pass_=epoch,
                    finished=held,
                    wait_ms=100,
                )
                assert retried or not reply["stale"], "an acknowledged lease was forgotten"
                self.finished += len(held)
                held = [task["lease"] for task in reply["tasks"]]
                self.granted += [(epoch, task["id"], task["lease"]) for task in reply["tasks"]]
                if reply["state"] == "pass_done":
                    assert reply["skipped"] == 0
                    if self.stopping and reply["pass"] == epoch:
                        return
                    epoch += 1
        except Exception as error:
            self.errors.append(error)

    def check_history(self, tasks):
        """No lease ever expired, so every task of every pass must have been granted just once."""
        passes = 1 + max(epoch for epoch, _, _ in self.granted)
        assert sorted(grant[:2] for grant in self.granted) == list(
            itertools.product(range(passes), range(tasks))
        )
        assert len({lease for _, _, lease in self.granted}) == len(self.granted)
