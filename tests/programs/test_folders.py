"""Folders as they really are."""

import io
import tarfile
from pathlib import Path

import pytest
from harness import generate, refusal, run
from shards import cat, jsonl, numbered_tar, put, served

PNG = b"\x89PNG\r\n\x1a\n" + bytes(30)
LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n"
NOTES = {
    "README.md": b"# Leaves\n",
    "LICENSE": b"Free.\n",
    "dataset_info.json": b'{\n  "name": "leaves"\n}\n',
    "counts.json": b'{"train": 20}',
    "metadata.jsonl": b'{"file": "a"}\n{"file": "b"}\n',
    "shards.md5": b"00  a\n",
    "docs/preview.png": PNG,
}
SHARDS = {
    "rio": lambda path, first: generate(path, 10, first),
    "jsonl.gz": lambda path, first: put(path, jsonl(range(first, first + 10))),
    "tar": lambda path, first: put(path, numbered_tar(range(first, first + 10))),
    "txt": lambda path, first: put(path, b"".join(b"%d\n" % (first + i) for i in range(10))),
}


def shards(extension, numbers=(0, 1), name="data/part-{}"):
    paths = [f"{name.format(number)}.{extension}" for number in numbers]
    for number, path in zip(numbers, paths, strict=True):
        SHARDS[extension](path, 10 * number)
    return paths


@pytest.mark.parametrize("extension", SHARDS)
def test_notes_are_passed_over_in_one_line(start_master, extension):
    flags = ["--format=lines"] * (extension == "txt")
    records = cat(*flags, *shards(extension))
    for name, text in NOTES.items():
        put("data/" + name, text)
    for _ in range(2):  # The second time from the cache.
        master = start_master("--training_dataset=data", "--index_cache=cache", *flags)
        assert served(master) == records
        (line,) = [line for line in master.startup_log().splitlines() if "README.md" in line]
        assert "passing over" in line and all(name in line for name in NOTES)


def test_note_that_is_named_outright_is_refused():
    shards("rio")
    put("data/README.md", b"# Leaves\n")
    assert "README.md: offset 0" in refusal("master", "--training_dataset=data,data/README.md")
    assert "only notes" in refusal("master", "--training_dataset=data/*.md")


@pytest.mark.parametrize("extension", ["rio", "jsonl.gz", "tar"])
def test_what_could_be_a_damaged_shard_is_never_passed_over(extension):
    shards(extension)
    suspects = {
        f"part-2.{extension}": b"<html>503</html>",
        f"other.{extension}": LFS,
        f"part-3.{extension}.tmp": b"Not found",
        "part-4": bytes(4096),
        "blob": b"\x05\x06\x07" * 100,
    }
    for name, data in suspects.items():
        Path("data", name).write_bytes(data)
    errors = refusal("master", "--training_dataset=data")
    assert [name for name in suspects if f"data/{name}: " not in errors] == []


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz", "a.parquet", "a.jsonl.gz"])
def test_shard_that_is_cut_to_nothing_is_not_an_empty_one(start_master, name):
    records = cat(*shards("tar"))
    put("data/DONE", b"")
    Path("data", name).touch()
    assert "cut short" in refusal("riomaster", "verify", "data/" + name)
    assert f"{name}: offset 0" in refusal("master", "--training_dataset=data")
    master = start_master("--training_dataset=data", "--skip_bad_files")
    assert master.status()["lost_files"] == 1 and served(master) == records


def test_empty_file_beside_record_files_may_have_any_name(start_master):
    records = cat(*shards("rio"))
    put("data/a.tar", b"")
    assert served(start_master("--training_dataset=data")) == records


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("train-ab", b'ext": "the rest of a line"}\n' + jsonl([1])),
        ("b.json", b'{"n": 1, "text": [1,\n\n' + jsonl([1])),
        ("b.json", b'[{"n": 1}]'),
        ("b.json.gz", bytes(100)),
        ("b.jsonl.gz", b'{"error": "Invalid password."}'),
    ],
)
def test_what_could_be_damaged_json_lines_is_never_passed_over(name, data):
    for shard in ("train-aa", "a.jsonl.gz"):
        put("data/" + shard, jsonl(range(5)))
    Path("data", name).write_bytes(data)
    assert f"data/{name}: " in refusal("master", "--training_dataset=data")


