"""The programs of docs/frameworks.md, as they stand there."""

import itertools
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from frameworks import need
from harness import PATIENCE, ROOT, WITH_PROGRAMS, free_port

PAGE = (ROOT / "docs/frameworks.md").read_text()
PROGRAMS = dict(re.findall(r"^## ([^\n]*)\n.*?^```python\n(.*?)^```$", PAGE, re.M | re.S))
NEEDS = {
    "Lightning": "lightning",
    "transformers": "transformers",
    "Accelerate": "accelerate",
    "Loops that count steps": "torch.distributed.tensor.parallel",
    "JAX": "jax",
}
EVERY_RECORD = [[epoch, index] for epoch in range(3) for index in range(1000)]


@pytest.fixture
def run(spawn, section):
    """Gives each rank's training batches, as lists of epoch and index."""
    need(NEEDS[section])
    subprocess.run(
        re.search(r"```sh\n(.*?)```", PAGE, re.S)[1], shell=True, env=WITH_PROGRAMS, check=True
    )
    Path("train.py").write_text(PROGRAMS[section])

    def run(size, dies_after=0, start_method="fork"):
        port, ranks = free_port(), []
        for rank in range(size):
            given = [f"127.0.0.1:{port}", size, rank] if section == "JAX" else [size]
            environment = os.environ | {
                "MASTER_ADDR": "127.0.0.1",
                "MASTER_PORT": str(port),
                "GLOO_SOCKET_IFNAME": "lo",
                "JAX_COORDINATOR_BIND_ADDRESS": f"127.0.0.1:{port}",
                "JAX_PLATFORMS": "cpu",
                "OMP_NUM_THREADS": "1",
                "RANK": str(rank),
                "LOCAL_RANK": str(rank),
                "WORLD_SIZE": str(size),
            }
            command = [ROOT / "tests/support/watch_program.py", dies_after, start_method, *given]
            ranks.append(spawn([sys.executable, *map(str, command)], env=environment))
        codes = [process.wait(3 * PATIENCE) for process in ranks]
        assert -9 in codes if dies_after else not any(codes), codes
        logs = [Path(f"batches-{rank}").read_text().splitlines() for rank in range(size)]
        return [list(map(json.loads, log)) for log in logs]

    return run


def records_in(ranks, steps=None):
    return sorted(itertools.chain.from_iterable(batch for log in ranks for batch in log[:steps]))


@pytest.mark.parametrize("section", PROGRAMS)
def test_killed_and_resumed_at_another_size(run, section):
    if section == "Loops that count steps":
        first, second = run(4, dies_after=23), run(2)
        assert first[::2] == first[1::2] and second[0] == second[1]
        first, second = first[::2], second[:1]
    else:
        first, second = run(2, dies_after=38), run(3)
    # The steps after the last save do not count.
    steps = len(first[0])
    assert any(
        sorted(records_in(first, saved) + records_in(second)) == EVERY_RECORD
        for saved in range(steps - 8, steps + 1)
    )


@pytest.mark.parametrize("section", [name for name in PROGRAMS if "num_workers" in PROGRAMS[name]])
def test_workers_need_no_fork(run):
    assert records_in(run(1, start_method="forkserver")) == EVERY_RECORD
