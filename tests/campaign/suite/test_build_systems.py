"""`muzz test` on the build folders of CTest and Meson."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support import fuzz, muzz, report, require, run

from muzz.campaign.folder.reader import read_campaign
from muzz.findings import store

PROJECTS = Path(__file__).parent / "projects"


def configure(folder, googletest, plain):
    options = [f"-DGOOGLETEST={googletest}", f"-DPLAIN={plain}"]
    run(require("cmake"), "-S", PROJECTS / "cmake", "-B", folder, *options)
    return folder


def verdicts(out):
    return {test["name"]: test["verdict"] for test in report(out)["tests"]}


def test_ctest_keeps_each_tests_rules_and_every_report_lists_them(googletest, plain, tmp_path):
    build, out = configure(tmp_path / "build", googletest, plain), tmp_path / "out"
    before = sorted(build.rglob("*"))
    table = muzz("test", "-o", out, "-s", 1, "-E", 100, build, status=1).stdout
    expected = {
        "clean": "Counter.Plain Counter.Safe passes environment wrapped folder fails-as-expected "
        "uses-fixture",
        "findings": "Counter.Flaky fails crashes deadlocks flaky passes-unexpectedly prints",
        "inconclusive": "stale uses-bad-fixture not-built",
        "skipped": "discovered script skips disabled set-up clean-up bad-set-up",
    }
    expected = {name: verdict for verdict, names in expected.items() for name in names.split()}
    assert verdicts(out) == expected
    assert sorted(build.rglob("*")) == before
    assert f"muzz test -- {plain}" in table

    def render(form):
        return muzz("report", out, "--format", form).stdout

    tags = {"findings": "failure", "inconclusive": "error", "skipped": "skipped"}
    cases = ElementTree.fromstring(render("junit")).iter("testcase")
    assert {case.get("name"): case[0].tag for case in cases} == {
        name: tags.get(verdict, "system-out") for name, verdict in expected.items()
    }
    listed = json.loads(render("sarif"))["runs"][0]["properties"]["tests"]
    assert {test["name"]: test["verdict"] for test in listed} == expected
    page = render("html")
    assert all(f"<td><code>{name}</code></td>" in page for name in expected)
    assert "outputs.c" in render("lcov")

    # The findings of tests that are left out stay in the folder, and do not count.
    muzz("test", "-o", out, "-R", "^(passes|uses-fixture)$", build)
    assert report(out)["findings"] == [] and len(list((out / "findings").iterdir())) == 7
    done = muzz("test", "-o", out, "-R", "stale|^passes$", build, status=3)
    assert "stale: Its arguments choose none" in done.stdout


def test_a_fix_is_checked_in_another_checkout(googletest, plain, fixed_plain, tmp_path):
    build, out = configure(tmp_path / "one" / "build", googletest, plain), tmp_path / "out"
    muzz("test", "-o", out, "-s", 1, "-R", "^flaky", build, status=1)
    [finding] = report(out)["findings"]
    same = configure(tmp_path / "same" / "build", googletest, plain)
    fixed = configure(tmp_path / "fixed" / "build", googletest, fixed_plain)
    shutil.rmtree(build)

    muzz("replay", finding["path"], "--", same, status=1)
    muzz("replay", finding["path"], "--", fixed)
    muzz("test", "-o", out, "-s", 1, "-E", 100, "-R", "^flaky", fixed)
    assert [each["id"] for each in report(out)["fixed"]] == [finding["id"]]


def test_meson_with_two_workers(plain, tmp_path):
    path = {"PATH": f"{plain.parent}{os.pathsep}{os.environ['PATH']}"}
    run(require("meson"), "setup", tmp_path / "build", PROJECTS / "meson", env=path)
    options = ["-s", 1, "-E", 100, tmp_path / "build"]
    muzz("test", "-o", tmp_path / "out", "-j", 2, *options, status=1)
    found = verdicts(tmp_path / "out")
    assert {name: verdict for name, verdict in found.items() if verdict != "clean"} == {
        "flaky": "findings",
        "skips": "skipped",
        "tap skips": "skipped",
        "tap stops short": "findings",
        "tap flaky": "findings",
        "sample:other / twin": "findings",
    }
    assert len(found) == 13
    summaries = " ".join(each["summary"] for each in report(tmp_path / "out")["findings"])
    assert "prints 'not ok 1 - counts'" in summaries and "gives 1 of the 2 results" in summaries


def list_tests(folder, **commands):
    lines = (f"add_test({name} {command})\n" for name, command in commands.items())
    (folder / "CTestTestfile.cmake").write_text("".join(lines))


def test_a_failure_that_is_slow_to_confirm_leaves_time_for_the_other_tests(plain, tmp_path):
    # To confirm the deadlock, muzz waits twice the time limit for the user's own build to end.
    list_tests(tmp_path, stuck=f"{plain} stalls", flaky=f"{plain} returns")
    options = ["-s", 1, "-E", 100, "-V", 15, "-t", 60_000, "--stop-on-finding"]
    muzz("test", "-o", tmp_path / "out", *options, tmp_path, status=1)
    assert verdicts(tmp_path / "out") == {"stuck": "inconclusive", "flaky": "findings"}
    assert len(list(tmp_path.glob("out/unconfirmed/deadlock-*"))) == 1


def test_a_finding_stops_the_search_of_its_own_test_too(plain, tmp_path):
    options = "-s", 1, "-E", 50_000, "--strategy", "pos", "--stop-on-finding"
    muzz("test", "-o", tmp_path, *options, "--", plain, "returns", status=1)
    assert report(tmp_path)["runs"] < 5000
    [folder] = tmp_path.glob("findings/*/")
    assert store.load(folder).shrunk


def test_the_failure_of_a_first_run_is_kept_though_the_search_ends_before_it(plain, tmp_path):
    list_tests(tmp_path, fails=f"{plain} status 1", crashes=f"{plain} abort")
    muzz("test", "-o", tmp_path / "out", "--stop-on-finding", tmp_path, status=1)
    assert verdicts(tmp_path / "out") == {"fails": "findings", "crashes": "inconclusive"}
    [kept] = tmp_path.glob("out/unconfirmed/crash-*")
    muzz("replay", kept, status=1)


def test_one_signal_ends_the_search_of_a_test(plain, tmp_path):
    list_tests(tmp_path, stuck=f"{plain} stalls")
    command = ["muzz", "test", "-o", tmp_path / "out", "-t", "600000", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        next(line for line in process.stderr if line.startswith(b"Searching the tests"))
        process.terminate()
        try:
            assert process.wait(60) == 3
        finally:
            process.kill()
    assert len(list(tmp_path.glob("out/unconfirmed/deadlock-*"))) == 1


def test_a_finding_is_told_while_its_test_is_still_searched(plain, tmp_path):
    options = ["-j", "2", "-E", "1000000000", "--strategy", "pos", "--", plain, "returns"]
    command = ["muzz", "test", "-o", tmp_path, *options]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        next(line for line in process.stderr if line.startswith(b"Found"))
        process.terminate()
        process.communicate()
    [finding] = read_campaign(tmp_path).findings
    assert process.returncode == 1 and not finding.item.shrunk


def test_constructors_see_each_tests_arguments(plain, tmp_path):
    list_tests(tmp_path, one=f"{plain} constructs one", two=f"{plain} constructs two")
    muzz("test", "-o", tmp_path / "out", tmp_path)


def test_a_race_on_a_global_has_the_same_id_as_under_fuzz(plain, tmp_path):
    [race] = fuzz(plain, tmp_path / "fuzzed", "--stall", 0, arguments=["polls"], runs=3)["findings"]
    list_tests(tmp_path, polls=f"{plain} polls")
    (tmp_path / "known").write_text(race["id"])
    muzz("test", "-o", tmp_path / "out", "-E", 3, "--ignore", tmp_path / "known", tmp_path)
    assert [each["id"] for each in report(tmp_path / "out")["ignored"]] == [race["id"]]


def test_a_sleep_is_cut_short_only_where_the_work_during_it_does_not_matter(plain, tmp_path):
    list_tests(tmp_path, stress=f"{plain} labours 0", finite=f"{plain} labours 300000")
    muzz("test", "-o", tmp_path / "out", "-s", 1, "-E", 4, tmp_path)
    assert report(tmp_path / "out")["outcomes"]["finished"] == 8


def test_only_the_programs_of_wanted_tests_are_prepared(googletest, plain, tmp_path):
    list_tests(tmp_path, unit=googletest, passes=f"{plain} status 0")
    said = muzz("test", "-o", tmp_path / "out", "-R", "passes", tmp_path).stderr
    assert "Preparing outputs" in said and "Preparing googletest" not in said
    muzz("test", "-o", tmp_path / "out", "-R", "Plain", tmp_path)
    assert verdicts(tmp_path / "out") == {"Counter.Plain": "clean"}


def test_a_cluster_searches_what_runs_there_and_leaves_the_rest(plain, tmp_path):
    from distributed import LocalCluster

    list_tests(tmp_path, flaky=f"{plain} returns", local=f"{plain} expects ONLY_HERE 1 threads")
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **local) as cluster:
        options = ["-s", 1, "-E", 100, "--cluster", cluster.scheduler_address]
        muzz("test", "-o", tmp_path / "out", *options, tmp_path, status=1, env={"ONLY_HERE": 1})
    result = report(tmp_path / "out")
    assert [(test["verdict"], test["runs"]) for test in result["tests"]] == [
        ("findings", 100),
        ("clean", 100),
    ]
    muzz("replay", result["findings"][0]["path"], status=1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["."], "has no tests of CTest or Meson"),
        (["-R", "(", "--", "PLAIN"], "no regular expression"),
        (["-R", "nonesuch", "--", "PLAIN"], "matches no test"),
        (["--", "PLAIN", "@@"], "takes no input"),
        (["--", "/bin/true"], "not built with muzz-cc"),
    ],
)
def test_what_cannot_be_searched_is_refused(plain, tmp_path, arguments, message):
    arguments = [plain if word == "PLAIN" else word for word in arguments]
    assert message in muzz("test", *arguments, cwd=tmp_path, status=2).stderr
    assert list(tmp_path.iterdir()) == []
