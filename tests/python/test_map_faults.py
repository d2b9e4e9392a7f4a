"""riomaster.map when records, workers, masters, machines and the store fail."""

import asyncio
import contextlib
import faulthandler
import itertools
import json
import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest
import riomaster
from harness import PATIENCE, free_port, run, wait_for
from mapping import children_of, failures, id_of, note, noted, outputs, script, write_input


def call(function=id_of, **arguments):
    return riomaster.map(function, **{"files": "in/*.jsonl", "output": "out"} | arguments)


@pytest.fixture(autouse=True)
def records():
    faulthandler.disable()  # Workers inherit it, and their crashes are meant.
    write_input()


poisoned = []
FAULTS = {
    "ZeroDivisionError": lambda: 1 / 0,
    "SystemExit": lambda: exit(1),
    "SIGSEGV": lambda: signal.raise_signal(signal.SIGSEGV),
    "SIGKILL": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "status 3": lambda: os._exit(3),
    "timeout": lambda: time.sleep(PATIENCE),
    "gone bad": lambda: poisoned.append(1),
}


@pytest.mark.parametrize(
    "arguments", [{}, {"batch_size": 16, "workers": 2}, {"concurrency": 12}], ids=str
)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_record_fails_alone(fault, arguments):
    bad = [130] if fault == "timeout" else [0, 130]

    def one(record):
        if id_of(record) in bad[fault == "gone bad" :]:
            FAULTS[fault]()
        assert not poisoned, "gone bad"
        return id_of(record)

    function = (lambda records: [*map(one, records)]) if "batch_size" in arguments else one
    call(function, timeout=2 if fault == "timeout" else None, max_failed=2, **arguments)
    bad = bad[fault == "gone bad" :]
    assert outputs() == [id for id in range(200) if id not in bad]
    assert [(one["index"], fault in one["error"]) for one in failures()] == [
        (id % 100, True) for id in bad
    ]


def test_a_coroutine_that_raises_or_hangs_fails_alone():
    async def ask(record):
        await asyncio.sleep(PATIENCE if id_of(record) == 50 else 0)
        return id_of(record) // (id_of(record) != 60)

    assert call(ask, concurrency=16, timeout=2, max_failed=2) == (200, 198, 2)
    assert [one["index"] for one in failures()] == [50, 60]


def test_the_last_record_of_a_killed_job_can_fail():
    call(files="in/0.jsonl")
    write_input(1, files=1, first=-1, name="in/1.jsonl")
    assert call(lambda record: 1 / (id_of(record) + 1), max_failed=1) == (101, 100, 1)


@pytest.mark.parametrize("arguments", [{"workers": 2}, {"concurrency": 4}], ids=str)
def test_an_outage_fails_no_record(arguments):
    def ask(record):
        if id_of(record) == 70 and not Path("down").exists():
            Path("down").touch()
        if Path("down").exists() and len(noted()) < 30:
            note(0)
            raise ConnectionError("refused")
        return id_of(record)

    assert call(ask, max_failed=None, **arguments) == (200, 200, 0)
    assert outputs() == list(range(200))


def test_records_that_never_reach_the_server_do_not_hide_its_outage():
    def ask(record):
        if id_of(record) % 5:
            return None
        if id_of(record) == 70:
            Path("down").touch()
        if Path("down").exists() and len(noted()) < 15:
            note(0)
            raise ConnectionError("refused")
        return id_of(record)

    assert call(ask, max_failed=None) == (200, 40, 0)


def test_calls_that_fail_at_random_fail_no_record():
    chance = random.Random(1)

    def ask(record):
        assert chance.random() > 0.2
        return id_of(record)

    assert call(ask) == (200, 200, 0)


def test_a_long_outage_stops_the_job_and_keeps_what_is_done():
    def ask(record):
        if id_of(record) == 70:
            Path("down").touch()
        if Path("down").exists():
            raise ConnectionError("refused")
        return id_of(record)

    with pytest.raises(riomaster.MapFailed, match=r"(?s)retry_for.*ConnectionError: refused"):
        call(ask, retry_for=1, max_failed=None)
    call(lambda record: note(id_of(record)) or id_of(record))
    assert noted() == list(range(70, 200)) and outputs() == list(range(200))


class Unmade:
    def __init__(self):
        raise OSError("no such model")

    def __call__(self, record):
        return record


