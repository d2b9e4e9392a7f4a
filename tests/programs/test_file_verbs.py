import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from formats import length_prefixed
from harness import command, damage_chunk, generate, numbers, refusal, run, wait_for


@pytest.mark.parametrize("text", [b"a\n\nb c\n", b"a\n\nb c", b"\xef\xbb\xbfa\r\n\r\nb c\r\n"])
def test_lines_pack_alike_however_they_were_saved(text):
    run("riomaster", "pack", "out.rio", stdin=text)
    assert run("riomaster", "cat", "out.rio") == b"a\n\nb c\n"


def test_utf16_lines_are_refused():
    assert "UTF-16" in refusal("riomaster", "pack", "out.rio", stdin="a\n".encode("utf-16"))


@pytest.mark.parametrize("compressor", ["none", "snappy", "gzip"])
def test_length_prefixed_round_trip(compressor):
    content = length_prefixed([b"", b"\0\n\r", os.urandom(200000), b""])
    run(
        "riomaster",
        "pack",
        "o",
        "--input=length_prefixed",
        "--compressor",
        compressor,
        stdin=content,
    )
    assert run("riomaster", "cat", "--output=length_prefixed", "o") == content


def test_whole_files_become_one_record_each():
    Path("a").write_bytes(b"x\r\ny")
    Path("b").write_bytes(b"")
    run("riomaster", "pack", "o", "--input=files", "a", "b")
    assert run("riomaster", "cat", "--output=length_prefixed", "o") == length_prefixed(
        [b"x\r\ny", b""]
    )


def test_failed_pack_keeps_the_old_file_and_leaves_no_other():
    generate("out.rio", 3)
    cut = length_prefixed([b"abc", b"def"])[:-1]
    assert "offset 7" in refusal(
        "riomaster", "pack", "out.rio", "--input=length_prefixed", stdin=cut
    )
    assert os.listdir() == ["out.rio"]
    assert numbers(run("riomaster", "cat", "out.rio")) == [0, 1, 2]


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_interrupted_write_leaves_nothing_under_the_final_name(spawn, how):
    process = spawn(
        command("riomaster", "generate", "out.rio", "--records", 10**12), stderr=subprocess.DEVNULL
    )
    wait_for(os.listdir)
    process.send_signal(how)
    assert process.wait() != 0
    assert [name for name in os.listdir() if how == signal.SIGTERM or name[0] != "."] == []


def test_pack_does_not_replace_an_input():
    Path("notes.txt").write_text("my only copy")
    assert "not replaced" in refusal("riomaster", "pack", "notes.txt", "out.rio")
    assert Path("notes.txt").read_text() == "my only copy"


def test_verify_lists_every_damaged_chunk():
    generate("a.rio", 50)
    assert run("riomaster", "verify", "a.rio") == b"a.rio: ok, 50 records\n"
    offsets = [damage_chunk("a.rio", chunk) for chunk in (1, 3)]
    lines = refusal("riomaster", "verify", "a.rio", "missing.rio").splitlines()
    assert [line.split(": ")[2] for line in lines] == [
        *(f"offset {n}" for n in offsets),
        "cannot open",
    ]


def test_cat_task_names_what_is_wrong_with_its_json(master):
    reply = master.call("GetTask")
    assert 'one element of a reply\'s "tasks"' in refusal(
        "riomaster", "cat", "--task=-", stdin=json.dumps(reply).encode()
    )
    task = json.dumps(reply["tasks"][0] | {"skip": 1}).encode()
    assert "reach past" in refusal("riomaster", "cat", "--task=-", stdin=task)


def test_pack_of_a_glob_of_record_files_replaces_none():
    assert "not replaced" in refusal(
        "riomaster", "pack", generate("1.rio", 5), generate("2.rio", 5)
    )