def test_json_lines_may_be_named_like_notes(start_master):
    for number, name in enumerate(["a/citation", "a/license", "b/manifest", "c/manifest"]):
        put(f"{name}.jsonl", jsonl([number]))
    assert served(start_master("--training_dataset=a")) == jsonl([0, 1]).splitlines()
    assert served(start_master("--training_dataset=[bc]/*.jsonl")) == jsonl([2, 3]).splitlines()


@pytest.mark.parametrize(
    ("format", "shard", "stray", "data"),
    [
        ("lines", "a.txt", "books.json", jsonl(range(5))),
        ("lines", "a.txt", "TODO", b"More.\n"),
        ("jsonl", "a.jsonl", "prepare.log", jsonl(range(5))),
        ("jsonl", "a.jsonl", "a.jsonl~", jsonl(range(5))),
        ("tokens:4:uint16", "a.bin", "merges.pkl", bytes(range(100))),
    ],
)
def test_stray_file_is_not_read_as_lines_or_tokens(start_master, format, shard, stray, data):
    flag = f"--format={format}"
    records = cat(flag, put("data/" + shard, b"\1\2\3\n" * 20))
    for note in ("Makefile", "tokenizer.model", "gpt2_tokenizer.bin", "vocab.bpe"):
        put("data/" + note, b"\1\2" * 20)
    assert served(start_master("--training_dataset=data", flag)) == records
    put("data/" + stray, data)
    error = refusal("master", "--training_dataset=data", flag)
    assert stray in error and "give a pattern" in error


def test_servers_error_is_not_read_as_tokens():
    put("data/0.bin", bytes(range(100)))
    put("data/1.bin", b"<html>Not found</html>")
    error = refusal("master", "--training_dataset=data", "--format=tokens:4:uint16")
    assert '1.bin: not a record file: it is text that starts with "<html>' in error


def test_json_lines_named_json_are_data_even_with_one_line(start_master):
    put("data/part-0.json", jsonl(range(5)))
    put("data/part-1.json", jsonl([5]))
    put("data/part-2.jsonl", jsonl([6, 7]))
    put("data/dataset_info.json", b'{"name": "leaves"}')
    put("data/counts.json", b'{"train": 8}')
    put("data/about.json", b'{\n  "train": 8\n}')
    for globs in ("data", "data/*.json,data/*.jsonl"):
        assert served(start_master("--training_dataset", globs)) == jsonl(range(8)).splitlines()


def test_extension_that_a_pattern_asks_for_is_data(start_master):
    put("data/a.md", b"a")
    put("data/b.txt", b"b")
    master = start_master("--training_dataset=data/*.md,data/*.txt", "--format=lines")
    assert served(master) == [b"a", b"b"]


def test_img2dataset_folder_gives_its_tars(start_master):
    records = cat(*shards("tar", name="data/{:05}"))
    for number in range(2):
        put(f"data/{number:05}.parquet", b"PAR1\x15\0")
        put(f"data/{number:05}_stats.json", b'{\n "count": 10\n}')
    assert served(start_master("--training_dataset=data")) == records


def test_stray_file_of_another_kind_leaves_record_files_as_they_were(start_master):
    records = cat(*shards("rio"))
    put("data/source.jsonl", jsonl(range(500)))
    assert "source.jsonl: not a record file" in refusal("master", "--training_dataset=data")
    master = start_master("--training_dataset=data", "--skip_bad_files", "--exit_when_done")
    assert served(master) == records and master.finish()[0] == 0


def test_stray_file_does_not_take_the_place_of_record_files_that_are_all_cut():
    (path,) = shards("rio", [0])
    Path(path).write_bytes(Path(path).read_bytes()[:-1])
    put("data/source.jsonl", jsonl(range(5)))
    assert "cut short" in refusal("master", "--training_dataset=data", "--skip_bad_files")


