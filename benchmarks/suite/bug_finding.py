"""The bug suite: runs to the first bug beside plain POS and PCT, and time beside other fuzzers."""

from contextlib import closing
from dataclasses import dataclass
from functools import cache
from statistics import geometric_mean, mean

from benchmarks.results import Result
from benchmarks.suite import peers
from benchmarks.suite.programs import Program
from benchmarks.suite.searching import findings
from benchmarks.targets import compilers
from benchmarks.targets.building import build_program, prepare_fully
from muzz.build.program import Program as Prepared
from muzz.campaign.settings import Settings
from muzz.findings.model import Finding

BASELINES = {"pos": "Plain POS", "pct": "Plain PCT"}
#: A baseline that needs this many runs has real work to do; on other bugs the aim is not to lose.
HARD_RUNS = 50
#: No peer's clock is finer than this, so no fuzzer's time counts as less.
SHORTEST_SECONDS = 0.001


@dataclass(frozen=True)
class Budget:
    trials: int
    seconds: int
    baseline_trials: int
    baseline_runs: int
    twin_runs: int
    peer_trials: int
    peer_seconds: int


@dataclass(frozen=True)
class Score:
    """Means over the trials. A miss counts as the whole budget."""

    trials: int
    found: int
    runs: float
    seconds: float


def measure(programs: list[Program], budget: Budget, name: str) -> list[Result]:
    runs, scores = _measure_runs(programs, budget, name)
    return [runs, _measure_times(programs, scores, budget, name)] if budget.peer_trials else [runs]


def _measure_runs(programs: list[Program], budget: Budget, name: str) -> tuple[Result, list[Score]]:
    columns = ["Program", "Kind", "Found", "Seconds", "muzz", *BASELINES.values(), "Twin"]
    result = Result(f"{name}-runs", "Mean runs to the bug", columns, axis="mean runs to the bug")
    ours: list[Score] = []
    theirs: dict[str, list[Score]] = {strategy: [] for strategy in BASELINES}
    accused = 0
    for program in programs:
        ours.append(_score(program, budget, None))
        result.plot("muzz", program.name, ours[-1].runs)
        for strategy, label in BASELINES.items():
            theirs[strategy].append(_score(program, budget, strategy))
            result.plot(label, program.name, theirs[strategy][-1].runs)
        verdict = _judge_twin(program, budget) if budget.twin_runs else None
        accused += verdict not in (None, "clean")
        cells = [_runs_cell(scores[-1]) for scores in (ours, *theirs.values())]
        found = f"{ours[-1].found}/{budget.trials}"
        result.add(program.name, program.kind, found, ours[-1].seconds, *cells, verdict)
    always = sum(score.found == budget.trials for score in ours)
    result.notes += [
        f"{always} of {len(programs)} bugs found in every trial, within {budget.seconds} s.",
        *(_against(BASELINES[strategy], ours, scores) for strategy, scores in theirs.items()),
        f"A baseline had {budget.baseline_trials} trials of at most {budget.baseline_runs:,} runs.",
        "A miss counts as that many runs, and > marks a mean with a miss in it.",
    ]
    if budget.twin_runs:
        result.notes.append(f"{accused} twins accused, in {budget.twin_runs:,} runs each.")
    return result, ours


def _measure_times(programs: list[Program], ours: list[Score], budget: Budget, name: str) -> Result:
    columns = ["Program", "muzz", "Best peer", "Which", "Ratio"]
    result = Result(f"{name}-time", "Mean seconds to the bug", columns, axis="seconds to the bug")
    ratios, missed = [], 0
    for program, score in zip(programs, ours, strict=True):
        trials = [_best_peer(program, budget, seed) for seed in range(1, budget.peer_trials + 1)]
        best, winner = mean(seconds for seconds, _ in trials), min(trials)[1]
        missed += not winner
        ratios.append(best / score.seconds)
        result.plot("muzz", program.name, score.seconds)
        result.plot("Best peer in each trial", program.name, best)
        result.add(program.name, score.seconds, best, winner or "none found it", ratios[-1])
    result.notes += [
        f"The best peer takes {geometric_mean(ratios):.1f} times as long (geometric mean).",
        f"No peer found {missed} of the {len(programs)} bugs.",
        f"Peers had {budget.peer_trials} trials of {budget.peer_seconds} s; a miss counts as that.",
    ]
    return result


@cache
def prepared(program: Program, *flags: str) -> Prepared:
    source = program.source
    built = build_program(
        program.name, source, [*program.flags, *flags], compilers.muzz(), source.parent
    )
    return prepare_fully(built)


def _first(program: Program, settings: Settings, seconds: float, *runs: int) -> Finding | None:
    with closing(findings(prepared(program), settings, seconds, *runs)) as found:
        confirmed = (each for each in found if isinstance(each, Finding))
        return next((each for each in confirmed if each.kind == program.kind), None)


def _score(program: Program, budget: Budget, strategy: str | None) -> Score:
    limit = (budget.baseline_runs,) if strategy else ()
    trials = [
        _first(
            program,
            Settings(seed=seed, reproducible=True, strategy=strategy),
            budget.seconds,
            *limit,
        )
        for seed in range(1, 1 + (budget.baseline_trials if strategy else budget.trials))
    ]
    return Score(
        len(trials),
        sum(trial is not None for trial in trials),
        mean(trial.first_run if trial else budget.baseline_runs for trial in trials),
        mean(
            max(trial.first_seconds, SHORTEST_SECONDS) if trial else budget.seconds
            for trial in trials
        ),
    )


def _judge_twin(program: Program, budget: Budget) -> str:
    twin, settings = prepared(program, "-DFIXED"), Settings(seed=1, reproducible=True)
    with closing(
        findings(twin, settings, budget.seconds, budget.twin_runs, program.trigger)
    ) as found:
        for each in found:
            return each.kind.upper() if isinstance(each, Finding) else "UNCONFIRMED"
    return "clean"


def _best_peer(program: Program, budget: Budget, seed: int) -> tuple[float, str]:
    """Each peer gets only as long as the best before it took: after that it could not win."""
    best, winner = float(budget.peer_seconds), ""
    for fuzzer, sanitizer in peers.PEERS:
        seconds = peers.time_to_bug(program, fuzzer, sanitizer, best, seed)
        if seconds is not None and seconds < best:
            best, winner = seconds, f"{fuzzer}, {sanitizer}"
    paper = _first(program, Settings(seed=seed, reproducible=True, mode="muzz"), best)
    if paper and paper.first_seconds < best:
        best, winner = paper.first_seconds, "--mode muzz"
    return max(best, SHORTEST_SECONDS), winner


def _runs_cell(score: Score) -> str:
    return f"{'>' * (score.found < score.trials)}{score.runs:,.{int(score.runs < 100)}f}"


def _against(label: str, ours: list[Score], theirs: list[Score]) -> str:
    hard: list[float] = []
    easy: list[float] = []
    for our, their in zip(ours, theirs, strict=True):
        (hard if their.runs >= HARD_RUNS else easy).append(our.runs / their.runs)
    parts = [
        f"{geometric_mean(ratios):.2g} on the {len(ratios)} bugs where it needs {need}"
        for ratios, need in ((hard, f"{HARD_RUNS} runs or more"), (easy, "fewer"))
        if ratios
    ]
    return (
        f"{label}: muzz's runs as a share of its runs (geometric mean) are {', and '.join(parts)}."
    )
