"""Starting inputs. Each is valid and starts threads, and every fuzzer gets the same ones."""

import gzip
import random
import struct
import zlib

WORDS = b"thread lock wait signal queue block 2027 buffer stream 4096 worker join".split()


def text(size: int) -> bytes:
    """Compressible bytes, always the same for one size."""
    return b" ".join(random.Random(size).choices(WORDS, k=size))[:size]


def small() -> list[bytes]:
    return [text(24), text(60)]


def blosc_context() -> list[bytes]:
    return [bytes([5, 1, 2, 0]) + text(512), bytes([9, 2, 3, 1]) + text(384)]


def blosc_global() -> list[bytes]:
    return [bytes([5]) + text(512)]


def bgzf() -> list[bytes]:
    end = _bgzf_block(b"")
    return [_bgzf_block(text(40)) + end, _bgzf_block(text(200)) + _bgzf_block(text(90)) + end]


def bgzf_records() -> list[bytes]:
    return [bytes([0]) + text(16)]


def thread_pool() -> list[bytes]:
    return [bytes([0, 2])]


def xz() -> list[bytes]:
    return [text(100), text(200)]


def zstd() -> list[bytes]:
    return [bytes([0]) + text(2500), bytes([4]) + text(3500)]


def fasta() -> list[bytes]:
    """Two reads that overlap."""
    genome = bytes(random.Random(0).choices(b"ACGT", k=450))
    return [b">left\n%s\n>right\n%s\n" % (genome[:350], genome[100:])]


def leveldb() -> list[bytes]:
    put, delete, get, compact, next_key = range(5)
    return [
        bytes([put, put + next_key, compact, get]),
        bytes([put, compact, delete, put + next_key, compact, get]),
    ]


def gzip_chunks() -> list[bytes]:
    """Several members, in all more than four of the 8 KiB chunks that threads take."""
    noise = random.Random(0).randbytes(41 * 1024 // 6)
    return [gzip.compress(noise.hex().encode(), mtime=0) * 5]


def pixels() -> list[bytes]:
    return [random.Random(size).randbytes(size) for size in (64, 256)]


def _bgzf_block(data: bytes) -> bytes:
    """A gzip member whose extra field holds its own size, as the SAM specification defines."""
    deflated = zlib.compress(data, wbits=-15)
    header = b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0"
    trailer = struct.pack("<II", zlib.crc32(data), len(data))
    size = len(header) + 2 + len(deflated) + len(trailer)
    return header + struct.pack("<H", size - 1) + deflated + trailer
