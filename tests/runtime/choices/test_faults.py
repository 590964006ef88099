"""Under --inject calls fail as they may. A bug on an error path is found, and no other."""

import re
from pathlib import Path

from support import build, fuzz, muzz

from muzz.findings.store import load

SOURCE = Path(__file__).with_name("faults.cpp")
CASES = re.findall(r"// (\w+): (.*)\nCASE", SOURCE.read_text())
BUGS = {number: case for number, case in enumerate(CASES) if case[0] != "Correct"}


def fuzz_cases(folder, *options, arguments=()):
    (folder / "seeds").mkdir()
    for number in range(len(CASES)):
        (folder / "seeds" / str(number)).write_bytes(bytes([number]))
    options = "-i", folder / "seeds", *options
    return fuzz(build(SOURCE), folder / "out", *options, arguments=arguments, runs=10_000)


def test_each_bug_is_found_and_names_its_fault(tmp_path):
    found = fuzz_cases(tmp_path, "--inject", "threads,memory,io")
    findings = [load(Path(each["path"])) for each in found["findings"]]
    assert (len(findings), found["unconfirmed"]) == (len(BUGS), 0)
    for finding in findings:
        kind, words = BUGS[finding.input[0] % len(CASES)]
        assert finding.kind == kind
        assert words in finding.switch.text
        assert len(finding.switch.others) == ("EIO" in words)

    [path] = (each["path"] for each in found["findings"] if "rare_caller" in each["summary"])
    assert "under its own schedule" in muzz("replay", path, status=1).stdout
    muzz("replay", path, "--", build(SOURCE), "fixed", status=0)


def test_giving_up_after_a_fault_is_no_failure(tmp_path):
    found = fuzz_cases(tmp_path, "--inject", "all", arguments=["fixed"])
    assert found["verdict"] == "clean"
    assert found["outcomes"]["nonzero_exit"] > 0


def test_only_the_named_calls_fail_in_a_test(tmp_path):
    def search(kinds, case):
        options = "-o", tmp_path / f"{kinds}-{case}", "-s", 1, "-E", 200, "--inject", kinds
        return muzz("test", *options, "--", build(SOURCE), "broken", case, status=None).returncode

    assert (search("threads", 0), search("threads,io", 2)) == (1, 0)


def test_one_run_says_what_failed():
    done = muzz("run", "-s", 3, "--inject", "memory", "--", build(SOURCE), "fixed", 1)
    assert re.search(r"main cannot get memory in malloc .* at .*faults.cpp:\d+", done.stderr)


def test_an_unknown_kind_is_refused():
    refusal = muzz("fuzz", "--inject", "disk", "--", "program", status=2).stderr
    assert "Choose from threads, memory, io" in refusal
