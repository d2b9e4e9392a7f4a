"""stats() of both loaders, and what a master makes of them."""

import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
from frameworks import need
from harness import damage_chunk, wait_for
from riomaster import Loader
from riomaster.torch import DataLoader


def size_of_data():
    return sum(path.stat().st_size for path in Path("data").iterdir())


def metric(master, name):
    found = re.search(
        rf"^riomaster_loader_{name}\S* (.*)", master.http("GET", "/metrics")[1].decode(), re.M
    )
    return found and float(found[1])


@pytest.mark.parametrize("kind", ["plain", "torch", "mix", "independent"])
def test_bytes_and_damage_are_counted(master, data, kind):
    loader = {
        "plain": partial(Loader, files=data),
        "torch": partial(DataLoader, master.url, num_workers=1),
        "mix": partial(Loader, files={"a": data}, weights={"a": 1}),
        "independent": partial(DataLoader, master.url, independent=True),
    }[kind](batch_size=100, max_skipped=10)
    assert set(loader.stats().values()) == {0}
    damage_chunk("data/1.rio", 3)
    assert sum(len(batch) for _, batch in zip(range(10), loader, strict=False)) == 990
    stats = loader.stats()
    assert stats["damaged"] == 10 and stats["bytes_read"] >= size_of_data() and stats["waiting"] > 0


def test_wait_for_the_transform_counts_while_it_lasts_and_the_loops_own_time_does_not(data):
    go = threading.Event()
    loader = DataLoader(files=data, transform=lambda record: go.wait() and int(record))
    batches = iter(loader)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(next, batches)
        try:
            wait_for(lambda: loader.stats()["waited_seconds"] > 0.05)
            assert loader.stats()["waiting"] == pytest.approx(1)
        finally:
            go.set()
        first.result()
    waited = loader.stats()["waited_seconds"]
    wait_for(lambda: loader.stats()["waiting"] < 0.5)
    assert loader.stats()["waited_seconds"] == waited


def test_master_names_the_rank_that_waits_for_a_file(master, tmp_path):
    loaders = [
        Loader(master.url, 10, rank=rank, ranks=3, path_map=mapping)
        for rank, mapping in enumerate([{}, {}, {str(tmp_path / "data"): tmp_path / "mirror"}])
    ]
    loops = list(map(iter, loaders))
    next(loops[0]), next(loops[1])
    with ThreadPoolExecutor() as pool:
        stuck = pool.submit(next, loops[2])
        wait_for(lambda: metric(master, "processes") == 3 and metric(master, "retries"))
        assert metric(master, "slowest_rank") == 2
        assert metric(master, "slowest_waiting_ratio") == pytest.approx(1)
        os.symlink("data", "mirror")
        assert len(stuck.result()) == 10
    assert [loader.stats()["retries"] > 0 for loader in loaders] == [False, False, True]
    loaders[1].close()
    assert metric(master, "processes") == 2


def test_independent_loader_reports_too(master):
    next(iter(loader := DataLoader(master.url, independent=True)))
    wait_for(lambda: metric(master, "read_bytes") == loader.stats()["bytes_read"])
    assert metric(master, "slowest_rank") is None


def test_downloads_and_their_retries_are_counted(filled):
    len(loader := Loader(files=f"{filled.url}/data/*.rio", batch_size=100))
    filled.proxy.meddle(lambda request: request.refuse(503, "SlowDown"), 2)
    assert sum(map(len, loader)) == 1000
    assert loader.stats()["retries"] == 2 and loader.stats()["bytes_read"] >= size_of_data()


def test_what_pyarrow_reads_is_counted():
    rows = need("pyarrow").table({"text": [os.urandom(100) for _ in range(5000)]})
    need("pyarrow.parquet").write_table(rows, "rows.parquet", row_group_size=1000)
    assert sum(map(len, loader := Loader(files="rows.parquet", batch_size=100))) == 5000
    assert loader.stats()["bytes_read"] >= 500000
