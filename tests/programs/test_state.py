import contextlib
import json
import os
import random
import resource
import shutil
import sqlite3
import zlib
from pathlib import Path

import pytest
from formats import varint
from harness import GOLDEN, Refused, generate, numbers, refusal, run, wait_for
from load import RecordingTrainers


def contents(folder):
    files = [path for path in Path(folder).iterdir() if path.is_file() and path.stat().st_size]
    return {path.name: path.read_bytes() for path in files}


def refused(*flags):
    """The message of a master that will not start on ./state, which it must leave as it is."""
    before = contents("state")
    message = refusal("master", "--port=0", "--state_dir=state", *flags)
    assert contents("state") == before
    return message


def test_leases_progress_and_request_ids_survive_a_kill(serve):
    master = serve("--fault_tolerance")
    master.call("TaskFinished", lease=master.take()["lease"])
    task = master.take(trainer="a", request_id="r")
    master.call("Heartbeat", trainer="a", progress=[{"lease": task["lease"], "consumed": 7}])
    before = master.status()
    master.restart()
    assert master.status() == before
    assert master.take(trainer="a", request_id="r") == task
    master.call("TaskFinished", lease=task["lease"])
    assert os.path.exists("master-state/state.db")


def test_master_without_state_takes_no_old_lease(master):
    old = master.take()
    master.restart()
    master.take()
    with pytest.raises(Refused, match="stale_lease"):
        master.call("TaskFinished", lease=old["lease"])


def test_hundred_kills_under_load_lose_nothing_acknowledged(start_master):
    generate("a.rio", 97, 0, 1)
    master = start_master(
        "--training_dataset=a.rio", "--chunk_per_task=1", "--shuffle", "--state_dir=state"
    )
    rng = random.Random(1)
    with RecordingTrainers([master]) as trainers:
        for _ in range(100):
            target = trainers.finished + rng.randrange(1, 40)
            wait_for(lambda target=target: trainers.finished >= target or trainers.errors)
            master.restart()
    trainers.check_history(97)
    assert master.ledger()["done"] == 97


def test_trainer_carries_on_unaided_and_repeats_nothing(serve):
    master = serve("--state_dir=state")
    with open("out", "wb") as output:
        trainer = master.trainer("--output=lines", "--record_time=2ms", stdout=output)
    for done in (100, 400, 700):
        wait_for(lambda done=done: master.ledger()["done"] >= done)
        master.restart()
    assert trainer.wait() == 0
    assert numbers(Path("out").read_bytes()) == list(range(1000))


def test_disk_use_follows_the_state_and_not_the_history(start_master):
    generate("a.rio", 4000, 0, 1)
    master = start_master("--training_dataset=a.rio", "--chunk_per_task=1", "--state_dir=state")
    leases = []
    for epoch in range(15):  # 15 MB of changes.
        reply = master.call(
            "GetTask", trainer="t" * 220, pass_=epoch, max_tasks=4000, finished=leases
        )
        leases = [task["lease"] for task in reply["tasks"]]
    assert sum(map(len, contents("state").values())) < 8 << 20


def test_second_master_on_the_folder(serve, data):
    master = serve("--state_dir=state")
    assert "in use by another master" in refused("--training_dataset", data)
    assert len(master.drain()) == 1000


def test_other_dataset_or_task_size(serve, data):
    serve("--state_dir=state").kill()
    assert "files: 4 then, 1 now" in refused("--training_dataset=data/0.rio")
    assert "--chunk_per_task: 10 then, 5 now" in refused(
        "--training_dataset", data, "--chunk_per_task=5"
    )
    assert "give --training_dataset as before" in refused("--data_root=data")


def test_newer_damaged_or_emptied_store(serve, data):
    master = serve("--state_dir=state")
    master.process.terminate()
    master.finish()
    with contextlib.closing(sqlite3.connect("state/state.db")) as database:
        database.execute("PRAGMA user_version=99")
    assert "use a newer release" in refused("--training_dataset", data)
    for content in (b"junk" * 2000, b""):
        Path("state/state.db").write_bytes(content)
        assert "is damaged" in refused("--training_dataset", data)


def test_full_disk_ends_the_master_and_keeps_what_was_acknowledged(serve):
    flags = ("--state_dir=state", "--chunk_per_task=1")
    master = serve(*flags)
    resource.prlimit(master.process.pid, resource.RLIMIT_FSIZE, (100000, 100000))
    leases = []
    with pytest.raises(ConnectionError):
        while True:
            leases.append(master.take()["lease"])
    assert master.finish()[0] == 1
    assert "check that the disk is not full" in master.log()
    assert leases and serve(*flags).call("GetTask", finished=leases)["stale"] == []


