"""What `muzz fuzz` makes of failures: their kinds, their grouping and their explanations."""

import dataclasses
import math
import re
from pathlib import Path

import pytest
import support
from msgspec.structs import replace
from support import build, build_text, fuzz, kinds, muzz, run

from muzz.build.program import prepare
from muzz.executor.target import Target
from muzz.findings import store
from muzz.findings.executor_pool import FIBERS
from muzz.findings.model import Identity
from muzz.findings.triage import Triage
from muzz.llvm.toolchain import find_toolchain
from muzz.runtime.protocol import RunFlag
from muzz.schedule.record import Schedule

CASES = Path(__file__).with_name("cases.c")


@pytest.fixture
def found(tmp_path):
    """Fuzzes one of the cases, and gives its findings as they are stored."""

    def search(case, *options, runs=5000):
        report = fuzz(build(CASES), tmp_path / "out", *options, arguments=[case], runs=runs)
        assert report["unconfirmed_failures"] == []
        return [store.load(Path(each["path"])) for each in report["findings"]]

    return search


def line_of(finding, frame=None):
    return finding.source_line(frame or finding.place).strip()


def key_steps(finding):
    return [(step.thread, step.action) for step in finding.steps if step.key]


def test_two_races_in_one_function_are_two_findings(found):
    races = found("two-races")
    assert sorted((race.kind, race.variable) for race in races) == [
        ("race", "apples"),
        ("race", "pears"),
    ]
    for race in races:
        one, other = (step for step in race.steps if step.role == "access")
        assert one.thread != other.thread
        assert (race.preemptions, race.calm) == (1, False)


def test_a_flag_and_the_data_that_it_publishes_are_one_finding(found):
    assert [each.kind for each in found("publication")] == ["race"]


def test_two_assertions_in_one_function_are_two_findings_and_stay_so_when_shrunk(found):
    crashes = found("two-assertions")
    assert sorted(map(line_of, crashes)) == ["assert(seen != 1);", "assert(seen != 2);"]
    for crash in crashes:
        next_store = "stage = 2;" if "1" in line_of(crash) else "stage = 0;"
        assert (crash.preemptions, line_of(crash, crash.switch.place)) == (1, next_store)


def test_a_race_names_the_failure_that_it_causes(found):
    by_kind = {each.kind: each for each in found("lost-update")}
    assert [each.id for each in by_kind["race"].consequences] == [by_kind["crash"].id]


def test_a_cycle_is_one_finding_whoever_else_waits(found):
    [deadlock] = found("inversion")
    one, other = (wait for wait in deadlock.waits if wait.culprit)
    assert (one.holder, other.holder) == (other.thread, one.thread)
    assert {(wait.action, wait.locks) for wait in (one, other)} == {
        ("waits to lock first", ("second",)),
        ("waits to lock second", ("first",)),
    }
    assert deadlock.preemptions == 1


def test_a_lock_left_locked_is_one_finding_wherever_others_get_stuck(found):
    [deadlock] = found("left-locked")
    assert "which T1 did not unlock before it ended" in deadlock.summary
    assert deadlock.waits[0].holder_place.function == "keep_lock"
    assert {thread.name for thread in deadlock.threads if thread.ended} >= {"T1 (keep_lock)"}


def seeds(folder, *inputs):
    folder.mkdir()
    for text in inputs:
        (folder / text).write_text(text)
    return "-i", folder


def test_locks_left_locked_through_one_wrapper_go_by_the_line_that_called_it(found, tmp_path):
    deadlocks = found("wrapped-locks", *seeds(tmp_path / "in", "ax", "ay", "bx", "by"), runs=20)
    assert sorted(line_of(each, each.waits[0].holder_place) for each in deadlocks) == [
        "if (input[0] == 'a') take(&third);",
        "if (input[0] == 'b') take(&third);",
    ]


def test_an_overflow_goes_by_the_function_that_could_know_the_size(found, tmp_path):
    inputs = seeds(tmp_path / "in", *(each * 5 for each in "abcdef"))
    errors = [each for each in found("wrapped-overflows", *inputs, runs=6) if each.kind == "memory"]
    assert sorted((each.place.function, "was passed at" in each.summary) for each in errors) == [
        *[("load_16", True)] * 2,
        ("push", False),
        *[("read_fully", True)] * 2,
    ]


