"""Each way to use threads: its bug is found and replays, and its correct twin is left in peace."""

import re
from pathlib import Path

import pytest
from repeating import assert_repeats
from support import build, fuzz, kinds, muzz, run

HERE = Path(__file__).parent / "programs"
BUILDS = {
    "pthreads": ("pthreads.c",),
    "c11": ("c11.c",),
    "libstdc++": ("standard.cpp",),
    "libc++": ("standard.cpp", "-stdlib=libc++"),
}
# libc++ 19 has it only as an experiment.
ABSENT = {("libc++", "jthread")}


def cases(source):
    found = re.findall(r"^CASE\((\w+), (\w+)\)", (HERE / source).read_text(), re.MULTILINE)
    return [(case, kind.replace("_", "-")) for case, kind in found]


def check_twins(folder, kind, buggy, correct, *options, runs=1500):
    """`buggy` and `correct` are commands."""
    options = (*options, "--detect", kind, "--stop-on-finding")
    found = fuzz(buggy[0], folder / "buggy", *options, arguments=buggy[1:], runs=10 * runs)
    assert (kinds(found), found["unconfirmed_failures"]) == ([kind], [])
    assert found["findings"][0]["replay"] == "exact"
    muzz("replay", found["findings"][0]["path"], status=1)
    clean = fuzz(correct[0], folder / "correct", arguments=correct[1:], runs=runs)
    assert (clean["findings"], clean["unconfirmed_failures"]) == ([], [])
    assert clean["threaded_runs"] == clean["runs"]
    assert clean["runs"] == runs or clean["verdict"] == "exhausted"


@pytest.mark.parametrize(
    ("library", "case", "kind"),
    [
        (library, case, kind)
        for library, (source, *_) in BUILDS.items()
        for case, kind in cases(source)
        if (library, case) not in ABSENT
    ],
)
def test_threading_calls(tmp_path, library, case, kind):
    source, *flags = BUILDS[library]
    program = build(HERE / source, *flags)
    check_twins(tmp_path, kind, (program, case), (program, case, "fixed"), "-t", 200)
    assert_repeats(program, (case, "fixed"))


@pytest.mark.parametrize("flags", [(), ("-DHARNESS", "-fsanitize=fuzzer")], ids=["main", "harness"])
def test_threads_that_start_before_any_input(tmp_path, flags):
    buggy, correct = (build(HERE / "early.c", *flags, *fix) for fix in ((), ("-DFIXED",)))
    check_twins(tmp_path, "crash", (buggy,), (correct,))
    assert_repeats(correct)


def test_a_thousand_threads_at_once(tmp_path):
    command = (build(HERE / "crowds.c"), "a_thousand_at_once")
    clean = fuzz(command[0], tmp_path, arguments=(command[1], "fixed"), runs=5)
    assert (clean["findings"], clean["unconfirmed_failures"], clean["threaded_runs"]) == ([], [], 5)
    assert_repeats(command[0], (command[1], "fixed"), samples=1, variants=("fast",))


def test_a_hundred_thousand_threads_in_turn(tmp_path):
    arguments = ("a_hundred_thousand_in_turn", "fixed")
    clean = fuzz(
        build(HERE / "crowds.c"), tmp_path, "--detect", "deadlock", arguments=arguments, runs=5
    )
    assert (clean["findings"], clean["unconfirmed_failures"], clean["threaded_runs"]) == ([], [], 5)


@pytest.mark.parametrize(
    "case", ["large_storage", "plugin", "raised_limit", "moving_coroutine", "jemalloc"]
)
def test_what_lies_around_threads_works_as_on_linux(tmp_path, case):
    program = build(HERE / "surroundings.cpp", "-ljemalloc")
    arguments = (case, build(HERE / "plugin.cpp", "-shared", "-fPIC"))
    run(program, *arguments)
    clean = fuzz(program, tmp_path, arguments=arguments, runs=40, status=0)
    assert clean["outcomes"]["finished"] == 40
