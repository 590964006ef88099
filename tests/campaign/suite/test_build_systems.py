"""`muzz test` on the build folders of CTest and Meson."""

import json
import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support import muzz, report, require, run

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
        "sample:other / twin": "findings",
    }
    assert len(found) == 9


def test_a_cluster_searches_what_runs_there_and_leaves_the_rest(plain, tmp_path):
    from distributed import LocalCluster

    (tmp_path / "CTestTestfile.cmake").write_text(
        f"add_test(flaky {plain} returns)\nadd_test(local {plain} expects ONLY_HERE 1 threads)\n"
    )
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
