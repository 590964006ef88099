"""Failed tests: a framework's assertions, and exit statuses."""

import re
from dataclasses import replace
from pathlib import Path

import msgspec

from muzz.executor.observation import Citation, Observation
from muzz.executor.target import Test
from muzz.findings.detect.symptom import Symptom, Trace, identify
from muzz.findings.symbols.code import Code, responsible
from muzz.findings.symbols.symbolizer import Location
from muzz.frameworks.framework import Assertion, as_text
from muzz.runtime.protocol import Outcome, ResultFlag

_MESSAGE_CHARACTERS = 300
# What a home-made CHECK macro prints.
_COMPLAINT = re.compile(r"^.*?(?P<file>[\w+.-]+\.[a-z+]{1,3})[:(](?P<line>\d+)[:)].*", re.MULTILINE)
_COMPLAINING = re.compile(r"fail|assert|expect|error|check", re.IGNORECASE)
# In every framework, the macros with these words leave the test when they fail, or else go on.
_MACRO = re.compile(
    r"\b[A-Z_]*?(?:(?P<leaves>ASSERT|REQUIRE|FAIL\b)|EXPECT|CHECK|FAILURE|BOOST_TEST\b)[A-Z_]*\s*\("
)
# An assertion that takes more lines than this is taken for one that goes on.
_MACRO_LINES = 8
_MAIN = re.compile(r"\bmain\s*\(")


def failure_symptoms(seen: Observation, code: Code) -> list[Symptom]:
    """How a run failed as a test: one symptom for each assertion, or else one for its ending."""
    if not seen.result["flags"] & ResultFlag.FAILED_TEST:
        return []
    test = seen.test or Test()
    exited = seen.outcome == Outcome.OK
    output = as_text(seen.output)
    if exited and (is_skipped(seen, code) or not test.fault(seen.code, output)):
        return []
    framework = code.program.framework
    # To give up after a call has failed, by exiting or by an exception, is no fault.
    injected = seen.result["flags"] & ResultFlag.INJECTED
    symptoms: dict[str, Symptom] = {}
    if framework and not test.must_fail:
        for each in framework.failures(output, lambda file: _lines(file, code)):
            if (exited or not each.by_signal) and (each.line or not injected):
                symptom = _assertion_symptom(each, framework.family(each.test), seen, code)
                symptoms.setdefault(symptom.identity.key, symptom)
    if injected:
        return list(symptoms.values())
    # A program that takes input may only be refusing it, though it links a framework.
    if exited and not symptoms and (seen.test or not seen.result["flags"] & ResultFlag.READ_INPUT):
        return [exit_symptom(seen, code, test.fault(seen.code, output))]
    return list(symptoms.values())


def abandoned_at(failures: list[Symptom], seen: Observation, code: Code) -> int | None:
    """The step at which the run's only case was left halfway, by one of its failed assertions."""
    steps = (each.step for each in failures if seen.is_one_case and _leaves(each.place, code))
    return min((step for step in steps if step is not None), default=None)


def repeats_failure(failures: list[Symptom], code: Code, output: bytes) -> bool:
    """Whether the framework reports one of these failed assertions in another run's output."""
    framework, lines = code.program.framework, {each.place.line for each in failures}
    reported = framework.failures(as_text(output), lambda f: _lines(f, code)) if framework else ()
    return any(each.line in lines for each in reported)


def is_skipped(seen: Observation, code: Code) -> bool:
    """Whether a test that exited says that it was skipped."""
    test, framework = seen.test or Test(), code.program.framework
    output = as_text(seen.output)
    return test.skips(seen.code, output) or bool(framework and re.search(framework.skipped, output))


def exit_symptom(seen: Observation, code: Code, action: str, *, varies: bool = False) -> Symptom:
    """A run that ended wrongly, with no framework to say why. `action` says how it ended.

    With `varies`, it is wrong only because the same input exits with 0 under another schedule.
    """
    name = seen.test.name if seen.test else ""
    complaint, citation = _last_complaint(seen, code)
    citation = citation or seen.exit
    frames = code.stack(citation.stack) if citation else ()
    place = responsible(frames)
    frames = frames if place.own else ()
    key = f"exit:{name}:{code.sources.anchor(place) if place.own else ''}"
    place = place if place.own else _main(code)
    subject = f"The test `{name}`" if name else "The program"
    end = f", after it printed: {complaint}" if complaint else "."
    if varies:
        key, end = f"status:{seen.code}", ", though with the same input it can exit with 0."
    return Symptom(
        kind="failure",
        identity=msgspec.structs.replace(
            identify("failure", [key], [], []), outline=f"failure|{key}"
        ),
        summary=f"{subject} {action}" + end,
        place=place,
        traces=(
            Trace("failed" if complaint else action, citation.thread if citation else 0, frames),
        ),
        action="reports a failure" if complaint else action,
        step=citation.step if complaint and citation else None,
        test=name,
    )


