"""`muzz-cc` and `muzz-c++`.

The user's command runs as clang would run it. Beside it, the front end alone runs again for
unoptimised bitcode, which is then embedded in the output. A `configure` script calls this hundreds
of times, so it imports little.
"""

import os
import re
import sys
from pathlib import Path

from muzz.build import elf, records
from muzz.build.command import Argument, Command, join_response
from muzz.build.link_inputs import LinkInputs
from muzz.build.records import Record
from muzz.errors import MuzzError
from muzz.llvm.toolchain import find_toolchain

# Link-time optimisation would leave no ELF object to embed anything in.
_LTO = ("-flto", "-ffat-lto", "-fwhole-program-vtables", "-fvirtual-function-elim", "-fsplit-lto")
# Options that write other files, instrument the code, or thin out the debug information.
_NOT_FOR_BITCODE = (
    *_LTO,
    *("-o", "-x", "-c", "-M", "-Wp,-M", "-g", "-pg", "-save-", "--save-", "-fembed-bitcode"),
    *("-serialize-diag", "--serialize-diag", "-ftime-", "-fstack-usage", "-fsave-optimization"),
    *("-fsanitize", "-fno-sanitize", "-fprofile-", "-fcs-profile", "-fcoverage-", "-fxray-"),
    *("--coverage", "-ftest-coverage", "-finstrument-function", "-fmodule-output", "-fsplit-stack"),
    *("-fdebug-prefix-map", "-fdebug-compilation-dir", "-ffile-compilation-dir", "-fdebug-types"),
)
_COMPARISONS = ("memcmp", "bcmp", "strcmp", "strncmp", "strcasecmp", "strncasecmp", "strstr")
_FOR_BITCODE = (
    *("-emit-llvm", "-Xclang", "-disable-llvm-passes", "-Xclang", "-fno-validate-pch"),
    *("-g", "-gdwarf-4", "-fasynchronous-unwind-tables", "-fno-stack-protector"),
    # Fortified calls would go round the sanitizers' interceptors.
    "-Wp,-U_FORTIFY_SOURCE",
    *(f"-fno-builtin-{name}" for name in _COMPARISONS),
)
# The front end marks what the sanitizers may check and answers `__has_feature`; their passes run
# when a variant is built. The driver would refuse the two together.
_SANITIZABLE = (
    *("-Xclang", "-fsanitize=thread,address"),
    *("-Xclang", "-fsanitize-address-use-after-scope"),
)
_ENTRY_POINT = "LLVMFuzzerTestOneInput"
_LONGEST_COMMAND = 100_000


def cc() -> int:
    """Stands in for `clang`."""
    return _main(cxx=False)


def cxx() -> int:
    """Stands in for `clang++`."""
    return _main(cxx=True)


