"""Each framework's cases are listed, run alone and judged, through the real framework."""

import shutil
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import given, settings
from hypothesis import strategies as st
from support import build, fuzz, muzz, report, run, session_folder

from muzz.frameworks.table import FRAMEWORKS
from muzz.llvm.toolchain import find_toolchain

PROGRAMS = Path(__file__).parent / "programs"


def doctest_main():
    """By plain clang, as a prebuilt library would be. That saves most of the time."""
    main = session_folder() / "doctest_main.o"
    flags = ["-DDOCTEST_CONFIG_IMPLEMENT_WITH_MAIN", "-x", "c++", "-c"]
    with FileLock(main.with_suffix(".lock")):
        if not main.exists():
            run(find_toolchain().clangxx, *flags, "/usr/include/doctest/doctest.h", "-o", main)
    return [main]


def catch2_libraries():
    is_version_3 = Path("/usr/include/catch2/catch_test_macros.hpp").exists()
    return ["-lCatch2Main", "-lCatch2"] if is_version_3 else ["-lCatch2WithMain"]


LIBRARIES = {
    "googletest.cpp": lambda: ["-lgtest", "-lgtest_main"],
    "catch2.cpp": catch2_libraries,
    "doctest.cpp": doctest_main,
    "boost.cpp": lambda: ["-lboost_unit_test_framework"],
}


@pytest.mark.parametrize("source", LIBRARIES)
def test_each_case_gets_its_own_verdict(source, tmp_path, line_of):
    program = build(PROGRAMS / source, *LIBRARIES[source]())
    muzz("test", "-o", tmp_path, "-s", 1, "-E", 100, "--", program, status=1)
    result = report(tmp_path)
    findings = {each["id"]: each for each in result["findings"]}

    def case(word):
        [test] = [each for each in result["tests"] if word in each["name"]]
        return test, [findings[name] for name in test["findings"]]

    assert [(t["verdict"], t["runs"]) for t, _ in map(case, ("Plain", "Safe", "Expected"))] == [
        ("clean", 1),
        ("clean", 100),
        ("clean", 100),
    ]
    assert not [test for test in result["tests"] if "Off" in test["name"]]
    _, broken = case("Broken")
    assert [(each["kind"], each["line"], each["fails"]) for each in broken] == [
        ("failure", line_of(source, word), "always") for word in ("first", "second")
    ]
    assert "Broken" in broken[0]["summary"] and "one too many" in broken[0]["summary"]
    _, [flaky] = case("Flaky")
    assert (Path(flaky["file"]).name, flaky["line"]) == (source, line_of(source, "flaky"))
    assert (flaky["fails"], flaky["preemptions"]) == ("sometimes", 1)
    throws, [_] = case("Throws")
    assert throws["runs"] == 1
    assert len(findings) == 4

    # Run whole, the failures that a case expects come with the others, and are still no findings.
    # Those that are known are ignored, which saves shrinking them again.
    (tmp_path / "known").write_text("\n".join(findings))
    whole = fuzz(program, tmp_path / "whole", "--ignore", tmp_path / "known", runs=300)
    assert whole["findings"] == []
    assert {each["id"] for each in whole["ignored"]} == findings.keys()


def test_death_tests_skips_and_cases_that_need_others(googletest, tmp_path):
    wanted = "Death|Skipped|Ordered|Fits"
    muzz("test", "-o", tmp_path, "-s", 1, "-E", 20, "-R", wanted, "--", googletest, status=(0, 1))
    verdicts = {each["name"]: each["verdict"] for each in report(tmp_path)["tests"]}
    assert verdicts.pop("googletest") == "findings"  # All cases together, for `Ordered.Uses`.
    assert verdicts == {
        "CounterDeathTest.Dies": "clean",
        "Counter.Skipped": "skipped",
        "Ordered.Opens": "clean",
        "Ordered.Uses": "skipped",
        "Small/Sized.Fits/0": "clean",
        "Small/Sized.Fits/1": "clean",
    }


