"""Prepares the entries' programs, and takes each entry apart into the cases that it runs."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from muzz.build.binary import elf, records
from muzz.build.binary.images import find_images, find_program, framework_of
from muzz.build.program import Program, prepare
from muzz.campaign.suite.listing.entry import Entry
from muzz.errors import MuzzError
from muzz.executor.isolation.command import obstacle
from muzz.executor.native import native_output
from muzz.executor.observation import Observation
from muzz.executor.target import Target
from muzz.frameworks.framework import Case, Framework, as_text

Observe = Callable[[Program, Target], Observation]
"""Makes one run."""
Tell = Callable[[str, int, int], None]

_NO_SUCH_CASE = ("NoSuchSuite", "NoSuchCase")
# A `main` that does not hand its arguments on runs all its cases instead of listing them.
_LISTING_SECONDS = 5


@dataclass(eq=False)
class SuiteTest:
    """One test that gets a verdict."""

    entry: Entry
    target: Target
    program: Program | None = None
    """None if it cannot be searched, and then `left_out` or `fault` says why."""
    left_out: str = ""
    """Why it is no test for muzz."""
    fault: str = ""
    """Why it cannot be searched, though it should be."""
    siblings: int = 0
    """How many cases its program was seen to have."""
    whole: "SuiteTest | None" = None
    """For one case of an entry, the test that runs all of them together."""

    @property
    def name(self) -> str:
        """No other test of the suite has it."""
        assert self.target.test
        return self.target.test.name

    @property
    def spellings(self) -> set[str]:
        """The names that its framework may print for it."""
        case = self.target.test.case if self.target.test else ()
        return {".".join(case), "/".join(case), *case[-1:]}

    def rename(self, name: str) -> None:
        """Changes `name`."""
        assert self.target.test
        self.target = replace(self.target, test=replace(self.target.test, name=name))


def target_for(entry: Entry, limits: Target, framework: Framework | None, case: Case) -> Target:
    """How to run an entry, or one `case` of it, within the limits of another target."""
    arguments, test = entry.command[1:], entry.test
    if framework and case:
        arguments = framework.case_arguments(arguments, case)
        test = replace(test, name=framework.separator.join(case), case=case)
    environment = tuple(sorted(entry.environment.items()))
    return replace(
        limits, arguments=arguments, directory=entry.directory, environment=environment, test=test
    )


class Lister:
    """Each program is looked at and prepared once, however many entries start it."""

    def __init__(self, limits: Target, wanted: re.Pattern[str], observe: Observe) -> None:
        self._limits, self._wanted, self._observe = limits, wanted, observe
        self._frameworks: dict[str, Framework | MuzzError | None] = {}
        self._programs: dict[str, Program | MuzzError] = {}
        self._hints: dict[str, list[str]] = defaultdict(list)

    def tests(self, entries: list[Entry], tell: Tell) -> list[SuiteTest]:
        """The wanted tests. An entry's name stands for all its cases."""
        names: Counter[str] = Counter()
        entries = [each for each in entries if self._may_be_wanted(each, len(entries), names)]
        for entry in (each for each in entries if each.command):
            self._hints[entry.command[0]] += entry.hints
        paths = {entry.command[0] for entry in entries if not self._obstacle(entry)}
        tests: list[SuiteTest] = []
        for entry in entries:
            if not self._obstacle(entry) and entry.command[0] not in self._programs:
                tell(f"Preparing {Path(entry.command[0]).name}", len(self._programs), len(paths))
            tests += self._tests_of(entry)
        names.update(test.name for test in tests)
        programs = Counter(test.program for test in tests)
        for test in tests:
            test.siblings = programs[test.program]
            if names[test.name] > 1 and test.name != test.entry.name:
                test.rename(f"{test.entry.name}/{test.name}")
        return [
            t for t in tests if self._wanted.search(t.entry.name) or self._wanted.search(t.name)
        ]

    def _may_be_wanted(self, entry: Entry, entries: int, left_out: Counter[str]) -> bool:
        """Preparing takes seconds, so the user's own build is asked for its cases first.

        The names of those that are `left_out` are counted, since they can make others ambiguous.
        """
        if self._wanted.search(entry.name):
            return True
        if not self._may_have_cases(entry):
            return False
        framework = self._framework(entry.command[0])
        assert isinstance(framework, Framework)
        if entries == 1 or obstacle() or not Path(entry.directory).is_dir():
            return True
        target = target_for(entry, self._limits, None, ())
        target = replace(target, arguments=framework.listing_arguments(target.arguments))
        listed = native_output(find_program(entry.command[0]), target, _LISTING_SECONDS)
        names = {framework.separator.join(c) for c in framework.cases(as_text(listed or b""))}
        spellings = (*names, *(f"{entry.name}/{name}" for name in names))
        if not names or any(map(self._wanted.search, spellings)):
            return True
        left_out.update(names)
        return False

    def _tests_of(self, entry: Entry) -> Iterator[SuiteTest]:
        whole = target_for(entry, self._limits, None, ())
        if why := self._obstacle(entry):
            is_fault = not entry.left_out and not _exists(entry)
            yield SuiteTest(entry, whole, left_out=why * (not is_fault), fault=why * is_fault)
            return
        try:
            program = self._prepared(entry.command[0])
            if program.harness:
                advice = "It is a fuzzing harness, which `muzz fuzz` can search."
                yield SuiteTest(entry, whole, left_out=advice)
                return
            if not Path(entry.directory).is_dir():
                raise MuzzError(f"Its working folder {entry.directory} does not exist. Make it.")
            cases = self._cases(program, whole) if self._may_have_cases(entry) else []
        except MuzzError as error:
            if not entry.test.build:
                raise
            yield SuiteTest(entry, whole, fault=str(error))
            return
        together = SuiteTest(entry, whole, program)
        if not cases:
            yield together
        for case in cases:
            target = target_for(entry, self._limits, program.framework, case)
            yield SuiteTest(entry, target, program, whole=together if len(cases) > 1 else None)

    def _cases(self, program: Program, whole: Target) -> list[Case]:
        """None if the program has to be run whole."""
        framework = program.framework
        assert framework

        def output(arguments: tuple[str, ...]) -> str:
            return as_text(self._observe(program, replace(whole, arguments=arguments)).output)

        # A `main` of the program's own may not hand its arguments on.
        nothing = output(framework.case_arguments(whole.arguments, _NO_SUCH_CASE))
        if not re.search(framework.nothing_ran, nothing):
            return []
        return list(
            dict.fromkeys(framework.cases(output(framework.listing_arguments(whole.arguments))))
        )

    def _may_have_cases(self, entry: Entry) -> bool:
        """An entry that is judged by its whole output, or that must fail, cannot be taken apart."""
        if self._obstacle(entry) or entry.test.must_fail or entry.test.pass_patterns:
            return False
        framework = self._framework(entry.command[0])
        if not isinstance(framework, Framework):
            return False
        return not entry.test.build or not framework.chooses_one(entry.command[1:])

    def _obstacle(self, entry: Entry) -> str:
        """Why an entry cannot be searched, as far as that shows without preparing its program."""
        if entry.left_out:
            return entry.left_out
        if not _exists(entry):
            return "Its program does not exist. Build the tests first."
        program = entry.command[0]
        if not isinstance(self._framework(program), MuzzError) or _was_built(Path(program)):
            return ""
        started = [word for word in entry.command[1:] if _was_built(Path(entry.directory, word))]
        why = (
            f"It is left out, since it is run by {Path(program).name}, which muzz-cc did not build."
        )
        remedy = shlex.join(["muzz", "test", "--", *started[:1]])
        return why + f" Search the program that it starts with `{remedy}`." * bool(started)

    def _framework(self, program: str) -> Framework | MuzzError | None:
        if program not in self._frameworks:
            try:
                self._frameworks[program] = framework_of(find_images(find_program(program)))
            except MuzzError as error:
                self._frameworks[program] = error
        return self._frameworks[program]

    def _prepared(self, path: str) -> Program:
        if path not in self._programs:
            try:
                self._programs[path] = prepared = prepare(path, hints=self._hints[path])
                prepared.variant("fast")
            except MuzzError as error:
                self._programs[path] = error
        program = self._programs[path]
        if isinstance(program, MuzzError):
            raise program
        return program


def _exists(entry: Entry) -> bool:
    return bool(entry.command) and ("/" not in entry.command[0] or Path(entry.command[0]).is_file())


def _was_built(file: Path) -> bool:
    """Whether muzz-cc built a file. Any word of a command may be asked about."""
    try:
        return file.is_file() and bool(records.sections(elf.view(file)))
    except OSError:
        return False
