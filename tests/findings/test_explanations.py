"""That what a finding says is true, and that it names the step which caused the failure."""

from pathlib import Path

import pytest
from support import build, fuzz, muzz, run

from muzz.campaign.folder.reader import read_campaign
from muzz.findings import store
from muzz.report import wording

SOURCE = Path(__file__).with_name("explained.c")


@pytest.fixture
def found(tmp_path):
    def search(case, *options, runs=3000):
        report = fuzz(build(SOURCE), tmp_path / "out", *options, arguments=[case], runs=runs)
        assert report["unconfirmed_failures"] == []
        return [store.load(Path(each["path"])) for each in report["findings"]]

    return search


def story(finding):
    return [
        (step.thread, wording.deed(step), finding.source_line(step.place).strip())
        for step in wording.key_steps(finding)
    ]


def test_a_global_lock_is_named_with_its_subscripts(found):
    [ring] = found("global-ring", "--stop-on-finding")
    assert {wording.deed(wait) for wait in ring.waits if wait.culprit} == {
        f"waits to lock table[1][{(n + 1) % 3}].fork, holding table[1][{n}].fork" for n in range(3)
    }


def test_locks_that_the_source_spells_alike_are_numbered(found):
    [ring] = found("heap-ring", "--stop-on-finding")
    waits = {wait.thread: wait for wait in ring.waits if wait.culprit}
    assert {wait.variable for wait in waits.values()} == {
        f"seats[right].fork (#{n})" for n in (1, 2, 3)
    }
    for wait in waits.values():
        assert waits[wait.holder].locks == (wait.variable.replace("right", "left"),)
        assert wait.variable in ring.summary


def test_a_step_in_a_wrapper_has_its_callers_line_and_name_for_the_lock(found):
    [deadlock] = found("wrapped", "--stop-on-finding")
    one, other = sorted((w for w in deadlock.waits if w.culprit), key=lambda wait: wait.thread)
    assert deadlock.source_line(one.holder_place).strip() == "take_fork(own);"
    assert deadlock.source_line(other.holder_place).strip() == 'acquire("from", &from->fork);'
    assert not [line for _, _, line in story(deadlock) if "pthread_mutex_lock" in line]
    # `other` is only the number of a seat, so the lock goes by what another line calls it.
    assert wording.deed(one) == "waits to lock to->fork, holding from->fork"
    assert wording.deed(other) == "waits to lock from->fork, holding to->fork"


def test_a_thread_that_may_hold_a_home_made_lock_is_not_said_to_hold_none(found):
    [race] = found("home-made", runs=100)
    assert not [deed for _, deed, _ in story(race) if "no lock" in deed]


def test_a_system_call_is_named_with_its_descriptor(found):
    [deadlock] = found("socket", runs=1)
    assert deadlock.summary.startswith("main waits in recv on ends[0], and no thread is left")
    assert "calls listen on ends[1]" in [step.action for step in deadlock.steps]


def test_a_lock_with_no_name_goes_by_where_it_was_made(found):
    [deadlock] = found("nameless", runs=1)
    line = SOURCE.read_text().partition("calloc(2,")[0].count("\n") + 1
    assert f"waits to lock the lock allocated at explained.c:{line}," in deadlock.summary


def test_a_cancellation_is_shown_as_the_reason_why_a_lock_was_kept(found):
    [misuse] = found("cancelled", runs=100)
    deeds = [(thread, deed) for thread, deed, _ in story(misuse)]
    assert (0, "cancels T1") in deeds
    assert deeds[-2:] == [
        (1, "ends because it was cancelled, and so never unlocks lock"),
        (0, "destroys lock while it is locked"),
    ]


def test_returning_the_value_of_pthread_canceled_is_no_cancellation(found):
    [deadlock] = found("returns-minus-one", runs=1)
    assert (1, "ends, and so never unlocks lock", "") in story(deadlock)


def test_the_call_of_exit_is_shown(found):
    failures = found("exit", "--detect", "memory,crash")
    assert failures
    for failure in failures:
        [line] = (line for _, deed, line in story(failure) if deed == "calls exit")
        assert "exit(1)" in line