def test_a_suspect_that_vanishes_is_counted_and_tried_again():
    with Triage(prepare(build(CASES)), Target(arguments=("several-writers",))) as triage:
        seen = triage.pool.run(FIBERS.adding(RunFlag.CHECK), b"a", Schedule()).seen
        # With this input, the runs that seek a witness never make the suspect write.
        assert triage.examine(dataclasses.replace(seen, input=b"c"), 1, 0) == []
        assert triage.suspects.unwitnessed == 1
        # While witness runs have had more than their share of the work, it has to wait.
        runs, triage.suspects.allowance = triage.pool.runs, -math.inf
        assert (triage.examine(seen, 2, 0), triage.pool.runs) == ([], runs)
        triage.suspects.allowance = 0
        assert [each.kind for each in triage.examine(seen, 2, 0)] == ["race"]
        assert triage.suspects.unwitnessed == 0


def test_races_in_a_primitive_go_by_the_line_that_called_it(found):
    races = found("unlocked-lists", runs=300)
    called_at = {
        int(re.search(r"in insert \(called at cases.c:(\d+)", r.summary)[1]) for r in races
    }
    lines = CASES.read_text().splitlines()
    assert sorted(lines[n - 1].split(",")[0].strip() for n in called_at) == [
        "insert(jobs",
        "insert(results",
    ]
    assert len(races) == 2


COUNTERS = """
#include <pthread.h>
#include <stdlib.h>
struct counter { int n; };
struct server { struct counter hits, refs, many[8]; } *server;
static void add(struct counter *counter) { counter->n++; }
static void *work(void *unused) {
  add(&server->hits);
  add(&server->refs);
  for (int i = 0; i < 8; i++) add(&server->many[i]);
  return unused;
}
int main(void) {
  pthread_t threads[2];
  server = calloc(1, sizeof *server);
  for (int i = 0; i < 2; i++) pthread_create(&threads[i], 0, work, 0);
  for (int i = 0; i < 2; i++) pthread_join(threads[i], 0);
}
"""


def test_callers_of_a_primitive_that_is_not_inlined_do_not_hide_each_other(tmp_path):
    races = fuzz(build_text(COUNTERS, "-O0"), tmp_path, runs=1)["findings"]
    lines = (re.search(r"called at program.c:(\d+)", each["summary"])[1] for each in races)
    assert sorted(map(int, lines)) == [8, 9, 10]


HOME_MADE_LOAD = """
#include <pthread.h>
static int total, ready;
static int load(int *word) { int value = *(volatile int *)word; BARRIER; return value; }
static void *count(void *unused) { total = 1; return unused; }
static void *announce(void *unused) { ready = 1; return unused; }
int main(void) {
  pthread_t threads[2];
  pthread_create(&threads[0], 0, count, 0);
  pthread_create(&threads[1], 0, announce, 0);
  load(&total);
  load(&ready);
  for (int i = 0; i < 2; i++) pthread_join(threads[i], 0);
}
"""


@pytest.mark.parametrize(
    ("level", "barrier"), [("-O0", "__sync_synchronize()"), ("-O1", '__asm__("" ::: "memory")')]
)
def test_a_barrier_in_a_getter_does_not_make_one_bug_of_its_callers(level, barrier, tmp_path):
    program = build_text(HOME_MADE_LOAD, level, f"-DBARRIER={barrier}")
    races = fuzz(program, tmp_path, runs=100)["findings"]
    lines = (re.search(r"called at program.c:(\d+)", each["summary"])[1] for each in races)
    assert sorted(map(int, lines)) == [11, 12]


TWO_EARLY_FREES = """
#include <stdlib.h>
struct job { long size; int done; };
static int claim(int *word) { return __sync_bool_compare_and_swap(word, 0, 1); }
static int is_done(struct job *job) { return job->size && job->done; }
int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  struct job *job = calloc(1, sizeof *job);
  if (size == 1) free(job);
  if (size == 2) free(job);
  if (size == 1) return USE;
  return size == 2 && USE;
}
"""


@pytest.mark.parametrize("use", ["claim(&job->done)", "is_done(job)", "DONE(job)"])
def test_uses_after_free_in_a_short_function_go_by_their_callers(use, tmp_path):
    program = build_text(TWO_EARLY_FREES.replace("USE", use), "-O0", "-DDONE(j)=is_done(j)")
    found = fuzz(program, tmp_path / "out", *seeds(tmp_path / "in", "a", "ab"), runs=20)["findings"]
    lines = (re.search(r"(passed|called) at program.c:(\d+)", each["summary"]) for each in found)
    assert sorted(int(each[2]) for each in lines) == [10, 11]


