"""riomaster.map: its arguments, formats, reruns and refusals."""

import asyncio
import functools
import gc
import gzip
import json
import os
import pty
import shutil
import subprocess
import threading
import weakref
from pathlib import Path

import numpy as np
import pytest
import riomaster
from frameworks import need
from harness import GOLDEN, PATIENCE, damage_chunk, generate, run, wait_for
from mapping import failures, id_of, note, noted, outputs, script, snapshot, write_input


def call(function=id_of, **arguments):
    return riomaster.map(function, **{"files": "in/*.jsonl", "output": "out"} | arguments)


def noting(record):
    note(id_of(record))
    return id_of(record)


@pytest.fixture(autouse=True)
def records():
    write_input()


def test_each_result_is_there_once_and_in_order():
    write_input(3000, files=40, name="in/z{:02d}.jsonl", first=200)
    result = call(lambda record: {"twice": 2 * id_of(record)}, workers=3)
    assert (result.records, result.outputs, result.failed) == (3200, 3200, 0)
    assert outputs() == [{"twice": 2 * id} for id in range(3200)]
    assert Path("out/_SUCCESS").exists() and not Path("out/_work").exists()
    assert [*map(json.loads, run("riomaster", "cat", "out").splitlines())] == outputs()


@pytest.mark.parametrize("batch_size", [None, 7])
def test_none_flat_and_info(batch_size):
    def one(record, info):
        id = id_of(record)
        return None if id % 5 == 0 else ([Path(info.path).name, info.index] for _ in range(id % 3))

    function = (lambda records, infos: map(one, records, infos)) if batch_size else one
    result = call(function, flat=True, with_info=True, batch_size=batch_size)
    places = [
        [f"{id // 100}.jsonl", id % 100] for id in range(200) if id % 5 for _ in range(id % 3)
    ]
    assert outputs() == places and result.outputs == len(places)


def test_batches_are_full_across_files():
    call(lambda records: np.full(len(records), len(records)), batch_size=64)
    assert outputs() == [64] * 192 + [8] * 8


def test_a_job_with_no_outputs_or_no_records_ends():
    assert call(lambda record: None) == (200, 0, 0) == call(noting)
    assert noted() == outputs() == []
    Path("empty.jsonl").touch()
    assert call(files="empty.jsonl", output="other") == (0, 0, 0)


def test_a_class_is_made_once_in_each_worker_with_its_gpus(monkeypatch):
    class Model:
        def __init__(self, name):
            note([name, os.environ["CUDA_VISIBLE_DEVICES"], np.random.rand()])

        def __call__(self, record):
            note(os.getpid(), "pids")
            wait_for(lambda: len(set(noted("pids"))) == 2)
            return [os.getpid(), np.random.rand()]

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6,7")
    write_input(40, files=40, name="in/more{}.jsonl")
    np.random.seed(0)
    call(functools.partial(Model, "m"), workers=2, gpus_per_worker=2)
    first, second = sorted(noted())
    assert (first[:2], second[:2]) == (["m", "4,5"], ["m", "6,7"]) and first[2] == second[2]
    pids, draws = map(set, zip(*outputs(), strict=True))
    assert os.getpid() not in pids and len(draws) == 240
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "4,5,6,7"
    with pytest.raises(riomaster.InvalidArgument, match="the 4 GPUs that are visible"):
        call(workers=3, gpus_per_worker=2)


def test_torch_works_in_a_worker_after_the_caller_has_used_its_threads(spawn):
    program = """
import torch
def total(record):
    return torch.ones(10**6).exp().log().sum().round() + id_of(record)
torch.set_num_threads(2)
total(b'{"id": 0}')
riomaster.map(total, files="in/0.jsonl", output="out")
"""
    # Importing scikit-learn sets the second.
    settings = os.environ | {"OMP_NUM_THREADS": "2", "KMP_INIT_AT_FORK": "FALSE"}
    assert script(spawn, program, env=settings).wait(PATIENCE) == 0
    assert outputs() == [10**6 + id for id in range(100)]


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_other_start_methods(spawn, method):
    program = f"""
if __name__ == "__main__":
    import multiprocessing
    multiprocessing.set_start_method({method!r})
    riomaster.map(id_of, files="in", output="out", workers=2)
    riomaster.map(lambda record: 1, files="in", output="other")
"""
    errors = script(spawn, program, stderr=subprocess.PIPE).communicate(timeout=PATIENCE)[1]
    assert outputs() == list(range(200)) and b"one that pickle takes" in errors


