"""Merges an executable and its shared libraries, binding symbols as the loader does."""

from collections import Counter
from itertools import islice
from pathlib import Path
from typing import cast

from muzz.build.binary import records
from muzz.build.binary.dynamic import exports
from muzz.build.binary.records import Record
from muzz.build.prepare.origins import Unit
from muzz.build.prepare.units import optimised
from muzz.build.tools import ANY_ORDER_OF_USES, ToolError, run
from muzz.llvm.editing import EditableModule
from muzz.llvm.ir import Value
from muzz.llvm.kinds import Linkage
from muzz.llvm.toolchain import Toolchain

_NOT_LINKED_BY_NAME = (Linkage.INTERNAL, Linkage.PRIVATE, Linkage.APPENDING)


class Image:
    """The records of an executable or a shared library."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.records = records.read(path)
        self.links = self.of_kind(records.LINK)
        self.units = self.of_kind(records.BITCODE)

    def of_kind(self, kind: str) -> list[Record]:
        """The records of one kind, in link order."""
        return [record for record in self.records if record.kind == kind]

    def listed(self, field: str) -> list[str]:
        """The items of a list, such as `flags`, in the records of this image's link command."""
        return [item for link in self.links for item in cast(list[str], link.fields[field])]


def merge(
    toolchain: Toolchain, images: list[Image], scratch: Path, framework: str = ""
) -> tuple[bytes, list[list[Unit]]]:
    """The optimised bitcode of images that are given in the loader's search order.

    Each image's units come with it, in the order in which they are to be linked. `framework` is the
    namespace of the program's test framework.
    """
    images = [image for image in images if image.units]
    records = [(unit, image.listed("wrapped")) for image in images for unit in image.units]
    remaining = iter(optimised(toolchain, records, framework))
    units = [list(islice(remaining, len(image.units))) for image in images]
    modules = [_link(toolchain, [unit.bitcode for unit in own], scratch) for own in units]
    if len(images) > 1:
        modules = _resolve_clashes(toolchain, images, modules)
    # Constructors run in link order, and a library's come before those of its users.
    return _link(toolchain, modules[::-1], scratch), units[::-1]


def _link(toolchain: Toolchain, modules: list[bytes], scratch: Path) -> bytes:
    if len(modules) == 1:
        return modules[0]
    names = [f"{number}.bc" for number in range(len(modules))]
    for name, bitcode in zip(names, modules, strict=True):
        (scratch / name).write_bytes(bitcode)
    options = ("--suppress-warnings", "--disable-verify", ANY_ORDER_OF_USES)
    command = (toolchain.tool("llvm-link"), *options)
    try:
        return run(*command, *names, cwd=scratch)
    except ToolError as error:
        if "multiply defined" not in error.printed:
            raise
    # The user's linker was told to allow that, and took the first definition.
    overrides = [f"--override={name}" for name in reversed(names[:-1])]
    return run(*command, names[-1], *overrides, cwd=scratch)


def _resolve_clashes(
    toolchain: Toolchain, images: list[Image], bitcodes: list[bytes]
) -> list[bytes]:
    """Settles symbols that several images define, as the dynamic loader would.

    A definition that an image does not export stays private to it. Of the exported ones, the
    first in search order wins.
    """
    modules = [EditableModule(toolchain.libllvm, bitcode) for bitcode in bitcodes]
    symbols = [_linked_by_name(module) for module in modules]
    mentions = Counter(name for its_symbols in symbols for name in its_symbols)
    taken: set[str] = set()
    results = []
    for image, module, its_symbols in zip(images, modules, symbols, strict=True):
        exported = exports(image.path)
        with module:
            for name, symbol in its_symbols.items():
                if mentions[name] == 1 or module.is_declaration(symbol):
                    continue
                if name not in exported:
                    module.api.LLVMSetLinkage(symbol, Linkage.INTERNAL)
                    module.leave_comdat(symbol)
                elif name not in taken:
                    taken.add(name)
                elif module.linkage(symbol) == Linkage.EXTERNAL:
                    module.api.LLVMSetLinkage(symbol, Linkage.WEAK)
            results.append(module.bitcode())
    return results


def _linked_by_name(module: EditableModule) -> dict[str, Value]:
    return {
        module.name(symbol): symbol
        for symbol in module.symbols()
        if module.linkage(symbol) not in _NOT_LINKED_BY_NAME
    }
