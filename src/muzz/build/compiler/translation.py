"""Turns the sources of a command into unoptimised bitcode that every variant can derive from."""

import os
import re
import sys
from pathlib import Path

from muzz.build.binary import elf, records
from muzz.build.binary.records import Record
from muzz.build.compiler import sanitizers
from muzz.build.compiler.command import Argument, Command
from muzz.build.compiler.jobs import Job, memory_file
from muzz.llvm.toolchain import find_toolchain

# Link-time optimisation would leave no ELF object to embed anything in.
LTO = ("-flto", "-ffat-lto", "-fwhole-program-vtables", "-fvirtual-function-elim", "-fsplit-lto")
# Options that only the user's own command can honour: they instrument, or write further files.
_SPECIAL = (
    *("-fsanitize", "-fprofile-", "-fcs-profile", "-fcoverage-", "--coverage", "-ftest-coverage"),
    *("-pg", "-fxray-", "-finstrument-function", "-fsplit-stack", "-fembed-bitcode"),
    *("-save-", "--save-", "-ftime-", "-fstack-usage", "-fsave-optimization", "-gsplit-dwarf"),
    *("-serialize-diag", "--serialize-diag", "-fmodule-output", "-MJ"),
)
_DEPENDENCY_FILES = ("-M", "-Wp,-M")
_NEVER_FOR_BITCODE = (
    *(*LTO, *_SPECIAL, "-o", "-x", "-c", "-fno-sanitize"),
    *("-g", "-fdebug-prefix-map", "-fdebug-compilation-dir", "-ffile-compilation-dir"),
)
_COMPARISONS = ("memcmp", "bcmp", "strcmp", "strncmp", "strcasecmp", "strncasecmp", "strstr")
_FOR_BITCODE = (
    *("-emit-llvm", "-Xclang", "-disable-llvm-passes"),
    *("-g", "-gdwarf-4", "-fasynchronous-unwind-tables", "-fno-stack-protector"),
    # Fortified calls would go round the checked versions of libc's functions.
    "-Wp,-U_FORTIFY_SOURCE",
    *(f"-fno-builtin-{name}" for name in _COMPARISONS),
)
# A precompiled header was made without the options above.
_QUIETLY = ("-w", "-Xclang", "-fno-validate-pch")
# GCC defines these as full barriers, but their bitcode is that of C11's seq_cst updates.
_SYNC_BUILTIN = re.compile(rb"__sync_(fetch_and_|[a-z]+_and_fetch|(bool|val)_compare_and_swap)")


class Translator:
    """Compiles the sources of one command. `fields` go into each record of bitcode."""

    def __init__(
        self, driver: str, command: Command, stdin: bytes | None, **fields: object
    ) -> None:
        self._driver = driver
        self._command = command
        self._stdin = stdin
        self._fields = fields

    def record(self, source: Argument) -> Record | None:
        """The record of a source, unless it does not compile."""
        if source.is_source and (record := self._translate(source, *_QUIETLY)[1]):
            return record
        job = self._start(source, "-w")
        if job.wait():
            return None
        if source.is_source:
            print(f"muzz: {source.value} yields no bitcode, so stays unchecked", file=sys.stderr)
        return Record(records.OBJECT, job.output, optional=False)

    def object_by_way_of_bitcode(self, source: Argument) -> Path | None:
        """An object that holds its record, at the price of one run of the front end.

        That is most of the time that C++ takes. None means that the user's own command must run.
        """
        command = self._command
        dependencies = command.has(_DEPENDENCY_FILES)
        if command.has(_SPECIAL) or (dependencies and command.links):
            return None
        options = ["-fcolor-diagnostics"] if os.isatty(2) and not command.has(("-fno-c",)) else []
        if dependencies:
            options += command.dependency_options(source)
        front, record = self._translate(source, *options)
        if not record:
            return None
        back = self._start(Argument("", "-", [], "ir"), "-w", stdin=front.output)
        if back.wait() or not elf.is_elf(memoryview(back.output)):
            return None
        sys.stderr.buffer.write(front.errors)
        sys.stderr.flush()
        result = memory_file(back.output)
        records.embed(result, [record])
        return result

    def _translate(self, source: Argument, *options: str) -> tuple[Job, Record | None]:
        """The front end's job, and the record of its bitcode if it succeeds."""
        common = (*_FOR_BITCODE, *sanitizers.options(self._command))
        front = self._start(source, *common, *options)
        facts = self._facts_in_text(source, *common, *_QUIETLY, "-g0")
        if front.wait():
            return front, None
        fields = {"level": self._command.level, **facts, **self._fields}
        return front, Record(records.BITCODE, front.output, **fields)

    def _facts_in_text(self, source: Argument, *options: str) -> dict[str, object]:
        """The fields of a record that only the preprocessed source can tell."""
        facts: dict[str, object] = {"exempt": {}}
        for probe in sanitizers.PROBES:
            text = self._start(source, *options, *probe, "-E", "-P")
            if text.wait():
                continue
            facts["barriers"] = not text.output or bool(_SYNC_BUILTIN.search(text.output))
            # Clang prints nothing for a file that has been preprocessed already.
            may_exempt = not text.output or sanitizers.EXEMPTION.search(text.output)
            if not may_exempt and not self._command.has(sanitizers.IGNORE_LISTS):
                break
            marked = self._start(source, *options, *probe)
            if not marked.wait():
                exempt = sanitizers.exempt_functions(find_toolchain(), marked.output, probe)
                return facts | {"exempt": exempt}
        return facts

    def _start(self, source: Argument, *options: str, stdin: bytes | None = None) -> Job:
        users = [
            word.replace("-ffile-prefix-map=", "-fmacro-prefix-map=")
            for argument in self._command.arguments
            if argument.option
            and not argument.option.startswith(_NEVER_FOR_BITCODE + _DEPENDENCY_FILES)
            for word in argument.words
        ]
        words = [self._driver, *users, "-Qunused-arguments", *options, "-c", "-o", "-"]
        return Job([*words, "-x", source.language, source.value], stdin or self._stdin, True)
