import csv
import hashlib
import os
import struct
import zlib
from pathlib import Path

import formats
import pytest
from formats import MXNET_MAGIC, WRITERS, length_prefixed
from harness import ROOT, generate, refusal, run

RECORDS = [
    b"",
    b"a\0b\n",
    MXNET_MAGIC,
    b"1234" + MXNET_MAGIC * 2 + b"x",
    bytes(range(256)),
    b"z",
    b"",
]
SAMPLES = Path(os.environ.get("RIOMASTER_SAMPLES", ROOT.parent / "shared" / "samples"))
each_format = pytest.mark.parametrize("name", WRITERS)


def write(name, content):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content)
    return name


def cat(*arguments):
    return run("riomaster", "cat", "--output", "length_prefixed", *arguments)


def served(master):
    return run("riomaster", "read", "--master", master.url, "--output", "length_prefixed")


def manifest():
    if not SAMPLES.exists():
        return [pytest.param(None, marks=pytest.mark.skip(reason="no folder of sample files"))]
    rows = csv.DictReader((SAMPLES / "MANIFEST.tsv").read_text().splitlines(), delimiter="\t")
    return [pytest.param(row, id=row["file"]) for row in rows if not row["file"].endswith(".idx")]


@pytest.mark.parametrize("sample", manifest())
def test_sample_gives_its_manifests_hash_or_is_refused(sample, start_master):
    path = SAMPLES / sample["file"]
    if sample["records"] == "-":
        assert "not a record file: it is" in refusal(
            "master", "--port=0", "--training_dataset", path
        )
        return
    assert hashlib.sha256(cat(path)).hexdigest() == sample["sha256"]
    master = start_master("--training_dataset", path, "--chunk_bytes=50", "--chunk_per_task=2")
    assert hashlib.sha256(served(master)).hexdigest() == sample["sha256"]
    assert master.ledger()["done"] == int(sample["records"])


@each_format
def test_format_is_recognised_read_and_converted(name):
    path = write("misnamed.txt", WRITERS[name](RECORDS))
    assert run("riomaster", "info", path).startswith(f"{path}: {name.split('_')[0]}".encode())
    assert cat(path) == length_prefixed(RECORDS)
    run("riomaster", "convert", path, "out.rio")
    assert b"paddle" in run("riomaster", "info", "out.rio")
    assert cat("out.rio") == length_prefixed(RECORDS)


@pytest.mark.parametrize("shuffle", [False, True])
def test_formats_mix_in_one_dataset(start_master, shuffle):
    expected = []
    for name, writer in sorted(WRITERS.items()):
        records = [f"{name} record {i}".encode() for i in range(20)]
        write(f"mixed/{name}", writer(records))
        expected += records
    master = start_master("--training_dataset=mixed", "--chunk_bytes=100", f"--shuffle={shuffle}")
    got = run("riomaster", "read", "--master", master.url, "--output=lines").splitlines()
    assert sorted(got) == sorted(expected)
    assert (got == expected) != shuffle


