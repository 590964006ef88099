"""Runs a second that start threads: muzz beside its peers, on one core and one corpus."""

from statistics import geometric_mean, median

from benchmarks.fuzzers import PEERS, Trial, peers_for, run_muzz, run_peer, scratch_folder
from benchmarks.results import Result
from benchmarks.targets.catalogue import REAL, Target


def trials_of(
    fuzzer: str, target: Target, seconds: int, trials: int, sanitizer: str = ""
) -> list[Trial]:
    done = []
    for seed in range(1, trials + 1):
        with scratch_folder() as folder:
            if fuzzer == "muzz":
                done.append(run_muzz(target, folder, seconds, seed))
            else:
                done.append(run_peer(fuzzer, target, folder, seconds, seed, sanitizer))
    return done


def measure(targets: list[Target], seconds: int, trials: int) -> Result:
    columns = ["Target", "muzz", *PEERS.values(), "Ratio to the fastest", "MB"]
    result = Result("speed", "Threaded runs a second", columns, axis="threaded runs a second")
    ratios = []
    for target in targets:
        ours = trials_of("muzz", target, seconds, trials)
        rates = {"muzz": threaded_rate(ours)}
        for peer in peers_for(target):
            rates[PEERS[peer]] = threaded_rate(trials_of(peer, target, seconds, trials))
        ratio = rates["muzz"] / max(rate for name, rate in rates.items() if name != "muzz")
        if target in REAL:
            ratios.append(ratio)
        for name, rate in rates.items():
            result.plot(name, target.name, rate)
        megabytes = max(trial.peak_bytes for trial in ours) // 10**6
        cells = map(rates.get, ("muzz", *PEERS.values()))
        result.add(target.name, *cells, ratio, megabytes)
    if ratios:
        mean = geometric_mean(ratios)
        result.notes.append(
            f"Geometric mean of the ratio over {len(ratios)} real targets: {mean:.1f}."
        )
    result.notes.append(f"Medians of {trials} trials of {seconds} s.")
    return result


def threaded_rate(trials: list[Trial]) -> float:
    return median(trial.threaded_runs / trial.seconds for trial in trials)
