"""Writes JSON Lines and tar files with the formats' own writers."""

import gzip
import io
import struct
import subprocess
import tarfile
from pathlib import Path

from harness import run


def zstd(data, *flags):
    return subprocess.run(
        ["zstd", "-q", *flags], input=data, capture_output=True, check=True
    ).stdout


CODECS = {"": lambda data: data, ".gz": gzip.compress, ".zst": zstd}


def put(path, data):
    """Compresses `data` as the name says."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(CODECS.get(path.suffix, CODECS[""])(data))
    return path


def lines_of(numbers, padding=0):
    return [b'{"n": %d, "text": "%s"}' % (number, b"x" * padding) for number in numbers]


def jsonl(numbers, padding=0):
    return b"".join(line + b"\n" for line in lines_of(numbers, padding))


def tar(members, format=tarfile.PAX_FORMAT):
    """`members` are pairs of a name and bytes, or TarInfos without data."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=format) as archive:
        for member in members:
            if isinstance(member, tarfile.TarInfo):
                archive.addfile(member)
                continue
            info = tarfile.TarInfo(member[0])
            info.size = len(member[1])
            archive.addfile(info, io.BytesIO(member[1]))
    return out.getvalue()


def numbered_tar(numbers, padding=0):
    return tar(
        member
        for number in numbers
        for member in [(f"{number}.cls", b"%d" % number), (f"{number}.jpg", b"x" * padding)]
    )


def unframe(output):
    """The records of --output length_prefixed."""
    records, at = [], 0
    while at < len(output):
        (size,) = struct.unpack_from("<I", output, at)
        records.append(output[at + 4 : at + 4 + size])
        at += 4 + size
    return records


def cat(*arguments):
    return unframe(run("riomaster", "cat", "--output=length_prefixed", *arguments))


def served(master):
    return unframe(run("riomaster", "read", "--master", master.url, "--output=length_prefixed"))
