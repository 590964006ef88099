"""Living beside the real AFL++."""

import shutil
import signal
from pathlib import Path

import pytest
from support import fuzz, require, run

NORTH, POLAR = b"north vault", b"polar vault"
AFL = dict.fromkeys(
    [
        "AFL_I_DONT_CARE_ABOUT_MISSING_CRASHES",
        "AFL_IMPORT_FIRST",
        "AFL_NO_AFFINITY",
        "AFL_NO_UI",
        "AFL_SKIP_CPUFREQ",
    ],
    "1",
)


@pytest.fixture(scope="module")
def afl_program(tmp_path_factory):
    require("afl-fuzz")
    program = tmp_path_factory.mktemp("afl") / "maze"
    run("afl-clang-fast", "-O1", "-pthread", Path(__file__).with_name("maze.c"), "-o", program)
    return program


def test_afl_whatsup_reads_a_campaign_and_runs_none_of_its_text(buggy, tmp_path):
    require("afl-whatsup")
    program = shutil.copy(buggy, tmp_path / 'a"$(touch ran)`touch ran`\ntouch ran')
    out = tmp_path / "out"
    result = fuzz(program, out, runs=5000, arguments=["$(touch ran)\ntouch ran"])
    done = run("afl-whatsup", "-d", out, env={"TERM": "xterm"})
    assert all(line.startswith("tput") for line in done.stderr.splitlines())
    assert "Total execs : 5 thousands" in done.stdout
    assert f"items 0/{result['corpus']} " in done.stdout
    assert "Crashes saved : 1" in done.stdout
    assert not list(tmp_path.rglob("ran"))

    for finding in result["findings"]:
        [copy] = (
            out / "default" / {"crash": "crashes", "deadlock": "hangs"}[finding["kind"]]
        ).iterdir()
        assert copy.read_bytes() == Path(finding["path"], "input").read_bytes()
    header, *_, last = (out / "default/plot_data").read_text().splitlines()
    assert dict(zip(header.split(", "), last.split(", "), strict=True))["total_execs"] == "5000"


@pytest.mark.parametrize(("ours", "theirs"), [("-M", "-S"), ("-S", "-M")])
def test_inputs_go_both_ways(clean, afl_program, tmp_path, background, inputs, queue, ours, theirs):
    options = ["-i", inputs(NORTH), "-o", tmp_path, ours, "muzz"]
    campaign = background("muzz", "fuzz", *options, "--", clean)
    campaign.wait_for(lambda: NORTH in queue(tmp_path, "muzz").values())
    options = ["-i", inputs(POLAR), "-o", tmp_path, theirs, "afl"]
    afl = background("afl-fuzz", *options, "--", afl_program, env=AFL)
    afl.wait_for(lambda: NORTH in queue(tmp_path, "afl").values())
    campaign.wait_for(lambda: POLAR in queue(tmp_path, "muzz").values())
    afl.stop(signal.SIGINT)
    assert campaign.stop(signal.SIGINT) == 0
    assert not (tmp_path / "muzz/is_main_node").exists()


def test_foreign_folders_go_both_ways(clean, afl_program, tmp_path, inputs, queue):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    fuzz(clean, ours, "-i", inputs(NORTH), runs=200)
    options = ["-i", inputs(POLAR), "-o", theirs, "-M", "afl", "-F", ours / "default/queue"]
    run("afl-fuzz", *options, "-E", 1500, "--", afl_program, env=AFL)
    assert NORTH in queue(theirs, "afl").values()
    fuzz(clean, ours, "-F", theirs / "afl/queue", runs=5000)
    assert POLAR in queue(ours).values()

    # We may also join a folder that AFL++ has made.
    fuzz(clean, theirs, "-S", "muzz", runs=5000)
    assert {NORTH, POLAR} <= set(queue(theirs, "muzz").values())
