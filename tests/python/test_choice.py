"""Which files make a dataset. The loaders, the master and the commands must agree."""

import json
import os
import re
from pathlib import Path

import pytest
import riomaster
from harness import refusal, run, wait_for
from shards import cat, jsonl, put, served


@pytest.fixture(params=["disk", "bucket"])
def folder(request):
    """Makes files of two records each in `data`, and gives that folder's path or URL."""
    bucket = request.getfixturevalue("bucket") if request.param == "bucket" else None

    def make(names):
        for number, name in enumerate(names.split()):
            put(f"data/{name}", jsonl([2 * number, 2 * number + 1]))
        return bucket.upload("data") if bucket else os.path.abspath("data")

    return make


def read(files, **options):
    with riomaster.Loader(files=files, batch_size=100, **options) as loader:
        return [record for batch in loader for record in batch]


def refusals(pattern):
    with pytest.raises(riomaster.Error) as error:
        read(pattern)
    return [
        str(error.value),
        refusal("master", "--port=0", "--training_dataset", pattern),
        refusal("riomaster", "index", pattern, "--output=all.index"),
        *(refusal("riomaster", command, pattern) for command in ("cat", "info", "verify")),
    ]


@pytest.mark.parametrize(
    ("names", "train"),
    [
        ("train.jsonl test.jsonl", "train.jsonl"),
        ("train/0.jsonl validation/0.jsonl", "train/"),
        ("train-0-of-1.jsonl val-0-of-1.jsonl", "train-*-of-*.jsonl"),
        ("web-train.001.jsonl.gz web-validation.001.jsonl.gz", "web-train.*.jsonl.gz"),
        ("en/Training/a.jsonl en/dev/a.jsonl", "en/Training/"),
        ("split=train/0.jsonl split=test/0.jsonl", "split=train/"),
        ("mnli_train.jsonl mnli_test_hard.jsonl", "mnli_train.jsonl"),
        ("train_1M.jsonl test_10k.jsonl", "train_*M.jsonl"),
        ("trainset/0.jsonl testset/0.jsonl", "trainset/"),
        ("sftTrain.jsonl sftTest.jsonl", "sftTrain.jsonl"),
        ("x/train-0.jsonl test/0.jsonl", "x/train-*.jsonl"),
        ("train2017/0.jsonl val2017/0.jsonl", "train2017/"),
    ],
)
def test_several_splits_are_refused_unless_named(folder, names, train):
    data = folder(names)
    for error in [*refusals(data), *refusals(f"{data}/**/*.jsonl*")]:
        assert f"train: {data}/{train};" in error + ";"
    assert len(read(f"{data}/{train}")) == 2
    assert len(read([f"{data}/{name}" for name in names.split()])) == 4
    assert len(read(f"{data}/{{{names.replace(' ', ',')}}}")) == 4


@pytest.mark.parametrize(
    "names",
    [
        "trainer.jsonl contest.jsonl latest.jsonl",
        "train_stations.jsonl blood_test.jsonl",
        "test/0.jsonl dev/0.jsonl",
        "train.jsonl unit_test_generation.jsonl dev_to_articles.jsonl",
        "topic=train/0.jsonl topic=test/0.jsonl topic=bus/0.jsonl",
        "a/part-0-of-2.jsonl b/part-1-of-2.jsonl",
        "train/a.jsonl train/b.jsonl other/a.jsonl",
    ],
)
def test_ordinary_names_are_no_splits(folder, names):
    assert len(read(folder(names))) == 2 * len(names.split())


@pytest.mark.parametrize(
    "names",
    [
        "a.jsonl a.jsonl.gz",
        "a.jsonl.gz a.jsonl.zst",
        "a-0-of-1.jsonl.gz a-0-of-2.jsonl",
        "a-0-of-1-ab.jsonl a-0-of-1-cd.jsonl.gz",
    ],
)
def test_copies_are_refused_unless_named(folder, names):
    data = folder(names)
    assert all("seem to be copies" in error for error in refusals(data))
    assert len(read(f"{data}/*.gz")) == 2
    assert len(read([f"{data}/{name}" for name in names.split()])) == 4


def test_shards_that_are_named_outright_need_not_be_all(folder):
    data = folder("s-0-of-4.jsonl s-1-of-4.jsonl more/0.jsonl")
    assert len(read([f"{data}/s-{{0..1}}-of-4.jsonl", f"{data}/more"])) == 6


def test_an_unfinished_download_is_no_shard(folder):
    assert all(
        "1.jsonl.incomplete" in error for error in refusals(folder("0.jsonl 1.jsonl.incomplete"))
    )


