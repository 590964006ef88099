"""Tells a bug that is gone from one that a build no longer gets near.

A program that exits early, or that is given the wrong arguments, shows no bug either.
"""

from collections.abc import Iterable

from muzz.campaign.folder.coverage import coverage_of
from muzz.campaign.loop.fuzzer import Fuzzer
from muzz.campaign.settings import Settings
from muzz.findings.executor_pool import ExecutorPool
from muzz.findings.model import Finding
from muzz.findings.replay.recheck import Replayed
from muzz.findings.symbols.symbolizer import bare_name

_ENTRY_POINTS = frozenset({"main", "LLVMFuzzerTestOneInput"})
_FRAMES = 2
"""Of each stack. The innermost alone may be a helper that only a failing run calls."""
# The search ends at the first of these, the cost being about two seconds' worth. Code that a
# rebuilt program still gets to is as a rule reached by the corpus, or within a few mutations.
_MOST_RUNS = 30_000
_MOST_COST = 2_000_000_000
_GROWTH = 8
"""Working out the coverage is slow, so that is done each time the runs have grown so much."""
_MOST_NAMED = 3


def obstacle(
    pool: ExecutorPool, finding: Finding, replayed: Replayed, corpus: Iterable[bytes] = ()
) -> str | None:
    """Why a finding's not recurring shows nothing, as a clause; or None if it does show a fix.

    A fix may well reject the finding's own input. So it is enough that a short search from that
    input and `corpus` gets to the finding's code.
    """
    if replayed.doubt:
        return f"it showed again, and could not be confirmed ({replayed.doubt.rstrip('.')})"
    if not replayed.finished:
        return "no run with its input reached its end"
    if finding.input and finding.shrunk and not replayed.read_input:
        return "the program never read its input"
    functions = _functions_of(finding)
    settings = Settings(target=pool.target, detect=frozenset())
    with Fuzzer(pool.program, settings) as fuzzer:
        totals = fuzzer.totals
        for data in (finding.input, *corpus):
            fuzzer.offer(data, keep=True)
        next_look, spent = 1, False
        while not spent:
            fuzzer.advance(next_look - totals.runs)
            spent = not fuzzer.pending and (totals.runs >= _MOST_RUNS or totals.cost >= _MOST_COST)
            if spent or totals.runs >= next_look:
                next_look *= _GROWTH
                ran = not functions or functions & _functions_run(pool, fuzzer)
                if ran and (totals.threaded_runs or not finding.threaded):
                    return None
    if finding.threaded and not totals.threaded_runs:
        return "the program started no thread"
    return f"no run reached {' or '.join(sorted(functions)[:_MOST_NAMED])}"


def _functions_of(finding: Finding) -> set[str]:
    """The functions in which the bug lay. Every run passes an entry point, so those say nothing."""
    frames = [step.place for step in finding.steps if step.key]
    for stack in finding.stacks:
        frames += [frame for frame in stack.frames if not frame.folded][:_FRAMES]
    own = (frame for frame in frames if frame.file and frame.function and not frame.folded)
    return {bare_name(frame.function) for frame in own} - _ENTRY_POINTS


def _functions_run(pool: ExecutorPool, fuzzer: Fuzzer) -> set[str]:
    files = coverage_of(pool.program.line_map(), fuzzer.edge_map())
    return {
        bare_name(name)
        for file in files
        for (_, name), reach in file.functions.items()
        if reach and not file.system
    }
