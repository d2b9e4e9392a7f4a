"""--grow, for independent trainers."""

import shutil
from pathlib import Path

import pytest
from etcd import Etcd
from harness import GOLDEN, Refused, generate, refusal, wait_for

FLAGS = ("--training_dataset=data", "--shuffle", "--grow")


def test_new_files_join_at_the_next_pass_also_across_a_restart(start_master, data):
    master = start_master(*FLAGS, "--state_dir=state")
    task = master.take()
    generate("data/1b.rio", 7, 1000)
    Path("data/half.rio").write_bytes(Path("data/0.rio").read_bytes()[:100])
    master.restart()
    master.call("ReleaseTask", lease=task["lease"])
    saved = master.call("GetCheckpoint")
    assert sorted(master.drain()) == list(range(1000))
    generate("data/0b.rio", 3, 1007)
    assert sorted(master.drain("--pass=1")) == list(range(1010))
    master.restart()
    (waiting,) = (status := master.status())["bad_files"]
    assert "half.rio" in waiting and "waits for a later pass" in waiting
    assert (status["pass"], status["files"], status["lost_files"]) == (1, 6, 0)
    master.call("Restore", **saved)
    assert sorted(master.drain()) == list(range(1000))
    assert sorted(master.drain("--pass=1")) == list(range(1010))


def test_restart_needs_the_files_only_in_the_middle_of_a_pass(start_master, data):
    master = start_master(*FLAGS, "--state_dir=state")
    master.call(
        "TaskFinished", lease=master.take()["lease"], skipped=[{"position": 0, "records": 3}]
    )
    master.kill()
    Path("data/0.rio").rename("away")
    assert "0.rio" in refusal("master", "--port=0", *FLAGS, "--state_dir=state")
    Path("away").rename("data/0.rio")
    master.start()
    master.drain()
    Path("data/0.rio").unlink()
    generate("data/4.rio", 5, 1000)
    for _ in range(2):
        master.restart()
        assert (master.status()["pass"], master.status()["lost_records"]) == (1, 3)
    assert sorted(master.drain("--pass=1")) == list(range(250, 1005))


def test_defined_dataset_keeps_its_own_format(start_master):
    Path("0.txt").write_text("1\n2\n")
    master = start_master("--data_root=.", "--grow", "--state_dir=state")
    master.call("SetDataset", name="d", globs="*.txt", format="lines")
    master.restart()
    assert master.drain("--dataset=d") == [1, 2]
    Path("1.txt").write_text("3\n")
    assert master.drain("--dataset=d", "--pass=1") == [1, 2, 3]


def test_passes_follow_each_other_under_a_limit(start_master, data):
    master = start_master(*FLAGS, "--passes=2", "--exit_when_done")
    generate("data/4.rio", 5, 1000)
    assert sorted(master.drain()) == sorted([*range(1000), *range(1005)])
    assert master.finish()[0] == 0


def test_listing_that_fails_keeps_the_files_and_says_so(start_master, data):
    master = start_master(*FLAGS)
    master.drain()
    Path("data").rename("away")
    assert master.take(pass_=1, wait_ms=60000)["records"] == 100
    wait_for(lambda: "no new files can join train" in master.log())


def test_defined_dataset_grows_under_its_root(start_master, data, tmp_path):
    master = start_master("--data_root=data", "--grow", "--state_dir=state")
    master.call("SetDataset", name="d", globs=["*.rio"])
    master.drain("--dataset=d")
    generate("data/4.rio", 5, 1000)
    master.restart()
    assert master.call("SetDataset", name="d", globs=["*.rio"])["files"] == 4
    with pytest.raises(Refused, match="dataset_conflict"):
        master.call("SetDataset", name="d", globs=["0.rio"])
    assert sorted(master.drain("--dataset=d", "--pass=1")) == list(range(1005))
    Path("data/5.rio").symlink_to(generate(tmp_path / "outside.rio", 5, 2000))
    assert sorted(master.drain("--dataset=d", "--pass=2")) == list(range(1005))


def test_standby_takes_over_with_files_that_it_has_never_seen(start_master, data, spawn):
    flags = (*FLAGS, "--job_id=j", "--fault_tolerance", f"--endpoints={Etcd(spawn, 1).endpoints}")
    first, second = start_master(*flags), start_master(*flags)
    first.drain()
    generate("data/1b.rio", 7, 1000)
    task = first.take(pass_=1, wait_ms=60000)
    chosen = first.call("ChooseFiles", key="k")
    generate("data/0b.rio", 3, 1007)
    first.process.terminate()
    wait_for(lambda: second.http("GET", "/readyz")[0] == 200)
    assert second.call("ChooseFiles", key="k") == chosen != second.call("ChooseFiles")
    second.call("ReleaseTask", lease=task["lease"])
    assert sorted(second.drain()) == list(range(1007))
    assert sorted(second.drain("--pass=2")) == list(range(1010))


def test_golden_state(start_master):
    shutil.copytree(GOLDEN / "grow-v1/state", "state")
    flags = ("--training_dataset", GOLDEN / "v1/*.rio", "--chunk_per_task=2", "--grow")
    master = start_master(*flags, "--state_dir=state")
    status = master.status()
    assert (status["pass"], status["files"]) == (1, 2)
    assert status["mix"] == {"weight": 0.25, "records": 20}
    (skipped,) = master.call("ListSkipped")["skipped"]
    assert (Path(skipped["path"]).name, skipped["first_record"]) == ("2_gzip.rio", 1)
    chosen = master.call("ChooseFiles", key="golden")["checkpoint"]
    assert chosen == (GOLDEN / "grow-v1/chosen.txt").read_text()
