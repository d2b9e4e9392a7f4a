"""One bad record, or one bad minute, costs a master's job nothing else."""

import contextlib
import itertools
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import riomaster
from harness import PATIENCE, damage_chunk, generate, wait_for
from riomaster import Client

ALL = list(range(400))


@pytest.fixture
def job(start_master):
    generate("a.rio", len(ALL))
    flags = ("--training_dataset=a.rio", "--passes=1", "--chunk_per_task=20")
    return lambda *more, timeout="2s": start_master(*flags, f"--task_timeout_dur={timeout}", *more)


def by_task(client, function, out):
    for task in client.tasks():
        with task:
            out += [function(int(record)) for record in task]


def whole_tasks(client, function, out):
    for task in client.tasks():
        with task:
            out += list(map(function, map(int, list(task))))


def by_record(client, function, out):
    for record in client.records():
        out.append(function(int(record)))


def through_a_generator(client, function, out):
    for number in (int(record) for record in client):
        out.append(function(number))


def buffered(client, function, out):
    def flush():
        out.extend(list(map(function, waiting)))
        waiting.clear()

    waiting = []
    for record in client.records(flush=flush):
        waiting.append(int(record))


def work(master, loop, function):
    """Starts a worker again after each exception, as a scheduler would."""
    out = []
    for _ in range(500):
        client = Client(master.url, auto_commit=loop is not buffered)
        with contextlib.suppress(ZeroDivisionError, ConnectionError), client:
            loop(client, function, out)
            return sorted(out)
    raise AssertionError("the job does not end")


def raising_on(*bad):
    return lambda number: number // (number not in bad)


def skipped(master):
    entries = master.call("ListSkipped")["skipped"]
    assert all(entry["records"] == 1 for entry in entries)
    return {entry.get("indices", [entry.get("first_record")])[0]: entry for entry in entries}


def without(*bad):
    return [number for number in ALL if number not in bad]


@pytest.mark.parametrize("loop", [by_task, whole_tasks, by_record, through_a_generator, buffered])
@pytest.mark.parametrize("bad", [[123], [0, 399], range(50, 58)], ids=str)
def test_a_record_that_raises_costs_only_itself(job, loop, bad, capfd):
    # A run of bad records can only be told from an outage while there is other work.
    master = job(*["--chunk_per_task=4"] * (len(bad) > 2), timeout="5s")
    assert work(master, loop, raising_on(*bad)) == without(*bad)
    assert sorted(skipped(master)) == list(bad)
    if loop is not through_a_generator:
        assert "ZeroDivisionError: integer" in skipped(master)[bad[0]]["reason"]
    assert f"{len(bad)} records of train were skipped" in capfd.readouterr().err


def test_a_loop_that_catches_its_exceptions_needs_no_new_client(job):
    master, out = job("--shuffle"), []
    with Client(master.url) as client:
        for task in client.tasks():
            with contextlib.suppress(ZeroDivisionError), task:
                out += [raising_on(7, 300)(int(record)) for record in task]
    assert sorted(out) == without(7, 300) and sorted(skipped(master)) == [7, 300]


def test_a_loop_that_is_taken_up_again_does_not_count_the_record_that_raised(job):
    master, out = job(), []
    with Client(master.url) as client:
        records = client.records()
        while not records.done:
            with contextlib.suppress(ZeroDivisionError):
                for record in records:
                    out.append(raising_on(123)(int(record)))
    assert sorted(out) == without(123) and list(skipped(master)) == [123]


def worker(spawn, master, trouble, loop="by_task", **options):
    code = f"""
import os, sys, time, riomaster
sys.path += {sys.path}
from test_workers import {loop} as loop
def function(number):
    if number == 123:
        {trouble}
loop(riomaster.Client(sys.argv[1]), function, [])
"""
    return spawn([sys.executable, "-c", code, master.url], stderr=subprocess.DEVNULL, **options)


@pytest.mark.parametrize("loop", ["by_task", "by_record"])
@pytest.mark.parametrize("trouble", ["os._exit(9)", "raise KeyError('no such label')"])
def test_a_record_that_ends_its_process_costs_a_few_restarts(job, spawn, loop, trouble):
    master = job("--trainer_timeout=1s", "--state_dir=state", timeout="10s")
    for ends in itertools.count():
        assert ends <= 8
        if worker(spawn, master, trouble, loop).wait(PATIENCE) == 0:
            break
        if ends == 3:
            wait_for(lambda: master.ledger()["pending"] == 0)
            master.restart()
    assert list(skipped(master)) == [123] and master.ledger()["done"] == 399
    assert ("no such label" if "raise" in trouble else "silent") in skipped(master)[123]["reason"]


def test_a_record_that_hangs_goes_last_and_costs_two_workers(job, spawn):
    master = job("--exit_when_done", "--max_skipped=1")
    workers = [worker(spawn, master, "time.sleep(1000)") for _ in range(3)]
    master.finish()
    assert (
        "1 records were skipped" in master.log() and "position 123 of train task 0" in master.log()
    )
    wait_for(lambda: [each.poll() for each in workers].count(0) == 1)


