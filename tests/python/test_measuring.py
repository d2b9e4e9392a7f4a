"""How the numbers of a view are shared, kept, and found to be stale."""

import contextlib
import datetime
import json
import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import riomaster
import torch.distributed as dist
from documents import Counted, all_tokens, sizes, tokenize, tokens_in, write_documents
from harness import wait_for
from mapping import note, noted
from ranks import Ranks, run_ranks, starts_its_group
from riomaster import Loader
from riomaster.torch import DataLoader

SIZES = sizes(3000)
SAMPLE = 150  # The most calls that the checks take.


@pytest.fixture(autouse=True)
def documents():
    write_documents("docs/a.jsonl", SIZES)


def calls_for(function=tokenize, **options):
    counted = Counted(function)
    len(Loader(**{"files": "docs/*", "pack": 64} | options, transform=counted))
    return counted.calls


def id_of(record):
    return json.loads(record)["id"]


def test_numbers_are_kept_for_each_function_and_serve_any_row_size():
    functions = [tokenize, lambda record: [7, *tokenize(record)]]
    assert all(3000 < calls_for(function) < 3000 + 2 * SAMPLE for function in functions)
    assert all(calls_for(function) < SAMPLE for function in functions)
    assert calls_for(pack=100) < 2 * SAMPLE


def test_filters_that_differ_on_few_records_are_told_apart():
    wanted = [[1234], [2345], range(100), range(101), [*range(2000), *range(2001, 3000)]]
    for kept in [*wanted, *wanted]:
        loader = Loader(files="docs/*", where=lambda record, kept=kept: id_of(record) in kept)
        assert [id_of(record) for (record,) in loader] == list(kept)


@pytest.mark.parametrize("changed", [1500, 1501])
def test_a_change_that_the_sample_misses_is_an_error_and_is_then_measured(changed):
    def ids(where):
        return [id_of(one) for (one,) in Loader(files="docs/*", where=where, measures="kept")]

    ids(lambda record: id_of(record) % 2)
    expected = [number for number in range(3000) if number % 2 != (number == changed)]
    where = lambda record: id_of(record) % 2 != (id_of(record) == changed)  # noqa: E731
    try:
        assert ids(where) == expected  # The sample may have hit it.
    except riomaster.DataError as error:
        assert f"record {changed} of" in str(error) and "next start measures again" in str(error)
    shutil.rmtree(".cache")
    assert ids(where) == expected


def test_records_that_no_epoch_reads_are_checked_at_the_start():
    assert len(Loader(range(30_000), where=lambda number: number < 10)) == 10
    assert len(Loader(range(30_000), where=lambda number: number < 10 or number == 8500)) == 11