LATE_CALLER = """
#include <pthread.h>
static int many[100], late, arrived;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void add(int *counter) { ++*counter; }
static void *work(void *is_first) {
  static int is_late;
  pthread_mutex_lock(&lock);
  int goes_on = is_late |= !arrived++ && !is_first;
  pthread_mutex_unlock(&lock);
  for (int i = 0; i < 100; i++) add(&many[i]);
  if (goes_on) add(&late);
  return 0;
}
int main(void) {
  pthread_t threads[2];
  for (long i = 0; i < 2; i++) pthread_create(&threads[i], 0, work, (void *)(1 - i));
  for (int i = 0; i < 2; i++) pthread_join(threads[i], 0);
}
"""


def test_a_primitives_race_hides_no_caller_that_needs_a_schedule_and_comes_last(tmp_path):
    races = fuzz(build_text(LATE_CALLER, "-O0"), tmp_path, runs=300)["findings"]
    lines = (re.search(r"called at program.c:(\d+)", each["summary"])[1] for each in races)
    assert sorted(map(int, lines)) == [11, 12]


ALIASED = """
#include <pthread.h>
#include <stdlib.h>
struct reader { union { struct { volatile long txn; int pid; } live; char pad[64]; } slot; };
#include <reader.h>
static int count = 2;
static void *work(void *table) {
  struct reader *readers = table;
  for (int i = 0; i < count; i++)
    if (!readers[i].reader_txn) readers[i].reader_txn = 1;
  return 0;
}
int main(int argc, char **argv) {
  pthread_t threads[2];
  count += argc;
  struct reader *table = calloc(count, sizeof *table);
  for (int i = 0; i < 2; i++) pthread_create(&threads[i], 0, work, table);
  for (int i = 0; i < 2; i++) pthread_join(threads[i], 0);
}
"""


def test_a_field_that_a_macro_stands_for_is_named_as_the_line_names_it(tmp_path):
    for name, text in ("include/reader.h", "#define reader_txn slot.live.txn"), ("a.c", ALIASED):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    program = build(tmp_path / "a.c", f"-I{tmp_path}/include")
    [race] = fuzz(program, tmp_path / "out", runs=1)["findings"]
    assert " readers[i].reader_txn and " in race["summary"]


def test_a_race_stays_ignored_when_another_of_its_lines_shows_first(found, tmp_path):
    [known] = found("several-writers", *seeds(tmp_path / "in", "b"), runs=1)
    (tmp_path / "known").write_text(known.id)
    options = *seeds(tmp_path / "other", "a"), "--ignore", tmp_path / "known", "--stop-on-finding"
    report = fuzz(
        build(CASES), tmp_path / "again", *options, arguments=["several-writers"], runs=2000
    )
    assert (report["verdict"], report["runs"], report["unused_ignores"]) == ("clean", 2000, [])
    assert known.id != report["ignored"][0]["id"]


def test_two_races_become_one_when_an_access_takes_part_in_both(found, tmp_path):
    first, _ = found("bridged", *seeds(tmp_path / "apart", "ax", "by"), runs=2)
    [race] = found("bridged", *seeds(tmp_path / "joined", "cx", "cy"), runs=100)
    assert race.id == first.id


def test_tests_whose_races_become_one_each_list_that_one(tmp_path):
    inputs = "ax", "by", "cx", "cy"
    lines = (f"add_test({each} {build(CASES)} {each} bridged-by-name)\n" for each in inputs)
    (tmp_path / "CTestTestfile.cmake").write_text("".join(lines))
    muzz("test", "-o", tmp_path / "out", "-s", 1, "-E", 20, tmp_path, status=1)
    assert len(list((tmp_path / "out/findings").iterdir())) == 2
    result = support.report(tmp_path / "out")
    [race] = result["findings"]
    assert [test["findings"] for test in result["tests"]] == [[race["id"]]] * len(inputs)


def test_a_handler_that_exits_does_not_make_one_finding_of_two_aborts(found, tmp_path):
    crashes = found("handled-assertions", runs=500)
    assert sorted(map(line_of, crashes)) == ["assert(seen != 1);", "assert(seen != 2);"]

    # Release 0.1.0 blamed the handler, and what it stored must still replay.
    [stack], place = crashes[0].stacks, replace(crashes[0].place, function="say_sorry", line=1)
    stacks = (replace(stack, frames=(place, *stack.frames)),)
    old = replace(crashes[0], place=place, stacks=stacks, identity=Identity("crash|say_sorry"))
    folder = store.save(old, tmp_path / "kept")
    muzz("replay", folder, "--", build(CASES), "handled-assertions", status=1)


def test_a_loop_that_an_invalid_read_keeps_going_is_no_hang(found):
    assert [each.kind for each in found("endless-scan", runs=50)] == ["memory"]


