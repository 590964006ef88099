"""The benchmarks still run. What they measure is not asserted, only that they measure it."""

import sys

import psutil
from support import ROOT, require, run

from benchmarks.orphans import adopting_orphans


def benchmark(*arguments, status=0):
    return run(sys.executable, "-m", "benchmarks", *arguments, cwd=ROOT, status=status)


def first_row(table):
    header, _, row = table.read_text().splitlines()[:3]
    return dict(zip(*(line.strip("| ").split(" | ") for line in (header, row)), strict=True))


def test_speed_counts_threaded_runs_of_every_fuzzer(tmp_path):
    require("afl-fuzz")
    benchmark("speed", "small", "--seconds", "1", "--output", tmp_path)
    row = first_row(tmp_path / "speed.md")
    for fuzzer in ("muzz", "AFL++ fork", "AFL++ persistent", "libFuzzer"):
        assert float(row[fuzzer].replace(",", "")) > 0
    assert "libFuzzer" in (tmp_path / "speed.svg").read_text()


def test_suite_finds_the_bug_and_clears_its_twin(tmp_path):
    options = ["--trials", "2", "--twin-runs", "1000", "--peer-trials", "0"]
    benchmark("suite", "lost_wakeup", *options, "--output", tmp_path)
    row = first_row(tmp_path / "suite-runs.md")
    assert (row["Found"], row["Twin"]) == ("2/2", "clean")


def test_what_a_peer_leaves_behind_is_ended():
    with adopting_orphans():
        left = run("sh", "-c", "setsid sleep 60 >/dev/null 2>&1 & echo $!").stdout
        assert psutil.pid_exists(int(left))
    assert not psutil.pid_exists(int(left))


def test_an_unknown_target_is_refused_with_the_choices():
    assert "htslib" in benchmark("speed", "nonesuch", status=2).stderr
