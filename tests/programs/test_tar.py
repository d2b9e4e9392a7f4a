"""What the programs make of tar files. tests/python/test_records.py looks into the samples."""

import io
import subprocess
import tarfile
from pathlib import Path

import pytest
from harness import refusal, run
from shards import CODECS, cat, numbered_tar, put, served, tar, zstd

WHOLE = numbered_tar(range(20), padding=600)
SAMPLE_BYTES = 5 * 512


def names_in(record):
    return tarfile.open(fileobj=io.BytesIO(record)).getnames()


@pytest.mark.parametrize("codec", CODECS)
def test_record_is_the_samples_members_as_they_lie(start_master, codec):
    samples = [WHOLE[i * SAMPLE_BYTES :][:SAMPLE_BYTES] for i in range(20)]
    assert cat(put("a.tar" + codec, WHOLE)) == samples
    flags = ("--training_dataset", "a.tar" + codec, "--chunk_bytes=6000")
    assert served(start_master(*flags)) == samples
    shuffled = served(start_master(*flags, "--shuffle"))
    assert shuffled != samples and sorted(shuffled) == sorted(samples)


def test_large_compressed_archive_is_streamed(start_master):
    put("a.tar.zst", whole := numbered_tar(range(60), padding=100_000))
    master = start_master("--training_dataset=a.tar.zst", "--shuffle")
    assert whole.startswith(b"".join(records := served(master))) and len(records) == 60


def test_archive_cut_anywhere_is_never_a_short_one():
    sizes = [*range(512, 20 * SAMPLE_BYTES + 512, 256)]
    paths = [put(f"{size}.tar", WHOLE[:size]) for size in sizes]
    paths.append(put("inside.tar.gz", WHOLE[: 3 * SAMPLE_BYTES]))
    for verb in ("info", "verify"):
        errors = refusal("riomaster", verb, *paths).splitlines()
        assert len(errors) == len(paths)
        assert all("offset" in line and "the archive is cut short" in line for line in errors)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (WHOLE[:5120] + bytes(len(WHOLE) - 5120), "offset 5120: the rest is zeros"),
        (WHOLE[:5120] + bytes(SAMPLE_BYTES) + WHOLE[7680:], "offset 7680: data follows the end"),
        (WHOLE + WHOLE, "tar --concatenate"),
        (WHOLE[:5121] + b"?" + WHOLE[5122:], "offset 5120: the tar header's checksum"),
    ],
    ids=["zeroed tail", "zeroed sample", "joined", "header"],
)
def test_broken_chain_of_headers_is_refused(data, words):
    for verb in ("info", "verify"):
        assert words in refusal("riomaster", verb, put("a.tar", data))
        assert words.split(": ")[-1] in refusal("riomaster", verb, put("a.tar.gz", data))


@pytest.mark.parametrize("blocks", [1, 20, 128, 2048])
def test_padding_of_any_usual_size_is_fine(blocks):
    put("a.txt", b"a")
    subprocess.run(["tar", f"-b{blocks}", "-cf", "a.tar", "a.txt"], check=True)
    for path in ("a.tar", put("a.tar.gz", Path("a.tar").read_bytes())):
        assert b"1 records" in run("riomaster", "info", path) and len(cat(path)) == 1


@pytest.mark.parametrize(
    ("names", "words"),
    [
        ("a.jpg b.jpg a.cls b.cls", "--sort=name"),
        ("a.cls a.jpg b.cls link.jpg", "--hard-dereference"),
        ("a.cls a.jpg b.cls b.jpg a.cls a.jpg", None),
    ],
)
def test_samples_that_would_lose_a_field_make_a_bad_file(start_master, names, words):
    link = tarfile.TarInfo("b.jpg")
    link.type, link.linkname = tarfile.LNKTYPE, "a.jpg"
    for shard in ("data/0.tar", "data/1.tar.gz"):
        put(shard, tar(link if name == "link.jpg" else (name, b"1") for name in names.split()))
    flags = ("--training_dataset=data", "--index_cache=cache")
    for _ in ("scanned", "cached"):
        if words:
            assert refusal("master", "--port=0", *flags).count(words) == 2
        else:
            assert start_master(*flags).ledger()["total"] == 6


def test_archive_without_members_is_an_empty_shard():
    assert cat(put("a.tar", tar([])), put("a.tar.gz", tar([]))) == []


@pytest.mark.parametrize("codec", ["", ".gz"])
def test_field_twice_costs_one_sample(start_master, codec):
    names = ["a.jpg", "b.jpg", "c.jpg", "c.cls", "c.JPG", "d.jpg"]
    path = put("a.tar" + codec, tar((name, b"1") for name in names))
    error = refusal("riomaster", "verify", path)
    assert "offset 2048" in error and 'the sample "c" has the field "jpg" twice' in error
    master = start_master("--training_dataset", path, "--shuffle")
    assert sorted(map(names_in, served(master))) == [["a.jpg"], ["b.jpg"], ["d.jpg"]]
    assert master.call("ListSkipped", pass_=0)["skipped"][0]["records"] == 1


@pytest.mark.parametrize("kind", ["gnu", "pax"])
def test_sparse_member_is_refused(kind):
    with open("a.bin", "wb") as file:
        file.truncate(1 << 20)
    subprocess.run(["tar", "--sparse", f"--format={kind}", "-cf", "a.tar", "a.bin"], check=True)
    assert "without --sparse" in refusal("riomaster", "info", "a.tar")


@pytest.mark.parametrize("kind", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
@pytest.mark.parametrize("name", ["a.bin", "no_dot"])
def test_member_that_claims_too_much_is_refused_before_it_is_decoded(kind, name):
    member = tarfile.TarInfo(name)
    member.size = 1 << 40
    Path("a.tar.zst").write_bytes(zstd(member.tobuf(kind)) + zstd(bytes(1 << 20)) * 1000)
    for verb in ("info", "verify"):
        assert "limit of 512 MiB" in refusal("riomaster", verb, "a.tar.zst")
