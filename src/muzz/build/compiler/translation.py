"""Turns the sources of a command into unoptimised bitcode that every variant can derive from."""

import os
import re
import sys
from pathlib import Path

from muzz.build.binary import elf, records
from muzz.build.binary.records import Record
from muzz.build.compiler.command import Argument, Command
from muzz.build.compiler.jobs import Job, memory_file
from muzz.errors import MuzzError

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
    # Fortified calls would go round the sanitizers' interceptors.
    "-Wp,-U_FORTIFY_SOURCE",
    *(f"-fno-builtin-{name}" for name in _COMPARISONS),
)
# A precompiled header was made without the options above.
_QUIETLY = ("-w", "-Xclang", "-fno-validate-pch")
# The front end marks what the sanitizers may check and answers `__has_feature`; their passes run
# when a variant is built. The driver would refuse the two together.
_SANITIZABLE = (
    *("-Xclang", "-fsanitize=thread,address"),
    *("-Xclang", "-fsanitize-address-use-after-scope"),
)
_SANITIZER_CALL = re.compile(rb"__(a|t|l)san_|__sanitizer_|Annotate|Valgrind")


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
        if source.is_source:
            # Some code refuses to be compiled for both sanitizers.
            for options in (_SANITIZABLE, ()):
                job = self._start(source, *_FOR_BITCODE, *_QUIETLY, *options)
                if job.wait() == 0:
                    return self._record(job.output)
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
        front = self._start(source, *_FOR_BITCODE, *_SANITIZABLE, *options)
        if front.wait():
            return None
        back = self._start(Argument("", "-", [], "ir"), "-w", stdin=front.output)
        if back.wait() or not elf.is_elf(memoryview(back.output)):
            return None
        sys.stderr.buffer.write(front.errors)
        sys.stderr.flush()
        result = memory_file(self._with_sanitizer_stubs(back.output))
        records.embed(result, [self._record(front.output)])
        return result

    def _with_sanitizer_stubs(self, code: bytes) -> bytes:
        """The front end has told the code that sanitizers are there, so it may call them."""
        names = filter(_SANITIZER_CALL.search, elf.undefined_symbols(memoryview(code), weak=False))
        if not (wanted := list(map(os.fsdecode, names))):
            return code
        from tempfile import NamedTemporaryFile

        from muzz.instrument.libc import SANITIZER_INTERFACE

        labels = (f".weak {name}\n{name}:\n" for name in wanted if SANITIZER_INTERFACE.match(name))
        stubs = "".join(labels) + 'xorl %eax, %eax\nret\n.section .note.GNU-stack,""\n'
        with NamedTemporaryFile() as output:
            words = [self._driver, "-r", "-nostdlib", str(memory_file(code)), "-o", output.name]
            if Job([*words, "-x", "assembler", "-"], stubs.encode()).wait():
                raise MuzzError("cannot add stand-ins for the sanitizers' functions")
            return Path(output.name).read_bytes()

    def _record(self, bitcode: bytes) -> Record:
        return Record(records.BITCODE, bitcode, level=self._command.level, **self._fields)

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