def test_a_worker_that_always_fails_gets_nothing_skipped(job):
    master, failures = job(timeout="1m"), threading.Semaphore(0)

    def broken():
        with Client(master.url) as client:
            for task in client.tasks():
                with contextlib.suppress(ZeroDivisionError), task:
                    failures.release()
                    raising_on(*ALL)(int(next(iter(task))))

    with ThreadPoolExecutor() as pool:
        running = pool.submit(broken)
        assert all(failures.acquire(timeout=PATIENCE) for _ in range(4))
        assert work(master, by_task, int) == ALL
        running.result()


@pytest.mark.parametrize("loop", [by_task, by_record, buffered])
def test_an_outage_skips_nothing_and_is_shown(job, loop):
    master, calls = job("--state_dir=state", timeout="1m"), itertools.count()

    def call_a_server(number):
        if 150 <= (call := next(calls)) < 156:
            if call == 154:
                assert "outage" in master.call("GetJob")["waiting"]
                master.restart()
            raise ConnectionError("the server restarts")
        return number

    assert work(master, loop, call_a_server) == ALL
    assert master.ledger()["done"] == 400 and "waiting" not in master.call("GetJob")


def test_a_long_outage_stops_the_job_with_its_tasks_intact(job):
    master = job("--state_dir=state", "--task_timeout_max=0", timeout="1s")
    with pytest.raises(riomaster.JobStopped, match="ZeroDivisionError"):
        work(master, by_task, raising_on(*ALL))
    wait_for(lambda: master.ledger()["todo"] == 400 and "in an outage" in master.log())
    master.restart()
    assert work(master, by_task, int) == ALL


@pytest.mark.parametrize("paused_in", ["the loop", "the write", "the end"])
def test_a_paused_worker_publishes_nothing_or_fails(job, spawn, paused_in):
    master = job("--trainer_timeout=1s", timeout="1m")
    code = f"""
import os, pathlib, signal, sys, riomaster
def pause(where):
    if where == {paused_in!r} and not os.path.exists("paused"):
        open("paused", "w").close()
        os.kill(os.getpid(), signal.SIGSTOP)
with riomaster.Client(sys.argv[1]) as client:
    for task in client.tasks():
        with task:
            lines = [pause("the loop") or record for record in task]
            pause("the write")
            pathlib.Path("partial").write_bytes(b"".join(lines))
            os.rename("partial", f"{{task.epoch}}-{{task.id}}-{{task.position}}.out")
            pause("the end")
"""
    process = spawn([sys.executable, "-c", code, master.url], stderr=subprocess.PIPE)
    os.waitpid(process.pid, os.WUNTRACED)
    assert work(master, by_task, int) == ALL
    process.send_signal(signal.SIGCONT)
    published = paused_in == "the end"
    assert (b"StaleLease" in process.communicate()[1]) == published == bool(process.returncode)
    assert Path("0-0-0.out").exists() == published


def test_threads_finish_their_tasks_each_on_its_own(job):
    master = job("--chunk_per_task=4", timeout="1m")
    all_begun, first_may_end = threading.Barrier(3, timeout=PATIENCE), threading.Event()

    def run(task):
        with task:
            numbers = [int(record) for record in task]
            if task.id < 3:
                all_begun.wait()
            assert task.id > 0 or first_may_end.wait(PATIENCE)
        return numbers

    with Client(master.url) as client, ThreadPoolExecutor(5) as pool:
        results = pool.submit(lambda: list(pool.map(run, client.tasks(limit=3))))
        wait_for(lambda: master.ledger()["done"] == 360)
        assert master.ledger()["pending"] == 40
        first_may_end.set()
        assert sorted(itertools.chain(*results.result())) == ALL


def test_one_thread_holds_several_tasks(job):
    master, held, out = job("--chunk_per_task=4", timeout="1m"), [], []

    def flush():
        while held:
            with held.pop() as task:
                out.extend(map(int, task))

    with Client(master.url) as client:
        for task in client.tasks(limit=4, flush=flush):
            held.append(task)
            assert len(held) <= 4 and master.ledger()["done"] == len(out)
    assert sorted(out) == ALL


def test_a_break_with_several_tasks_leaves_none_leased(job):
    master = job("--chunk_per_task=4", timeout="1m")
    with Client(master.url) as client:
        tasks = client.tasks()
        held = [next(tasks), next(tasks)]
        for task in held:
            task.finish()
        for task in tasks:
            task.finish()
            break
        tasks.close()
        assert master.ledger()["pending"] == 0 and len(list(client)) == 280


def test_a_task_that_is_never_ended_is_an_error(job):
    with Client(job().url) as client, pytest.raises(riomaster.UsageError, match="`with`"):
        for task in client.tasks():
            list(task)


def test_totals_leave_out_the_damage_that_a_slower_rank_reports(job):
    for chunk in (3, 22, 37):
        damage_chunk("a.rio", chunk)
    master = job("--shuffle", "--max_skipped=30")
    ranks = [riomaster.Loader(master.url, 10, rank=rank, ranks=2) for rank in range(2)]
    assert sum(len(batch) for loader in ranks for batch in loader) == 370
    wait_for(lambda: master.ledger()["skipped"] == 30)
    assert sum(row["records"] for row in master.call("ListResults")["results"]) == 370