@pytest.mark.parametrize("kind", ["threads", "async"])
def test_concurrency_is_reached_and_kept_to(kind):
    now, full = [], threading.Event()

    def enter():
        now.append(1)
        note(len(now))
        if len(now) == 8:
            full.set()

    def on_thread(record):
        enter()
        full.wait()
        now.pop()
        return id_of(record)

    def wake(answer):
        answer().set_result(None) if answer() else os.abort()

    class OnLoop:
        def __init__(self):
            self.loop = asyncio.get_running_loop()

        async def __call__(self, record):
            assert asyncio.get_running_loop() is self.loop
            enter()
            while not full.is_set():
                await asyncio.sleep(0)
            answer = self.loop.create_future()  # As a stream's, which only its task refers to.
            if id_of(record) % 50 == 0:
                self.loop.call_soon(gc.collect)
            self.loop.call_later(id_of(record) % 7 / 1000, wake, weakref.ref(answer))
            await answer
            now.pop()
            return id_of(record)

    call(on_thread if kind == "threads" else OnLoop, concurrency=8)
    assert outputs() == list(range(200)) and max(noted()) == 8


SAMPLES = {
    "jsonl": lambda id: {"id": id, "text": "é\n"},
    "jsonl.gz": lambda id: {"id": id},
    "jsonl.zst": lambda id: {"id": id},
    "lines": lambda id: f"line {id}",
    "parquet": lambda id: {"id": id, "vector": np.full(2, id, np.float32)},
    "tar": lambda id: {"json": {"id": id}, "txt": "text"},
    "rio": lambda id: b"\n%d" % id,
    "tokens:uint16": lambda id: np.array([id, 1]),
}
READ_BACK = {
    "lines": lambda record: int(record.split()[1]),
    "parquet": lambda row: row["vector"][1],
    "tar": lambda sample: id_of(sample["json"]),
    "rio": int,
    "tokens:uint16": lambda record: int(np.frombuffer(record, np.uint16)[0]),
}


@pytest.mark.parametrize("storage", ["disk", "bucket"])
@pytest.mark.parametrize("format", SAMPLES)
def test_every_format_is_written_from_pieces_and_read_again(format, storage, request):
    if format == "parquet":
        need("pyarrow")
    root, files = "", "in"
    if storage == "bucket":
        bucket = request.getfixturevalue("bucket")
        root, files = bucket.url + "/", bucket.upload("in")

    def sample(record):
        assert id_of(record) != 150 or Path("mended").exists()
        return SAMPLES[format](id_of(record))

    arguments = {"files": files, "output": root + "out/", "output_format": format}
    with pytest.raises(riomaster.MapFailed):
        call(sample, **arguments)
    Path("mended").touch()
    assert call(sample, **arguments) == (200, 200, 0)
    named = {"lines": "lines", "tokens:uint16": "tokens:2:uint16"}.get(format)
    call(READ_BACK.get(format, id_of), files=root + "out", format=named, output="again")
    assert outputs("again") == list(range(200 - ("tokens" in format)))  # Windows overlap.