def test_what_follows_from_leaving_a_case_halfway_is_no_further_finding(googletest, tmp_path):
    options = ["-s", 1, "-E", 30, "-R", "Teardown", "--", googletest]
    muzz("test", "-o", tmp_path, *options, status=1, env={"TEARDOWN": 1})
    abandons, goes_on = (
        {name.partition("-")[0] for name in each["findings"]} for each in report(tmp_path)["tests"]
    )
    assert abandons == {"failure"} and goes_on >= {"failure", "memory"}


def test_the_users_build_is_not_waited_for_once_it_has_failed_too(tmp_path):
    options = ["-R", "Lingers", "--", build(PROGRAMS / "doctest.cpp", *doctest_main())]
    muzz("test", "-o", tmp_path / "prepared", *options)
    muzz("test", "-o", tmp_path / "out", *options, status=1, env={"LINGERS": 1}, timeout=45)


def test_runs_that_end_early_among_thousands_of_cases_hide_no_failure(googletest, tmp_path):
    options = ["-s", 1, "-E", 300, "--strategy", "pos", "-R", r"Counter\.(Safe|Flaky)"]
    muzz("test", "-o", tmp_path, *options, "--", googletest, status=1, env={"FILLERS": 3000})
    assert [(each["verdict"], each["runs"]) for each in report(tmp_path)["tests"]] == [
        ("clean", 300),
        ("findings", 300),
    ]


def test_a_finding_from_elsewhere_finds_its_case_in_another_build(tmp_path):
    program, out = build(PROGRAMS / "doctest.cpp", *doctest_main()), tmp_path / "out"
    muzz("test", "-o", out, "-s", 1, "-E", 100, "-R", "Flaky", "--", program, status=1)
    [finding] = report(out)["findings"]
    kept = shutil.copytree(finding["path"], tmp_path / "kept")
    # What muzz has not written itself is no longer trusted.
    text = (kept / "finding.json").read_text()
    (kept / "finding.json").write_text(text.replace("=Flaky", "=Plain"))

    muzz("replay", kept, status=2)
    assert "Flaky" in muzz("replay", kept, "--", program, status=1).stdout
    fixed = build(PROGRAMS / "doctest.cpp", *doctest_main(), "-DFIXED")
    muzz("replay", kept, "--", fixed)
    (kept / "finding.json").write_text(text.replace("Flaky", "Renamed"))
    assert "has no test" in muzz("replay", kept, "--", fixed, status=2).stderr


@pytest.mark.parametrize("framework", FRAMEWORKS.values(), ids=FRAMEWORKS)
@settings(max_examples=40)
@given(
    pieces=st.lists(
        st.sampled_from(
            [
                *(
                    "a.cc:3: Failure\n",
                    "a.cc:3: FAILED:\n",
                    "a.cc:3: ERROR: x\n",
                    "TEST CASE:  x\n",
                ),
                *(
                    'a.cc(3): error: in "x": y\n',
                    "[ RUN      ] A.b\n",
                    "a.cc:3\n",
                    "A.\n",
                    "  b*\n",
                ),
                *(f"{mark * 79}\n" for mark in "-.="),
                *("<?xml", "<TestCase>", "\n"),
            ]
        )
        | st.text(max_size=5)
    )
)
def test_any_output_can_be_read(framework, pieces):
    output = "".join(pieces)
    assert all(isinstance(part, str) for case in framework.cases(output) for part in case)
    assert all(each.file in output for each in framework.failures(output, lambda _: []))


@pytest.mark.parametrize("framework", FRAMEWORKS.values(), ids=FRAMEWORKS)
@settings(max_examples=40)
@given(own=st.lists(st.text(st.characters(exclude_characters="\0-"))))
def test_a_programs_own_arguments_are_kept_when_a_case_is_chosen(framework, own):
    choice = framework.choosing(("suite", "case"))
    assert framework.case_arguments([*own, "--", *own], ("suite", "case")) == (
        *(*own, *choice),
        *("--", *own),
    )
