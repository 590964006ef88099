"""Removes code that nothing can reach. Harnesses often use a small part of a large library."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from muzz.build.binary import elf, records
from muzz.build.binary.dynamic import exports
from muzz.build.binary.images import Images
from muzz.build.prepare.merge import Image
from muzz.build.tools import run
from muzz.instrument.x86_64 import Assembly
from muzz.llvm.editing import EditableModule
from muzz.llvm.kinds import Linkage, Opcode, ValueKind
from muzz.llvm.toolchain import Toolchain

# What the runtime, the sanitizers and the linker look for by name.
_ENTRY_POINTS = ("main", "LLVMFuzzer", "__")
_LOOK_UP_BY_NAME = frozenset(("dlopen", "dlmopen", "dlsym", "dlvsym"))


def foreign_references(toolchain: Toolchain, found: Images, images: list[Image]) -> set[str]:
    """The symbols that code without bitcode expects from others."""
    files = [elf.view(library.path) for library in found.foreign]
    for image in images:
        files += (memoryview(each.payload) for each in image.of_kind(records.OBJECT))
    for archive in _system_archives(toolchain, images):
        files += filter(elf.is_elf, elf.archive_members(archive))
    return {os.fsdecode(name) for file in files for name in elf.undefined_symbols(file, weak=True)}


def prune(module: EditableModule, found: Images, images: list[Image], foreign: set[str]) -> None:
    """Removes what cannot be reached from an entry point, prebuilt code, assembly or `dlsym`.

    `foreign` holds the symbols that prebuilt code refers to.
    """
    if not elf.is_dynamic(elf.view(found.executable)):
        # A static executable exports nothing, so there is no telling which of its functions
        # replace those of the C library.
        return
    kept = foreign | exports(found.executable)
    if _LOOK_UP_BY_NAME & foreign or any(map(module.function, _LOOK_UP_BY_NAME)):
        kept = kept.union(*(exports(library.path) for library in found.own))
    texts = [*_assembly(module), *(flag for image in images for flag in image.listed("flags"))]
    kept.update(word for text in texts for word in re.findall(r"\w+", text))

    def is_removable(name: str) -> bool:
        return name not in kept and not name.startswith(_ENTRY_POINTS)

    removable = {
        module.name(symbol): symbol
        for symbol in module.symbols()
        if module.linkage(symbol) == Linkage.EXTERNAL
        and not module.is_declaration(symbol)
        and is_removable(module.name(symbol))
    }
    # LLVM removes an unused definition only if its linkage allows that, so relax it for one pass.
    for symbol in removable.values():
        module.api.LLVMSetLinkage(symbol, Linkage.LINK_ONCE)
    module.run_passes("globaldce")
    for symbol in module.symbols():
        if module.name(symbol) in removable:
            module.api.LLVMSetLinkage(symbol, Linkage.EXTERNAL)


def _system_archives(toolchain: Toolchain, images: list[Image]) -> Iterator[Path]:
    """The static libraries that a variant's link takes from the system."""

    def look_for(name: str) -> Path:
        return Path(os.fsdecode(run(toolchain.clang, f"-print-file-name={name}").strip()))

    for flag in {flag for image in images for flag in image.listed("flags")}:
        path = Path(flag)
        if flag.startswith("-l:"):
            path = look_for(flag[3:])
        elif flag.startswith("-l") and not look_for(f"lib{flag[2:]}.so").is_absolute():
            path = look_for(f"lib{flag[2:]}.a")
            # The linker looks here too, though the compiler does not.
            path = path if path.is_absolute() else "/usr/local/lib" / path
        if path.is_absolute() and path.is_file() and elf.is_archive(elf.view(path)):
            yield path


def _assembly(module: EditableModule) -> Iterator[str]:
    """All assembly in the module, which may name symbols that LLVM knows no use of."""
    yield module.assembly()
    for function in module.definitions():
        for block in module.blocks(function):
            for each in module.instructions(block):
                if (
                    module.opcode(each) in (Opcode.CALL, Opcode.CALL_BR)
                    and module.kind(module.callee(each)) == ValueKind.INLINE_ASM
                ):
                    yield Assembly(module, each).code.decode(errors="replace")