@pytest.mark.parametrize(
    ("function", "shown"),
    [
        (lambda record: record["id"], r"in <lambda>.*TypeError"),
        (lambda record: os.abort(), "SIGABRT"),
        (Unmade, r"in __init__.*no such model"),
    ],
)
def test_a_function_that_has_never_worked_stops_the_job(function, shown):
    with pytest.raises(riomaster.MapFailed, match=f"(?s)never worked.*{shown}"):
        call(function, workers=2, max_failed=None, retry_for=10 * PATIENCE)
    assert failures() == outputs() == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_saves_what_is_done(spawn, number, send):
    program = """
def stuck(record):
    try:
        if id_of(record) == 90:
            note(0, "stuck")
            time.sleep(600)
    except:
        return "no result"
    return id_of(record)
riomaster.map(stuck, files="in", output="out")
"""
    job = script(spawn, program, stderr=subprocess.DEVNULL)
    wait_for(lambda: noted("stuck"))
    started = [*itertools.chain(*children_of(job.pid))]
    send(job.pid, number)
    assert job.wait(PATIENCE) == -number
    assert not any(Path(f"/proc/{pid}").exists() for pid in started)
    call(lambda record: note(id_of(record)) or id_of(record))
    assert noted() == list(range(90, 200)) and outputs() == list(range(200))


@pytest.mark.parametrize("concurrency", [1, 4])
def test_a_signal_that_ends_the_functions_children_saves_no_wrong_result(spawn, concurrency):
    program = f"""
def ask(record):
    line = "echo 0 >> stuck; exec sleep 600" if id_of(record) >= 9 else "true"
    return id_of(record) if subprocess.run(line, shell=True).returncode == 0 else "no result"
riomaster.map(ask, files="in", output="out", concurrency={concurrency})
"""
    job = script(spawn, "import subprocess" + program, stderr=subprocess.DEVNULL)
    wait_for(lambda: len(noted("stuck")) == concurrency)
    os.killpg(job.pid, signal.SIGINT)
    job.wait(PATIENCE)
    call()
    assert outputs() == list(range(200))


# Small parts and frequent saves, so that a short job has many of both.
EAGER = """
from riomaster._map import job, worker
job.PART_RECORDS, worker._SAVE_EVERY = 60, 0.05
def slow(record):
    note([os.getppid(), id_of(record)])
    time.sleep(0 if os.path.exists("hurry") else 0.02)
    assert id_of(record) != 77
    return id_of(record)
def run(**arguments):
    return riomaster.map(slow, **{"files": "in", "output": "out", "max_failed": 1} | arguments)
"""


def assert_exact(count, folder="out"):
    read = run("riomaster", "cat", folder).split()
    assert [*map(int, read)] == [id for id in range(count) if id != 77]
    if folder == "out":
        assert [one["index"] for one in failures()] == [77] and Path("out/_SUCCESS").exists()


@pytest.mark.parametrize(("storage", "seed"), [("disk", 1), ("disk", 2), ("bucket", 3)])
def test_seeded_kills_and_pauses_of_two_runs_at_once(spawn, storage, seed, request):
    write_input(1000)
    chance, folder, others = random.Random(seed), "out", []
    if storage == "bucket":
        bucket = request.getfixturevalue("own_bucket")
        folder, others = f"{bucket.url}/out", [bucket.minio.process.pid]

    def start():
        return script(spawn, EAGER + f"run(workers=2, output={folder!r})")

    jobs = [start(), start()]
    for _ in range(25):
        calls = len(noted()) + chance.randrange(30)
        wait_for(
            lambda calls=calls: len(noted()) > calls or all(j.poll() is not None for j in jobs)
        )
        job = jobs[place := chance.randrange(2)]
        workers, masters = children_of(job.pid)
        victim = chance.choice([*workers, *workers, *masters, *others, job.pid])
        if job.poll() is not None:
            assert job.returncode == 0
        elif chance.random() < 0.4:
            with contextlib.suppress(ProcessLookupError):
                os.kill(victim, signal.SIGSTOP)
                time.sleep(chance.random() / 2)  # The length of the fault.
                os.kill(victim, signal.SIGCONT)
        elif victim in others:
            bucket.minio.restart()
            others[0] = bucket.minio.process.pid
        else:
            with contextlib.suppress(ProcessLookupError):
                os.kill(victim, signal.SIGKILL)
            if victim == job.pid:
                jobs[place] = start()
    Path("hurry").touch()
    assert [job.wait(PATIENCE) for job in jobs] == [0, 0]
    assert_exact(1000, folder)


