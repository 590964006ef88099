"""The one command: `python -m benchmarks --help`."""

import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from benchmarks.results import OtherLoad, Result
from benchmarks.suite.programs import HELD_OUT, SUITE, programs_in
from benchmarks.targets import building
from benchmarks.targets.catalogue import REAL, SMALL, TARGETS, XZ_PROGRAM
from benchmarks.targets.compilers import COMPILERS
from benchmarks.targets.sources import workspace
from muzz.errors import MuzzError

T = TypeVar("T")
app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

Names = Annotated[list[str] | None, typer.Argument(help="Only these.", show_default=False)]
Seconds = Annotated[int, typer.Option(min=1, help="The length of a trial.")]
Trials = Annotated[int, typer.Option(min=1, help="Trials of each fuzzer on each target.")]
Output = Annotated[Path | None, typer.Option(help="Where tables and plots go [default: the cache]")]


@app.callback(invoke_without_command=True)
def main(context: typer.Context) -> None:
    """Measure muzz beside AFL++ and libFuzzer. With no command, run `speed`."""
    if context.invoked_subcommand is None:
        speed()


@app.command()
def build(
    names: Names = None,
    compiler: Annotated[str, typer.Option(help=", ".join(COMPILERS))] = "muzz",
    rebuild: Annotated[bool, typer.Option(help="First forget this compiler's builds.")] = False,
) -> None:
    """Build targets, and print for each the arguments that fuzz it: -i SEEDS -- PROGRAM."""
    [chosen] = _choose([compiler], COMPILERS, [])
    if rebuild:
        building.forget_builds(chosen())
    for target in _choose(names, TARGETS, TARGETS.values()):
        print("-i", target.seed_folder(), "--", *building.build(target, chosen()), flush=True)


@app.command()
def startup(
    names: Names = None,
    level: Annotated[list[str] | None, typer.Option(help="Such as -O2. May be repeated.")] = None,
    output: Output = None,
) -> None:
    """The cost of building and of preparing, beside clang's."""
    from benchmarks.real.startup import ONLY_BUILT, measure

    targets = _choose(names, TARGETS | {each.name: each for each in ONLY_BUILT}, REAL + ONLY_BUILT)
    _report(lambda: [measure(targets, level or ["-O0", "-O2"])], output)


@app.command()
def speed(
    names: Names = None, seconds: Seconds = 10, trials: Trials = 1, output: Output = None
) -> None:
    """Runs a second, on the same core and corpus."""
    from benchmarks.real.speed import measure

    targets = _choose(names, TARGETS, [SMALL, *REAL])
    _report(lambda: [measure(targets, seconds, trials)], output)


@app.command()
def checked(
    names: Names = None, seconds: Seconds = 10, trials: Trials = 1, output: Output = None
) -> None:
    """Checked runs a second, beside the peers with ASan and with TSan."""
    from benchmarks.real.checking import measure_speed

    targets = _choose(names, TARGETS, [SMALL, *REAL])
    _report(lambda: measure_speed(targets, seconds, trials), output)


@app.command()
def models(
    names: Names = None, seconds: Seconds = 2, trials: Trials = 3, output: Output = None
) -> None:
    """What weak memory costs, on the real targets and on lock-free code."""
    from benchmarks.real.memory_models import measure

    targets = _choose(names, TARGETS, REAL)
    _report(lambda: [measure(targets, seconds, trials)], output)


@app.command()
def rare(
    names: Names = None, seconds: Seconds = 10, trials: Trials = 5, output: Output = None
) -> None:
    """The time to each kind of error that one input in 30,000 makes, with no new edge."""
    from benchmarks.real.checking import ERRORS, measure_rare

    errors = _choose(names, {error: error for error in ERRORS}, ERRORS)
    _report(lambda: [measure_rare(errors, seconds, trials)], output)


@app.command()
def long(output: Output = None) -> None:
    """What a run of ten million rounds costs, and a search for a bug at its end."""
    from benchmarks.campaigns.long_runs import measure

    _report(measure, output)