def test_a_growing_master_counts_new_files_that_it_must_refuse_as_a_loss(start_master):
    put("data/train-0.jsonl", jsonl([0]))
    master = start_master("--training_dataset=data", "--grow")
    put("data/train-1.jsonl", jsonl([1]))
    stray = put("data/test.jsonl", jsonl([2]))
    with riomaster.Client(master.url) as client:
        assert [len(list(client.records(epoch))) for epoch in (0, 1)] == [1, 1]
        assert master.status()["lost_files"] == 1
        wait_for(lambda: "several splits" in master.log())
        stray.unlink()
        assert len(list(client.records(2))) == 2 and master.status()["lost_files"] == 0


def test_all_pass_over_a_writers_own_folders_and_notes(folder, start_master):
    put("data/README.md", b"# Notes\n")
    data = folder("0.jsonl x/1.jsonl _tmp/0.jsonl _temporary/0/0.jsonl x/_logs/a.jsonl")
    for pattern in (data, f"{data}/**/*"):
        master = start_master("--training_dataset", pattern)
        assert [json.loads(record)["n"] for record in read(pattern)] == [0, 1, 2, 3]
        assert read(pattern) == served(master) == cat(pattern)
        for command in ("info", "verify"):
            listed = re.findall(r"data/(\S*\w):", run("riomaster", command, pattern).decode())
            assert listed == ["0.jsonl", "x/1.jsonl"]
    assert len(read(f"{data}/_tmp")) == 2


@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("_delta_log/00000000000000000000.json", "a Delta table"),
        ("metadata/v1.metadata.json", "an Iceberg table"),
        (".hoodie/hoodie.properties", "a Hudi table"),
    ],
)
def test_a_table_is_refused_unless_its_live_files_are_named(folder, log, kind):
    parquet = pytest.importorskip("pyarrow.parquet")
    for part in range(2):
        rows = pytest.importorskip("pyarrow").table({"id": [part]})
        parquet.write_table(rows, put(f"data/rows/{part}.parquet", b""))
    put(f"data/{log}", b'{\n"version": 1\n}\n')
    data = folder("")
    for pattern in (data, f"{data}/rows/*.parquet"):
        assert all(kind in error and "live files" in error for error in refusals(pattern))
    assert read([f"{data}/rows/1.parquet"]) == [{"id": 1}]


def test_an_empty_object_with_a_folders_name_does_not_hide_the_folder(bucket):
    bucket.put("data/0.jsonl", jsonl([0, 1]))
    # MinIO cannot hold both, so the proxy stands in for the object.
    asked = bucket.proxy.meddle(
        lambda request: request.reply(200, {"etag": '"empty"'}),
        times=100,
        when=lambda request: request.target.endswith("/data"),
    )
    assert len(read(f"{bucket.url}/data")) == 2 and asked


def test_no_records_at_all_are_an_error_unless_the_dataset_grows():
    put("data/0.jsonl", b"\n")
    with pytest.raises(riomaster.DataError, match="no records"):
        read("data")
    assert read("data", grow=True) == []


def test_a_mistyped_pattern_is_an_error_also_if_the_dataset_grows():
    put("data/0.jsonl", jsonl([0]))
    for pattern in ("dta/*.jsonl", "data/*.json"):
        assert pattern in refusal(
            "master", "--port=0", "--grow", "--training_dataset", f"data,{pattern}"
        )
        with pytest.raises(riomaster.Error, match=re.escape(pattern)):
            read(["data", pattern], grow=True)
    Path("later").mkdir()
    assert len(read(["data/*.jsonl", "later/*.jsonl"], grow=True)) == 1


@pytest.mark.parametrize("codec", [".gz", ".zst"])
def test_a_growing_dataset_takes_compressed_files_whatever_their_bytes(codec):
    for number in range(400):
        put(f"data/{number}.jsonl{codec}", jsonl(range(number**3, number**3 + 100)))
    assert len(read("data", grow=True)) == 40_000


@pytest.mark.parametrize(
    ("name", "contents", "advice"),
    [
        ("a.csv", b"id,text\n1,a\n2,b\n", "read_csv"),
        ("a.wav", b"RIFF\x24\0\0\0WAVEfmt " + bytes(40), "tar"),
        ("a.arrow", b"ARROW1\0\0" + bytes(40), "Parquet"),
        ("a.json", b'[\n  {"a": 1},\n  {"a": 2}\n]\n', "jq -c"),
        ("a.json", b'{"data": [{"a": 1}, {"a": 2}]}\n', "jq -c"),
        ("a.jsonl", b'```jsonl\n{"a": 1}\n```\n', "code fence"),
        ("shard.00000.mds", bytes(range(1, 200)), "Mosaic"),
    ],
)
def test_foreign_files_get_advice_that_fits(name, contents, advice):
    put(f"data/{name}", contents)
    with pytest.raises(riomaster.Error, match=advice):
        read("data")
