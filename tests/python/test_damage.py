"""Nothing is left out or garbled unless the user allows it."""

import os
import shutil
import zlib
from pathlib import Path

import pytest
import riomaster
from harness import GOLDEN, damage_chunk, refusal, run
from riomaster import DataError, Loader
from shards import jsonl, lines_of, put

ALL = list(range(1000))


def read(loader, seen=None):
    seen = [] if seen is None else seen
    for batch in loader:
        seen += batch
    return seen


def resumed(state, files):
    (loader := Loader(files=files)).load_state_dict(state)
    return loader


def torch_loader(**options):
    torch = pytest.importorskip("riomaster.torch")
    return torch.DataLoader(collate_fn=list, num_workers=1, **options)


@pytest.mark.parametrize("make", [Loader, torch_loader])
@pytest.mark.parametrize("source", ["files", "shuffled", "master"])
def test_a_loader_stops_at_damage_and_resumes_with_a_higher_limit(serve, data, make, source):
    damage_chunk("data/1.rio", 3), damage_chunk("data/2.rio", 7)
    options = {"files": data, "shuffle": source == "shuffled"}
    options = {"url": serve().url} if source == "master" else options
    seen, state = [], None
    for limit in (0, 10, 19, "1.9%", "2%"):
        with make(batch_size=25, max_skipped=limit, **options) as loader:
            if state:
                loader.load_state_dict(state)
            if limit == "2%":
                read(loader, seen)
                break
            with pytest.raises(DataError, match=r"\.rio: offset \d+.* max_skipped allows"):
                read(loader, seen)
            state = loader.state_dict()
    assert sorted(map(int, seen)) == ALL[:280] + ALL[290:570] + ALL[580:]


def test_the_limit_counts_each_pass_anew_and_may_be_the_masters(serve):
    damage_chunk("data/1.rio", 3)
    loader = Loader(serve("--max_skipped=10").url, 100)
    assert [len(read(loader)) for _ in range(3)] == [990] * 3
    with pytest.raises(DataError, match="max_skipped"):
        read(Loader(serve("--max_skipped=9").url, 100))


@pytest.mark.parametrize("limit", [-1, "many", "101%", 0.5, True])
def test_a_limit_that_is_none_is_named(data, limit):
    with pytest.raises((riomaster.InvalidArgument, TypeError), match="max_skipped"):
        Loader(files=data, max_skipped=limit)


@pytest.mark.parametrize("codec", ["", ".gz", ".zst"])
def test_json_lines_that_end_inside_a_line_are_a_bad_file(codec):
    put("data/0.jsonl", jsonl(range(5))[:-1])
    put(f"data/1.jsonl{codec}", jsonl(range(5))[:-4])
    with pytest.raises(DataError, match=r"1\.jsonl.*\n.*skip_bad_files"):
        read(Loader(files="data"))
    assert "1.jsonl" in refusal("riomaster", "verify", "data")
    assert read(Loader(files="data", skip_bad_files=True)) == lines_of(range(5))


def edit_between_the_samples(path):
    """Keeps the size, the time and both ends, and moves a line's end."""
    before, data = os.stat(path), Path(path).read_bytes()
    data = data.replace(b'3000, "text": "xx', b'3000, "text": "')
    Path(path).write_bytes(data.replace(b'3050, "text": "', b'3050, "text": "yy'))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("format", ["jsonl", "lines"])
@pytest.mark.parametrize("source", ["index", "master"])
def test_an_edited_file_gives_no_record_that_was_not_indexed(start_master, format, source):
    put("a.jsonl", jsonl(range(9000), 10))
    flags = (f"--format={format}", "--chunk_bytes=1000")
    run("riomaster", "index", "a.jsonl", "--output=a.index", *flags)
    options = {"files": "a.index"}
    if source == "master":
        options = {"url": start_master("--training_dataset=a.jsonl", *flags).url}
    edit_between_the_samples("a.jsonl")
    seen = []
    with pytest.raises(DataError, match=r"a\.jsonl: offset \d+.*edited"):
        read(Loader(**options), seen)
    assert 2900 < len(seen) <= 3000 and seen == lines_of(range(len(seen)), 10)


def test_a_state_does_not_resume_on_other_content():
    put("a.jsonl", jsonl(range(9000), 10))
    state = Loader(files="a.jsonl").state_dict()
    edit_between_the_samples("a.jsonl")
    os.utime("a.jsonl")
    with pytest.raises(riomaster.Error, match="contents"):
        read(resumed(state, "a.jsonl"))


def test_golden_index_and_state_with_checksums():
    shutil.copytree(GOLDEN / "checksums-v1", "here")
    state = {"checkpoint": Path("here/state.txt").read_text().strip()}
    for files in ("here/all.index", "here/*.jsonl*"):
        assert read(resumed(state, files)) == lines_of(range(5, 610), 10)
    data = Path("here/a.jsonl").read_bytes()
    Path("here/a.jsonl").write_bytes(data.replace(b'"n": 300,', b'"n": 301,'))
    with pytest.raises(DataError, match="edited"):
        read(Loader(files="here/all.index"))
    assert "a.jsonl: it is not as it was" in refusal("riomaster", "cat", "here/all.index")
    with pytest.raises(riomaster.Error, match="the checksums"):
        read(resumed(state, "here/*.jsonl*"))


def test_an_index_that_claims_more_records_than_fit_is_refused():
    shutil.copytree(GOLDEN / "checksums-v1", "here")
    six_hundred, two_to_the_38 = b"\xd8\x04", b"\x80" * 5 + b"\x08"
    body = Path("here/all.index").read_bytes()[:-4].replace(six_hundred, two_to_the_38)
    Path("here/all.index").write_bytes(body + zlib.crc32(body).to_bytes(4, "little"))
    with pytest.raises(DataError, match=r"all\.index.*a\.jsonl"):
        read(Loader(files="here/all.index", shuffle=True))


@pytest.mark.parametrize("name", ["x.parquet", "x.jsonl", "x.tar.gz", "x.TFRecord", "x.npy"])
def test_a_writer_does_not_write_under_another_formats_name(name):
    with pytest.raises(riomaster.InvalidArgument, match=r"\.rio"):
        riomaster.Writer(name)
    assert name in refusal("riomaster", "pack", name, stdin=b"a\n") and not os.listdir()