class TestGoldenFiles:
    """What earlier releases stored. tests/golden/README.md says how each was made."""

    FLAGS = (
        "--training_dataset",
        GOLDEN / "v1/*.rio",
        "--chunk_per_task=2",
        "--shuffle",
        "--seed=7",
    )
    REST = numbers((GOLDEN / "v1/rest.txt").read_text())

    def test_record_files(self):
        assert numbers(run("riomaster", "cat", *sorted(GOLDEN.glob("v1/*.rio")))) == list(range(60))

    def test_checkpoint(self, start_master):
        master = start_master(*self.FLAGS[:3])
        master.call("Restore", checkpoint=(GOLDEN / "v1/checkpoint.txt").read_text())
        assert master.drain() == self.REST

    def test_state(self, start_master):
        shutil.copytree(GOLDEN / "v1/state", "state")
        master = start_master(*self.FLAGS, "--state_dir=state")
        assert (
            master.call("GetCheckpoint")["checkpoint"] == (GOLDEN / "v1/checkpoint.txt").read_text()
        )
        assert master.call("ListSkipped", pass_=1)["skipped"][0]["reason"] == "golden damage"
        master.call("Heartbeat", trainer="golden", leaving=True)
        assert master.drain() == self.REST

    def test_grown_state(self, start_master):
        shutil.copytree(GOLDEN / "v1-grown/state", "state")
        master = start_master(*self.FLAGS, "--state_dir=state")
        checkpoint = (GOLDEN / "v1-grown/checkpoint.txt").read_text()
        assert master.call("GetCheckpoint")["checkpoint"] == checkpoint
        assert (master.status()["owner"], master.status()["lost_bytes"]) == ("owner", 100)

    def test_suspects(self, start_master):
        shutil.copytree(GOLDEN / "suspects-v1/state", "state")
        flags = ("--eval_dataset", GOLDEN / "v1/*.rio", "--task_timeout_max=1", "--state_dir=state")
        master = start_master(*self.FLAGS[:3], *flags)
        assert [row["records"] for row in master.call("ListResults")["results"]] == [1, 15]
        while (task := master.take(trainer="new", positions=True, wait_ms=60000))["position"] != 3:
            master.call("TaskFinished", lease=task["lease"])
        master.call("TaskFailed", lease=task["lease"], reached=1)
        assert (task["attempt"], master.ledger()["skipped"]) == (3, 1)

    def test_work_done(self, start_master):
        shutil.copytree(GOLDEN / "work-v1/state", "state")
        master = start_master(*self.FLAGS[:3], "--state_dir=state", "--passes=1")
        results = master.http("GET", "/results.csv")[1]
        assert results == (GOLDEN / "work-v1/results.csv").read_bytes()
        master.drain()
        assert json.loads(master.http("GET", "/overview")[1])["ending"]["records"] == 60

    @pytest.mark.parametrize("version", ["v1", "v1-grown"])
    def test_index_cache(self, start_master, version):
        """The entries of the golden cache, under today's folder and times, are used as they are."""
        start_master(*self.FLAGS, "--index_cache=cache")
        (cache,) = Path("cache").iterdir()
        golden = (GOLDEN / version / "cache.index").read_bytes()[:-4]
        folder = os.fsencode(GOLDEN / "v1")
        content = golden[:2] + varint(len(folder)) + folder + golden[3 + golden[2] :]
        for path in GOLDEN.glob("v1/*.rio"):
            now = path.stat()
            start = b"\x03" + varint(now.st_size)
            at = content.index(start, content.index(path.name.encode())) + len(start)
            times = varint(now.st_mtime_ns) + varint(now.st_ctime_ns)
            content = content[:at] + times + content[at + len(times) :]
        cache.write_bytes(content + zlib.crc32(content).to_bytes(4, "little"))
        written = cache.stat().st_ino
        assert sorted(start_master(*self.FLAGS, "--index_cache=cache").drain()) == list(range(60))
        assert cache.stat().st_ino == written


def test_state_dir_is_never_ignored(serve, data):
    serve("--state_dir=state", env=os.environ | {"FAULT_TOLERANCE": "false"})
    assert os.path.exists("state/state.db")
    assert "expected a folder" in refusal("master", "--training_dataset", data, "--state_dir=")


def test_defined_dataset_whose_files_are_gone_can_be_left_behind(serve, data):
    flags = ("--data_root=.", "--state_dir=state")
    master = serve(*flags)
    master.call("SetDataset", name="old", globs=generate("old.rio", 500))
    master.take(trainer="a", dataset="old", finished=[master.take(dataset="old")["lease"]])
    master.call("TaskFinished", lease=master.take(trainer="a")["lease"])
    master.kill()
    os.rename("old.rio", "away")
    assert "--skip_bad_files" in refused("--training_dataset", data, "--data_root=.")
    master = serve(*flags, "--skip_bad_files")
    master.call("Heartbeat", trainer="a", leaving=True)
    os.rename("away", "old.rio")
    master.restart()
    assert list(master.call("Status")["datasets"]) == ["train"] and master.ledger()["done"] == 100
