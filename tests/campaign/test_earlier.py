"""What becomes of a campaign's failures in later sessions, builds and programs."""

import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace
from support import build, fuzz, kinds, muzz, report

from muzz.campaign.folder.identity import is_same_command
from muzz.campaign.folder.layout import State
from muzz.executor.target import Target
from muzz.findings import store
from muzz.findings.model import OUT_OF_TIME, Unconfirmed
from muzz.schedule.record import Schedule

ENDINGS = Path(__file__).with_name("endings.c")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    out = tmp_path_factory.mktemp("earlier") / "out"
    assert kinds(fuzz(build(ENDINGS, "-DBUG"), out, runs=500)) == ["crash"]
    return out


@pytest.fixture
def out(original, tmp_path):
    return shutil.copytree(original, tmp_path / "out")


def finding_in(out):
    [folder] = (out / "findings").iterdir()
    return folder


def test_a_clean_report_counts_only_the_runs_of_its_own_build(out):
    result = fuzz(build(ENDINGS), out, runs=100, status=0)
    assert (result["runs"], result["earlier_runs"], len(result["fixed"])) == (100, 500, 1)


@pytest.mark.parametrize(
    ("behaviour", "words"),
    [
        ("quit", "started no thread"),
        ("rest", "no run reached withdraw"),
        ("late abort", "Something else went wrong"),
    ],
)
def test_replay_takes_no_other_ending_for_a_fix(out, tmp_path, behaviour, words):
    (tmp_path / "behaviour").write_text(behaviour)
    done = muzz("replay", finding_in(out), "--", build(ENDINGS), cwd=tmp_path, status=3)
    assert words in done.stdout


def test_a_build_that_never_reaches_the_code_fixes_nothing(out, tmp_path):
    (tmp_path / "behaviour").write_text("rest")
    result = fuzz(build(ENDINGS), out, runs=100, cwd=tmp_path, status=1)
    assert (kinds(result), result["fixed"]) == (["crash"], [])
    assert "comes from an earlier build" in muzz("report", out).stdout


def test_a_finding_that_there_was_no_time_to_recheck_is_inconclusive(out, tmp_path):
    (tmp_path / "behaviour").write_text("count for ever")
    result = fuzz(build(ENDINGS), out, "-V", 0.1, "-t", 3_600_000, cwd=tmp_path, status=3)
    assert (kinds(result), result["fixed"]) == ([], [])
    assert any("before it was rechecked" in reason for reason in result["reasons"])
    assert len(fuzz(build(ENDINGS), out, runs=100, status=0)["fixed"]) == 1


def test_another_program_or_other_arguments_are_refused(out, tmp_path, clean, snapshot):
    before = snapshot(out)
    namesake = shutil.copy(clean, tmp_path / "endings")
    for command in ([clean], [namesake], [build(ENDINGS), "-"]):
        done = muzz("fuzz", "-o", out, "-E", 1, "--", *command, status=2)
        assert "holds the campaign of `endings`" in done.stderr
    assert snapshot(out) == before


def test_a_moved_checkout_and_a_renamed_source_file_are_the_same_command():
    def state(top, rules, source, *functions):
        target = Target(arguments=(f"--rules={rules}", "/dev/null"), directory=top)
        return State(
            program=f"{top}/build/tool",
            digest="",
            target=target,
            entry_file=source,
            entry_functions=list(functions),
        )

    first = state("/old", "/old/a", "tool.c", "read", "work")
    assert is_same_command(first, state("/new/place", "/new/place/a", "main.c", "read", "work"))
    assert not is_same_command(first, state("/old", "/old/b", "tool.c", "read", "work"))
    assert not is_same_command(first, state("/old", "/old/a", "main.c", "other", "work"))


def test_what_was_left_to_confirm_and_shrink_is_taken_up(out):
    folder = finding_in(out)
    finding = replace(store.load(folder), shrunk=False, input=b"never read")
    shutil.rmtree(folder)
    store.save(Unconfirmed(finding, OUT_OF_TIME), out / "unconfirmed")
    assert report(out)["verdict"] == "inconclusive"
    result = fuzz(build(ENDINGS, "-DBUG"), out, runs=1, status=1)
    assert [(each["id"], each["input_size"]) for each in result["findings"]] == [(finding.id, 0)]
    assert not list((out / "unconfirmed").iterdir())


def test_a_left_over_timeout_that_proves_to_end_is_forgotten(out):
    folder = finding_in(out)
    finding = store.load(folder)
    slow = replace(finding, id="hang-00", kind="hang", schedule=Schedule())
    shutil.rmtree(folder)
    store.save(Unconfirmed(slow, OUT_OF_TIME), out / "unconfirmed")
    result = fuzz(build(ENDINGS, "-DBUG"), out, "--detect", "hang", runs=50, status=0)
    assert (result["unconfirmed"], result["fixed"]) == (0, [])


def test_a_damaged_finding_is_set_aside_and_found_again(out):
    folder = finding_in(out)
    (folder / store.DESCRIPTION).write_text('{"format": 1, "fin')
    [reason] = report(out)["reasons"]
    assert f"{folder.name}/finding.json is damaged" in reason
    result = fuzz(build(ENDINGS, "-DBUG"), out, runs=500, status=1)
    assert [each["id"] for each in result["findings"]] == [folder.name]
    assert (out / "damaged" / folder.name / store.DESCRIPTION).read_text().endswith("fin")