def _assertion_symptom(each: Assertion, family: str, seen: Observation, code: Code) -> Symptom:
    place, citation = _cited(each.file, each.line, seen, code)
    # Frameworks number the functions that they generate, so those names change with every edit.
    line = code.sources.anchor(replace(place, function="", function_line=0)) if each.line else ""
    identity = identify("failure", [f"{family}:{line}"], [], [])
    frames = code.stack(citation.stack) if citation else ()
    name = each.test or (seen.test.name if seen.test else "")
    message = _brief(each.message)
    return Symptom(
        kind="failure",
        identity=msgspec.structs.replace(identity, outline=f"failure|{family}"),
        summary=f"The test `{name}` fails: {message}" if name else f"An assertion fails: {message}",
        place=place,
        traces=(Trace("failed", citation.thread if citation else 0, _from(place, frames)),),
        action="fails the assertion" if citation else "fails the test",
        step=citation.step if citation else None,
        test=name,
    )


def _leaves(place: Location, code: Code) -> bool:
    """Whether the assertion at a place leaves its test. Not every framework's output tells."""
    lines = code.sources.lines(place.file)[max(place.line - _MACRO_LINES, 0) : place.line]
    macro = next(filter(None, map(_MACRO.search, reversed(lines))), None)
    return bool(macro and macro["leaves"])


def _cited(file: str, line: int, seen: Observation, code: Code) -> tuple[Location, Citation | None]:
    """The place that the output names, and the moment at which it was printed, if that is known."""
    if not line:
        return Location(), None
    citations = [each for each in seen.citations if each.line == line]
    for citation in citations:
        for frame in code.stack(citation.stack):
            # A macro call of several lines is printed with one of them, and compiled with another.
            if _is_named(frame.file, file) and frame.function_line <= line:
                return replace(frame, line=line, column=0), citation
    return Location(file=_path(file, code), line=line), next(iter(citations), None)


def _last_complaint(seen: Observation, code: Code) -> tuple[str, Citation | None]:
    """The last line of output that cites its own place in the source, and speaks of a failure."""
    for match in reversed(list(_COMPLAINT.finditer(as_text(seen.output)))):
        if _COMPLAINING.search(match[0]):
            place, citation = _cited(match["file"], int(match["line"]), seen, code)
            if citation and place.function:
                stack = [a for a in citation.stack if _reaches(code.stack([a]), place)]
                start = citation.stack.index(stack[0]) if stack else 0
                return _brief(match[0]), replace(citation, stack=citation.stack[start:])
    return "", None


def _reaches(frames: tuple[Location, ...], place: Location) -> bool:
    return any((frame.file, frame.line) == (place.file, place.line) for frame in frames)


def _from(place: Location, frames: tuple[Location, ...]) -> tuple[Location, ...]:
    """The stack from the assertion outwards. What lies above it only prints the message."""
    here = (i for i, f in enumerate(frames) if (f.file, f.function) == (place.file, place.function))
    start = next(here, None)
    if start is None:
        return (place,) if place.file else ()
    return (place, *frames[start + 1 :])


def _main(code: Code) -> Location:
    """The head of `main`, since nothing tells by which statement it returned."""
    for site in code.sites_in(["main"]):
        place = code.site(site)
        lines = code.sources.lines(place.file)[: place.line]
        heads = [number for number, text in enumerate(lines, 1) if _MAIN.search(text)]
        return replace(place, line=heads[-1] if heads else place.line, column=0)
    return Location("main")


def _lines(file: str, code: Code) -> list[str]:
    return code.sources.lines(_path(file, code))


def _path(printed: str, code: Code) -> str:
    """The source file that `__FILE__` named, which may be relative to the compiler's folder."""
    if Path(printed).is_absolute() and code.sources.lines(printed):
        return printed
    return next((file for file in code.files if _is_named(file, printed)), printed)


def _is_named(file: str, printed: str) -> bool:
    parts = tuple(part for part in Path(printed).parts if part != "..")
    return bool(parts) and Path(file).parts[-len(parts) :] == parts


def _brief(text: str) -> str:
    words = " ".join(text.split())
    return words if len(words) <= _MESSAGE_CHARACTERS else words[:_MESSAGE_CHARACTERS] + "..."