@app.command()
def profile(names: Names = None, seconds: Seconds = 10, output: Output = None) -> None:
    """Where muzz's processor time goes. It needs `perf`, and leave to sample the kernel."""
    from benchmarks.real.profiling import measure

    targets = _choose(names, TARGETS, [SMALL, *REAL])
    _report(lambda: [measure(targets, seconds)], output)


@app.command()
def bugs(
    names: Names = None,
    seconds: Seconds = 10,
    trials: Trials = 3,
    replays: Annotated[int, typer.Option(help="How often to replay a finding.")] = 10,
    output: Output = None,
) -> None:
    """Known bugs A to G of old releases: found, replayed, and absent once fixed."""
    from benchmarks.real.bugs import BUGS, measure

    chosen = _choose(names, BUGS, BUGS.values())
    _report(lambda: [measure(chosen, seconds, trials, replays)], output)


@app.command()
def coverage(
    names: Names = None, seconds: Seconds = 30, trials: Trials = 1, output: Output = None
) -> None:
    """Branch coverage after equal time, beside AFL++'s."""
    from benchmarks.real.coverage import measure

    targets = _choose(names, TARGETS, REAL)
    _report(lambda: [measure(targets, seconds, trials)], output)


@app.command()
def analysis(names: Names = None, output: Output = None) -> None:
    """The static analysis: time, precision, and whether it misses what threads really share."""
    from benchmarks.paper.analysis import measure

    targets = _choose(names, TARGETS, REAL)
    _report(lambda: [measure(targets)], output)


@app.command()
def suite(
    names: Names = None,
    held_out: Annotated[bool, typer.Option(help="The programs that nothing is tuned on.")] = False,
    seconds: Seconds = 10,
    trials: Trials = 20,
    baseline_trials: Annotated[int, typer.Option(min=1, help="Of POS and of PCT.")] = 20,
    baseline_runs: Annotated[int, typer.Option(help="The most for POS and PCT.")] = 100_000,
    twin_runs: Annotated[int, typer.Option(help="For each twin; 0 for none.")] = 100_000,
    peer_trials: Annotated[int, typer.Option(help="0 leaves the other fuzzers out.")] = 3,
    peer_seconds: Seconds = 10,
    output: Output = None,
) -> None:
    """Runs and time to each bug of the suite, beside POS, PCT and the other fuzzers."""
    from benchmarks.suite.bug_finding import Budget, measure

    known = {program.name: program for program in programs_in(HELD_OUT if held_out else SUITE)}
    programs = _choose(names, known, known.values())
    budget = Budget(
        trials, seconds, baseline_trials, baseline_runs, twin_runs, peer_trials, peer_seconds
    )
    _report(lambda: measure(programs, budget, "held-out" if held_out else "suite"), output)


@app.command()
def shrinking(
    names: Names = None, seconds: Seconds = 20, seed: int = 1, output: Output = None
) -> None:
    """How far the suite's findings shrink, and whether `muzz replay` tells fixed from moved."""
    from benchmarks.suite.shrinking import measure

    known = {program.name: program for program in programs_in(SUITE)}
    programs = _choose(names, known, known.values())
    _report(lambda: [measure(programs, seconds, seed)], output)


@app.command()
def repeat(
    names: Names = None,
    seconds: Seconds = 60,
    samples: Annotated[int, typer.Option(min=1, help="Runs to record and repeat.")] = 1000,
    output: Output = None,
) -> None:
    """Whether recorded runs repeat step for step, on fibers and on real threads."""
    from benchmarks.real.repeat import measure

    targets = _choose(names, TARGETS, [*REAL, XZ_PROGRAM])
    _report(lambda: [measure(targets, seconds, samples)], output)


@app.command()
def fidelity(scripts: int = 5000, first_seed: int = 0, output: Output = None) -> None:
    """Whether generated scripts of system and threading calls give the kernel's results."""
    from benchmarks.fidelity import measure

    _report(lambda: [measure(range(first_seed, first_seed + scripts))], output)


