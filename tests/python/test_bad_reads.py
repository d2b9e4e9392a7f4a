"""The Python readers on a machine whose files fail."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import riomaster
from harness import WITH_FAULTY_READS, damage_chunk, wait_for
from riomaster.torch import DataLoader

READERS = [
    "riomaster.Client(url, timeout=timeout)",
    "riomaster.torch.DataLoader(url, 10, timeout=timeout)",
    "riomaster.torch.DataLoader(url, 10, timeout=timeout, num_workers=1)",
    "riomaster.torch.DataLoader(url, 10, timeout=timeout, independent=True)",
]


def hang(spawn, master, reader, timeout, before=""):
    Path("data/1.rio.hang").touch()
    code = f"import signal, sys, riomaster\n{before}\nurl, timeout = sys.argv[1], {timeout}\n"
    command = [sys.executable, "-c", f"{code}for _ in {reader}: pass", master.url]
    return spawn(command, env=WITH_FAULTY_READS, stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize("reader", READERS)
def test_timeout_ends_a_read_that_hangs(spawn, master, reader):
    error = hang(spawn, master, reader, 2).communicate()[1]
    assert "ReadTimeout" in error and "1.rio: a read has timed out after 2s" in error
    assert master.ledger()["pending"] == master.ledger()["skipped"] == 0


@pytest.mark.parametrize(
    ("reader", "handler", "code"),
    [(READERS[0], "", -signal.SIGTERM), (READERS[1], "lambda *_: sys.exit(7)", 7)],
)
def test_sigterm_ends_a_read_that_hangs(spawn, master, reader, handler, code):
    process = hang(spawn, master, reader, 0, handler and f"signal.signal(15, {handler})")
    wait_for(lambda: not Path("data/1.rio.hang").exists() and master.ledger()["done"] > 0)
    process.terminate()
    assert process.wait() == code and master.ledger()["pending"] == 0


def test_timeout_inside_a_task_costs_it_no_attempt(serve, tmp_path):
    master = serve("--task_timeout_max=0")
    client = riomaster.Client(master.url, timeout=0.1, path_map={tmp_path: "/nowhere"})
    with client, pytest.raises(riomaster.ReadTimeout), next(client.tasks()) as task:
        list(task)
    assert master.ledger()["todo"] == 1000


def test_loader_on_a_damaged_mirror_raises_and_skips_nothing(master, tmp_path):
    shutil.copytree("data", "mirror")
    damage_chunk("mirror/2.rio", 4)
    options = {"path_map": {tmp_path / "data": "mirror"}, "retry_for": 0.1}
    with (
        DataLoader(master.url, 10, **options) as loader,
        pytest.raises(riomaster.FileError, match=r"mirror/2\.rio"),
    ):
        list(loader)
    assert master.ledger()["skipped"] == 0
