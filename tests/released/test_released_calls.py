"""A master may be upgraded in the middle of a job, and its trainers stay as they were."""

import json
import shutil
from pathlib import Path

import pytest
from harness import GOLDEN, ROOT

# These depend on the clock.
TIMED = {"silent_ms", "seconds", "records_per_second", "straggler"}


def check_reply(released, reply, leases):
    """A reply may have more fields than the released one. Its new leases go into `leases`."""
    if isinstance(released, dict):
        assert released.keys() <= reply.keys()
        for field in released.keys() - TIMED:
            if field == "lease":
                leases.setdefault(released[field], reply[field])
            check_reply(released[field], reply[field], leases)
    elif isinstance(released, list):
        for old, new in zip(released, reply, strict=True):
            check_reply(old, new, leases)
    else:
        assert reply == (with_leases(released, leases) if isinstance(released, str) else released)


def with_leases(text, leases):
    for old, new in leases.items():
        text = text.replace(old, new)
    return text


@pytest.mark.parametrize("durable", [False, True])
def test_recorded_calls_get_the_recorded_replies(start_master, tmp_path, durable):
    for path in (GOLDEN / "v1").glob("*.rio"):
        shutil.copy(path, tmp_path)
    master = start_master(
        *("--training_dataset=*.rio", "--eval_dataset=0*.rio", "--data_root=."),
        *("--chunk_per_task=2", "--shuffle", "--seed=7", f"--fault_tolerance={durable}"),
    )
    recorded = (ROOT / "tests/released/0ff891b/calls.jsonl").read_text()
    calls = [json.loads(line) for line in recorded.replace("DATA", str(Path.cwd())).splitlines()]
    assert len({call["path"] for call in calls}) == 19
    leases = {}
    for call in calls:
        status, body = master.http("POST", call["path"], with_leases(call["request"], leases))
        assert status == call["status"], call
        check_reply(call["reply"], json.loads(body), leases)
