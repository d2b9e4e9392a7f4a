import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import (
    Refused,
    damage_chunk,
    free_port,
    generate,
    numbers,
    records_of,
    refusal,
    wait_for,
)

ALL = list(range(1000))


def start_trainer(master, name, *flags):
    with open(name, "wb") as output:
        return master.trainer("--output=lines", *flags, stdout=output)


def output_of(*names):
    return [number for name in names for number in numbers(Path(name).read_bytes())]


def test_trainers_read_every_record_once(serve):
    master = serve("--shuffle", "--passes=3", "--exit_when_done")
    trainers = [start_trainer(master, name, "--record_time=1ms") for name in "abc"]
    assert [trainer.wait() for trainer in trainers] == [0, 0, 0]
    assert sorted(output_of(*"abc")) == sorted(ALL * 3)
    status, output = master.finish()
    assert status == 0 and "train pass 2: todo 0 + pending 0 + done 1000" in output


def test_killed_trainer_repeats_only_what_it_had_not_reported(serve):
    master = serve("--trainer_timeout=1s")
    victim = start_trainer(master, "victim", "--record_time=20ms")
    wait_for(lambda: master.ledger()["done"] > 0)
    victim.kill()
    wait_for(lambda: master.ledger()["pending"] == 0)
    reported = master.ledger()["done"]
    assert output_of("victim")[:reported] + master.drain() == ALL


def test_sigterm_hands_back_exactly_the_rest(master):
    trainer = start_trainer(master, "first", "--record_time=20ms")
    wait_for(lambda: master.ledger()["done"] > 0)
    trainer.terminate()
    assert trainer.wait() == 1
    assert master.call("Status")["trainers"] == 0
    assert output_of("first") + master.drain() == ALL


def test_paused_trainer_drops_its_stale_leases(serve):
    master = serve("--trainer_timeout=500ms")
    zombie = start_trainer(master, "zombie", "--record_time=100ms")
    wait_for(lambda: master.ledger()["done"] > 0)
    zombie.send_signal(signal.SIGSTOP)
    rest = master.drain()
    zombie.send_signal(signal.SIGCONT)
    assert zombie.wait() == 0
    assert set(output_of("zombie") + rest) == set(ALL)
    assert len(output_of("zombie")) < 100


def test_trainer_whose_reader_leaves_loses_nothing_it_had_not_written(master):
    trainer = master.trainer("--output=lines", "--record_time=1ms", stdout=subprocess.PIPE)
    trainer.stdout.close()
    assert trainer.wait() == 1
    assert master.drain() == ALL


def test_task_json_gives_its_records(serve):
    master = serve("--shuffle")
    task = master.take()
    order = records_of(task)
    assert sorted(order) == ALL[100 * task["id"] :][:100] != order
    master.call("ReleaseTask", lease=task["lease"], consumed=37)
    rest = master.take()
    assert (rest["position"], rest["skip"], records_of(rest)) == (37, 7, order[37:])


def test_timed_out_task_wakes_a_long_poll_and_fails_in_the_end(serve):
    master = serve("--task_timeout_dur=50ms", "--task_timeout_max=1", "--chunk_per_task=100")
    first = master.take()
    assert master.take(wait_ms=60000)["attempt"] == 2
    assert master.call("GetTask", wait_ms=60000)["skipped"] == 1000
    with pytest.raises(Refused, match="409 stale_lease"):
        master.call("TaskFinished", lease=first["lease"])
    assert master.status()["tasks"]["failed"] == 1


@pytest.mark.parametrize("shuffle", [False, True])
def test_damaged_chunk_costs_its_own_records(serve, shuffle):
    offset = damage_chunk("data/1.rio", 3)
    master = serve(f"--shuffle={shuffle}")
    assert sorted(master.drain()) == ALL[:280] + ALL[290:]
    (entry,) = master.call("ListSkipped")["skipped"]
    assert (Path(entry["path"]).name, entry["offset"], entry["records"]) == ("1.rio", offset, 10)
    assert "checksum" in entry["reason"]


def test_skips_fail_the_exit_status_and_can_stop_the_job(serve):
    damage_chunk("data/0.rio", 0)
    master = serve("--exit_when_done")
    assert len(master.drain()) == 990
    assert master.finish()[0] == 1
    master = serve("--max_skipped=0.5%")
    assert "more than --max_skipped 0.5%" in refusal(
        "riomaster", "read", "--master", master.url, "--record_time=1ms"
    )


