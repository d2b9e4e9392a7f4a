"""`riomaster index`, and its files in the place of globs."""

import shutil
from pathlib import Path

import pytest
from bucket import use_only
from harness import GOLDEN, Refused, free_port, generate, refusal, run
from shards import cat, jsonl, put, served


@pytest.fixture
def records():
    return cat(
        *(put(f"set/data/{i}.jsonl", jsonl(range(100 * i, 100 * i + 100))) for i in range(4))
    )


def index(globs, output, *flags):
    return run("riomaster", "index", globs, "--output", output, "--chunk_bytes=300", *flags)


@pytest.mark.parametrize(
    "place", ["set/data/train.index", "set/train.index", "set/indices/train.index"]
)
def test_index_moves_with_its_files_and_keeps_their_order(start_master, records, place):
    flags = ("--shuffle", "--chunk_bytes=300")
    by_glob = start_master("--training_dataset=set/data", *flags)
    checkpoint, shuffled = by_glob.call("GetCheckpoint")["checkpoint"], served(by_glob)
    Path(place).parent.mkdir(exist_ok=True)
    assert b"4 files, 32 chunks, 400 records" in index("set/data/*.jsonl", place)
    Path("set").rename("moved")
    master = start_master("--training_dataset", place.replace("set", "moved"), "--shuffle")
    assert master.call("GetCheckpoint")["checkpoint"] == checkpoint
    assert served(master) == shuffled != records


def test_several_indices_and_globs_count_each_file_once(start_master, records):
    index("set/data/[01].jsonl", "a.index")
    index("set/data/[12].jsonl", "b.index")
    assert served(start_master("--training_dataset=*.index,set/data/[23].jsonl")) == records
    index("*.index", "all.index")
    assert len(run("riomaster", "info", "all.index").splitlines()) == 3


def test_file_counts_once_also_through_a_symlink(start_master, records):
    index("set/data", "set/data/a.index")
    Path("link").symlink_to("set/data")
    index("link/*.jsonl", "b.index")
    for other in ("link/*.jsonl", "b.index"):
        assert served(start_master(f"--training_dataset=set/data/a.index,{other}")) == records


def test_index_in_the_datas_folder_is_no_data(start_master, records):
    index("set/data/0.jsonl", "set/data/first.index")
    assert served(start_master("--training_dataset=set/data")) == records


def test_list_is_frozen_and_a_replaced_file_is_named(start_master, records):
    index("set/data", "a.index")
    put("set/data/4.jsonl", jsonl(range(5)))
    put("set/data/0.jsonl", jsonl(range(100)).replace(b"text", b"TEXT"))
    master = start_master("--training_dataset=a.index")
    assert master.ledger()["total"] == 400
    error = refusal("riomaster", "read", "--master", master.url, "--retry_for=100ms")
    assert "0.jsonl" in error and "replaced" in error
    index("set/data", "b.index")
    assert "0.jsonl: two index files" in refusal("master", "--training_dataset=*.index")


def test_damaged_index_is_refused(records):
    index("set/data", "a.index")
    whole = Path("a.index").read_bytes()
    for data in (whole[:-1], whole[:50] + b"?" + whole[51:]):
        put("a.index", data)
        assert "a.index: the index file cannot" in refusal("master", "--training_dataset=a.index")


def test_nothing_but_an_index_is_replaced_and_a_bad_file_writes_none(records):
    assert "not replaced" in refusal("riomaster", "index", "set/data", "--output=set/data/0.jsonl")
    put("set/data/4.jsonl", b"[{}]")
    assert "4.jsonl" in refusal("riomaster", "index", "set/data", "--output=a.index")
    assert not Path("a.index").exists()
    assert b"4 files" in index("set/data", "a.index", "--skip_bad_files")


def test_index_cannot_lead_out_of_the_data_root(start_master, records):
    generate("secret.rio", 5)
    index("secret.rio", "set/a.index")
    with pytest.raises(Refused, match=r"403.*secret\.rio"):
        start_master("--data_root=set").call("SetDataset", name="x", globs=["a.index"])


def test_dataset_from_an_index_keeps_its_format_over_a_restart(start_master):
    put("set/a.txt", b"word\n" * 500)
    index("set/a.txt", "set/a.index", "--format=lines")
    master = start_master("--data_root=set", "--state_dir=state")
    master.call("SetDataset", name="train", globs=["a.index"])
    master.restart()
    assert served(master) == [b"word"] * 500


@pytest.mark.parametrize("name", ["text", "tar", "tokens"])
def test_golden_index_files_open(start_master, name):
    shutil.copytree(GOLDEN / "index-v1", "golden")
    flags = ["--format=tokens:4:uint16"] * (name == "tokens")
    expected = cat(*flags, *sorted(Path("golden", name).iterdir()))
    # The checkpoint also fits the files as they are indexed today.
    for dataset in (f"golden/{name}.index", f"golden/{name}"):
        master = start_master(
            "--training_dataset", dataset, "--chunk_per_task=2", "--chunk_bytes=40", *flags
        )
        master.call("Restore", checkpoint=Path(f"golden/{name}.checkpoint").read_text().strip())
        assert served(master) == expected and len(expected) == 12


def test_golden_etags_of_an_index_and_a_state(start_master, monkeypatch):
    use_only(monkeypatch, f"http://127.0.0.1:{free_port()}")  # Nothing is fetched.
    shutil.copytree(GOLDEN / "objects-v1", "golden")
    flags = ["--port=0", "--state_dir=golden/state", "--training_dataset"]
    error = refusal("master", *flags, "golden/replaced.index")
    assert "Replaced since the job began: s3://golden/a b.jsonl" in error
    span = start_master(*flags, "golden/first.index").take()["spans"][0]
    assert (span["etag"], span["first_record"]) == ('"a7afa89d5b78ff83c2f1131cda561a0a"', 90)
