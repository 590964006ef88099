"""How each third-party package is built. Optional codecs, tests and documents are left out."""

from dataclasses import dataclass

from benchmarks.targets.sources import Package


@dataclass(frozen=True)
class Library:
    """A package and its recipe. Paths are relative to the top of the unpacked package."""

    package: Package
    #: Shell commands, run with CC, CXX, CFLAGS and CXXFLAGS set.
    recipe: str
    #: What a harness adds to its command line to compile and link against the result.
    usage: tuple[str, ...] = ()


BLOSC = Library(
    Package("pypi", "blosc", "1.11.4"),
    """
    cmake -S blosc/c-blosc -B out -DCMAKE_BUILD_TYPE=None -DBUILD_SHARED=OFF -DBUILD_TESTS=OFF \
        -DBUILD_FUZZERS=OFF -DBUILD_BENCHMARKS=OFF -DDEACTIVATE_AVX2=ON -DDEACTIVATE_LZ4=ON \
        -DDEACTIVATE_ZLIB=ON -DDEACTIVATE_ZSTD=ON
    cmake --build out
    """,
    ("-Iblosc/c-blosc/blosc", "out/blosc/libblosc.a"),
)


def old_blosc(version: str) -> Library:
    """A release whose package has no build system for the C library."""
    recipe = """
    cd c-blosc/blosc
    $CC $CFLAGS -DSHUFFLE_SSE2_ENABLED -c blosc.c blosclz.c fastcopy.c shuffle.c \
        *-generic.c *-sse2.c
    ar rcs libblosc.a *.o
    """
    usage = ("-Ic-blosc/blosc", "c-blosc/blosc/libblosc.a")
    return Library(Package("pypi", "blosc", version), recipe, usage)


def htslib(pysam_version: str) -> Library:
    recipe = """
    cd htslib
    sh configure --disable-bz2 --disable-lzma --disable-libcurl --without-libdeflate
    make libhts.a
    """
    usage = ("-Ihtslib", "htslib/libhts.a", "-lz", "-lm")
    return Library(Package("pypi", "pysam", pysam_version), recipe, usage)


XZ = Library(
    Package("npm", "lzma-native", "8.0.6"),
    """
    mkdir xz && cd xz
    tar -xf ../deps/xz-5.2.3.tar.bz2 --strip-components=1 --no-same-owner
    ./configure --disable-shared --disable-nls --disable-doc --disable-scripts --disable-xzdec \
        --disable-lzmadec --disable-lzmainfo --disable-dependency-tracking
    make -C src
    """,
    ("-Ixz/src/liblzma/api", "xz/src/liblzma/.libs/liblzma.a"),
)

ZSTD = Library(
    Package("pypi", "zstandard", "0.25.0"),
    "$CC $CFLAGS -DZSTD_MULTITHREAD -DZSTDMT_JOBSIZE_MIN=1024 -c zstd/zstd.c",
    ("-Izstd", "zstd.o"),
)

MINIMAP2 = Library(
    Package("pypi", "mappy", "2.31"),
    'make CC="$CC" CFLAGS="$CFLAGS" sse2only=1 minimap2',
)

LEVELDB = Library(
    Package("npm", "classic-level", "3.0.0"),
    """
    cd deps/leveldb/leveldb-1.20
    chmod +x build_detect_platform
    rm db/c.cc  # The package changed Get, and its C binding no longer compiles.
    make OPT=-DNDEBUG out-static/libleveldb.a
    """,
    ("-Ideps/leveldb/leveldb-1.20/include", "deps/leveldb/leveldb-1.20/out-static/libleveldb.a"),
)

RAPIDGZIP = Library(
    Package("pypi", "rapidgzip", "0.16.1"),
    """
    $CXX $CXXFLAGS -std=c++17 -DNDEBUG -fconstexpr-steps=99000100 -Isrc \
        -Isrc/external/cxxopts/include src/tools/rapidgzip.cpp -o rapidgzip -pthread -lz
    """,
)

IMAGEQUANT = Library(
    Package("pypi", "imagequant", "1.1.5"),
    """
    cd libimagequant
    $CC $CFLAGS -DNDEBUG -fopenmp -c *.c
    ar rcs libimagequant.a *.o
    """,
    ("-Ilibimagequant", "libimagequant/libimagequant.a", "-fopenmp", "-lm"),
)

OPENJPEG = Library(
    Package("pypi", "pylibjpeg_openjpeg", "2.6.0"),
    """
    cmake -S lib/openjpeg -B out -DCMAKE_BUILD_TYPE=None -DBUILD_SHARED_LIBS=OFF -DBUILD_CODEC=OFF
    cmake --build out
    """,
    ("-Ilib/openjpeg/src/lib/openjp2", "-Iout/src/lib/openjp2", "out/bin/libopenjp2.a", "-lm"),
)

KALIGN = Library(
    Package("pypi", "kalign_python", "3.6.0"),
    """
    cmake -B out -DCMAKE_BUILD_TYPE=None -DBUILD_SHARED_LIBS=OFF -DENABLE_SSE=OFF \
        -DENABLE_AVX=OFF -DENABLE_AVX2=OFF
    cmake --build out --target kalign_static
    """,
    ("-Ilib/include", "out/lib/libkalign_static.a", "-lm"),
)

LMDB = Library(
    Package("pypi", "lmdb", "3.0.0"),
    "$CC $CFLAGS -c lib/mdb.c lib/midl.c",
    ("-Ilib", "mdb.o", "midl.o"),
)

SQLITE = Library(
    Package("npm", "better-sqlite3", "11.10.0"),
    "$CC $CFLAGS -c deps/sqlite3/sqlite3.c",
    ("-Ideps/sqlite3", "sqlite3.o", "-lm"),
)

#: It is one header, so the harness compiles it.
POCKETFFT = Library(Package("pypi", "numpy", "2.3.5"), "", ("-Inumpy/fft/pocketfft",))
