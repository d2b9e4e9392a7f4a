"""Builds record files from the descriptions in docs/formats.md, with none of the product's code."""

import gzip
import struct
import zlib
from functools import partial

CHUNK_MAGIC = b"\x04\x03\x02\x01"
MXNET_MAGIC = b"\x0a\x23\xd7\xce"


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc ^ 0xFFFFFFFF


def masked(data):
    crc = crc32c(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def pieces(sequence, size):
    return [sequence[i : i + size] for i in range(0, len(sequence), size)]


def length_prefixed(records):
    return b"".join(struct.pack("<I", len(record)) + record for record in records)


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def snappy(data):
    """A raw block of literals only."""
    return varint(len(data)) + b"".join(bytes([len(p) - 1 << 2]) + p for p in pieces(data, 60))


def gzipped(data):
    return gzip.compress(data, mtime=0)


def framed_snappy(data):
    frames = [(0xFF, b"sNaPpY"), (0x80, b"padding")]
    for i, piece in enumerate(pieces(data, 100)):
        frames.append(
            (i % 2, struct.pack("<I", masked(piece)) + (piece if i % 2 else snappy(piece)))
        )
    return b"".join(struct.pack("<I", len(body) << 8 | kind) + body for kind, body in frames)


def fluid_snappy(data):
    out = b"snappy\0"
    for i, piece in enumerate(pieces(data, 100)):
        stored = piece if i % 2 else snappy(piece)
        out += struct.pack(">BHI", 1 - i % 2, len(stored), masked(piece)) + stored
    return out


def chunked(header, compress, records):
    out = b""
    for chunk in pieces(records, 3):
        body = compress(length_prefixed(chunk))
        out += CHUNK_MAGIC + struct.pack("<4I", *header(body, len(chunk))) + body
    return out


def paddle(code, compress):
    return partial(chunked, lambda body, n: (zlib.crc32(body), code, len(body), n), compress)


def fluid(code, compress):
    return partial(chunked, lambda body, n: (n, zlib.crc32(body), code, len(body)), compress)


def pyrecordio(code, compress):
    return partial(chunked, lambda body, n: (n, crc32c(body), code, len(body)), compress)


def split_at_magic(record):
    parts = [b""]
    for word in pieces(record, 4):
        if word == MXNET_MAGIC:
            parts.append(b"")
        else:
            parts[-1] += word
    return parts


def mxnet(records, split=split_at_magic):
    out = bytearray()
    for parts in map(split, records):
        flags = [0] if len(parts) == 1 else [1] + [2] * (len(parts) - 2) + [3]
        for flag, part in zip(flags, parts, strict=True):
            out += (
                MXNET_MAGIC
                + struct.pack("<I", flag << 29 | len(part))
                + part
                + bytes(-len(part) % 4)
            )
    return bytes(out)


def tfrecord_header(size):
    length = struct.pack("<Q", size)
    return length + struct.pack("<I", masked(length))


def tfrecord(records):
    return b"".join(tfrecord_header(len(r)) + r + struct.pack("<I", masked(r)) for r in records)


WRITERS = {
    "paddle_none": paddle(0, bytes),
    "paddle_snappy": paddle(1, framed_snappy),
    "paddle_gzip": paddle(2, gzipped),
    "fluid_none": fluid(0, bytes),
    "fluid_snappy": fluid(1, fluid_snappy),
    "pyrecordio_none": pyrecordio(1, bytes),
    "pyrecordio_snappy": pyrecordio(2, snappy),
    "pyrecordio_gzip": pyrecordio(3, gzipped),
    "mxnet_dmlc": mxnet,
    "mxnet_sagemaker": partial(mxnet, split=lambda record: pieces(record, 13) or [b""]),
    "tfrecord_plain": tfrecord,
    "tfrecord_gzip": lambda records: b"".join(gzipped(tfrecord(p)) for p in pieces(records, 4)),
    "tfrecord_zlib": lambda records: zlib.compress(tfrecord(records)),
}
