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


def jpeg2000() -> list[bytes]:
    """Gradients that OpenJPEG encoded, with two resolutions and four code blocks a component."""
    grey_16_by_16 = (
        "ff4fff5100290000000000100000001000000000000000000000001000000010000000000000000000010701"
        "01ff52000c00000001000101010001ff5c00074040484850ff64000500012dff90000a00000000006a0001ff"
        "93df1a1011507239c995e38c4545dd1028bd68ff05f04c7b3e4c2f144f73c3c89594ff17d3cf8c9cf80d8f8c"
        "80391bc6de6fd193eb6a85840d9d74434710ede8391bc50a5aca18dc85ec90642b33e0e4636cc731cc7e9ed9"
        "3168c858f2ffd9"
    )
    colour_8_by_8 = (
        "ff4fff51002f0000000000080000000800000000000000000000000800000008000000000000000000030701"
        "01070101070101ff52000c00000001000100000000ff5c000b42482457d357d35762ff64000500012dff9000"
        "0a0000000000520001ff93cfc04411603f533a81e7ef48d9fc0b291b9a269fcfc0401183cb07968c3afb1a6c"
        "0070ccdb798380c0f9c5002218093c235a4eec439fa07ce240037df83b963c162e5b80ffd9"
    )
    return [bytes.fromhex(grey_16_by_16), bytes.fromhex(colour_8_by_8)]


def proteins() -> list[bytes]:
    """Families of sequences that each lack another part of one ancestor."""
    ancestor = bytes(random.Random(0).choices(range(ord("A"), ord("U")), k=40))
    return [
        b"\n".join(ancestor[: 5 * cut] + ancestor[5 * cut + 3 :] for cut in range(members))
        for members in (4, 6)
    ]


def lmdb() -> list[bytes]:
    put, delete, get, scan, next_key = range(5)
    return [
        bytes([put, put + next_key, get + next_key, scan]),
        bytes([put, scan, put + 60 * next_key, get, delete, put + next_key]),
    ]


def samples() -> list[bytes]:
    return [bytes([0, 0]) + text(16), bytes([3, 8]) + text(64)]


def _bgzf_block(data: bytes) -> bytes:
    """A gzip member whose extra field holds its own size, as the SAM specification defines."""
    deflated = zlib.compress(data, wbits=-15)
    header = b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0"
    trailer = struct.pack("<II", zlib.crc32(data), len(data))
    size = len(header) + 2 + len(deflated) + len(trailer)
    return header + struct.pack("<H", size - 1) + deflated + trailer
