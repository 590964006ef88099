"""The shrinker's passes, on made-up inputs and scripts."""

from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from muzz.findings.shrink import reductions
from muzz.schedule.record import Decision


@st.composite
def scripts(draw):
    """Scripts as a run records them: each switch is made by the thread that the last one chose."""
    threads = ["0"]
    for _ in range(draw(st.integers(1, 12))):
        threads.append(draw(st.sampled_from([t for t in ("0", "0.1", "0.2") if t != threads[-1]])))
    kinds = st.sampled_from(["forced", "preempt"])
    return tuple(
        Decision(thread, "site", index, target, draw(kinds))
        for index, (thread, target) in enumerate(pairwise(threads))
    )


def shrunk(data, fails):
    """What is left of `data`, and how many attempts that took."""
    best, attempts = [data], []

    def attempt(start, stop):
        attempts.append(best[0][:start] + best[0][stop:])
        if failed := fails(attempts[-1]):
            best[0] = attempts[-1]
        return failed

    reductions.delete_spans(lambda: best[0], attempt, lambda: True)
    return best[0], len(attempts)


@given(st.binary(max_size=200), st.sets(st.integers(0, 255), max_size=4))
def test_only_what_is_needed_is_left(noise, needed):
    data = noise[::2] + bytes(needed) + noise[1::2]
    left, _ = shrunk(data, lambda candidate: needed <= set(candidate))
    assert sorted(left) == sorted(needed)


def test_a_long_input_takes_few_attempts():
    left, attempts = shrunk(bytes(700_001) + b"bug" + bytes(300_000), lambda data: b"bug" in data)
    assert left == b"bug"
    assert attempts < 100


@given(scripts())
def test_merged_turns_are_shorter_and_hang_together(script):
    for candidate in (*reductions.merged_turns(script), *reductions.without_threads(script)):
        assert len(candidate) < len(script)
        assert all(one.target == other.thread for one, other in pairwise(candidate))
        assert all(each.target != each.thread for each in candidate)


@given(scripts())
def test_reordered_turns_hang_together(script):
    for candidate in reductions.reordered_turns(script):
        assert all(one.target == other.thread for one, other in pairwise(candidate))
        assert {each.occurrence for each in candidate} <= {each.occurrence for each in script}


@given(st.lists(st.integers(1, 1000), min_size=1, max_size=4), st.integers(1, 1000))
def test_values_are_lowered_to_the_least_that_still_fails(values, least):
    script = tuple(Decision("0", "site", i, "0", "spurious", v) for i, v in enumerate(values))
    needed = min(least, values[0])
    while failing := [each for each in reductions.lower_values(script) if each[0].value >= needed]:
        script = failing[0]
    assert [each.value for each in script] == [needed] + [1] * (len(values) - 1)


@given(scripts())
def test_relinking_leaves_a_recorded_script_alone(script):
    assert reductions.relinked(script, script[-1].target) == script


@given(scripts())
def test_beginnings_start_calm_and_double_their_preemptions(script):
    found = list(reductions.beginnings(script))
    counts = [sum(each.kind == "preempt" for each in head) for head in found]
    assert counts == [0, 1, 2, 4, 8][: len(found)]
    assert all(head == script[: len(head)] for head in found)
