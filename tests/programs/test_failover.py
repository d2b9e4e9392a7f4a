import base64
import itertools
import json
import signal
import subprocess
from pathlib import Path

import pytest
from etcd import Etcd, Proxy, encode
from harness import GOLDEN, Refused, generate, numbers, refusal, wait_for
from load import RecordingTrainers

PREFIX = "/riomaster/j/"


def on(endpoints, ttl=2):
    return ("--fault_tolerance", "--job_id=j", f"--ttl={ttl}", f"--endpoints={endpoints}")


def leads(master):
    return master.http("GET", "/readyz")[0] == 200


@pytest.fixture
def etcd(spawn):
    return Etcd(spawn, 1)


@pytest.mark.parametrize("store", ["sqlite", "etcd"])
def test_contract_of_both_stores(request, start_master, store):
    """Entries, snapshots and writes of megabytes come back whole, and old ones are deleted."""
    etcd = request.getfixturevalue("etcd") if store == "etcd" else None
    generate("a.rio", 16000, 0, 1)
    flags = on(etcd.endpoints) if etcd else ["--state_dir=state"]
    master = start_master("--training_dataset=a.rio", "--chunk_per_task=1", "--shuffle", *flags)
    ask = {"trainer": "t" * 250, "max_tasks": 4000}
    for epoch in range(3):
        replies = [master.call("GetTask", pass_=epoch, request_id=str(i), **ask) for i in range(4)]
        for _ in range(300 * (epoch == 0)):
            master.call("SetPhase", phase=f"p{_}")
        before = master.call("Status"), master.call("GetJob")
        master.process.terminate()
        master.restart()
        wait_for(lambda: leads(master))
        assert (master.call("Status"), master.call("GetJob")) == before
        for i, reply in enumerate(replies):
            again = master.call("GetTask", request_id=str(i), **ask)
            assert again == {"heartbeat_ms": replies[-1]["heartbeat_ms"]} | reply
        assert not master.call(
            "GetTask", finished=[t["lease"] for r in replies for t in r["tasks"]]
        )["stale"]
    stored = (
        etcd.keys(PREFIX).values()
        if etcd
        else [p.read_bytes() for p in Path("state").glob("state.db*")]
    )
    assert sum(map(len, stored)) < 11e6  # 13 MB were written.


def test_standby_names_the_leader_and_takes_over_on_sigterm(serve, etcd):
    first = serve(*on(etcd.endpoints, ttl=3600), "--advertise=first.example:1")
    second = serve(*on(etcd.endpoints))
    assert [leads(first), leads(second), second.http("GET", "/healthz")[0]] == [True, False, 200]
    assert b"riomaster_leader 0" in second.http("GET", "/metrics")[1]
    with pytest.raises(Refused, match="503 not_leader") as refused:
        second.take()
    assert refused.value.error["leader"] == "http://first.example:1"
    task = first.take()
    Path("data").rename("gone")  # It has the dataset indexed already.
    first.process.terminate()
    wait_for(lambda: leads(second))
    second.call("TaskFinished", lease=task["lease"])


def test_master_that_could_not_take_over_says_so_at_once(serve, data, etcd):
    serve(*on(etcd.endpoints))
    assert "--chunk_per_task: 10 then, 7 now" in refusal(
        "master", "--port=0", "--training_dataset", data, *on(etcd.endpoints), "--chunk_per_task=7"
    )
    assert "needs --job_id" in refusal(
        "master", "--training_dataset", data, "--endpoints", etcd.endpoints
    )


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_trainer_follows_the_leader_and_keeps_its_leases(serve, etcd, how):
    first, second = serve(*on(etcd.endpoints)), serve(*on(etcd.endpoints))
    trainer = second.trainer("--output=lines", "--record_time=2ms", stdout=subprocess.PIPE)
    wait_for(lambda: first.ledger()["done"] > 0)
    first.process.send_signal(how)
    assert numbers(trainer.communicate()[0]) == list(range(1000))
    assert second.ledger()["done"] == 1000


def test_write_is_fenced_even_while_the_lease_seems_to_last(serve, etcd):
    master = serve(*on(etcd.endpoints, ttl=3600))
    etcd.call("kv/deleterange", key=encode(PREFIX + "leader"))
    etcd.put(PREFIX + "leader", "http://usurper.example:1")
    before = etcd.keys(PREFIX)
    with pytest.raises(Refused, match="503 not_leader"):
        master.take()
    assert etcd.keys(PREFIX) == before and not leads(master)


def test_write_whose_reply_was_lost_counts_once(serve, etcd):
    with Proxy(etcd.ports[0]) as proxy:
        master = serve(*on(proxy.url, ttl=3))
        writes = itertools.count()
        proxy.drops = lambda request: b"/txn" in request and next(writes) % 2 == 0
        assert [master.take()["id"] for _ in range(2)] == [0, 1]
        assert next(writes) == 4 and "stands by" not in master.log()