@pytest.mark.parametrize("format", ["jsonl", "jsonl.gz", "jsonl.zst", "parquet", "tar"])
def test_other_libraries_read_the_folder_as_it_lies(format, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    datasets, arrow, webdataset = need("datasets"), need("pyarrow.dataset"), need("webdataset")
    call(
        lambda record: SAMPLES[format](1 // (id_of(record) - 7) * 0 + id_of(record)),
        output_format=format,
        max_failed=1,
    )
    ids = [id for id in range(200) if id != 7]
    rows = datasets.load_dataset("out", split="train", cache_dir="hf")
    assert [row.get("json", row)["id"] for row in rows] == ids
    if format == "tar":
        samples = webdataset.WebDataset([*map(str, Path("out").glob("*.tar"))], shardshuffle=False)
        assert [sample["json"]["id"] for sample in samples.decode()] == ids
    elif format != "jsonl.zst":  # pyarrow only unpacks those one by one.
        kind = "parquet" if format == "parquet" else "json"
        assert arrow.dataset("out", format=kind).to_table()["id"].to_pylist() == ids


def test_parquet_parts_have_one_schema():
    pa, pq = need("pyarrow"), need("pyarrow.parquet")
    call(lambda record: {"x": id_of(record)}, output_format="parquet")
    write_input(1, files=1, name="in/new.jsonl")
    for later, cause in [({"x": 0.5}, "double"), ({"x": "1"}, "string"), ({"y": 1}, "'y' is new")]:
        with pytest.raises(riomaster.MapFailed, match=f"{cause}.*give schema="):
            call(lambda _, row=later: row, output_format="parquet")
    schema = pa.schema({"x": pa.float32(), "y": pa.string()})
    call(lambda _: {"x": 1}, output_format="parquet", schema=schema, output="typed")
    assert pq.read_table("typed").schema == schema
    listed = pa.schema({"x": pa.list_(pa.string())})
    with pytest.raises(riomaster.MapFailed, match="of the type struct<x: string>"):
        call(lambda _: {"x": "letters"}, output_format="parquet", schema=listed, output="listed")
    call(lambda row: row, files="typed", columns=["y"], output="columns")
    assert outputs("columns") == [{"y": None}] * 201


def test_a_rerun_does_nothing_or_just_the_new_files():
    call()
    before = snapshot()
    assert call(noting) == (200, 200, 0) and noted() == [] and snapshot() == before
    Path("in/empty.jsonl").touch()
    assert call(noting) == (200, 200, 0)
    write_input(50, files=1, first=200, name="in/0-sorts-first.jsonl")
    assert call(noting, workers=2) == (250, 250, 0)
    assert sorted(noted()) == list(range(200, 250)) and outputs() == list(range(250))
    Path("out/part-00001.jsonl").unlink()
    call()
    assert outputs() == list(range(250))


def test_a_rerun_on_a_bucket_reads_no_data(bucket):
    arguments = {"files": bucket.upload("in"), "output": f"{bucket.url}/out"}
    call(**arguments)
    bucket.proxy.requests.clear()
    assert call(**arguments) == (200, 200, 0)
    assert [one.target for one in bucket.proxy.requests if ".jsonl" in one.target] == []


def test_failed_records_are_listed_and_tried_again_alone():
    def picky(records):
        for record in records:
            if id_of(record) in (0, 1, 120):
                raise KeyError("é")
        return [*map(id_of, records)]

    with pytest.raises(riomaster.MapFailed, match=r"3 of 200 .* record 0 of .*0.jsonl: KeyError"):
        call(picky, batch_size=32, workers=2, max_failed="1%")
    listed = [(Path(one["path"]).name, one["index"], one["error"]) for one in failures()]
    assert listed == [(f"{id // 100}.jsonl", id % 100, "KeyError: 'é'") for id in (0, 1, 120)]
    assert not Path("out/_SUCCESS").exists()
    shutil.copytree("out", "tolerant")
    assert call(picky, batch_size=32, output="tolerant", max_failed="1.5%") == (200, 197, 3)
    assert len(failures("tolerant")) == 3 and len(outputs("tolerant")) == 197
    with pytest.raises(riomaster.MapFailed):
        call(lambda record: noting(record) // (id_of(record) != 1))
    assert [one["index"] for one in failures()] == [1]
    assert call(noting) == (200, 200, 0)
    assert set(noted()) == {0, 1, 120} and outputs() == list(range(200)) and failures() == []


def test_a_part_that_has_only_failures_can_be_tried_again():
    call()
    write_input(3, files=1, first=200, name="in/new.jsonl")
    assert call(lambda record: 1 // (id_of(record) < 200), max_failed=3) == (203, 200, 3)
    shutil.rmtree("out/_failed")
    assert call() == (203, 203, 0) and outputs() == list(range(203))


def test_damaged_records_are_failures():
    damage_chunk(generate("data.rio", 100), 3)
    assert call(int, files="data.rio", max_failed=10) == (100, 90, 10)
    assert [one["index"] for one in failures()] == list(range(30, 40))
    assert outputs() == [*range(30), *range(40, 100)]


def test_a_retry_gets_the_record_as_it_was():
    call(lambda record: {"txt": "a", "cls": id_of(record)}, output_format="tar")

    def changing(samples):
        for sample in samples:
            sample["txt"] += b"b"
            assert sample["cls"] != b"9"
        return [sample["txt"].decode() for sample in samples]

    call(changing, files="out", output="again", batch_size=16, max_failed=1)
    assert outputs("again") == ["ab"] * 199


def edit_in_place():
    Path("in/1.jsonl").write_text(Path("in/1.jsonl").read_text().replace("150", "151"))


@pytest.mark.parametrize(
    ("change", "arguments", "cause"),
    [
        (edit_in_place, {}, "1.jsonl has changed"),
        (Path("in/1.jsonl").unlink, {}, "1.jsonl is no longer among"),
        (Path("out/notes.jsonl").touch, {}, "other files, such as notes.jsonl"),
        (Path("out/part-00007.jsonl").touch, {}, "other files, such as part-00007"),
        (Path("out/_job.json").unlink, {}, "holds other files"),
        (lambda: Path("out/part-00000.jsonl").write_text("1\n"), {}, "not as riomaster wrote"),
        (list, {"version": "2"}, "version=None, and this call has '2'"),
        (list, {"output_format": "jsonl.gz"}, "output_format='jsonl'"),
        (list, {"files": ["in/*", "out/part-*"]}, "keep the output folder outside"),
    ],
)
def test_another_job_is_refused_with_nothing_overwritten(change, arguments, cause):
    call()
    change()
    before = snapshot()
    with pytest.raises(riomaster.Error, match=cause):
        call(**arguments)
    assert snapshot() == before


@pytest.mark.parametrize(
    ("function", "arguments", "cause"),
    [
        (lambda records: records[1:], {"batch_size": 8}, "gave 7 results for a batch of 8"),
        (lambda records: {"a": 1, "b": 2}, {"batch_size": 2}, "gave one dict"),
        (lambda record: "text", {"flat": True}, "it must be a list"),
        (lambda record: {1, 2}, {}, "result of record 0 of .*JSON has no set"),
        (lambda record: float("nan"), {}, "jsonl cannot hold"),
        (lambda record: b"text", {}, "bytes must be JSON"),
        (lambda record: [70000], {"output_format": "tokens:uint16"}, "cannot hold"),
        (lambda record: {"__key__": "k", "txt": ""}, {"output_format": "tar"}, "read as one"),
        (id_of, {"files": "nothing/*"}, "matches no data file"),
        (id_of, {"url": "127.0.0.1:1"}, "either files"),
        (id_of, {"output_format": "csv"}, "output_format must be"),
        (id_of, {"output": "http://127.0.0.1:1/out"}, "output must be a folder"),
        (id_of, {"max_failed": 0.5}, "max_failed must be"),
        (id_of, {"workers": 0}, "workers must be"),
        ("id_of", {}, "a __call__ method"),
        (Path, {}, "a __call__ method"),
        (id_of, {"files": "in", "output": "in/out"}, "would be input too"),
        (id_of, {"output": "out.parquet"}, "output_format the kind"),
    ],
)
def test_mistakes_are_named(function, arguments, cause):
    with pytest.raises(riomaster.Error, match=cause):
        call(function, **{"max_failed": None} | arguments)
    assert outputs() == [] and not Path("out/_SUCCESS").exists()


def test_a_full_disk_is_an_error_and_the_job_goes_on_later(spawn):
    program = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
riomaster.map(lambda record: "x" * 1000, files="in", output="out")
"""
    errors = script(spawn, program, stderr=subprocess.PIPE).communicate(timeout=PATIENCE)[1]
    assert b"FileError: cannot write" in errors and outputs() == []
    assert call() == (200, 200, 0)


def test_a_terminal_gets_a_bar(spawn):
    ours, theirs = pty.openpty()
    program = """
def slow(record):
    time.sleep(0 if os.path.exists("seen") else 0.2)
    return 1 / (id_of(record) - 1)
riomaster.map(slow, files="in", output="out", max_failed=1)
"""
    job, shown = script(spawn, program, stderr=theirs), b""
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        while b" left" not in shown or b"1 failed" not in shown:
            shown += terminal.read(1000)
        Path("seen").touch()
        assert job.wait(PATIENCE) == 0
    assert b"status page is at http://127.0.0.1:" in shown and b" of 200 records, " in shown


def test_a_golden_folder_is_finished(tmp_path):
    """It has a finished part, and a piece of another with one failed record."""
    shutil.rmtree("in")
    shutil.copytree(GOLDEN / "map-v1", ".", dirs_exist_ok=True)
    for job in Path("out").glob("_job*.json"):
        job.write_text(job.read_text().replace("/data", str(tmp_path)))
    assert call(noting, output_format="jsonl.gz", version="1") == (8, 8, 0) and noted() == [6]
    parts = [gzip.decompress(path.read_bytes()) for path in sorted(Path("out").glob("part-*"))]
    assert parts == [b"0\n1\n2\n3\n", b"4\n5\n6\n7\n"]