@each_format
def test_cut_download_names_file_offset_and_good_records(name):
    whole = WRITERS[name]([b"%d" % i * 30 for i in range(9)])
    write("cut", whole[:-3])
    for verb in ("info", "verify"):
        message = refusal("riomaster", verb, "cut")
        assert "cut: offset " in message and "cut short" in message
        assert any(f"({good} good records" in message for good in (6, 8, 9))


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"PAR1" + bytes(20), "Parquet"),
        (b"x" + bytes(256) + b"ustar" + bytes(250), "tar"),
        (bytes.fromhex("83af70d10d884a3f") + bytes(20), "ArrayRecord"),
        (bytes.fromhex("d9e1d95cc21604f7") + bytes(20), "grailbio"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_foreign_file_is_refused_by_name(content, name):
    assert name in refusal("riomaster", "cat", write("a.rio", content))


def chunk(compressor, body, count, size=None):
    header = struct.pack("<4I", zlib.crc32(body), compressor, size or len(body), count)
    return formats.CHUNK_MAGIC + header + body


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (chunk(0, bytes(8), 2, size=2**32 - 1), "over the limit"),
        (chunk(0, bytes(8), 2**31), "can hold at most 2"),
        (chunk(0, struct.pack("<I", 2**32 - 1), 1), "does not hold"),
        (chunk(2, formats.gzipped(bytes(8))[:-4] + b"\xff\xff\xff\xff", 2), "over the limit"),
        (chunk(2, formats.gzipped(bytes(10**6))[:-4] + b"\x08\0\0\0", 2), "inflates past"),
        (formats.pyrecordio(2, lambda _: formats.varint(2**31))([b""]), "snappy data is damaged"),
        (formats.tfrecord_header(2**62), "over the limit"),
        (formats.gzipped(formats.tfrecord_header(2**28)), "cut short"),
        (MXNET_MAGIC + struct.pack("<I", 2**29 - 1), "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_lying_sizes_are_refused(content, cause):
    assert cause in refusal("riomaster", "cat", write("a", content))


def test_plain_tfrecord_may_start_like_gzip():
    content = formats.tfrecord([bytes(35615)])
    assert content.startswith(b"\x1f\x8b")
    assert cat(write("a", content)) == length_prefixed([bytes(35615)])


def test_compressed_tfrecord_streams_in_bounded_memory(spawn, start_master):
    member = formats.gzipped(formats.tfrecord([bytes(1 << 16)]) * 256)
    master = start_master("--training_dataset", write("big", member * 64))  # 1 GiB inflated.
    assert "riomaster convert" in master.startup_log()
    usage = os.wait4(master.trainer().pid, 0)[2]
    assert master.ledger()["done"] == 256 * 64
    assert usage.ru_maxrss < 500 << 10


def test_offsets_past_4_gib(start_master):
    hole = 500 << 20
    with open("sparse.rec", "wb") as file:
        for _ in range(9):
            file.write(MXNET_MAGIC + struct.pack("<I", hole))
            file.seek(hole, os.SEEK_CUR)
        file.write(formats.mxnet([b"the last"]))
    master = start_master("--training_dataset=sparse.rec", "--chunk_per_task=1")
    assert master.call("GetTask", max_tasks=9)["tasks"][-1]["spans"][0]["records"] == 1
    task = master.take()
    assert task["spans"][0]["offset"] > 2**32
    master.call("ReleaseTask", lease=task["lease"])
    trainer = master.trainer("--output=lines", stdout=-1)
    assert trainer.stdout.readline() == b"the last\n"


def test_what_lies_beside_the_data_does_no_harm(start_master):
    write("d/a.rec", formats.mxnet([b"0", b"1"]))
    write("d/a.idx", b"0\t4\r\n7\t999\r\n")
    write("d/none.gz", formats.gzipped(b""))
    for name in ("_SUCCESS", "a.rec.crc", ".a.rec.crc", ".DS_Store"):
        write("d/" + name, b"no records here")
    write("d/empty", b"")
    generate("d/sub/b.rio", 2, first=2)
    for pattern in ("d", "d/*", "d/**/*"):
        assert start_master("--training_dataset", pattern).drain() == [0, 1, 2, 3]


@pytest.mark.parametrize("name", ["paddle_none", "paddle_snappy", "paddle_gzip"])
def test_count_of_zero_must_be_true(name):
    content = WRITERS[name]([b"a"])
    assert "does not hold the 0 records" in refusal(
        "riomaster", "info", write("a", content[:16] + bytes(4) + content[20:])
    )


def test_gzip_may_be_padded_and_its_bad_checksum_comes_after_the_good_records():
    content = formats.gzipped(formats.tfrecord(RECORDS))
    assert cat(write("padded", content + bytes(70000))) == length_prefixed(RECORDS)
    write("bad", content[:-8] + bytes(4) + content[-4:])
    for verb in ("info", "verify"):
        assert "(7 good records" in refusal("riomaster", verb, "bad")
