"""JSON Lines, and lines of text."""

import bz2
import gzip
import io
import json
import lzma
import random
import re
import shutil
import struct
import zipfile
import zlib
from pathlib import Path

import pytest
from formats import tfrecord
from harness import refusal, run
from shards import CODECS, cat, jsonl, lines_of, numbered_tar, put, served, zstd

LINES = lines_of(range(50))
CLEAN = jsonl(range(50))
BOM = b"\xef\xbb\xbf"


@pytest.mark.parametrize("codec", CODECS)
def test_file_as_people_save_it_gives_the_clean_records(start_master, codec):
    forms = [
        CLEAN,
        CLEAN[:-1],
        CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b"\n", b"\r\n")[:-1],
        BOM + CLEAN,
        BOM + b"\r\n \t\n" + CLEAN.replace(b"\n", b"\n\n \r\n") + b" ",
    ]
    for i, form in enumerate(forms):
        assert cat(put(f"data/{i}.json{codec}", form)) == LINES
    master = start_master("--training_dataset=data", "--chunk_bytes=100")
    assert served(master) == LINES * len(forms)


def test_generated_files_give_what_splitting_them_gives(start_master):
    rng = random.Random(1)
    pieces = [b"\n", b"\n", b"\r\n", b"\r", b" ", b"\x0b", b"a", b"\xe2\x80\xa8", b"\xff", BOM]
    expected = []
    for i in range(12):
        text = b"first\n" + b"".join(
            b"y" * 300_000 if rng.random() < 0.002 else rng.choice(pieces) for _ in range(2000)
        )
        lines = [line.removesuffix(b"\r") for line in text.split(b"\n") if line.strip()]
        assert cat("--format=lines", put(f"data/{i:02}.txt{[*CODECS][i % 3]}", text)) == lines
        expected += lines
    flags = ("--training_dataset=data", "--format=lines", "--chunk_bytes=500")
    assert served(start_master(*flags)) == expected
    shuffled = served(start_master(*flags, "--shuffle"))
    assert shuffled != expected and sorted(shuffled) == sorted(expected)


def test_members_and_frames_may_end_in_the_middle_of_a_line():
    parts = [CLEAN[:100], b"", CLEAN[100:]]
    skippable = struct.pack("<II", 0x184D2A50, 3) + b"abc"
    Path("a.gz").write_bytes(b"".join(map(gzip.compress, parts)))
    Path("a.zst").write_bytes(b"".join(skippable + zstd(part) for part in parts))
    Path("long.zst").write_bytes(zstd(CLEAN, "--long=31"))
    assert cat("a.gz") == cat("a.zst") == cat("long.zst") == LINES


def test_line_that_is_not_json_is_the_transforms_affair():
    for text in (b'{"a": 1\n{"b": 2}', b'oops\n{"b": 2}', b"[1, 2]\n[3]", b'"a"\n"b"', b"[1, 2]"):
        assert cat(put("a.jsonl", text)) == text.split(b"\n")


def a_zip():
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        archive.writestr("a.jsonl", CLEAN)
    return out.getvalue()


def snappy_block(data):
    block = bytes([len(data), len(data) - 1 << 2]) + data
    return struct.pack(">I", len(block)) + block


def a_tfrecord():
    return tfrecord([b"one", b"two"])


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: b'[{"a": 1}, {"a": 2}]\n', "a JSON array.*jq"),
        (lambda: b'[\n  {"a": 1},\n  {"a": 2}\n]', "a JSON array"),
        (lambda: b'[{"a": 1},\n{"a": 2}]', "a JSON array"),
        (lambda: gzip.compress(b"[" + b'{"a": 1},' * 50_000 + b"{}]"), "gzip, it is a JSON array"),
        (lambda: b'{\n  "a": 1\n}\n', "pretty-printed.*jq"),
        (lambda: b'{"data": [\n{"a": 1},\n{"a": 2}\n]}', "array inside an object.*jq"),
        (lambda: b'{"data": [{"a": 0},\n{"a": 1},\n{"a": 2}]}', "array inside an object"),
        (lambda: CLEAN.decode().encode("utf-16"), "UTF-16.*UTF-8"),
        (lambda: CLEAN.replace(b"\n", b"\r"), "CR alone"),
        (lambda: b"<html>\n404\n</html>", 'starts with "<html>'),
        (lambda: b"Entry not found", "the format `lines`"),
        (a_zip, "a zip archive: unpack"),
        (lambda: lzma.compress(CLEAN), "xz.*unpack"),
        (lambda: bz2.compress(a_tfrecord()), "bzip2.*unpack"),
        (lambda: zstd(a_tfrecord()), "zstd, it is a TFRecord.*unpack"),
        (lambda: snappy_block(a_tfrecord()), "snappy.*unpack"),
        (lambda: struct.pack(">I", 38) + snappy_block(a_tfrecord()), "snappy.*unpack"),
    ],
)
def test_near_miss_is_named(make, words):
    error = refusal("riomaster", "info", put("a.jsonl", make()))
    assert "a.jsonl" in error and re.search(words, error)


