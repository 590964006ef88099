"""Collects from the user's link what is needed to link a variant without the build folder.

Objects that muzz built bring their own records, and shared libraries are found again through the
dynamic loader. That leaves machine code from other compilers, the system's libraries and a few
options.
"""

from collections.abc import Iterator
from pathlib import Path

from muzz.build.binary import elf, records
from muzz.build.binary.records import Record
from muzz.build.compiler.command import Argument, Command, expand, word_set

_SYSTEM_FOLDERS = ("/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/")
_DRIVER_OPTIONS = ("-stdlib=", "--stdlib=", "--gcc-toolchain=", "--gcc-install-dir=", "-nostdlib++")
_LINKER_OPTIONS_WITH_VALUES = word_set(
    """
    wrap defsym undefined u z l L library library-path rpath rpath-link R soname h Map T script
    version-script dynamic-list exclude-libs dependency-file e entry m o
    """
)


def is_system_file(path: Path) -> bool:
    """Whether a library belongs to the system, and so will outlast the build folder."""
    return str(path.resolve()).startswith(_SYSTEM_FOLDERS)


class LinkInputs:
    """The inputs of one link command.

    `flags` are the options to repeat when a variant is linked, and `wrapped` the symbols of
    `--wrap`.
    """

    def __init__(self, command: Command) -> None:
        self.flags: list[str] = []
        self.wrapped: list[str] = []
        self.gc_sections = False
        self.dependency_file: Path | None = None
        self._files: dict[Path, bool] = {}  # Whether all of an archive is linked.
        self._whole = False
        self._static = "-static" in command.options
        items = list(_items(command.arguments))
        self._folders = [Path(value) for name, value in items if name in ("L", "library-path")]
        for name, value in items:
            self._add(name, value)
        self.flags += [name for name in sorted(command.options) if name.startswith(_DRIVER_OPTIONS)]

    @property
    def files(self) -> list[Path]:
        """The objects and libraries that are not the system's."""
        return list(self._files)

    def foreign_code(self) -> Iterator[Record]:
        """A record for each object, loose or in an archive, that muzz did not build."""
        for path, whole in self._files.items():
            data = elf.view(path)
            archive = elf.is_archive(data)
            for member in elf.archive_members(path) if archive else [data]:
                if elf.is_relocatable(member) and not records.sections(member):
                    yield Record(records.OBJECT, member, optional=archive and not whole)

    def _add(self, name: str, value: str) -> None:
        if not name:
            self._add_file(Path(value))
        elif name in ("l", "library"):
            self._add_library(value)
        elif name in ("whole-archive", "no-whole-archive"):
            self._whole = name == "whole-archive"
        elif name in ("Bstatic", "static", "dn", "Bdynamic", "dy"):
            self._static = name not in ("Bdynamic", "dy")
        elif name == "dependency-file":
            self.dependency_file = Path(value)
        elif name == "wrap":
            self.wrapped.append(value)
        elif name in ("defsym", "undefined", "u"):
            self.flags += ["-Xlinker", f"--{'defsym' if name == 'defsym' else 'undefined'}={value}"]
        elif name == "z" and value.startswith(("execstack", "stack-size", "muldefs")):
            self.flags.append(f"-Wl,-z,{value}")
        elif name == "gc-sections":
            self.gc_sections = True

    def _add_library(self, name: str) -> None:
        shared = [] if self._static else [f"lib{name}.so"]
        names = [name[1:]] if name.startswith(":") else [*shared, f"lib{name}.a"]
        candidates = (folder / each for folder in self._folders for each in names)
        found = next((path for path in candidates if path.is_file()), None)
        if found is None:
            self.flags.append(f"-l{name}")
        else:
            self._add_file(found)

    def _add_file(self, path: Path) -> None:
        if not path.is_file():
            return
        if path.suffix == ".a" and not self._whole and is_system_file(path):
            self.flags.append(str(path.absolute()))
        else:
            self._files[path] = self._files.get(path, False) or self._whole


def _items(arguments: list[Argument]) -> Iterator[tuple[str, str]]:
    """The linker's options, without dashes, and their values. A file has an empty name."""
    words = expand(_linker_words(arguments))
    for word in words:
        name, equals, value = word.lstrip("-").partition("=")
        if not word.startswith("-"):
            yield "", word
        elif name in _LINKER_OPTIONS_WITH_VALUES:
            yield name, value if equals else next(words, "")
        elif word[1:2] in ("l", "L", "z"):
            yield word[1], word[2:]
        else:
            yield name, value


def _linker_words(arguments: list[Argument]) -> Iterator[str]:
    for argument in arguments:
        if argument.option.startswith("-Wl,"):
            yield from argument.option.split(",")[1:]
        elif argument.option in ("-l", "-L", "-u", "-z"):
            yield from (argument.option, argument.value)
        elif argument.option in ("", "-Xlinker") and not (
            argument.is_source or argument.is_assembly
        ):
            yield argument.value
