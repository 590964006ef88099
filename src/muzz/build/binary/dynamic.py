"""What an ELF file tells the dynamic loader."""

from pathlib import Path

from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection


def exports(image: Path) -> set[str]:
    """The symbols that an executable or a shared library offers to others."""
    with image.open("rb") as file:
        table = ELFFile(file).get_section_by_name(".dynsym")
        symbols = table.iter_symbols() if isinstance(table, SymbolTableSection) else ()
        return {symbol.name for symbol in symbols if symbol["st_shndx"] != "SHN_UNDEF"}


def has_soname(library: Path) -> bool:
    """Whether a shared library has a name by which others are meant to link with it."""
    with library.open("rb") as file:
        section = ELFFile(file).get_section_by_name(".dynamic")
        return isinstance(section, DynamicSection) and any(section.iter_tags("DT_SONAME"))


def constants(image: Path) -> bytes:
    """The read-only data, which holds the string literals."""
    with image.open("rb") as file:
        section = ELFFile(file).get_section_by_name(".rodata")
        return b"\0" + section.data() if section else b""


def search_path(executable: Path) -> list[str]:
    """Where a program looks for what it opens with `dlopen`."""
    with executable.open("rb") as file:
        section = ELFFile(file).get_section_by_name(".dynamic")
        tags = list(section.iter_tags()) if isinstance(section, DynamicSection) else []
    paths = [getattr(tag, "runpath", None) or getattr(tag, "rpath", "") for tag in tags]
    origin = str(executable.parent)
    return [path.replace("${ORIGIN}", origin).replace("$ORIGIN", origin) for path in paths if path]