@pytest.mark.parametrize("codec", [".gz", ".zst"])
def test_cut_or_flipped_stream_is_never_a_short_file(codec):
    whole = CODECS[codec](jsonl(range(3000)))
    flipped = whole[:-2] + bytes([whole[-2] ^ 1]) + whole[-1:]
    bad = [whole[:size] for size in (5, 30, len(whole) // 2, len(whole) - 1)] + [flipped]
    for i, data in enumerate(bad):
        Path(f"{i}.jsonl{codec}").write_bytes(data)
    for verb in ("info", "verify"):
        errors = refusal("riomaster", verb, *sorted(Path().glob("*.jsonl*"))).splitlines()
        assert [f"{i}.jsonl{codec}: offset" in line for i, line in enumerate(errors)] == [True] * 5


@pytest.mark.parametrize("format", ["jsonl", "lines"])
@pytest.mark.parametrize("size", [4096, 1 << 20])
def test_zeros_are_not_taken_for_a_line(format, size):
    put("a.jsonl", CLEAN.ljust(size, b"\0"))
    for verb in ("info", "cat"):
        error = refusal("riomaster", verb, "a.jsonl", "--format", format)
        assert f"offset {len(CLEAN)}: it has zeros" in error and "50 good records" in error


def test_zeros_after_a_gzip_member_are_padding_only_if_they_are_few():
    member = gzip.compress(CLEAN)
    Path("a.gz").write_bytes((member + bytes(600_000)) * 2)
    assert cat("a.gz") == LINES * 2
    Path("a.gz").write_bytes(member + bytes(2 << 20))
    assert f"offset {len(member)}: it has zeros" in refusal("riomaster", "info", "a.gz")


@pytest.mark.parametrize(
    ("filler", "words"),
    [(b"x", "limit of 256 MiB"), (b" " * 999 + b"\n", "limit of 256 MiB"), (b"1\n", "bomb")],
    ids=["line", "blanks", "lines"],
)
def test_bomb_is_refused_in_bounded_memory(filler, words):
    frame = zstd(filler * (2**24 // len(filler)))
    Path("a.jsonl.zst").write_bytes(zstd(b'{"a": 1}\n') + frame * 1000)
    assert words in refusal("riomaster", "info", "a.jsonl.zst")


def test_file_over_4_gib_in_bounded_memory(start_master):
    with open("a.txt", "wb") as file:  # Sparse, so its lines are mostly zeros.
        for number in range(66):
            file.seek(number << 26)
            file.write(b"\nline %d " % number + b"x" * 100)
    master = start_master("--training_dataset=a.txt", "--format=lines", "--chunk_per_task=1")
    last = master.call("GetTask", max_tasks=66)["tasks"][-1]
    assert last["spans"][0]["offset"] == (65 << 26) + 1
    printed = run("riomaster", "cat", "--task", "-", stdin=json.dumps(last).encode())
    assert printed == b"line 65 " + b"x" * 100 + b"\n"


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def test_lost_newline_costs_its_chunk_and_shifts_no_record(start_master):
    text = jsonl(range(1000, 2000), padding=176)
    assert len(text) == 200 * 1000
    put("a.jsonl", text)
    master = start_master("--training_dataset=a.jsonl", "--chunk_bytes=2000")
    overwrite("a.jsonl", 200 * 56 - 1, b" ")
    kept = [number for number in range(1000, 2000) if number // 10 != 105]
    assert served(master) == lines_of(kept, padding=176)
    (entry,) = master.call("ListSkipped", pass_=0)["skipped"]
    assert entry["records"] == 10 and "a.jsonl: offset 10000" in entry["reason"]


def test_mirror_whose_stream_has_a_wrong_checksum_stops_its_trainer(start_master):
    text = jsonl(range(500), padding=200)
    stored = gzip.compress(text, compresslevel=0)
    Path("data").mkdir()
    Path("data/a.jsonl.gz").write_bytes(stored)
    shutil.copytree("data", "mirror")
    overwrite("mirror/a.jsonl.gz", stored.index(b"xxx", 5000), b"y")
    master = start_master("--training_dataset=data")
    flags = (f"--path_map={Path.cwd()}/data={Path.cwd()}/mirror", "--retry_for=100ms")
    assert "checksum" in refusal("riomaster", "read", "--master", master.url, *flags)
    assert served(master) == text.splitlines()


@pytest.mark.parametrize("codec", [".gz", ".zst"])
def test_pack_unpacks_lines(codec):
    path = put("a.jsonl" + codec, CLEAN)
    run("riomaster", "pack", "a.rio", path)
    run("riomaster", "pack", "a.rio", path, "-", stdin=path.read_bytes())
    assert cat("a.rio") == LINES * 2


@pytest.mark.parametrize(
    "make",
    [
        lambda: b"PAR1\x15\n\0",
        a_zip,
        a_tfrecord,
        lambda: gzip.compress(numbered_tar([1])),
        lambda: zlib.compress(CLEAN),
    ],
)
def test_pack_refuses_what_has_no_lines(make):
    assert "in: it is a" in refusal("riomaster", "pack", "a.rio", put("in", make()))
    assert not Path("a.rio").exists()
