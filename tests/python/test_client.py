import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import riomaster
from certificates import self_signed
from etcd import Etcd
from formats import WRITERS
from harness import damage_chunk, free_port, wait_for

ALL = list(range(1000))


def script(spawn, code, *arguments):
    return spawn(
        [sys.executable, "-c", code, *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


class TestFiles:
    def test_round_trip_keeps_nul_bytes_and_empty_records(self, tmp_path):
        with riomaster.Writer(tmp_path / "é.rio", compressor="gzip", chunk_records=2) as writer:
            for record in (b"", b"a\0b", bytearray(b"c"), memoryview(b"d-e")[::2], b""):
                writer.write(record)
            with pytest.raises(TypeError):
                writer.write("text")
        assert list(riomaster.Reader("é.rio")) == [b"", b"a\0b", b"c", b"de", b""]
        with pytest.raises(riomaster.UsageError, match="closed"):
            writer.write(b"late")

    def test_exception_leaves_no_file(self):
        with pytest.raises(KeyError), riomaster.Writer("a.rio") as writer:
            writer.write(b"a")
            raise KeyError
        assert os.listdir() == []

    def test_errors_are_typed_and_reading_goes_on_behind_damage(self, data, tmp_path):
        with pytest.raises(riomaster.FileError, match="cannot open"):
            riomaster.Reader(os.fsdecode(b"missing\xff"))
        with pytest.raises(riomaster.DataError, match="not a paddle"):
            riomaster.Reader(__file__)
        (tmp_path / "other").write_bytes(WRITERS["tfrecord_gzip"]([b"x"]))
        assert list(riomaster.Reader("other")) == [b"x"]
        damage_chunk("data/0.rio", 0)
        reader = riomaster.Reader("data/0.rio")
        with pytest.raises(riomaster.DataError, match="offset 0"):
            next(reader)
        assert list(map(int, reader)) == ALL[10:250]


def test_passes_and_the_place_of_each_record(serve):
    with riomaster.Client(serve("--shuffle").url) as client:
        first = list(map(int, client))
        records = client.records(epoch=1)
        second = [(int(r), 250 * int(records.path[-5]) + records.index) for r in records]
        assert records.done and client.status()["datasets"]["train"]["epoch"] == 1
    assert sorted(first) == ALL and sorted(second) == [(n, n) for n in ALL]
    assert first != [n for n, _ in second]


def test_record_is_consumed_when_the_next_is_asked_for(master):
    client = riomaster.Client(master.url)
    for record in client.records():
        if record == b"142":
            break
    assert master.ledger()["done"] == 142
    assert list(map(int, client.records())) == ALL[142:]


def test_without_auto_commit_only_commits_count(master):
    with riomaster.Client(master.url, auto_commit=False) as client:
        for record in client.records():
            if record == b"120":
                client.commit()
                assert master.ledger()["done"] == 121
            if record == b"777":
                break
    assert master.drain() == ALL[121:]


def test_uncommitted_records_do_not_hang_the_end_of_a_pass(master):
    client = riomaster.Client(master.url, auto_commit=False)
    assert list(map(int, client.records())) == ALL
    assert master.ledger()["done"] == 0
    client.commit()
    assert master.ledger()["done"] == 1000
    flushes = []
    records = client.records(1, flush=lambda: flushes.append(master.ledger()["done"]))
    assert len(list(records)) == 1000 and records.done and flushes == [0]


def test_task_context_finishes_fails_or_hands_back(serve):
    master = serve("--task_timeout_max=0")
    client = riomaster.Client(master.url)
    tasks = client.tasks()
    with next(tasks) as task:
        assert (task.epoch, task.id, task.position, list(map(int, task))) == (0, 0, 0, ALL[:100])
        assert master.ledger()["done"] == 0
    with pytest.raises(ZeroDivisionError), next(tasks) as task:
        _ = [1 / (int(record) - 150) for record in task]
    with pytest.raises(KeyboardInterrupt), next(tasks) as task:
        raise KeyboardInterrupt
    with next(tasks) as task:
        first = int(next(iter(task)))
    client.close()
    assert sorted(master.drain()) == [n for n in ALL[100:] if n != first]
    assert "ZeroDivisionError" in master.log()


def test_stale_task_cuts_its_body_short(serve):
    master = serve("--trainer_timeout=2s")
    client = riomaster.Client(master.url)
    with next(client.tasks()) as task:
        master.call("Restore")
        wait_for(lambda: client.join()["stale"])
        list(task)
        pytest.fail("a cut output would have been published")
    assert master.ledger()["done"] == 0


def test_every_method(serve):
    client = riomaster.Client(
        serve("--data_root=data", "--job_id=j").url, job_id="j", device="A100", batch_size=8
    )
    first, second, third = (task["lease"] for task in client.get_task(max_tasks=3)["tasks"])
    assert client.heartbeat([{"lease": first, "consumed": 1}])["stale"] == []
    client.task_finished(first, skipped=[{"position": 5, "records": 1}])
    client.task_failed(second, "oops")
    client.release_task(third, 10)
    with pytest.raises(riomaster.StaleLease) as refusal:
        client.task_finished(first)
    assert refusal.value.code == "stale_lease"
    assert [entry["first_record"] for entry in client.list_skipped(epoch=0)] == [5]
    assert client.restore(checkpoint := client.get_checkpoint()) == 0
    assert client.set_dataset("d", "0.rio")["files"] == 1 and client.drop_dataset("d")
    assert client.request_save_model() and client.report_model("m", 0.5, checkpoint=checkpoint)
    client.set_phase("evaluating")
    job = client.get_job()
    assert (job["phase"], job["saver"]) == ("evaluating", client.trainer)
    assert job["best_model"] == {"name": "m", "metric": 0.5, "checkpoint": checkpoint}
    assert client.join()["rank"] == 0
    assert client.list_trainers()[0]["profile"]["device"] == "A100"
    assert [(row["records"], row["failures"]) for row in client.list_results()] == [(109, 1)]


def test_errors_are_typed(serve):
    master = serve("--job_id=j")
    with pytest.raises(riomaster.Unavailable, match="gave up"):
        riomaster.Client(f"127.0.0.1:{free_port()}", retry_for=0).status()
    with pytest.raises(riomaster.InvalidArgument, match="not an address"):
        riomaster.Client("ftp://x")
    with pytest.raises(TypeError, match="tokn"):
        riomaster.Client(tokn="x")
    with pytest.raises(riomaster.Refused, match='of job "other"'):
        list(riomaster.Client(master.url, job_id="other"))
    with pytest.raises(riomaster.InvalidArgument, match="not a checkpoint"):
        riomaster.Client(master.url).restore("junk")
    with pytest.raises(riomaster.FileError, match="path_map"):
        list(riomaster.Client(master.url, path_map={"/": "/nowhere"}, retry_for=0))


def test_waiting_releases_the_gil(master):
    leases = [task["lease"] for task in master.call("GetTask", max_tasks=10)["tasks"]]
    got = []
    waiter = threading.Thread(target=lambda: got.extend(riomaster.Client(master.url)))
    waiter.start()
    wait_for(lambda: master.call("Status")["waiting"])
    master.call("ReleaseTask", lease=leases.pop(), consumed=99)
    master.call("GetTask", finished=leases)
    waiter.join()
    assert got == [b"999"]


@pytest.mark.parametrize("wait", ["list(client)", "client.get_task(wait_ms=600000)"])
def test_ctrl_c_interrupts_a_wait_and_torch_is_not_needed(master, spawn, wait):
    master.call("GetTask", max_tasks=10)
    code = "import sys; sys.modules['torch'] = None; import riomaster\n"
    code += f"client = riomaster.Client(sys.argv[1]); {wait}"
    process = script(spawn, code, master.url)
    wait_for(lambda: master.call("Status")["waiting"])
    process.send_signal(signal.SIGINT)
    assert process.communicate()[1].endswith("KeyboardInterrupt\n")


def test_sigterm_hands_back_the_rest(master, spawn):
    code = """
import signal, sys, riomaster
for record in riomaster.Client(sys.argv[1]):
    if record == b"42":
        signal.raise_signal(signal.SIGTERM)
"""
    assert script(spawn, code, master.url).wait() == -signal.SIGTERM
    assert master.ledger()["pending"] == 0
    assert master.drain() == ALL[42:]


def test_forked_child_is_told_why_and_harms_nothing(master, spawn):
    code = """
import os, sys, riomaster
client = riomaster.Client(sys.argv[1])
records = client.records()
next(records)
if os.fork() == 0:
    try:
        client.status()
    except riomaster.UsageError as error:
        print("fork" in str(error), len(riomaster.Client(sys.argv[1]).status()["datasets"]))
    sys.exit()
print(os.wait()[1], len(list(records)))
"""
    assert script(spawn, code, master.url).communicate() == ("True 1\n0 999\n", "")


def test_collective_member_is_told_of_a_loss(serve):
    master = serve("--mode=collective", "--nnodes=2")
    master.call("Heartbeat", trainer="other")
    client = riomaster.Client(master.url)
    checkpoint = client.get_checkpoint()
    records = client.records()
    next(records)
    master.call("Heartbeat", trainer="other", leaving=True)
    with pytest.raises(riomaster.MemberLost):
        list(records)
    master.call("Heartbeat", trainer="replacement")
    client.restore(checkpoint)
    assert list(map(int, client)) == ALL


def test_tls_is_verified_and_a_dead_master_in_the_list_is_passed_over(serve):
    cert, key = self_signed("master")
    Path("token").write_text("s3cret\n")
    port = serve("--tls_cert", cert, "--tls_key", key, "--token_file=token").port
    masters = f"https://127.0.0.1:{free_port()}, https://127.0.0.1:{port}"
    with pytest.raises(riomaster.Unavailable, match="not trusted"):
        riomaster.Client(masters).status()
    assert len(list(riomaster.Client(masters, tls_ca=cert, token_file="token"))) == 1000


def test_long_call_leaves_a_frozen_leader(spawn, serve):
    flags = ("--job_id=j", "--ttl=2", "--endpoints", Etcd(spawn, 1).endpoints, "--data_root=data")
    first, second = serve(*flags), serve(*flags)
    first.process.send_signal(signal.SIGSTOP)
    assert riomaster.Client([first.url, second.url]).set_dataset("d", "0.rio")["files"] == 1


def test_task_that_went_stale_while_it_waited_is_not_handed_out(master):
    client = riomaster.Client(master.url)
    tasks = client.tasks()
    with pytest.raises(riomaster.StaleLease), next(tasks):
        wait_for(lambda: master.ledger()["pending"] == 200)
        master.call("Restore")
        wait_for(lambda: len(client.join()["stale"]) == 2)
    with next(tasks) as task:
        assert list(map(int, task)) == ALL[:100]


def test_commit_after_close_is_an_error(master):
    client = riomaster.Client(master.url, auto_commit=False)
    with client.records() as records:
        next(records)
    with pytest.raises(riomaster.UsageError, match="too late"):
        client.commit()


def test_handler_may_commit_and_a_waiting_daemon_thread_does_not_spoil_the_exit(master, spawn):
    master.call("GetTask", max_tasks=10)
    code = """
import signal, sys, threading, riomaster
with riomaster.Client(sys.argv[1]) as closed:
    closed.records()
assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
client, other = riomaster.Client(sys.argv[1], auto_commit=False), riomaster.Client(sys.argv[1])
signal.signal(signal.SIGTERM, lambda *_: (client.commit(), sys.exit(7)))
threading.Thread(target=lambda: other.get_task(wait_ms=600000), daemon=True).start()
list(client)
"""
    process = script(spawn, code, master.url)
    wait_for(lambda: master.call("Status")["waiting"] == 2)
    process.terminate()
    assert (process.communicate()[1], process.returncode) == ("", 7)