def test_a_wider_filter_on_sorted_data_is_measured_again():
    for wanted in ({0}, {0, 300}, {0}):
        loader = Loader(range(10**6), 100, where=lambda i, wanted=wanted: i // 1000 in wanted)
        assert sum(map(len, loader)) == 1000 * len(wanted)


def test_two_filters_that_look_alike_each_keep_their_numbers_and_states():
    def loader(left_out):
        return Loader(range(20002), 100, where=lambda i: i % 10 != 0 and i != left_out)

    state = (first := loader(7777)).state_dict()
    assert sum(map(len, first)) == 18000
    with contextlib.suppress(riomaster.DataError):
        list(loader(None))
    for _ in range(2):
        assert sum(map(len, loader(None))) == 18001
        (resumed := loader(7777)).load_state_dict(state)
        assert sum(map(len, resumed)) == 18000


def test_a_damaged_cache_only_costs_time():
    rows = len(Loader(files="docs/*", transform=tokenize, pack=64))
    for damage in (lambda data: data[:5000], lambda data: data[:5000] + b"\xff" * 4 + data[5004:]):
        [path] = Path(".cache/riomaster/measures").glob("*.measures")
        path.write_bytes(damage(path.read_bytes()))
        assert len(Loader(files="docs/*", transform=tokenize, pack=64)) == rows


def test_only_new_files_are_measured():
    counted = Counted(tokenize)
    loader = Loader(
        files="docs/*", transform=counted, pack=64, batch_size=8, grow=True, shuffle=True
    )
    batches = iter(loader)
    first, state = tokens_in([next(batches)]), loader.state_dict()
    write_documents("docs/0.jsonl", [5] * 1000, 3000)
    assert first + tokens_in(batches) == all_tokens(SIZES)
    before = counted.calls
    assert len(loader) and 1000 <= counted.calls - before < 1000 + 2 * SAMPLE
    assert tokens_in(loader) == all_tokens(SIZES + [5] * 1000)
    shutil.rmtree(".cache")
    resumed = Loader(files="docs/*", transform=tokenize, pack=64, grow=True)
    resumed.load_state_dict(state)
    assert first + tokens_in(resumed) == all_tokens(SIZES)


def test_measures_go_to_other_machines_through_a_bucket(bucket):
    url = f"s3://{bucket.name}/numbers"
    assert calls_for(measures=url) > 3000
    shutil.rmtree(".cache")
    shutil.move("docs", "moved")
    assert calls_for(measures=url, files="moved/*") < SAMPLE


def test_a_file_that_holds_something_else_is_left_alone():
    before = Path("docs/a.jsonl").read_bytes()
    with pytest.raises(riomaster.DataError, match="holds no measures"):
        calls_for(measures="docs/a.jsonl")
    assert Path("docs/a.jsonl").read_bytes() == before


def test_ranks_without_a_group_share_through_the_cache():
    def calls_of(rank):
        return calls_for(lambda record: time.sleep(0.0002) or tokenize(record), rank=rank, ranks=3)

    with ThreadPoolExecutor(3) as pool:
        assert sum(pool.map(calls_of, range(3))) < 3000 + 6 * SAMPLE


def noting(record):
    note(id_of(record))
    if id_of(record) == 2000 and Path("fatal").exists():
        os.kill(os.getpid(), signal.SIGKILL)
    return tokenize(record)


def on_its_own_machine(rank, num_workers=0, transform=noting):
    os.environ["XDG_CACHE_HOME"] = os.path.abspath(f"machine{rank}")
    loader = DataLoader(files="docs/*", transform=transform, pack=64, num_workers=num_workers)
    steps = len(loader)
    dist.barrier()
    return steps


def test_machines_and_workers_share_the_work_and_a_new_machine_is_given_it():
    assert len(set(run_ranks(2, on_its_own_machine, 2))) == 1
    assert 3000 <= len(noted()) < 3000 + 2 * SAMPLE
    assert len(set(run_ranks(3, on_its_own_machine))) == 1


def after_the_old_machine(rank, calls):
    wait_for(lambda: rank == 0 or len(noted()) > calls + 2 * SAMPLE)
    return on_its_own_machine(rank)


def test_what_is_measured_survives_a_kill():
    Path("fatal").touch()
    with Ranks(1, on_its_own_machine) as job:
        assert job.endings() == ["killed"]
    Path("fatal").unlink()
    run_ranks(2, after_the_old_machine, len(noted()))
    assert len(noted()) < 3000 + 1000


def slowly(record):
    time.sleep(0.006 * (dist.get_rank() == 0) + 0.003)
    return tokenize(record)


@starts_its_group
def with_a_short_timeout(rank):
    dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=60))
    dist.barrier()
    dist.distributed_c10d._get_default_store().set_timeout(datetime.timedelta(seconds=5))
    os.environ["XDG_CACHE_HOME"] = os.path.abspath(f"machine{rank}")
    loader = DataLoader(files="docs/*", transform=slowly, pack=64)
    return next(iter(loader))["input_ids"].shape


def test_a_long_measuring_trips_no_timeout():
    assert run_ranks(2, with_a_short_timeout) == [(1, 64)] * 2


def test_a_long_measuring_shows_progress(capfd):
    calls_for(lambda record: time.sleep(0.001) or tokenize(record))
    assert "measuring train: 3,000 records, once, into" in capfd.readouterr().err