def test_a_free_that_races_with_a_use_is_one_finding_in_the_function_that_frees(found, tmp_path):
    [error] = found("evicted")
    assert "in memory that was freed by T2 in evict, at offset 0" in error.summary
    tried = {line.line: line.tried for line in read_campaign(tmp_path / "out").shared_lines}
    assert tried[error.place.line]
    alone = fuzz(build(SOURCE), tmp_path / "races", "--detect", "race", arguments=["evicted"])
    assert [each["kind"] for each in alone["findings"]] == ["race"]


@pytest.mark.parametrize("detect", ["memory,race", "race"])
def test_each_block_that_exit_frees_too_early_is_one_finding(found, detect, tmp_path):
    (seeds := tmp_path / "seeds").mkdir()
    for text in "ab":
        (seeds / text).write_text(text)
    findings = found("freed-at-exit", "--detect", detect, "-i", seeds)
    assert [each.kind for each in findings] == [detect.split(",")[0]] * 2
    assert sorted(each.input for each in findings) == [b"", b"b"]


@pytest.mark.parametrize("case", ["field-on-stack", "field-on-heap"])
def test_races_on_one_field_are_one_finding(found, case):
    assert [each.variable for each in found(case, runs=300)] == ["seat->meals"]


def test_a_store_that_lost_its_line_stays_in_its_function(found):
    [race] = found("merged-stores", runs=100)
    assert {stack.place.function for stack in race.stacks} == {"pass_turn"}


def test_the_other_half_of_a_split_update_is_shown(found):
    [crash] = found("split-update", "--stop-on-finding")
    assert (1, "writes savings, holding lock", "savings -= 5;") in story(crash)
    assert (1, "has yet to write checking", "checking += 5;") in story(crash)
    assert (crash.preemptions, crash.calm) == (1, False)
    assert crash.switch.text.startswith("The run passes unless T1 is preempted at explained.c:")


def test_the_schedule_of_a_stress_test_shrinks_to_the_preemption_that_matters(found):
    [crash] = found("stress", "--detect", "crash", "--stop-on-finding")
    assert crash.preemptions == 1
    assert crash.source_line(crash.switch.place).strip() == "sum += slot->value;"


def test_a_harmful_race_is_listed_first_and_each_offers_its_own_suppression(found, tmp_path):
    races = {each.variable == "flag": each for each in found("counted") if each.kind == "race"}
    flag, count = races[True], races[False]
    assert count.consequences
    assert not flag.consequences
    text = muzz("report", tmp_path / "out").stdout
    assert text.index(count.id) < text.index(flag.id)
    assert flag.suppression == "race:^flag$"
    for race in (flag, count):
        assert race.suppression in text
        (tmp_path / "rules").write_text(race.suppression)
        options = ("--suppressions", tmp_path / "rules", "--detect", "race")
        rest = fuzz(build(SOURCE), tmp_path / race.id, *options, arguments=["counted"], runs=300)
        assert race.id not in [each["id"] for each in rest["findings"]]


def test_bugs_that_pass_through_one_helper_stay_apart_whatever_it_is_called(found):
    findings = found("helpers", runs=20_000)
    assert sorted(each.input for each in findings) == [b"a", b"b", b"c", b"d", b"e", b"f"]
    assert all("(through give_back)" in each.summary for each in findings if each.kind == "memory")
    for crash in (each for each in findings if each.kind == "crash"):
        assert f"'{crash.input.decode()}'" in crash.source_line(crash.place)


def test_failures_stay_apart_though_their_stacks_end_in_no_line_or_in_the_same_one(tmp_path):
    (tmp_path / "seeds").mkdir()
    for letter in "abcdefg":
        (tmp_path / "seeds" / letter).write_text(letter)
    options = ("-i", tmp_path / "seeds", "--detect", "crash,hang", "-t", 100)
    report = fuzz(build(SOURCE.with_name("unplaced.cpp")), tmp_path / "out", *options, runs=50)
    summaries = {
        Path(each["path"], "input").read_text(): each["summary"] for each in report["findings"]
    }
    assert sorted(summaries) == list("abcdefg")
    assert "a std::thread that was neither joined nor detached" in summaries["b"]
    assert "passes on a std::logic_error" in summaries["e"]


def test_a_store_made_of_those_in_two_arms_has_the_line_of_one(found):
    [race] = found("stores-in-arms", runs=50)
    assert race.source_line(race.place).endswith("// one arm")


