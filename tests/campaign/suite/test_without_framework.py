"""Exit statuses, output that depends on the schedule, and `muzz run`."""

import pytest
from support import fuzz, kinds, muzz


@pytest.mark.parametrize(
    ("arguments", "fails"),
    [(["status", "3"], "always"), (["forks"], "always"), (["returns"], "sometimes")],
)
def test_a_program_with_no_input_fails_by_its_status(plain, tmp_path, arguments, fails):
    [finding] = fuzz(plain, tmp_path, arguments=arguments, runs=60, status=1)["findings"]
    assert (finding["kind"], finding["fails"]) == ("failure", fails)


def test_a_home_made_check_is_cited(plain, tmp_path, line_of):
    [finding] = fuzz(plain, tmp_path, arguments=["checks"], runs=100, status=1)["findings"]
    assert finding["line"] == line_of("outputs.c", "checked")
    assert "check failed: count == 2" in finding["summary"]


def test_a_race_is_proved_though_holding_a_thread_changes_earlier_waits(plain, tmp_path):
    assert kinds(fuzz(plain, tmp_path, "--stall", 0, arguments=["polls"], runs=3)) == ["race"]


def test_with_input_only_a_status_that_varies_is_a_failure(plain, fixed_plain, tmp_path):
    seeds = tmp_path / "seeds"
    seeds.mkdir()
    (seeds / "good").write_text("x, and more")
    fuzz(plain, tmp_path / "refuses", "-i", seeds, arguments=["refuses"], runs=500, status=0)

    result = fuzz(plain, tmp_path / "out", "-i", seeds, arguments=["decodes"], runs=500, status=1)
    [finding] = result["findings"]
    # Shrinking must not slide to an input that is simply refused.
    assert (finding["kind"], finding["input_size"], finding["preemptions"]) == ("failure", 1, 1)
    muzz("replay", finding["path"], status=1)
    muzz("replay", finding["path"], "--", fixed_plain)


@pytest.mark.parametrize("place", ["stdout", "blocks.txt"])
def test_output_that_depends_on_the_schedule(plain, fixed_plain, tmp_path, place):
    options = {"arguments": [place], "runs": 100, "cwd": tmp_path}
    result = fuzz(plain, tmp_path / "out", "--detect", "nondeterminism", **options)
    [finding] = result["findings"]
    assert finding["kind"] == "nondeterminism"
    assert ("standard output" if place == "stdout" else place) in finding["summary"]
    assert "at byte 13 (line 2), this schedule gives 'second" in finding["summary"]
    assert not (tmp_path / place).exists()
    muzz("replay", finding["path"], status=1)
    muzz("replay", finding["path"], "--", fixed_plain)


def test_other_output_may_vary(plain, fixed_plain, tmp_path):
    asked = ["--detect", "nondeterminism"]
    assert kinds(fuzz(plain, tmp_path / "default", arguments=["stdout"], runs=100)) == []
    assert kinds(fuzz(plain, tmp_path / "errors", *asked, arguments=["stderr"], runs=100)) == []
    assert (
        kinds(fuzz(fixed_plain, tmp_path / "fixed", *asked, arguments=["stdout"], runs=100)) == []
    )


def test_run_passes_output_on_and_shows_where_threads_wait(plain, line_of):
    done = muzz("run", "--", plain, "stalls", status=1)
    assert done.stdout == "on standard output\n"
    assert "on standard error" in done.stderr
    assert "T1 (take_both): waits to lock lock, which main holds" in done.stderr
    assert f"outputs.c:{line_of('outputs.c', 'stalls')}" in done.stderr


def test_run_takes_an_input_and_a_seed(plain, tmp_path):
    (tmp_path / "input").write_text("x")
    assert "exited with status 2" in muzz("run", "--", plain, "decodes", status=1).stderr
    assert "2 threads" in muzz("run", "-i", tmp_path / "input", "--", plain, "decodes").stderr
    outputs = (muzz("run", "-s", seed, "--", plain, "stdout").stdout for seed in (1, *range(1, 20)))
    first = next(outputs)
    assert next(outputs) == first
    assert any(other != first for other in outputs)
