"""`muzz replay` and `muzz shrink`, on the build that showed a finding and on others."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace
from support import PROGRAMS, ROOT, build, build_text, fuzz, muzz, require

from muzz.findings import store

BANK = PROGRAMS / "crash" / "bank_withdraw.c"
CASES = Path(__file__).with_name("cases.c")


def first_finding(program, out, *options, **more):
    report = fuzz(program, out, "--stop-on-finding", *options, **more)
    return Path(report["findings"][0]["path"])


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return first_finding(build(BANK), tmp_path_factory.mktemp("bank") / "out")


@pytest.fixture
def finding(original, tmp_path):
    """A copy, as if it had been committed to a repository."""
    return shutil.copytree(original, tmp_path / "regressions" / "overdraft")


def edit(folder, change):
    file = folder / store.DESCRIPTION
    content = json.loads(file.read_text())
    change(content)
    file.write_text(json.dumps(content))


def test_it_recurs_and_explains_itself(finding):
    text = muzz("replay", finding, status=1).stdout
    assert "fails the assertion `balance >= 0`" in text
    assert "reads balance (100), holding lock" in text
    assert "The run passes unless" in text
    assert "recurred, under its own schedule" in text


def test_the_fixed_twin_passes(finding):
    assert "did not recur" in muzz("replay", finding, "--", build(BANK, "-DFIXED")).stdout


def test_moved_lines_keep_the_bug_and_its_id(finding, original, tmp_path):
    text = "int unrelated(int *p) { return ++*p; }\n" + BANK.read_text().replace(";\n", ";\n\n")
    moved = build_text(text, name=BANK.name)
    assert "under its own schedule" in muzz("replay", finding, "--", moved, status=1).stdout
    assert first_finding(moved, tmp_path / "out", seed=2).name == original.name


def test_a_bug_is_caught_though_its_schedule_and_its_line_have_changed(finding):
    text = BANK.read_text().replace("withdraw", "take_out").replace("balance >= 0", "balance > -1")
    done = muzz("replay", finding, "--", build_text(text, name=BANK.name), status=1)
    assert "under a schedule other than its own" in done.stdout


def test_another_bug_in_the_same_function_is_not_a_recurrence(tmp_path):
    report = fuzz(build(CASES), tmp_path / "out", arguments=["two-assertions"], runs=5000)
    mended = build_text(CASES.read_text().replace("  assert(seen != 1);\n", ""), name=CASES.name)
    for each in report["findings"]:
        done = muzz(
            "replay", each["path"], "--", mended, status=1 if "!= 2" in each["summary"] else 3
        )
        assert "seen != 2" in done.stdout
    assert len(report["findings"]) == 2
    mistyped = muzz("replay", each["path"], "--", mended, "mistyped", status=3)
    assert "started no thread" in mistyped.stdout


def test_a_finding_from_elsewhere_runs_only_what_the_user_names(finding, tmp_path):
    def from_elsewhere(content):
        content["finding"]["origin"]["program"] = str(tmp_path / "not-ours")
        content["finding"]["origin"]["target"]["arguments"] = ["--not-ours"]

    edit(finding, from_elsewhere)
    assert "Name the program" in muzz("replay", finding, status=2).stderr
    assert "--not-ours" in muzz("replay", finding, "--", build(BANK), status=2).stderr
    assert "Name the program" in muzz("shrink", finding, status=2).stderr
    muzz("replay", finding, "--", build(BANK), "--ours", status=1)


def test_a_finding_that_the_first_release_made_here_is_still_known_as_ours(tmp_path, monkeypatch):
    shutil.unpack_archive(ROOT / "tests/campaign/sample/format-1.tar.gz", tmp_path)
    folder = store.folders(tmp_path / "findings")[0]
    stored = json.loads((folder / store.DESCRIPTION).read_text())["finding"]
    text = json.dumps([stored["origin"], stored["input"]], separators=(",", ":"))
    monkeypatch.setenv("MUZZ_CACHE", str(tmp_path))
    assert not store.was_made_here(store.load(folder))
    (tmp_path / "findings" / hashlib.sha256(text.encode()).hexdigest()).touch()
    assert store.was_made_here(store.load(folder))


def test_line_ends_and_a_byte_order_mark_do_no_harm(finding):
    file = finding / store.DESCRIPTION
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    muzz("replay", file, status=1)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda content: content.update(format=99), "format 99"),
        (lambda content: content.pop("finding"), "is damaged"),
        (lambda content: content["finding"].update(id="../crash-00"), "its id"),
        (lambda content: content["finding"]["origin"].update(variant="other"), "its variant"),
        (
            lambda content: content["finding"]["origin"]["target"].update(extension="/a"),
            "extension",
        ),
    ],
)
def test_a_damaged_finding_gets_a_message(finding, damage, words):
    edit(finding, damage)
    assert words in muzz("replay", finding, status=2).stderr


def test_a_folder_that_is_no_finding(tmp_path):
    assert "is no finding" in muzz("replay", tmp_path, status=2).stderr


def test_shrink_works_in_place(finding, original):
    store.save_in(replace(store.load(finding), input=b"never read"), finding)
    assert "Shrunk from 10 bytes" in muzz("shrink", finding, status=1).stdout
    shrunk = store.load(finding)
    assert (shrunk.id, shrunk.input, shrunk.preemptions) == (original.name, b"", 1)
    muzz("replay", finding, status=1)


@pytest.mark.parametrize(
    ("case", "kind", "line"),
    [
        ("two-assertions", "crash", "assert(seen != "),
        ("inversion", "deadlock", "pthread_mutex_lock(&"),
        ("double-free", "memory", "free(block);"),
        ("two-races", "race", "s++;"),
    ],
)
def test_gdb_stops_at_the_failure(tmp_path, case, kind, line):
    require("gdb")
    path = first_finding(build(CASES), tmp_path / "out", "--detect", kind, arguments=[case])
    text = muzz("replay", path, "--gdb", input="info threads\n", status=1).stdout
    session = text.partition("muzz: stopped at the failure, in T")[2]
    assert line in session
    assert '"main"' in session


def test_gdb_stops_at_each_switch(finding):
    require("gdb")
    decisions = store.load(finding).schedule.decisions
    text = muzz(
        "replay", finding, "--switches", input="continue\n" * len(decisions), status=1
    ).stdout
    assert text.count("muzz: switched to") == len(decisions)
    assert "muzz: stopped at the failure, in main" in text