def test_a_signal_is_shown_that_another_thread_than_the_blamed_one_has_missed(found):
    [deadlock] = found("missed-request", "--stop-on-finding")
    deeds = [(thread, deed) for thread, deed, _ in story(deadlock)]
    signal, wait = (0, "signals arrived, holding lock"), (1, "waits on arrived, holding lock")
    assert deeds.index(signal) < deeds.index(wait)


def test_a_race_inside_a_container_is_on_the_container(tmp_path):
    program = build(SOURCE.with_name("unplaced.cpp"))
    [entry] = fuzz(program, tmp_path, "--detect", "race", arguments=["race"], runs=50)["findings"]
    race = store.load(Path(entry["path"]))
    assert race.variable == "counts"
    assert {step.place.function.partition("(")[0] for step in race.steps if step.key} == {"count"}
    assert not [step for step in race.steps if "allocates" in step.action]


def test_a_stack_that_was_cut_says_so_and_replay_shows_all_that_was_kept(found, tmp_path):
    [crash] = found("deep", runs=1)
    folder = tmp_path / "out/findings" / crash.id
    assert "more frames, which `muzz replay` shows" in muzz("report", tmp_path / "out").stdout
    replayed = muzz("replay", folder, status=1).stdout
    assert replayed.count("  descend  ") > 20
    assert "(deeper frames were not recorded)" in replayed


def test_a_hang_is_in_the_function_that_loops(found):
    [hang] = found("polling", "-t", 100, runs=1)
    assert hang.summary == "T1 runs without end in poll_for_ever."


def test_an_error_exit_is_no_thread_leak(found):
    assert found("error-exit", runs=300) == []


def test_two_files_of_one_name_are_told_apart(tmp_path):
    text = "#include <assert.h>\nstatic void step(int c) {\n  assert(c != 'x');\n}\n"
    for name in ("left", "right"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "util.c").write_text(f"{text}void {name}(int c) {{ step(c); }}\n")
    (tmp_path / "main.c").write_text(
        "#include <stdio.h>\nvoid left(int), right(int);\n"
        "int main(void) { left(getchar()); right(getchar()); }\n"
    )
    run("muzz-cc", "-O1", "main.c", "left/util.c", "right/util.c", "-o", "two", cwd=tmp_path)
    report = fuzz(tmp_path / "two", tmp_path / "out", "--detect", "crash")
    assert sorted(each["file"] for each in report["findings"]) == ["left/util.c", "right/util.c"]


def test_races_on_static_variables_of_one_name_stay_apart_in_a_suite_and_in_a_program(tmp_path):
    for name in ("left", "right"):
        (tmp_path / f"{name}.c").write_text(
            f"static volatile int count;\nvoid *{name}(void *unused) {{ count++; return 0; }}\n"
        )
    (tmp_path / "main.c").write_text(
        "#include <pthread.h>\n"
        "__attribute__((weak)) void *left(void *), *right(void *);\n"
        "static void twice(void *(*work)(void *)) {\n"
        "  pthread_t thread;\n"
        "  if (work) pthread_create(&thread, 0, work, 0), work(0), pthread_join(thread, 0);\n"
        "}\n"
        "int main(void) { twice(left), twice(right); }\n"
    )
    programs = {"left": ["left.c"], "right": ["right.c"], "both": ["left.c", "right.c"]}
    for name, files in programs.items():
        run("muzz-cc", "-O1", "-pthread", "main.c", *files, "-o", name, cwd=tmp_path)
    (tmp_path / "CTestTestfile.cmake").write_text(
        "".join(f'add_test({name} "{tmp_path / name}")\n' for name in ("left", "right"))
    )
    muzz("test", "-o", tmp_path / "suite", "-s", 1, "-E", 20, tmp_path, status=1)
    together = fuzz(tmp_path / "both", tmp_path / "out", runs=20)["findings"]
    assert len({each["id"] for each in together}) == 2
    # A run that does not get to its end on real threads would leave a finding with no steps.
    assert all(store.load(Path(each["path"])).total_steps for each in together)
    assert {each["id"] for each in together} == {p.name for p in tmp_path.glob("suite/findings/*")}
