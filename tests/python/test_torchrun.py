"""Real torchrun agents on loopback, each standing for a machine."""

import json
import os
import signal
import sys
from pathlib import Path

import pytest
from frameworks import need
from harness import PATIENCE, ROOT, free_port, wait_for

need("torch.distributed.checkpoint")  # Debian's torchrun does not run on its own Python.


class Job:
    def __init__(self, spawn, framework, machines, **environment):
        self.spawn, self.framework, self.port = spawn, framework, free_port()
        self.environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"} | environment
        self.agents, self.machines = [], machines
        Path("train.jsonl").write_text("".join(f'{{"id": {n}}}\n' for n in range(203)))

    def add_machine(self):
        number = len(self.agents)
        settings = f"is_host={int(not number)},last_call_timeout=1,keep_alive_interval=1"
        flags = [
            *(
                f"--nnodes={self.machines}",
                "--max_restarts=20",
                "--monitor_interval=0.2",
                "--rdzv_id=job",
            ),
            *("--rdzv_backend=c10d", f"--rdzv_endpoint=127.0.0.1:{self.port}"),
            *(
                f"--rdzv_conf={settings},keep_alive_max_attempt=8",
                f"--local_addr=127.0.0.{number + 1}",
            ),
        ]
        program = [ROOT / "tests/support/elastic_job.py", self.framework]
        command = [sys.executable, "-m", "torch.distributed.run", *flags, *program]
        self.agents.append(self.spawn(command, env=self.environment))
        return self.agents[-1]

    def plan(self, ranks, finish=False):
        """What the next run does."""
        Path("plan").write_text(json.dumps({"ranks": ranks, "finish": finish}))

    def waiting_workers(self, ranks):
        """Waits until so many ranks have saved and wait. Gives each machine's worker."""
        wait_for(lambda: len(list(Path().glob("waits-*"))) == ranks)
        workers = dict(map(int, path.name.split("-")[1:]) for path in Path().glob("waits-*"))
        for path in Path().glob("waits-*"):
            path.unlink()
        return workers

    def check_end(self, agent):
        assert agent.wait(3 * PATIENCE) == 0
        assert json.loads(Path("trained.json").read_text()) == [[1] * 203] * 2


def test_worker_fails_and_torchrun_keeps_its_store(spawn):
    job = Job(spawn, "plain", "2")
    job.plan(2)
    first, second = job.add_machine(), job.add_machine()
    os.kill(job.waiting_workers(2)[second.pid], signal.SIGKILL)
    workers = job.waiting_workers(2)
    job.plan(2, finish=True)
    os.kill(workers[first.pid], signal.SIGKILL)
    job.check_end(first)


@pytest.mark.parametrize("framework", ["plain", "lightning", "transformers", "accelerate"])
def test_machine_joins_a_worker_fails_and_a_machine_leaves(spawn, framework):
    need("torch" if framework == "plain" else framework)
    # Without this, torchrun itself hangs when a machine joins.
    job = Job(spawn, framework, "1:2", TORCH_DISABLE_SHARE_RDZV_TCP_STORE="1")
    job.plan(1)
    first = job.add_machine()
    job.waiting_workers(1)
    job.plan(2)
    second = job.add_machine()
    os.kill(job.waiting_workers(2)[second.pid], signal.SIGKILL)
    workers = job.waiting_workers(2)
    job.plan(1, finish=True)
    for process in (second.pid, *workers.values()):
        os.kill(process, signal.SIGKILL)
    job.check_end(first)
