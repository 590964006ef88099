"""The real programs that are measured."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.targets import libraries, seeds
from benchmarks.targets.libraries import Library, htslib, old_blosc
from benchmarks.targets.sources import workspace

HARNESSES = Path(__file__).parents[1] / "harnesses"


@dataclass(frozen=True)
class Target:
    """One of our harnesses on a library, or a program that the library's recipe builds."""

    name: str
    library: Library | None
    seeds: Callable[[], list[bytes]]
    #: The harness's file, then flags for it.
    harness: tuple[str, ...] = ()
    #: The program's path in the package, then its arguments.
    program: tuple[str, ...] = ()
    #: Its threads outlive a run and wait by spinning, so all of an in-process peer's runs count.
    keeps_threads: bool = False

    def seed_folder(self) -> Path:
        folder = workspace("seeds", self.name)
        for number, seed in enumerate(self.seeds()):
            (folder / f"seed-{number}").write_bytes(seed)
        return folder


SMALL = Target("small", None, seeds.small, ("small.c",))

#: Each package's newest release when its target was written; numpy's is one for Python 3.11.
REAL = [
    Target("blosc", libraries.BLOSC, seeds.blosc_context, ("blosc_context.c",)),
    Target("htslib", htslib("0.24.1"), seeds.bgzf, ("bgzf_read.c",)),
    Target("xz", libraries.XZ, seeds.xz, ("xz_encode.c",)),
    Target("zstd", libraries.ZSTD, seeds.zstd, ("zstd_compress.c",)),
    Target("minimap2", libraries.MINIMAP2, seeds.fasta, program=("minimap2", "-t2", "@@", "@@")),
    Target("leveldb", libraries.LEVELDB, seeds.leveldb, ("leveldb_operations.cpp",)),
    Target(
        "rapidgzip",
        libraries.RAPIDGZIP,
        seeds.gzip_chunks,
        program=("rapidgzip", "-d", "-c", "-P2", "--chunk-size", "8", "@@"),
    ),
    Target(
        "imagequant",
        libraries.IMAGEQUANT,
        seeds.pixels,
        ("imagequant_remap.c",),
        keeps_threads=True,
    ),
    Target("openjpeg", libraries.OPENJPEG, seeds.jpeg2000, ("openjpeg_decode.c",)),
    Target("kalign", libraries.KALIGN, seeds.proteins, ("kalign_align.c",)),
    Target("lmdb", libraries.LMDB, seeds.lmdb, ("lmdb_transactions.c",)),
    Target("pocketfft", libraries.POCKETFFT, seeds.samples, ("pocketfft_round_trip.cpp",)),
]

XZ_PROGRAM = Target(
    "xz-program",
    libraries.XZ,
    seeds.xz,
    program=("xz/src/xz/xz", "-c", "-T2", "--block-size=64", "--lzma2=preset=0,dict=4KiB", "@@"),
)


def _releases(
    name: str,
    library: Callable[[str], Library],
    versions: tuple[str, str],
    inputs: Callable[[], list[bytes]],
    *harness: str,
) -> list[Target]:
    return [Target(f"{name}-{version}", library(version), inputs, harness) for version in versions]


_BLOSC, _PYSAM = ("1.7.0", "1.8.1"), ("0.15.4", "0.16.0.1")

#: Releases with a known bug, each followed by the release that fixed it.
HISTORIC = [
    *_releases("blosc", old_blosc, _BLOSC, seeds.blosc_context, "blosc_context.c"),
    *_releases("blosc-global", old_blosc, _BLOSC, seeds.blosc_global, "blosc_global.c"),
    *_releases("bgzf-write", htslib, _PYSAM, seeds.bgzf_records, "bgzf_write.c"),
    *_releases("bgzf-inject", htslib, _PYSAM, seeds.bgzf_records, "bgzf_write.c", "-DNEVER_FULL"),
    *_releases("bgzf-cache", htslib, _PYSAM, seeds.bgzf, "bgzf_read.c", "-DSET_CACHE"),
    *_releases("bgzf-rewind", htslib, _PYSAM, seeds.bgzf, "bgzf_read.c", "-DREWIND"),
    *_releases("hts-pool", htslib, ("0.17.0", "0.18.0"), seeds.thread_pool, "hts_thread_pool.c"),
]

TARGETS = {target.name: target for target in (SMALL, *REAL, XZ_PROGRAM, *HISTORIC)}