def test_a_lost_signal_comes_before_the_wait(found):
    [deadlock] = found("lost-signal")
    steps = key_steps(deadlock)
    assert steps.index((2, "signals changed")) < steps.index((1, "waits for a signal on changed"))


def test_memory_wins_over_crash(found):
    [error] = found("double-free")
    assert (error.kind, error.origin.variant) == ("memory", "fast")
    assert [(stack.label, stack.thread) for stack in error.stacks[1:]] == [
        ("freed", 1),
        ("allocated", 0),
    ]


def test_an_error_in_every_run_hides_no_assertion(found):
    assert sorted(each.kind for each in found("overflow-then-assertion")) == ["crash", "memory"]


@pytest.mark.parametrize(
    ("case", "kind", "words"),
    [
        ("misuse", "misuse", "destroys second while it is locked"),
        ("leak", "thread-leak", "neither joined nor detached"),
        ("hang", "hang", "T2 runs without end in spin"),
    ],
)
def test_other_kinds_are_found_and_replay(found, tmp_path, case, kind, words):
    [finding] = found(case, "-t", 100, runs=50)
    assert finding.kind == kind
    assert words in muzz("replay", tmp_path / "out/findings" / finding.id, status=1).stdout


def test_polling_for_a_while_is_no_bug(found):
    assert found("patience", runs=50) == []


def test_input_and_schedule_shrink(found, tmp_path):
    (tmp_path / "seeds").mkdir()
    (tmp_path / "seeds" / "long").write_text("x" * 1500 + "bug" + "y" * 1500)
    [crash] = found("needs-input", "-i", tmp_path / "seeds", "--stop-on-finding")
    assert (crash.input, crash.preemptions) == (b"bug", 1)


def test_a_failure_that_does_not_recur_is_kept(tmp_path):
    # With no strategy given, the search would end once it has run the only execution.
    options = "--strategy", "pos"
    report = fuzz(build(CASES), tmp_path / "out", *options, arguments=["chance"], runs=40_000)
    # Once in some hundred times chance lets it recur.
    [failure] = report["unconfirmed_failures"] + report["findings"]
    assert failure["kind"] == "crash"
    assert store.finding_of(store.load(Path(failure["path"]))).summary == "main aborts."


def test_what_the_kernel_scheduled_gets_a_schedule_or_a_rate(found, tmp_path):
    [deadlock] = found("left-locked", "--mode", "afl", "-t", 200, "--stop-on-finding")
    assert (deadlock.kind, deadlock.replay) == ("deadlock", "exact")
    options = ("--mode", "afl", "--stop-on-finding")
    [crash] = fuzz(build(CASES), tmp_path / "timed", *options, arguments=["real-time"])["findings"]
    assert crash["replay"] == "statistical"
    assert 0.2 < crash["replay_rate"] < 0.8
    muzz("replay", crash["path"], status=1)


def test_suppressions_and_detect(found, tmp_path):
    (tmp_path / "rules").write_text("race:^apples$\n")
    [race] = found("two-races", "--suppressions", tmp_path / "rules")
    assert race.variable == "pears"
    only = fuzz(build(CASES), tmp_path / "only", "--detect", "crash", arguments=["lost-update"])
    assert kinds(only) == ["crash"]


GUARDED_LIBRARY = """
#include <sched.h>
#include <string.h>
static char table[64];
static int busy;
void remember(const char *text, unsigned long size) {
  while (__atomic_exchange_n(&busy, 1, __ATOMIC_ACQUIRE)) sched_yield();
  memcpy(table, text, size);
  __atomic_store_n(&busy, 0, __ATOMIC_RELEASE);
}
"""
USES_LIBRARY = """
#include <pthread.h>
void remember(const char *text, unsigned long size);
int calls;
static void *work(void *text) {
  remember(text, 5);
  calls++;
  return 0;
}
int main(void) {
  pthread_t thread;
  pthread_create(&thread, 0, work, "hello");
  work("world");
  pthread_join(thread, 0);
}
"""


def test_an_uninstrumented_librarys_own_locking_is_no_race(tmp_path):
    source, library = tmp_path / "guarded.c", tmp_path / "libguarded.so"
    source.write_text(GUARDED_LIBRARY)
    run(find_toolchain().clang, "-g", "-shared", "-fPIC", source, "-o", library)
    program = build_text(USES_LIBRARY, library, f"-Wl,-rpath,{tmp_path}")
    [race] = fuzz(program, tmp_path / "out", runs=2000)["findings"]
    assert " calls " in race["summary"]
