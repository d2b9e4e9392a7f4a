"""Each kind of record, through the reader, the client and both loaders."""

import io
import json
import random
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy
import pytest
import riomaster
from frameworks import need
from harness import GOLDEN, PATIENCE, refusal, run
from ranks import run_ranks
from riomaster.torch import DataLoader
from shards import CODECS, jsonl, numbered_tar, put, tar

COUNT = 600


def write_parquet(path, numbers, padding):
    pa, pq = need("pyarrow"), need("pyarrow.parquet")
    table = pa.table({"n": numbers, "text": [f"{n}" + "x" * padding for n in numbers]})
    pq.write_table(table, path, row_group_size=len(numbers) * 2 // 3 if padding else 30)


def write(kind, padding=0):
    """Records 0 to 599 in three files, and the options that read them."""
    Path("data").mkdir()
    for i in range(3):
        path, numbers = f"data/{i}.{kind}", range(200 * i, 200 * i + 200)
        if kind == "parquet":
            write_parquet(path, numbers, padding)
        elif kind == "bin":
            put(path, numpy.array([*numbers, 0], "uint16").repeat(4).tobytes())
        else:
            put(path, (numbered_tar if "tar" in kind else jsonl)(numbers, padding))
    return {"format": "tokens:4:uint16"} if kind == "bin" else {}


def number_of(record):
    if isinstance(record, dict):
        return record["n"] if "n" in record else int(record["cls"])
    return json.loads(record)["n"] if len(record) > 10 else int.from_bytes(record[:2], "little")


KINDS = ["jsonl", "jsonl.zst", "tar", "tar.gz", "bin", "parquet"]


@pytest.mark.parametrize("kind", KINDS)
def test_every_reader_gives_the_same_records(start_master, kind):
    options = write(kind)
    records = [
        r for path in sorted(Path("data").iterdir()) for r in riomaster.Reader(path, **options)
    ]
    assert list(map(number_of, records)) == list(range(COUNT))
    master = start_master(
        "--training_dataset=data", *(f"--format={name}" for name in options.values())
    )
    with riomaster.Client(master.url) as client:
        assert list(client) == records
        by_task = []
        for task in client.tasks(epoch=1):
            with task:
                by_task += task
        assert by_task == records
        client.restore()
    for loader in (
        riomaster.Loader(files="data", batch_size=64, **options),
        DataLoader(files="data", batch_size=64, collate_fn=list, **options),
        DataLoader(master.url, 64, collate_fn=list, num_workers=1, independent=True),
        DataLoader(master.url, 64, collate_fn=list, num_workers=2, read_only=True),
    ):
        with loader:
            assert [record for batch in loader for record in batch] == records


@pytest.mark.parametrize(
    ("kind", "padding"),
    [(kind, 0) for kind in KINDS] + [(kind, 40_000) for kind in ("jsonl.zst", "tar.gz", "parquet")],
)
def test_shuffled_pass_resumes_exactly_at_other_sizes(kind, padding):
    options = {"files": "data", "shuffle": True, "batch_size": 7} | write(kind, padding)
    seen, state = [], None
    for ranks, steps in [(3, 5), (1, 11), (2, COUNT)]:
        for rank in range(ranks):
            with riomaster.Loader(rank=rank, ranks=ranks, lanes=6, **options) as loader:
                if state:
                    loader.load_state_dict(state)
                for _, batch in zip(range(steps), loader, strict=False):
                    places = [200 * int(Path(i.path).name[0]) + i.index for i in loader.last_batch]
                    assert places == list(map(number_of, batch))
                    seen += places
                saved = loader.state_dict()
        state = saved
    assert seen != sorted(seen) == list(range(COUNT))


def only_the_first(record):
    return record if number_of(record) == 0 else None


def padded_batches(rank, options):
    loader = DataLoader(
        files="data", batch_size=COUNT, transform=only_the_first, collate_fn=list, **options
    )
    return [(list(map(number_of, batch)), loader.padding) for batch in loader]


@pytest.mark.parametrize("kind", ["tar", "bin", "parquet"])
def test_padding_is_a_record_of_the_same_kind(kind):
    assert sorted(run_ranks(2, padded_batches, write(kind))) == [[([0], 0)], [([0], 1)]]


def test_columns_are_refused_for_other_formats():
    write("jsonl")
    with pytest.raises(riomaster.InvalidArgument, match="columns= is for Parquet"):
        list(riomaster.Loader(files="data", columns=["n"]))
    with pytest.raises(riomaster.InvalidArgument, match='unknown format "csv"'):
        riomaster.Reader("data/0.jsonl", format="csv")


def test_ranks_of_a_machine_map_one_copy_of_a_large_index(monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    put("a.jsonl", jsonl(range(70_000)))
    run("riomaster", "index", "a.jsonl", "--output=a.index", "--chunk_bytes=1")

    def first_batches():
        loaders = [riomaster.Loader(files="a.index", batch_size=3, rank=i, ranks=2) for i in (0, 1)]
        numbers = sorted(number_of(record) for loader in loaders for record in next(iter(loader)))
        maps = Path("/proc/self/maps").read_text().splitlines()
        return numbers, [line.split()[4] for line in maps if line.endswith(".chunks")]

    for _ in range(2):
        numbers, inodes = first_batches()
        (table,) = Path().glob("*.chunks")
        assert numbers == [0, 1, 2, 35_000, 35_001, 35_002]
        assert inodes == [str(table.stat().st_ino)] * 2
        table.unlink()  # What the next ranks find there is not their table.
        table.write_bytes(bytes(16 * 70_000))


def link(name, kind):
    member = tarfile.TarInfo(name)
    member.type, member.linkname = kind, "other.jpg"
    return member


def test_samples_of_an_untidy_archive():
    members = [
        link("v1.0", tarfile.DIRTYPE),
        ("__meta__/a.json", b"0"),
        ("v1.0/._a.seg.PNG", b"junk"),
        ("v1.0/a.seg.PNG", b"1"),
        ("v1.0/._a.cls", b"junk"),
        ("v1.0/README", b"junk"),
        link("v1.0/latest", tarfile.SYMTYPE),
        ("v1.0/a.cls", b""),
        ("caf\udce9.txt", b"3"),
        ("v1.0/a.cls", b"4"),
    ]
    assert list(riomaster.Reader(put("a.tar", tar(members)))) == [
        {"__key__": "v1.0/a", "seg.png": b"1", "cls": b""},
        {"__key__": "caf\udce9", "txt": b"3"},
        {"__key__": "v1.0/a", "cls": b"4"},
    ]


@pytest.mark.parametrize("kind", ["v7", "ustar", "gnu", "oldgnu", "pax"])
def test_archives_of_gnu_tar(kind):
    key = "in/é" if kind == "v7" else "in/" + "folder/" * (20 if kind == "ustar" else 50) + "é"
    put(key + ".a", b"1" * 513)
    put(key + ".b", b"2")
    flags = ["--pax-option=comment=global"] * (kind == "pax")
    subprocess.run(
        ["tar", f"--format={kind}", "--sort=name", *flags, "-cf", "a.tar", "in"], check=True
    )
    assert list(riomaster.Reader("a.tar")) == [{"__key__": key, "a": b"1" * 513, "b": b"2"}]


def test_generated_archives_give_the_samples_of_webdataset():
    iterators = need("webdataset.tariterators")
    rng = random.Random(2)
    folders = ["", "./", "d/", "v1.0/", "__x__/", "é/" * 60, "__/"]
    for i in range(60):
        members = []
        for number in range(rng.randrange(1, 30)):
            key = rng.choice(folders) + f"k{number}"
            for field in rng.sample(
                [".jpg", ".Seg.PNG", ".cls", ".", "", ".a b"], rng.randint(1, 3)
            ):
                members.append((key + field, rng.randbytes(rng.choice([0, 1, 512, 700, 200_000]))))
            if rng.random() < 0.2:
                members.append(link(key + ".l", tarfile.DIRTYPE))
        data = tar(members, [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT][i % 2])
        files = iterators.tar_file_expander([{"url": "", "stream": io.BytesIO(data)}])
        expected = [
            {
                name: value
                for name, value in sample.items()
                if name not in ("__url__", "__local_path__")
            }
            for sample in iterators.group_by_keys(files)
        ]
        path = put(f"{i}.tar{[*CODECS][i % 3]}", data)
        assert list(riomaster.Reader(path)) == expected
        if expected:
            assert [sample for (sample,) in riomaster.Loader(files=path)] == expected


def test_without_pyarrow_a_trainer_says_what_to_install_and_costs_nothing(start_master):
    master = start_master("--training_dataset", GOLDEN / "index-v1/rows.parquet")
    code = (
        "import sys, riomaster; sys.modules['pyarrow'] = None; list(riomaster.Client(sys.argv[1]))"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, master.url], capture_output=True, timeout=PATIENCE
    )
    assert b"pip install 'riomaster[parquet]'" in done.stderr
    assert "only read in Python" in refusal("riomaster", "read", "--master", master.url)
    assert master.ledger()["todo"] == 12


def test_numbers_may_be_numpys():
    put("a.jsonl", jsonl(range(8)))
    batch_size, rank, ranks = numpy.array([2, 1, 2])
    loader = riomaster.Loader(files="a.jsonl", batch_size=batch_size, rank=rank, ranks=ranks)
    assert [[*map(number_of, batch)] for batch in loader] == [[4, 5], [6, 7]]
