"""Arrays of tokens, cut into windows."""

import gzip
import os
import struct
from pathlib import Path

import numpy
import pytest
from harness import refusal, run
from shards import cat, put, served

TOKENS = numpy.arange(1001) * 7 % 120


def windows(tokens, size):
    return [tokens[at : at + size + 1].tobytes() for at in range(0, len(tokens) - size, size)]


def raw(tokens):
    return put("data/a.npy", tokens.tobytes())


def npy(tokens, version=None):
    with open(put("data/a.npy", b""), "wb") as file:
        numpy.lib.format.write_array(file, tokens, version)
    return Path("data/a.npy")


def llmc(tokens):
    magic = 20240520 if tokens.itemsize == 2 else 20240801
    header = struct.pack("<3i", magic, 1, len(tokens)).ljust(1024, b"\0")
    return put("data/a.bin", header + tokens.tobytes())


def megatron(tokens):
    code = {"uint8": 1, "int32": 4, "int64": 5, "uint16": 8}[tokens.dtype.name]
    tables = struct.pack("<2i2q3q", 300, len(tokens) - 300, 0, 300 * tokens.itemsize, 0, 1, 2)
    put("data/a.idx", b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, code, 2, 3) + tables)
    return put("data/a.bin", tokens.tobytes())


@pytest.mark.parametrize(
    ("write", "kind", "given"),
    [
        (raw, "uint16", ":uint16"),
        (raw, "uint32", ":u32"),
        (npy, "int64", ""),
        (npy, "uint8", ":uint8"),
        (lambda tokens: npy(tokens, (2, 0)), "uint16", ""),
        (llmc, "uint16", ""),
        (llmc, "uint32", ""),
        (megatron, "uint16", ""),
        (megatron, "int32", ""),
    ],
)
def test_windows_share_one_token_across_chunks(start_master, write, kind, given):
    path = write(tokens := TOKENS.astype(kind))
    for size in (1, 8, 1000, 1001):
        assert cat(f"--format=tokens:{size}{given}", path) == windows(tokens, size)
    put("data/prepare.py", b"print(1)\n")
    put("data/meta.pkl", b"\x80\x04}.")
    flags = ("--training_dataset=data", f"--format=tokens:16{given}", "--chunk_bytes=100")
    assert served(start_master(*flags)) == windows(tokens, 16)
    assert sorted(served(start_master(*flags, "--shuffle"))) == sorted(windows(tokens, 16))


def test_index_needs_no_scan():
    with open("a.bin", "wb") as file:
        file.truncate(1 << 40)
    info = run("riomaster", "info", "--format=tokens:1024:uint16", "--chunk_bytes=512M", "a.bin")
    assert b"tokens (1024:uint16), 2048 chunks, %d records" % (2**29 - 1) in info


@pytest.mark.parametrize("write", [raw, npy, llmc, megatron])
def test_cut_file_is_refused(write):
    path = write(TOKENS.astype("uint16"))
    os.truncate(path, path.stat().st_size - (1 if write is raw else 2))
    assert "cut short" in refusal("riomaster", "info", "--format=tokens:8:uint16", path)


@pytest.mark.parametrize(
    ("write", "format", "words"),
    [
        (npy, "", "give the format `tokens:N`"),
        (raw, "tokens:8", "name it, as in tokens:1024:uint16"),
        (raw, "tokens", "expected tokens:N"),
        (raw, "tokens:0:uint16", "N from 1"),
        (raw, "tokens:8:float", 'unknown type of token "float"'),
        (npy, "tokens:8:uint32", "its format is tokens:8:uint16, not tokens:8:uint32"),
        (lambda tokens: npy(tokens.astype("f4")), "tokens:8", "NumPy array of '<f4'"),
        (lambda tokens: npy(tokens.astype(">u2")), "tokens:8", "little-endian"),
        (lambda tokens: npy(tokens.reshape(7, 143).T), "tokens:8", "Fortran order"),
        (lambda tokens: put("a.bin", gzip.compress(tokens.tobytes())), "tokens:8:u8", "unpack"),
    ],
)
def test_what_would_be_misread_is_refused(write, format, words):
    path = write(TOKENS.astype("uint16"))
    assert words in refusal("riomaster", "info", "--format", format, path)


def test_files_of_two_types_are_no_dataset():
    npy(TOKENS.astype("uint16"))
    llmc(TOKENS.astype("uint32"))
    error = refusal("master", "--training_dataset=data", "--format=tokens:8")
    assert "a.bin is tokens:8:uint32" in error and "a.npy is tokens:8:uint16" in error


def test_cache_and_state_tell_one_window_size_from_another(start_master):
    npy(tokens := TOKENS.astype("uint16"))
    flags = ("--training_dataset=data", "--index_cache=cache")
    for size in (8, 9):
        assert served(start_master(*flags, f"--format=tokens:{size}")) == windows(tokens, size)
    # Both give 10 windows.
    start_master(*flags, "--format=tokens:99", "--state_dir=state").kill()
    assert "differs" in refusal("master", *flags, "--format=tokens:100", "--state_dir=state")


def test_each_row_of_an_array_is_a_record(start_master):
    rows = TOKENS.astype("int32").reshape(7, 143)
    path, records = npy(rows), [row.tobytes() for row in rows]
    assert cat("--format=tokens:143", path) == cat("--format=tokens:142", path) == records
    flags = ("--training_dataset=data", "--format=tokens:143", "--chunk_bytes=1000")
    numpy.save("data/b.npy", rows[:1])
    assert served(start_master(*flags)) == records + records[:1]
    numpy.save("long.npy", TOKENS.reshape(1, -1))
    assert cat("--format=tokens:8", "long.npy") == windows(TOKENS, 8)
    assert "Give the format tokens:143" in refusal("riomaster", "cat", "--format=tokens:11", path)


@pytest.mark.parametrize(
    ("files", "tokens", "records"),
    [(4, 128, None), (1, 128, None), (4, 129, 8), (4, 6500, 404), (1, 250, 3), (30, 250, None)],
)
def test_ends_of_files_may_only_be_a_trifle(start_master, files, tokens, records):
    for shard in range(files):
        put(f"data/{shard}.bin", bytes(2 * tokens))
    flags = ("--training_dataset=data", "--format=tokens:64:uint16")
    if records is None:
        assert f"of the {files * tokens} tokens lie at the ends" in refusal(
            "master", "--port=0", *flags
        )
        flags, records = (*flags, "--skip_bad_files"), files * ((tokens - 1) // 64)
    assert start_master(*flags).status()["records"]["total"] == records
