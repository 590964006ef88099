"""The campaign's folder outlasts kills, a full disk, rebuilds and new releases."""

import json
import re
import shutil
import signal
from pathlib import Path

import pytest
from support import build, fuzz, kinds, muzz, report, run

HERE = Path(__file__).parent


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_kill_loses_nothing_and_leaves_nothing(buggy, tmp_path, background, queue, jobs):
    campaign = background("muzz", "fuzz", "-o", tmp_path, "-j", jobs, "--", buggy)
    campaign.wait_for(lambda: "Found " in campaign.output and len(queue(tmp_path)) > 3)
    seen = set(queue(tmp_path).values())
    assert campaign.stop(signal.SIGKILL) == -signal.SIGKILL

    killed = report(tmp_path)
    announced = set(re.findall(r"kept in (\S+)", campaign.output))
    assert announced and announced <= {finding["path"] for finding in killed["findings"]}
    resumed = fuzz(buggy, tmp_path, runs=5000, status=1)
    assert resumed["runs"] == killed["runs"] + 5000
    assert kinds(resumed) == ["crash", "deadlock"]
    assert seen <= set(queue(tmp_path).values())
    assert [int(name[3:9]) for name in queue(tmp_path)] == list(range(resumed["corpus"]))


def test_a_full_disk_stops_it_and_it_resumes(buggy, tmp_path):
    disk, out = tmp_path / "disk", tmp_path / "out"
    disk.mkdir()
    if run("unshare", "-rm", "mount", "-t", "tmpfs", "none", disk, status=None).returncode:
        pytest.skip("This machine lets no user mount a small disk.")
    script = """mount -t tmpfs -o size=1300k none "$1"
        muzz fuzz -o "$1/out" -V 60 -s 1 -- "$2"; status=$?; cp -a "$1/out" "$3"; exit $status"""
    done = run("unshare", "-rm", "sh", "-c", script, "sh", disk, buggy, out, status=2)
    assert "No space left on device" in done.stderr
    full = report(out)
    assert full["corpus"] > 10
    assert len(full["findings"]) >= done.stderr.count("Found ")
    assert fuzz(buggy, out, runs=5000, status=1)["corpus"] > full["corpus"]


def test_a_busy_folder_is_refused_and_can_be_read(clean, tmp_path, background, queue, snapshot):
    campaign = background("muzz", "fuzz", "-o", tmp_path, "--", clean)
    campaign.wait_for(lambda: queue(tmp_path))
    assert report(tmp_path)["corpus"] > 0
    campaign.process.send_signal(signal.SIGSTOP)
    before = snapshot(tmp_path)
    assert "already running" in muzz("fuzz", "-o", tmp_path, "--", clean, status=2).stderr
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("name", "text", "options", "complaint"),
    [
        ("thesis.tex", "mine", [], "not a muzz campaign's folder"),
        ("thesis.tex", "mine", ["-S", "one"], "not a muzz campaign's folder"),
        ("default/queue/id:000000", "AFL++'s", [], "add -S NAME"),
        ("default/queue/id:000000", "AFL++'s", ["-S", "default"], "another fuzzer"),
        ("muzz.json", '{"format": 2, "more": 1}', [], "has format 2"),
        ("muzz.json", "{", [], "is damaged"),
    ],
)
def test_other_folders_are_refused(clean, tmp_path, snapshot, name, text, options, complaint):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text(text)
    before = snapshot(tmp_path)
    done = muzz("fuzz", "-o", tmp_path, "-E", 1, *options, "--", clean, status=2)
    assert complaint in done.stderr
    assert snapshot(tmp_path) == before


def test_a_rebuild_keeps_the_corpus_and_rechecks_the_findings(buggy, tmp_path, queue):
    first = {each["kind"]: each for each in fuzz(buggy, tmp_path, runs=5000)["findings"]}
    kept = set(queue(tmp_path).values())
    half_fixed = build(HERE / "maze.c", "-DDEADLOCK", "-DPADDING")
    second = fuzz(half_fixed, tmp_path, runs=5000, status=1)
    assert [each["id"] for each in second["findings"]] == [first["deadlock"]["id"]]
    assert second["findings"][0]["first_run"] == first["deadlock"]["first_run"]
    assert [each["id"] for each in second["fixed"]] == [first["crash"]["id"]]
    assert kept <= set(queue(tmp_path).values())
    assert not list((tmp_path / "default/crashes").iterdir())
    muzz("replay", second["findings"][0]["path"], status=1)

    broken_again = fuzz(buggy, tmp_path, runs=5000, status=1)
    assert (kinds(broken_again), broken_again["fixed"]) == (["crash", "deadlock"], [])


def test_the_stored_sample_opens_and_resumes(buggy, tmp_path):
    """The sample is never made again: when the format changes, this one must go on opening."""
    out = tmp_path / "out"
    shutil.unpack_archive(HERE / "sample" / "format-1.tar.gz", out)
    expected = json.loads((HERE / "sample" / "format-1.json").read_text())

    def summary(result):
        return {key: result[key] for key in ("runs", "corpus", "threaded_corpus")} | {
            "findings": [each["id"] for each in result["findings"]]
        }

    assert summary(report(out)) == expected
    resumed = summary(fuzz(buggy, out, runs=1000, status=1))
    assert resumed["findings"] == expected["findings"]
    assert resumed["runs"] == expected["runs"] + 1000
