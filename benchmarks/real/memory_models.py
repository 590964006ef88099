"""What weak memory costs: runs a processor-second under `c11`, beside those under `sc`."""

from pathlib import Path

from benchmarks.fuzzers import scratch_folder, usage_of
from benchmarks.results import Result
from benchmarks.suite.programs import SUITE
from benchmarks.targets import compilers
from benchmarks.targets.building import build, build_program
from benchmarks.targets.catalogue import Target
from benchmarks.targets.compilers import tool
from muzz.build.program import prepare

#: The correct twins of these do little but atomic operations.
_LOCK_FREE = ("ring_unacquired", "deque_steal_unfenced", "seqlock_reader_unfenced")
_FIRST_RUNS = 50


def measure(targets: list[Target], seconds: int, trials: int) -> Result:
    columns = ["Program", "Runs", "sc", "c11", "Loss, %"]
    result = Result("memory-models", "Runs a processor-second", columns)
    searches = {
        each.name: ["-i", each.seed_folder(), "--", *build(each, compilers.muzz())]
        for each in targets
    }
    for name in _LOCK_FREE:
        source = SUITE / "crash" / f"{name}.c"
        twin = build_program(name, source, ["-DFIXED"], compilers.muzz(), source.parent)
        # With a strategy named, the search does not end when it has run every execution.
        searches[name] = ["--strategy", "pos", "--", twin]
    for name, words in searches.items():
        prepare(words[words.index("--") + 1]).variant("fast")
        start = min(_seconds(words, "sc", 1) for _ in range(2))
        runs = _FIRST_RUNS
        while (spent := _seconds(words, "sc", runs) - start) < seconds / 2:
            runs = round(runs * seconds / max(spent, seconds / 16))
        pairs = [[_seconds(words, model, runs) for model in ("sc", "c11")] for _ in range(trials)]
        strong, weak = (runs / (min(times) - start) for times in zip(*pairs, strict=True))
        result.add(name, runs, strong, weak, round(100 * (1 - weak / strong)))
    result.notes.append(f"The best of {trials} trials, less the time that one run's command takes.")
    return result


def _seconds(words: list[str | Path], model: str, runs: int) -> float:
    with scratch_folder() as folder:
        # A finding's kind is left out, so that no time goes into explaining one.
        options = ["-s", "1", "-E", str(runs), "--memory-model", model, "--detect", "misuse"]
        command = [tool("muzz", "muzz"), "fuzz", "-o", folder / "out", *options, *words]
        return usage_of(command, status=(0, 1, 3))[0]