def _main(cxx: bool) -> int:
    try:
        return _Build(Command(sys.argv[1:]), cxx).run()
    except (MuzzError, OSError) as error:
        print(f"{'muzz-c++' if cxx else 'muzz-cc'}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


class _Job:
    """A running clang. What it prints is kept back if `capture` is set."""

    def __init__(self, words: list[str], stdin: bytes | None = None, capture: bool = False) -> None:
        if sum(map(len, words)) > _LONGEST_COMMAND:
            words = [words[0], "@" + _path_of(_memory_file(os.fsencode(join_response(words[1:]))))]
        self._files = {0: _memory_file(stdin)} if stdin is not None else {}
        if capture:
            self._files |= {1: _memory_file(), 2: _memory_file()}
        actions = [(os.POSIX_SPAWN_DUP2, file, number) for number, file in self._files.items()]
        self._pid = os.posix_spawn(words[0], words, os.environ, file_actions=actions)
        self.output = self.errors = b""

    def wait(self) -> int:
        """The exit status, as a shell would give it."""
        status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        if 1 in self._files:
            self.output, self.errors = (Path(_path_of(self._files[n])).read_bytes() for n in (1, 2))
        for file in self._files.values():
            os.close(file)
        return status if status >= 0 else 128 - status


class _Build:
    """One call of a wrapper."""

    def __init__(self, command: Command, cxx: bool) -> None:
        self._command = command
        self._cxx = cxx
        self._toolchain = find_toolchain()
        self._driver = str(self._toolchain.clangxx if cxx else self._toolchain.clang)
        self._stdin: bytes | None = None
        self._configuration: str | None = None

    def run(self) -> int:
        command = self._command
        if not command.makes_code:
            return _Job([self._driver, *command.words()]).wait()
        if command.configuration:
            from muzz.instrument.paper_configuration import capture

            self._configuration = capture(command.configuration)
        if any(each.value == "-" for each in command.inputs):
            self._stdin = sys.stdin.buffer.read()
        sources = [each for each in command.inputs if each.is_source or each.is_assembly]
        return self._link(sources) if command.links else self._compile(sources)

    def _compile(self, sources: list[Argument]) -> int:
        status, made = self._run_with(self._command.words(without=_LTO), sources)
        for source, record in made:
            records.embed(self._command.output(source), [record])
        return status

    def _link(self, sources: list[Argument]) -> int:
        command = self._command
        inputs = LinkInputs(command)
        words = command.words()
        if self._may_be_harness([*(Path(each.value) for each in sources), *inputs.files]):
            words += self._standalone_main()
        status, made = self._run_with(words, sources)
        if status == 0:
            for source, record in made:
                # Static constructors run in link order, so the place among the objects matters.
                earlier = command.inputs[: command.inputs.index(source)]
                record.fields["position"] = sum(each.value.endswith(".o") for each in earlier)
            link = Record(
                records.LINK,
                clang=self._toolchain.version,
                cxx=self._cxx,
                fuzzer=command.fuzzer,
                flags=inputs.flags,
                wrapped=inputs.wrapped,
                configuration=self._configuration,
            )
            own = [record for _, record in made]
            records.embed(command.output(), [*own, *inputs.foreign_code(), link])
        return status

    def _run_with(
        self, words: list[str], sources: list[Argument]
    ) -> tuple[int, list[tuple[Argument, Record]]]:
        """Runs the user's command, and meanwhile makes a record of each source."""
        native = _Job([self._driver, *words], self._stdin)
        made = [(source, self._bitcode(source, _SANITIZABLE)) for source in sources]
        if status := native.wait():
            return status, []
        return 0, [(source, record or self._second_choice(source)) for source, record in made]

    def _bitcode(self, source: Argument, extra: tuple[str, ...]) -> Record | None:
        if not source.is_source:
            return None
        job = self._translate(source, (*_FOR_BITCODE, *extra))
        if job.wait():
            return None
        return Record(
            records.BITCODE,
            job.output,
            clang=self._toolchain.version,
            level=self._command.level,
            configuration=self._configuration,
        )

    def _second_choice(self, source: Argument) -> Record:
        """For assembly, and for code that refuses to be compiled for both sanitizers."""
        if record := self._bitcode(source, ()):
            return record
        job = self._translate(source, ())
        if job.wait():
            raise MuzzError(f"cannot compile {source.value} again:\n{os.fsdecode(job.errors)}")
        if source.is_source:
            print(f"muzz: {source.value} yields no bitcode, so stays unchecked", file=sys.stderr)
        return Record(records.OBJECT, job.output, optional=False)

    def _translate(self, source: Argument, extra: tuple[str, ...]) -> _Job:
        options = [
            word.replace("-ffile-prefix-map=", "-fmacro-prefix-map=")
            for argument in self._command.arguments
            if argument.option and not argument.option.startswith(_NOT_FOR_BITCODE)
            for word in argument.words
        ]
        words = [self._driver, *options, "-w", "-Qunused-arguments", *extra, "-c", "-o", "-"]
        return _Job([*words, "-x", source.language, source.value], self._stdin, capture=True)

    def _may_be_harness(self, files: list[Path]) -> bool:
        if self._command.options & {"-shared", "--shared", "-r", "-nostdlib", "-nostartfiles"}:
            return False
        mention = re.compile(_ENTRY_POINT.encode()).search
        return self._command.fuzzer or any(mention(elf.view(f)) for f in files if f.is_file())

    def _standalone_main(self) -> list[str]:
        """Link options for a weak `main`, and for the libraries that libFuzzer would bring."""
        source = str(Path(__file__).with_name("standalone.c"))
        job = _Job([str(self._toolchain.clang), "-fPIC", "-c", "-o", "-", source], capture=True)
        if job.wait():
            raise MuzzError(f"cannot compile {source}:\n{os.fsdecode(job.errors)}")
        words = ["-Xlinker", _path_of(_memory_file(job.output))]
        if self._command.fuzzer:
            words += ["-Wl,--as-needed", "-lstdc++", "-lm", "-lpthread", "-ldl"]
        return [*words, f"-Wl,-u,{_ENTRY_POINT}"]


def _memory_file(content: bytes = b"") -> int:
    file = os.memfd_create("muzz")
    Path(_path_of(file)).write_bytes(content)
    return file


def _path_of(file: int) -> str:
    return f"/proc/{os.getpid()}/fd/{file}"