@app.command()
def workers(
    name: str = "blosc", seconds: Seconds = 5, trials: Trials = 1, output: Output = None
) -> None:
    """Speed with two workers, local and on Dask, against one. It needs two idle cores."""
    from benchmarks.campaigns.scaling import measure_workers

    [target] = _choose([name], TARGETS, [])
    _report(lambda: [measure_workers(target, seconds, trials)], output)


@app.command()
def crowd(
    name: str = "blosc", workers: int = 256, seconds: Seconds = 20, output: Output = None
) -> None:
    """The coordinator's load under simulated workers that send recorded traffic."""
    from benchmarks.campaigns.crowd import measure_crowd

    [target] = _choose([name], TARGETS, [])
    _report(lambda: [measure_crowd(target, workers, seconds)], output)


@app.command()
def sizes(output: Output = None) -> None:
    """Time and memory to start and to resume with 10,000 and 100,000 inputs."""
    from benchmarks.campaigns.scaling import measure_sizes

    _report(lambda: [measure_sizes([10_000, 100_000])], output)


@app.command()
def exhaustive(names: Names = None, seconds: Seconds = 2, output: Output = None) -> None:
    """--exhaustive: executions a second, runs beside distinct executions, and twins proved."""
    from benchmarks.suite.exhausting import measure_families, measure_twins

    programs = {each.name: each for each in programs_in(SUITE)}
    twins = _choose(names, programs, programs.values())
    _report(lambda: [measure_families((1, 2)), measure_twins(twins, seconds)], output)


@app.command()
def tests(most: int = 5000, output: Output = None) -> None:
    """Time and memory of `muzz test` on 500 quick tests, and on more."""
    from benchmarks.campaigns.many_tests import measure_tests

    _report(lambda: [measure_tests(sorted({500, most}))], output)


@app.command()
def kills(count: int = 200, output: Output = None) -> None:
    """What kill -9 at random moments loses, and what it leaves behind."""
    from benchmarks.campaigns.durability import measure_kills

    _report(lambda: [measure_kills(count)], output)


@app.command()
def soak(name: str = "blosc", minutes: int = 30, output: Output = None) -> None:
    """Memory, descriptors and speed over a long campaign."""
    from benchmarks.campaigns.durability import measure_soak

    [target] = _choose([name], TARGETS, [])
    _report(lambda: [measure_soak(target, minutes)], output)


@app.command()
def paper(
    names: Names = None,
    seconds: Seconds = 30,
    trials: Trials = 3,
    replay_seconds: Annotated[float, typer.Option(min=0.1, help="For each pattern.")] = 2,
    output: Output = None,
) -> None:
    """The MUZZ paper's measures for AFL, MAFL, MUZZ and the default mode."""
    from benchmarks.paper.evaluation import DEFAULT_TARGETS, measure

    targets = _choose(names or DEFAULT_TARGETS, TARGETS, [])
    _report(lambda: measure(targets, seconds, trials, replay_seconds), output)


def _choose(names: list[str] | None, known: Mapping[str, T], default: Iterable[T]) -> list[T]:
    for name in names or ():
        if name not in known:
            raise MuzzError(f"There is no {name!r}. Choose from: {', '.join(known)}.")
    return [known[name] for name in names] if names else list(default)


def _report(measure: Callable[[], list[Result]], output: Path | None) -> None:
    load = OtherLoad()
    results = measure()
    busy = f"Other programs kept {load.cores():.1f} cores busy meanwhile."
    folder = output or workspace("results")
    for result in results:
        result.notes.append(busy)
        result.show()
        result.save(folder)
    print(f"Tables and plots are in {folder}")


if __name__ == "__main__":
    try:
        app(prog_name="python -m benchmarks")
    except MuzzError as error:
        print(f"benchmarks: {error}", file=sys.stderr)
        sys.exit(2)