def test_machine_without_the_mount_costs_nothing(serve, tmp_path):
    master = serve("--task_timeout_max=0")
    os.rename("data", "mounted elsewhere")
    assert "0.rio: cannot open" in refusal(
        "riomaster", "read", "--master", master.url, "--retry_for=0"
    )
    assert master.ledger()["todo"] == 1000
    assert master.drain("--path_map", f"{tmp_path}/data/=mounted elsewhere") == ALL


def test_file_that_shrank_for_good_costs_what_is_gone(master):
    os.truncate("data/3.rio", 0)
    assert master.drain("--retry_for=100ms") == ALL[:750]
    assert master.ledger()["skipped"] == 250
    assert "has shrunk" in master.call("ListSkipped")["skipped"][0]["reason"]


def test_unreachable_master_is_given_up_after_the_stated_time():
    assert "gave up after 100ms" in refusal(
        "riomaster", "read", f"--master=127.0.0.1:{free_port()}", "--retry_for=100ms"
    )


def test_eval_is_never_shuffled_and_can_run_again(serve, data):
    master = serve("--shuffle", "--eval_dataset", data)
    assert master.drain("--dataset=eval") == master.drain("--dataset=eval", "--pass=1") == ALL
    assert master.ledger()["todo"] == 1000


def test_checkpoint_survives_a_move_of_the_files_but_not_a_change(serve, start_master):
    master = serve("--shuffle", "--seed=3")
    task = master.take()
    seen = records_of(task)[:42]
    master.call("Heartbeat", trainer="a", progress=[{"lease": task["lease"], "consumed": 42}])
    saved = master.call("GetCheckpoint")
    os.rename("data", "moved")
    other = start_master("--training_dataset=moved")
    other.call("Restore", **saved)
    assert sorted(seen + other.drain()) == ALL
    with pytest.raises(Refused, match="--chunk_per_task: 10 then, 9 now"):
        start_master("--training_dataset=moved", "--chunk_per_task=9").call("Restore", **saved)
    os.rename("moved/1.rio", "moved/9.rio")
    with pytest.raises(Refused, match="contents or their order"):
        start_master("--training_dataset=moved").call("Restore", **saved)


class TestSetDataset:
    def test_defines_repeats_conflicts_and_drops(self, start_master, data):
        master = start_master("--data_root=data", "--state_dir=state")
        with ThreadPoolExecutor() as pool:
            replies = list(
                pool.map(
                    lambda _: master.call("SetDataset", name="d", globs=["[01].rio"]), range(4)
                )
            )
        assert {reply["records"]["total"] for reply in replies} == {500}
        with pytest.raises(Refused, match="409 dataset_conflict"):
            master.call("SetDataset", name="d", globs=data)
        master.restart()
        assert master.drain("--dataset=d") == ALL[:500]
        assert master.call("DropDataset", name="d") == {"dropped": True}
        assert master.call("SetDataset", name="d", globs=data)["records"]["todo"] == 1000

    @pytest.mark.parametrize(
        "glob", ["../private/*", "link/*", "*", "{tmp}/private/a.rio", "../absent"]
    )
    def test_stays_under_the_root(self, start_master, data, tmp_path, glob):
        generate("private/a.rio", 1)
        os.symlink("../private", "data/link")
        with pytest.raises(Refused, match=r"403 forbidden.*outside --data_root"):
            start_master("--data_root=data").call(
                "SetDataset", name="d", globs=glob.format(tmp=tmp_path)
            )

    def test_needs_a_root(self, master, data):
        with pytest.raises(Refused, match="--data_root"):
            master.call("SetDataset", name="d", globs=data)


def test_trainer_that_must_cut_a_record_says_so(start_master):
    master = start_master("--training_dataset", generate("a.rio", 2, 0, 1, "--record_bytes=1M"))
    trainer = master.trainer("--output=lines", stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    trainer.stdout.read(1)
    trainer.terminate()
    assert b"may be cut" in trainer.stderr.read()
    assert (trainer.wait(), master.ledger()["todo"]) == (1, 2)
