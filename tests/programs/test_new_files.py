"""A job keeps the files that it began with."""

import os
import shutil
from pathlib import Path

import pytest
from harness import GOLDEN, generate, refusal

FLAGS = ("--training_dataset=data", "--state_dir=state")


def test_restart_leaves_out_new_files_and_names_them(start_master, data):
    master = start_master(*FLAGS, "--exit_when_done")
    master.call("TaskFinished", lease=master.take()["lease"])
    master.kill()
    generate("data/1b.rio", 7, 5000)
    shutil.copy("data/0.rio", "data/0-copy.rio")
    Path("data/half.rio").write_bytes(Path("data/0.rio").read_bytes()[:100])
    master.start()
    names = ["0-copy.rio", "1b.rio", "half.rio"]
    assert sorted(Path(line.split(":")[0]).name for line in master.status()["bad_files"]) == names
    assert master.take()["spans"][0]["path"].endswith("/0.rio")
    master.call("Restore")
    assert master.drain() == list(range(1000))
    assert master.finish()[0] == 0 and all(f"/data/{name}" in master.log() for name in names)


def test_file_that_is_gone_is_named(start_master, data):
    start_master(*FLAGS).kill()
    os.rename("data/2.rio", "away")
    generate("data/4.rio", 250, 5000)
    assert "data/2.rio: the job began with it" in refusal("master", "--port=0", *FLAGS)


@pytest.mark.parametrize("dataset", ["train", "defined"])
def test_loss_at_the_start_outlasts_a_repair_and_a_restart(start_master, data, dataset):
    good = Path("data/3.rio").read_bytes()
    Path("data/3.rio").write_bytes(good[:-1])
    master = start_master(*FLAGS, "--skip_bad_files", "--data_root=data")
    master.call("SetDataset", name="defined", globs="*.rio")
    Path("data/3.rio").write_bytes(good)
    master.restart()
    status = master.status(dataset)
    assert (status["records"]["total"], status["lost_bytes"]) == (750, len(good) - 1)


def released_state(*new_names):
    """The new files are the older ones, so times are of no help."""
    shutil.copytree(GOLDEN / "v1/state", "state")
    for name in new_names:
        shutil.copy(GOLDEN / "v1/0_none.rio", generate(f"data/{name}", 1))
    for path in GOLDEN.glob("v1/*.rio"):
        shutil.copy(path, "data")
    return (*FLAGS, "--chunk_per_task=2")


@pytest.mark.parametrize("new", [["9.rio"], ["1.rio"], ["1.rio", "2.rio", "9.rio"]])
def test_files_of_a_released_state_are_told_from_new_ones_and_then_stored(start_master, new):
    master = start_master(*released_state(*new))
    checkpoint = (GOLDEN / "v1/checkpoint.txt").read_text()
    assert master.call("GetCheckpoint")["checkpoint"] == checkpoint
    assert len(master.status()["bad_files"]) == len(new)
    master.kill()
    os.remove("data/2_gzip.rio")
    assert "2_gzip.rio: the job began with it" in refusal("master", "--port=0", *master.flags)


def test_released_state_whose_files_cannot_be_found_says_what_to_do():
    flags = released_state("8.rio", "9.rio")
    os.remove("data/1_snappy.rio")
    assert "move the new files away" in refusal("master", "--port=0", *flags)