def test_empty_and_broken_shards_do_not_decide_the_kind(start_master):
    records = cat(*shards("jsonl.gz"))
    put("data/part-2.jsonl.gz", b"")
    put("data/part-3.jsonl", b"")
    Path("data/part-4.jsonl.gz").write_bytes(b"\x1f\x8b\x08")
    master = start_master("--training_dataset=data", "--skip_bad_files", "--exit_when_done")
    assert master.status()["lost_files"] == 1
    assert served(master) == records and master.finish()[0] == 1


def test_two_kinds_are_refused_unless_the_format_picks_one(start_master):
    records = cat(*shards("tar"))
    shards("jsonl.gz", name="data/text-{}")
    flags = ("--training_dataset=data", "--skip_bad_files")
    assert "one kind of record" in refusal("master", *flags)
    assert served(start_master(*flags, "--format=tar")) == records


def test_numeric_range_names_its_members(start_master):
    paths = shards("tar", range(8, 12), "s-{:03}") + shards("tar", range(9, 11), "t{}")
    master = start_master("--training_dataset=s-{008..010}.tar,t{9..10}.tar")
    assert served(master) == cat(*paths[:3], *sorted(paths[4:]))
    error = refusal("master", "--training_dataset=s-{007..012}.tar", "--skip_bad_files")
    assert "lacks 2 of its members: s-007.tar, s-012.tar" in error
    assert "alternatives" in refusal("master", "--training_dataset=s-{0..99999999999}.tar")


def test_pipe_url_is_never_run():
    error = refusal("master", "--training_dataset=pipe:touch ran secret, {0..1}.tar")
    assert "Give the files themselves" in error and "secret" not in error
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("name", "numbers", "missing"),
    [
        ("train-{:05}-of-00004", [0, 2], "train-00001-of-00004.tar, train-00003-of-00004.tar"),
        ("train-{:05}-of-00003", [1, 3], "train-00002-of-00003.tar"),
        ("train-{0}-of-3-abc{0}", [0, 1], "train-2-of-3*"),
        ("shard-{:03}", [0, 1, 3], "shard-002.tar"),
        ("train-{:05}-of-00002", [1, 2], None),
        ("year-{}", [2020, 2022], None),
        ("step-{}", [0, 100, 200], None),
    ],
)
def test_names_that_show_missing_shards(start_master, name, numbers, missing):
    paths, flags = shards("tar", numbers, "data/" + name), ["--training_dataset=data"]
    if missing and "-of-" in name:
        assert f"data/: {missing}. Fetch them" in refusal("master", "--port=0", *flags)
        assert start_master("--training_dataset", paths[0]).ledger()["total"] == 10
        flags.append("--skip_bad_files")
    log = start_master(*flags).startup_log()
    assert f"data/: {missing}\n" in log if missing else "missing" not in log


def test_folder_of_pictures_gets_a_hint_and_can_be_packed(start_master):
    pictures = {
        f"{kind}/é {i}.v2.PNG": PNG + b"%d" % i for kind in ("cat", "ant") for i in range(15)
    }
    for name, data in pictures.items():
        put("pets/" + name, data)
    put("pets/labels.jsonl", jsonl(range(30)))
    errors = refusal("master", "--training_dataset=pets").splitlines()
    assert len(errors) == 2 and "`riomaster pictures FOLDER OUT`" in errors[0]
    assert "riomaster pictures" in refusal("riomaster", "pack", "a.rio", "pets")

    said = run("riomaster", "pictures", "pets/", "shards", "--shard_bytes=400")
    assert b"3 shards, 30 pictures, 2 classes: ant, cat" in said
    assert "not empty" in refusal("riomaster", "pictures", "pets", "shards")
    found, classes = {}, []
    for record in served(start_master("--training_dataset=shards")):
        archive = tarfile.open(fileobj=io.BytesIO(record))  # noqa: SIM115
        sample = {m.name.split(".", 1)[1]: archive.extractfile(m).read() for m in archive}
        path = sample["path.txt"].decode()
        found[path] = sample["png"]
        assert sample["class.txt"] == path[:3].encode() == [b"ant", b"cat"][int(sample["cls"])]
        classes.append(sample["cls"])
    assert found == pictures and classes != sorted(classes)
