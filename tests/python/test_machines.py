"""Machines that share no disk still scan and measure the data once between them."""

import json
import multiprocessing
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import riomaster
from frameworks import need
from harness import PATIENCE, free_port, wait_for
from ranks import run_ranks
from riomaster._loading.stores import Membership
from shards import put

FILES, LINES, MACHINES = 24, 1500, 3
UNDER_JAX = """import sys, jax, test_machines
port, function, rank, files = sys.argv[1:]
address, size = f"127.0.0.1:{port}", test_machines.MACHINES
loopback = {"cluster_detection_method": "deactivate", "coordinator_bind_address": address}
jax.distributed.initialize(address, size, int(rank), **loopback)
print(getattr(test_machines, function)(int(rank), files))"""


@pytest.fixture
def folder():
    for file in range(FILES):
        numbers = range(file * LINES, (file + 1) * LINES)
        put(f"d/{file}.jsonl", b"".join(b'[%d, "%s"]\n' % (n, b"x" * 1000) for n in numbers))
    return Path("d")


def under_torch(function, files):
    return run_ranks(MACHINES, function, files)


def under_jax(function, files):
    need("jax")
    command = [sys.executable, "-c", UNDER_JAX, str(free_port()), function.__name__]
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "PYTHONPATH": os.pathsep.join(sys.path)}
    ranks = [
        subprocess.Popen([*command, str(rank), files], env=environment, stdout=subprocess.PIPE)
        for rank in range(MACHINES)
    ]
    try:
        return [json.loads(rank.communicate(timeout=3 * PATIENCE)[0]) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()


def be_a_machine(rank):
    os.environ["XDG_CACHE_HOME"] = os.path.abspath(f"machine{rank}")


def steps_of_the_torch_loader(rank, files):
    from riomaster.torch import DataLoader

    be_a_machine(rank)
    return len(DataLoader(files=files, batch_size=1))


def steps_of_the_plain_loader(rank, files):
    be_a_machine(rank)
    return len(riomaster.Loader(files=files, rank=rank, ranks=MACHINES))


@pytest.mark.parametrize(
    ("job", "steps"),
    [
        (under_torch, steps_of_the_torch_loader),
        (under_torch, steps_of_the_plain_loader),
        (under_jax, steps_of_the_plain_loader),
    ],
)
def test_machines_share_the_first_scan(bucket, folder, job, steps):
    assert job(steps, bucket.upload("d")) == [FILES * LINES // MACHINES] * MACHINES
    assert bucket.bytes_sent() < 1.3 * sum(path.stat().st_size for path in folder.iterdir())


def calls_and_even_records(rank, files):
    be_a_machine(rank)
    calls = []

    def counted(record):
        calls.append(None)
        return is_even(record)

    loader = riomaster.Loader(files=files, where=counted, rank=rank, ranks=MACHINES)
    len(loader)
    return [len(calls), [json.loads(record)[0] for batch in loader for record in batch]]


@pytest.mark.parametrize("job", [under_torch, under_jax])
def test_machines_share_the_measuring_of_a_plain_loader(folder, job):
    calls, records = zip(*job(calls_and_even_records, "d"), strict=True)
    assert sorted(n for some in records for n in some) == list(range(0, FILES * LINES, 2))
    assert sum(calls) < 1.3 * FILES * LINES


def keys_that_a_forked_worker_adds(rank, files):
    import torch.distributed as dist

    store = dist.distributed_c10d._get_default_store()
    dist.barrier()
    before = store.num_keys()
    worker = multiprocessing.Process(target=steps_of_the_plain_loader, args=(rank, files))
    worker.start()
    worker.join()
    dist.barrier()
    return worker.exitcode, store.num_keys() - before


def test_a_forked_worker_leaves_its_parents_connection_alone(folder):
    assert under_torch(keys_that_a_forked_worker_adds, "d") == [(0, 0)] * MACHINES


def is_even(record):
    return json.loads(record)[0] % 2 == 0


def steps_after_the_group_has_ended(rank, files):
    be_a_machine(rank)
    loader = riomaster.Loader(files=files, where=is_even, rank=rank, ranks=MACHINES)
    if jax := sys.modules.get("jax"):
        jax.distributed.shutdown()
    else:
        sys.modules["torch.distributed"].barrier()
        sys.modules["torch.distributed"].destroy_process_group()
    return len(loader)


@pytest.mark.parametrize("job", [under_torch, under_jax])
def test_without_the_store_each_machine_goes_on_alone(folder, job):
    assert job(steps_after_the_group_has_ended, "d") == [FILES * LINES // 2 // MACHINES] * MACHINES


def is_the_port_free_after_the_group(rank, files):
    import torch.distributed as dist

    loader = riomaster.Loader(files=files, where=is_even, rank=rank, ranks=MACHINES)
    len(loader)
    dist.barrier()
    dist.destroy_process_group()
    if rank == 0:
        wait_for(is_the_port_free)
    return len(loader)


def is_the_port_free():
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(os.environ["MASTER_PORT"]))) != 0


def test_a_plain_loader_does_not_keep_the_store_of_a_group_alive(folder):
    assert len(set(under_torch(is_the_port_free_after_the_group, "d"))) == 1


def test_the_files_of_a_machine_that_has_died_cost_one_wait(bucket, folder, monkeypatch):
    pulses = []

    class AllClaimed:
        def add(self, key, amount):
            pulses.extend([key] * amount if key == "pulses" else [])
            return 2 if key.startswith("claims") else len(pulses) if key == "pulses" else 0

    job = Membership(0, MACHINES, lambda topic: AllClaimed())
    monkeypatch.setattr("riomaster._loading.loader.membership", lambda: job)
    loader = riomaster.Loader(files=bucket.upload("d"), ranks=MACHINES)
    assert len(loader) == FILES * LINES // MACHINES
    assert not pulses  # Each would make all that wait start their wait anew.
