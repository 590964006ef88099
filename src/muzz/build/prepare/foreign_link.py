"""Checks a program that a driver other than muzz-cc has linked, as with `LD=gcc`.

Its bitcode is all there, since the objects carry that. But only muzz-cc's own link keeps the
machine code that has no bitcode, such as assembly and prebuilt static libraries.
"""

import os
import re
from pathlib import Path

from muzz.build.binary import records
from muzz.build.binary.images import Images
from muzz.build.prepare.merge import Image
from muzz.build.tools import ToolError, run
from muzz.errors import MuzzError
from muzz.llvm.editing import EditableModule
from muzz.llvm.kinds import Linkage
from muzz.llvm.toolchain import Toolchain

# LLVM, the linker and muzz's runtime supply these.
_SUPPLIED = re.compile(r"llvm\.|__(start|stop|[atl]san|sanitizer)_|Annotate|LLVMFuzzer|\x01")
_MISSING = re.compile(r"required symbol `([^']+)' not defined")
_MOST_NAMED = 3


def check_link(toolchain: Toolchain, found: Images, images: list[Image], scratch: Path) -> None:
    """Refuses a program whose variants could not be linked, before any slow work is done."""
    foreign = next((image for image in images if not image.links), None)
    if foreign is None:
        return
    needed = _undefined(toolchain, images)
    options = scratch / "required"
    options.write_bytes(os.fsencode("".join(f"--require-defined={name}\n" for name in needed)))
    command = (str(toolchain.clangxx), "-x", "c", "-", "-x", "none", "-o", str(scratch / "trial"))
    libraries = (*(str(library.path) for library in found.foreign), "-pthread", "-lm", "-ldl")
    try:
        run(*command, f"-Wl,--no-demangle,@{options}", *libraries, stdin=b"int main(void) {}")
    except ToolError as error:
        # An image that muzz-cc did link has brought its own machine code along.
        kept = b"".join(
            record.payload for image in images for record in image.of_kind(records.OBJECT)
        )
        lost = [n for n in _MISSING.findall(error.printed) if os.fsencode(n) not in kept]
        if lost:
            raise MuzzError(
                f"{foreign.path} was not linked by muzz-cc, and so lacks what muzz needs of the "
                f"code that defines {', '.join(sorted(lost)[:_MOST_NAMED])}. Link it again with "
                "LD=muzz-cc, or LD=muzz-c++ for C++, beside CC=muzz-cc CXX=muzz-c++."
            ) from error


def _undefined(toolchain: Toolchain, images: list[Image]) -> list[str]:
    """The symbols that the bitcode uses, and that none of it defines."""
    used, defined = set[str](), set[str]()
    for unit in (unit for image in images for unit in image.units):
        with EditableModule(toolchain.libllvm, bytes(unit.payload)) as module:
            defined.update(re.findall(r"[\w.$]+", module.assembly()))
            for symbol in module.symbols():
                if not module.is_declaration(symbol):
                    defined.add(module.name(symbol))
                elif module.linkage(symbol) == Linkage.EXTERNAL:
                    used.add(module.name(symbol))
    return sorted(name for name in used - defined if not _SUPPLIED.match(name))