def test_history_under_every_fault(spawn, start_master):
    etcd = Etcd(spawn, 3)
    generate("a.rio", 97, 0, 1)
    flags = ("--training_dataset=a.rio", "--chunk_per_task=1", "--shuffle")
    proxies = [Proxy(port) for port in etcd.ports]
    proxied = start_master(*flags, *on(",".join(proxy.url for proxy in proxies)))
    direct = start_master(*flags, *on(etcd.endpoints))
    masters = [proxied, direct]

    def leader():
        return wait_for(lambda: next(filter(leads, masters), None))

    with proxies[0], proxies[1], proxies[2], RecordingTrainers(masters) as trainers:

        def goes_on():
            target = trainers.finished + 50
            wait_for(lambda: trainers.finished > target or trainers.errors)

        goes_on()
        while leader() is not proxied:
            direct.restart()
        for proxy in proxies:
            proxy.drops = lambda request: True
        wait_for(lambda: leads(direct))
        assert not leads(proxied)
        goes_on()
        for proxy in proxies:
            proxy.drops = lambda request: False

        paused = leader()
        (other,) = set(masters) - {paused}
        paused.process.send_signal(signal.SIGSTOP)
        wait_for(lambda: leads(other))
        paused.process.send_signal(signal.SIGCONT)
        assert not leads(paused)
        goes_on()

        leader().restart()
        goes_on()
        etcd.kill(etcd.leader())
        goes_on()
        etcd.kill(*list(etcd.members))
        wait_for(lambda: not any(map(leads, masters)))
        etcd.start(0, 1, 2)
        goes_on()
    trainers.check_history(97)
    assert leader().ledger()["done"] == 97


def test_losing_any_one_member_goes_unnoticed(spawn, serve):
    etcd = Etcd(spawn, 3)
    master = serve(*on(etcd.endpoints, ttl=10))
    for member in range(3):
        etcd.kill(member)
        master.call("TaskFinished", lease=master.take()["lease"])
        etcd.start(member)
    assert master.ledger()["done"] == 300 and "stands by" not in master.log()


def test_full_quota_says_what_to_do_and_the_job_goes_on_after(spawn, serve):
    etcd = Etcd(spawn, 1, "--quota-backend-bytes=1000000")
    master = serve(*on(etcd.endpoints))
    task = master.take()
    wait_for(
        lambda: "header" not in etcd.call("kv/put", key=encode("x"), value=encode(bytes(200000)))
    )
    with pytest.raises(Refused, match="etcdctl compact"):
        master.take()
    revision = etcd.call("kv/range", key=encode("x"))["header"]["revision"]
    for step in (["compact", "--physical", revision], ["defrag"], ["alarm", "disarm"]):
        subprocess.run(["etcdctl", "--endpoints", etcd.endpoints, *step], check=True)
    wait_for(lambda: leads(master))
    master.call("TaskFinished", lease=task["lease"])


def test_missing_or_damaged_key_is_noticed(serve, data, etcd):
    master = serve(*on(etcd.endpoints))
    master.take(), master.take()
    master.kill()
    flags = ("--port=0", "--training_dataset", data, *on(etcd.endpoints))
    key = PREFIX + f"log/{2:016x}"
    etcd.put(key, "junk")
    assert f"damaged: {key}" in refusal("master", *flags)
    etcd.call("kv/deleterange", key=encode(key))
    assert "is missing" in refusal("master", *flags)


def test_golden_keys_with_an_unfinished_snapshot_at_their_end(start_master, etcd):
    for key, value in json.loads((GOLDEN / "v1/etcd.json").read_text()).items():
        etcd.put(key, base64.b64decode(value))
    master = start_master(
        "--training_dataset", GOLDEN / "v1/*.rio", "--chunk_per_task=2", *on(etcd.endpoints)
    )
    for phase in ("golden", "next"):
        job = master.call("GetJob")
        assert (job["phase"], job["best_model"]["metric"], job["members"]) == (phase, 0.5, 1)
        assert (
            master.call("GetCheckpoint")["checkpoint"] == (GOLDEN / "v1/checkpoint.txt").read_text()
        )
        master.call("SetPhase", phase="next")
        master.restart()
        wait_for(lambda: leads(master))


def test_compaction_in_the_middle_of_a_load(serve, etcd):
    first = serve(*on(etcd.endpoints, ttl=3600))
    for i in range(300):
        first.call("SetPhase", phase=str(i))
    first.process.terminate()
    first.finish()
    pages = itertools.count()

    def compact(request):
        if b'"revision"' in request and next(pages) == 0:
            revision = etcd.call("kv/put", key=encode("x"))["header"]["revision"]
            etcd.call("kv/compaction", revision=revision)
        return False

    with Proxy(etcd.ports[0]) as proxy:
        proxy.drops = compact
        assert serve(*on(proxy.url, ttl=10)).call("GetJob")["phase"] == "299"
    assert next(pages) == 2


def test_leader_that_stepped_down_keeps_what_it_has_indexed(serve, etcd):
    master = serve(*on(etcd.endpoints), "--data_root=.")
    master.call("SetDataset", name="d", globs=generate("d.rio", 5))
    Path("d.rio").unlink()
    etcd.kill(0)
    wait_for(lambda: not leads(master))
    etcd.start(0)
    wait_for(lambda: leads(master))
    assert master.call("DropDataset", name="d")["dropped"]
