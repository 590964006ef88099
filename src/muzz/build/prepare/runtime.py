"""Compiles the runtime, once for each clang and kind of variant."""

from pathlib import Path

from muzz.build import store
from muzz.build.tools import in_parallel, run
from muzz.cache import cache_directory
from muzz.llvm.toolchain import Toolchain

_FLAGS = (
    *("-O2", "-g", "-gdwarf-4", "-fPIE", "-std=gnu11", "-D_GNU_SOURCE", "-U_FORTIFY_SOURCE"),
    *("-fno-stack-protector", "-fno-omit-frame-pointer", "-fno-builtin", "-mfsgsbase"),
)
# The linker marks where these begin and end, by which the runtime tells its own variables from the
# program's.
_OWN_SECTIONS = ("--rename-section=.data=muzz_data", "--rename-section=.bss=muzz_bss")


def runtime_object(toolchain: Toolchain, macro: str) -> Path:
    """The runtime as one object, optimised as a whole so that calls inline across its files."""
    parent = cache_directory() / "runtimes"
    folder = parent / f"{store.runtime_digest()}-{toolchain.version}-{macro}"
    with store.making(folder) as new:
        if new:
            _compile(toolchain, macro, new)
            store.forget_unused(parent)
    store.mark_used(folder)
    return folder / "runtime.o"


def _compile(toolchain: Toolchain, macro: str, folder: Path) -> None:
    def to_bitcode(source: Path) -> Path:
        output = folder / ("-".join(source.relative_to(store.RUNTIME).parts) + ".bc")
        flags = (*_FLAGS, f"-D{macro}", "-I", store.RUNTIME, "-Xclang", "-disable-llvm-passes")
        run(toolchain.clang, *flags, "-emit-llvm", "-c", source, "-o", output)
        return output

    parts = in_parallel(to_bitcode, sorted(store.RUNTIME.rglob("*.c")))
    whole = run(toolchain.tool("llvm-link"), *parts)
    output = folder / "runtime.o"
    flags = ("-O2", "-fPIE", "-fno-builtin")
    run(toolchain.clang, *flags, "-c", "-x", "ir", "-", "-o", output, stdin=whole)
    # The program may use the same names for things of its own.
    run(toolchain.tool("llvm-objcopy"), "--localize-hidden", *_OWN_SECTIONS, output)
    for part in parts:
        part.unlink()