def test_a_kill_between_any_two_writes_loses_and_repeats_nothing(spawn):
    program = """
from riomaster._map import storage
worker._SAVE_EVERY = 600
def counted(write):
    def wrapper(*arguments, **options):
        note(0, "writes")
        if len(noted("writes")) == int(os.environ["DIE_AT"]):
            os.killpg(0, 9)
        return write(*arguments, **options)
    return wrapper
for name in ("publish", "delete", "mark"):
    setattr(storage.Disk, name, counted(getattr(storage.Disk, name)))
run(files="in/0.jsonl")
run()
"""
    Path("hurry").touch()
    for write in itertools.count(1):
        subprocess.run(["rm", "-rf", "out", "writes"], check=True)
        status = script(spawn, EAGER + program, env=os.environ | {"DIE_AT": str(write)}).wait()
        assert len(set(outputs())) == len(outputs())
        call(lambda record: id_of(record) // (id_of(record) != 77), max_failed=1)
        assert_exact(200)
        assert not Path("out/_work").exists()
        if status == 0:
            break
    assert write > 10


def test_a_worker_that_wakes_after_the_end_adds_nothing(spawn):
    late = script(spawn, EAGER + "slow = lambda r, s=slow: -s(r)\nrun()")
    wait_for(lambda: len(noted()) > 5)
    os.killpg(late.pid, signal.SIGSTOP)
    write_input(2, files=1, first=200, name="in/new.jsonl")
    call(lambda record: id_of(record) // (id_of(record) != 201), max_failed=1)
    before = outputs()
    Path("hurry").touch()
    os.killpg(late.pid, signal.SIGCONT)
    assert late.wait(PATIENCE) == 0
    assert outputs() == before and [*map(abs, before)] == list(range(201))
    assert [one["index"] for one in failures()] == [1]


def test_machines_under_slurm_share_one_master_and_outlive_it(spawn):
    write_input(2000)
    slurm = os.environ | {"SLURM_NTASKS": "3", "SLURM_LAUNCH_NODE_IPADDR": "127.0.0.1"}
    jobs = [script(spawn, EAGER + "run()", env=slurm) for _ in range(3)]
    wait_for(lambda: len({machine for machine, _ in noted()}) == 3)
    (leader,) = [job for job in jobs if children_of(job.pid)[1]]
    (entry,) = Path("out/_work").glob("master-*")
    assert entry.stat().st_mode & 0o077 == 0
    with pytest.raises(riomaster.Refused, match="token"):
        riomaster.Client(json.loads(entry.read_text())["url"]).status()
    os.killpg(leader.pid, signal.SIGKILL)
    jobs.remove(leader)
    wait_for(lambda: list(Path("out/_work").glob("master-*-2")))
    jobs.append(script(spawn, EAGER + "run()", env=slurm))
    wait_for(lambda: len({machine for machine, _ in noted()}) == 4)
    Path("hurry").touch()
    assert [job.wait(PATIENCE) for job in jobs] == [0, 0, 0]
    assert_exact(2000)
    assert len(noted()) < 2400


def test_a_later_launch_helps_and_then_does_its_new_files(spawn):
    slurm = os.environ | {"SLURM_NTASKS": "2", "SLURM_LAUNCH_NODE_IPADDR": "127.0.0.1"}
    write_input(2000)
    jobs = [script(spawn, EAGER + "run()", env=slurm | {"SLURM_JOB_ID": "1"})]
    wait_for(noted)
    write_input(10, files=1, first=2000, name="in/new.jsonl")
    jobs.append(script(spawn, EAGER + "run()", env=slurm | {"SLURM_JOB_ID": "2"}))
    wait_for(lambda: len({machine for machine, _ in noted()}) == 2)
    Path("hurry").touch()
    assert [job.wait(PATIENCE) for job in jobs] == [0, 0]
    assert_exact(2010)
    assert len(noted()) < 2100


def test_torchrun_shares_the_work(spawn):
    launcher = ["-m", "torch.distributed.run", "--nproc_per_node=2", "--monitor_interval=1"]
    launcher += [f"--master_port={free_port()}", "--redirects=2", "--tee=2"]
    job = script(spawn, EAGER + "note(run(), 'results')", *launcher)
    assert job.wait(PATIENCE) == 0
    assert_exact(200)
    assert noted("results") == [[200, 199, 1]] * 2 and len(noted()) < 250


@pytest.mark.parametrize("flags", [[], ["--shuffle"], ["--exit_when_done"]], ids=str)
def test_workers_join_a_running_master_that_restarts_with_no_state(spawn, start_master, flags):
    write_input(600)
    master = start_master("--training_dataset=in", "--chunk_bytes=100", *flags)
    jobs = [script(spawn, EAGER + f"run(files=None, url={master.url!r})") for _ in range(2)]
    wait_for(lambda: master.ledger()["done"] > 200)
    master.restart()
    assert [job.wait(PATIENCE) for job in jobs] == [0, 0]
    assert_exact(600)
    assert len(noted()) < 780
