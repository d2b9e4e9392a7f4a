"""Records are given up only if the data is bad, and never because one reader is."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from formats import WRITERS
from harness import (
    WITH_FAULTY_READS,
    Refused,
    damage_chunk,
    generate,
    numbers,
    records_of,
    refusal,
    wait_for,
)

ALL = list(range(1000))


def start(master, name, *flags, **options):
    with open(name, "wb") as output, open(name + ".log", "wb") as log:
        return master.trainer("--output=lines", *flags, stdout=output, stderr=log, **options)


def output_of(*names):
    return sorted(number for name in names for number in numbers(Path(name).read_bytes()))


def mirror():
    shutil.copytree("data", "mirror", copy_function=shutil.copy)
    return f"--path_map={Path.cwd()}/data={Path.cwd()}/mirror"


def cut(path):
    os.truncate(path, path.stat().st_size // 2)


def zero(path):
    path.write_bytes(bytes(path.stat().st_size))


def fail_reads(path):
    Path(f"{path}.eio").touch()


def replace(path):
    generate(path, 250, 5000)


FAULTS = [
    (cut, "has shrunk"),
    (zero, "not those of the file that was indexed"),
    (fail_reads, "Input/output error"),
    (Path.unlink, "No such file"),
]


@pytest.mark.parametrize(("fault", "cause"), [*FAULTS, (replace, "indexed")])
def test_bad_mirror_stops_its_trainer_and_costs_nothing(serve, fault, cause):
    master = serve("--task_timeout_max=0", "--task_timeout_dur=2s", "--shuffle")
    flag = mirror()
    for path in Path("mirror").glob("*.rio"):
        fault(path)
    bad = start(master, "bad", flag, "--retry_for=3s", env=WITH_FAULTY_READS)
    wait_for(lambda: "trying again" in Path("bad.log").read_text())
    healthy = [start(master, name) for name in "abc"]
    assert [trainer.wait() for trainer in (bad, *healthy)] == [1, 0, 0, 0]
    last = Path("bad.log").read_text().splitlines()[-1]
    assert "/mirror/" in last and cause in last and "check this machine's" in last
    assert output_of(*"abc") == ALL and master.ledger()["done"] == 1000


@pytest.mark.parametrize("shuffle", [False, True])
def test_damage_that_only_a_mirror_has_between_its_samples_costs_nothing(start_master, shuffle):
    generate("data/a.rio", 1000, 0, 10, "--record_bytes=1000", "--compressor=none")
    master = start_master("--training_dataset=data", f"--shuffle={shuffle}")
    flag = mirror()
    offset = damage_chunk("mirror/a.rio", 30)
    assert start(master, "bad", flag, "--retry_for=300ms").wait() == 1
    assert f"a.rio: offset {offset}: the chunk's checksum" in Path("bad.log").read_text()
    assert sorted(output_of("bad") + master.drain()) == ALL


@pytest.mark.parametrize(("fault", "cause"), FAULTS)
def test_outage_of_the_shared_files_is_waited_out_and_said_once(serve, fault, cause):
    master = serve("--task_timeout_max=0", env=WITH_FAULTY_READS)
    path = Path("data/2.rio")
    good = path.read_bytes()
    fault(path)
    trainer = start(master, "out", env=WITH_FAULTY_READS)
    wait_for(
        lambda: master.ledger()["done"] >= 500 and "trying again" in Path("out.log").read_text()
    )
    path.write_bytes(good)
    Path("data/2.rio.eio").unlink(missing_ok=True)
    assert trainer.wait() == 0 and output_of("out") == ALL
    assert Path("out.log").read_text().count("trying again") == 1


@pytest.mark.parametrize("kind", WRITERS)
def test_replaced_file_is_named_and_a_faithful_copy_is_read(start_master, kind):
    first, second = ([b"%04d" % n for n in range(at, at + 100)] for at in (0, 500))
    Path("data").mkdir()
    Path("data/a").write_bytes(WRITERS[kind](first))
    master = start_master("--training_dataset=data")
    flag = mirror()
    Path("data/a").write_bytes(WRITERS[kind](second))
    message = refusal("riomaster", "read", "--master", master.url, "--retry_for=100ms")
    assert "data/a: " in message and "has been replaced" in message
    task = master.take()
    assert "indexed" in refusal("riomaster", "cat", "--task=-", stdin=json.dumps(task).encode())
    master.call("ReleaseTask", lease=task["lease"])
    assert master.drain(flag) == ALL[:100]


def test_file_that_is_overwritten_while_it_is_open_gives_no_foreign_record(start_master):
    flags = (0, 10, "--record_bytes=1000", "--compressor=none")
    master = start_master("--training_dataset", generate("a.rio", 1000, *flags))
    foreign = generate("b.rio", 1000, 5000, *flags[1:])
    trainer = master.trainer("--output=lines", "--retry_for=100ms", stdout=subprocess.PIPE)
    start_of_output = trainer.stdout.readline()
    with open("a.rio", "r+b") as file:
        file.write(Path(foreign).read_bytes())
    seen = numbers(start_of_output + trainer.stdout.read())
    assert trainer.wait() == 1 and seen == ALL[: len(seen)] and master.ledger()["skipped"] == 0


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("percent", [20, 45, 80])
def test_file_that_is_partly_overwritten_gives_no_foreign_record(start_master, kind, percent):
    first, second = (
        WRITERS[kind]([b"%0100d" % n for n in range(at, at + 1000)]) for at in (0, 5000)
    )
    Path("a").write_bytes(first)
    master = start_master("--training_dataset=a")
    torn = len(first) * percent // 100 + 7
    Path("a").write_bytes(second[:torn] + first[torn:])
    start(master, "out", "--retry_for=100ms").wait()
    assert set(output_of("out")) <= set(ALL)


def test_damage_in_a_file_that_keeps_growing_is_given_up_in_the_end(master):
    damage_chunk("data/0.rio", 3)
    trainer = start(master, "out", "--retry_for=500ms")
    with open("data/0.rio", "ab", buffering=0) as file:
        wait_for(lambda: file.write(b"more") and trainer.poll() is not None)
    assert trainer.returncode == 0 and master.ledger()["skipped"] == 10


def test_trainer_does_not_wait_for_ever_for_a_witness_that_hangs(serve):
    damage_chunk("data/0.rio", 3)
    master = serve(env=WITH_FAULTY_READS)
    Path("data/0.rio.hang").touch()
    assert len(master.drain("--retry_for=100ms")) == 990


@pytest.mark.parametrize("chunks", [[0], [3, 24], range(25)])
def test_damage_after_the_start_costs_only_its_chunks(master, chunks):
    for chunk in chunks:
        damage_chunk("data/0.rio", chunk)
    trainers = [start(master, name, "--retry_for=200ms") for name in "abc"]
    assert [trainer.wait() for trainer in trainers] == [0, 0, 0]
    assert output_of(*"abc") == [n for n in ALL if n // 10 not in chunks]
    assert master.ledger()["skipped"] == 10 * len(chunks)


def test_cat_reads_the_other_tasks_of_a_damaged_file(master):
    damage_chunk("data/0.rio", 0)
    first, second = master.take(), master.take()
    assert "checksum" in refusal("riomaster", "cat", "--task=-", stdin=json.dumps(first).encode())
    assert records_of(second) == ALL[100:200]


def test_good_mirror_is_read_though_the_masters_copy_is_damaged(master):
    flag = mirror()
    damage_chunk("data/0.rio", 0)
    assert master.drain(flag) == ALL


def test_sigterm_ends_a_read_that_hangs(master):
    Path("data/1.rio.hang").touch()
    trainer = start(master, "out", env=WITH_FAULTY_READS)
    wait_for(lambda: master.ledger()["done"] == 250)
    trainer.terminate()
    assert trainer.wait() == 1 and output_of("out") + master.drain() == ALL


def test_masters_own_hanging_read_stalls_neither_dispatch_nor_its_end(serve):
    master = serve(env=WITH_FAULTY_READS)
    Path("data/0.rio.hang").touch()
    body = json.dumps({"path": str(Path("data/0.rio").resolve())}).encode()
    with master.connect() as peer:
        peer.sendall(
            b"POST /v1/CheckChunk HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
        )
        wait_for(lambda: not Path("data/0.rio.hang").exists())
        assert master.drain() == ALL
        master.process.terminate()
        assert master.finish()[0] == 0


def test_master_reads_only_chunks_of_its_datasets(master):
    for path, offset in ((generate("other.rio", 5), 0), ("data/0.rio", 1)):
        with pytest.raises(Refused, match="400 bad_request"):
            master.call("CheckChunk", path=str(Path(path).resolve()), offset=offset)
