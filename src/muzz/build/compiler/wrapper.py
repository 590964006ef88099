"""`muzz-cc` and `muzz-c++`: they do what clang does, and embed bitcode in the output.

A `configure` script calls them hundreds of times, so they import little.
"""

import os
import re
import sys
from pathlib import Path

from muzz.build.binary import elf, records
from muzz.build.binary.records import Record
from muzz.build.compiler.command import Argument, Command
from muzz.build.compiler.jobs import Job, memory_file, remove_memory_files, shortened
from muzz.build.compiler.link_inputs import LinkInputs
from muzz.build.compiler.translation import LTO, Translator
from muzz.errors import MuzzError
from muzz.llvm.toolchain import Toolchain, find_toolchain

_ENTRY_POINT = "LLVMFuzzerTestOneInput"
_NO_PROGRAM = frozenset(("-shared", "--shared", "-r", "-nostartfiles"))
# The programs with which autoconf, CMake and Meson try the compiler out are never fuzzed.
_PROBE = re.compile(r"(^|/)conftest\.c(pp)?$|/CMakeFiles/CMake(Scratch|Tmp)/|/meson-private/")


def cc() -> int:
    """Stands in for `clang`."""
    return _main(cxx=False)


def cxx() -> int:
    """Stands in for `clang++`."""
    return _main(cxx=True)


def _main(cxx: bool) -> int:
    try:
        command, toolchain = Command(sys.argv[1:]), find_toolchain()
        driver = str(toolchain.clangxx if cxx else toolchain.clang)
        is_probe = all(_PROBE.search(each.value) for each in command.inputs) and not command.fuzzer
        if is_probe or not command.makes_code or command.is_for_another_machine:
            os.execv(driver, shortened([driver, *command.words()]))
        return _Build(command, toolchain, driver, cxx).run()
    except (MuzzError, OSError) as error:
        print(f"{'muzz-c++' if cxx else 'muzz-cc'}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


class _Build:
    """Carries out a command that compiles or links, and embeds records in what it writes."""

    def __init__(self, command: Command, toolchain: Toolchain, driver: str, cxx: bool) -> None:
        self._command = command
        self._clang = str(toolchain.clang)
        self._driver = driver
        self._cxx = cxx
        self._sources = [each for each in command.inputs if each.is_source or each.is_assembly]
        piped = any(each.value == "-" for each in command.inputs)
        self._stdin = sys.stdin.buffer.read() if piped else None
        self._fields: dict[str, object] = {"clang": toolchain.version}
        if command.configuration:
            from muzz.instrument.paper.configuration import capture

            self._fields["configuration"] = capture(command.configuration)
        self._translator = Translator(driver, command, self._stdin, **self._fields)

    def run(self) -> int:
        return self._link() if self._command.links else self._compile()

    def _compile(self) -> int:
        command = self._command
        if len(command.inputs) == 1 and (made := self._object_of(command.inputs[0])):
            output = command.output(command.inputs[0])
            if output.is_file():
                output.unlink()  # As clang does: a compiler cache may share the old file.
            output.write_bytes(made.read_bytes())
            return 0
        native = Job([self._driver, *command.words(without=LTO)], self._stdin)
        translated = [(source, self._translator.record(source)) for source in self._sources]
        if status := native.wait():
            return status
        for source, record in translated:
            records.embed(command.output(source), [record] if record else [])
        return 0

    def _link(self) -> int:
        command = self._command
        inputs = LinkInputs(command)
        files = [*(Path(each.value) for each in self._sources), *inputs.files]
        main = self._standalone_main(inputs) if self._may_be_harness(files) else []
        # Each record takes its source's place, because static constructors run in link order.
        for source in self._sources:
            if made := self._object_of(source):
                source.words = ["-Xlinker", str(made), "-Qunused-arguments"]
            elif record := self._translator.record(source):
                source.words += _records_object([record])
        options = {"flags": inputs.flags, "wrapped": inputs.wrapped, "discards": inputs.gc_sections}
        link = Record(records.LINK, cxx=self._cxx, fuzzer=command.fuzzer, **options, **self._fields)
        words = [*command.words(), *main, *_records_object([*inputs.foreign_code(), link])]
        if status := Job([self._driver, *words], self._stdin).wait():
            return status
        if inputs.dependency_file:
            remove_memory_files(inputs.dependency_file)
        if command.configuration and not command.options & _NO_PROGRAM:
            _write_statistics(command.output())
        return 0

    def _object_of(self, source: Argument) -> Path | None:
        """The object for a C++ source, made from its bitcode so that it is parsed only once."""
        worthwhile = source.is_cxx and self._command.values("-o") != ["-"]
        return self._translator.object_by_way_of_bitcode(source) if worthwhile else None

    def _may_be_harness(self, files: list[Path]) -> bool:
        """Whether the link makes a program that may need a `main` to call its fuzz target."""
        if self._command.options & _NO_PROGRAM:
            return False
        mention = re.compile(f"{_ENTRY_POINT}|LLVMFuzzerRunDriver".encode()).search
        contents = (elf.view(file) for file in files if file.is_file())
        return self._command.fuzzer or any(map(mention, contents))

    def _standalone_main(self, inputs: LinkInputs) -> list[str]:
        """Link options for a weak `main`, and for the libraries that libFuzzer would bring."""
        source = str(Path(__file__).with_name("standalone.c"))
        job = Job([self._clang, "-fPIC", "-c", "-o", "-", source], capture=True)
        if job.wait():
            raise MuzzError(f"cannot compile {source}:\n{os.fsdecode(job.errors)}")
        words = ["-Xlinker", str(memory_file(job.output))]
        # standalone.c refers to the entry point weakly, which takes nothing out of an archive.
        # `-u` does, but it is only safe to add where some archive has the symbol.
        if any(elf.archive_defines(elf.view(file), _ENTRY_POINT.encode()) for file in inputs.files):
            words.insert(0, f"-Wl,-u,{_ENTRY_POINT}")
        if self._command.fuzzer:
            words += ["-Wl,--as-needed", "-lstdc++", "-lm", "-lpthread", "-ldl"]
        return words


def _records_object(content: list[Record]) -> list[str]:
    """Link options for an object that holds only these records."""
    path = memory_file(elf.empty_object())
    records.embed(path, content)
    return ["-Xlinker", str(path)]


def _write_statistics(program: Path) -> None:
    from muzz.build.compiler.paper_statistics import write_statistics

    try:
        write_statistics(program)
    except MuzzError as error:  # The link itself has succeeded.
        print(f"muzz: no statistics were written: {error}", file=sys.stderr)
