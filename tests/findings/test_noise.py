"""A finding keeps to its cause, whatever else the run that first showed it had done."""

from pathlib import Path

from support import build, build_text, fuzz, kinds

from muzz.findings import store
from muzz.report import wording

SOURCE = Path(__file__).with_name("noisy.c")


def only_finding(tmp_path, case):
    report = fuzz(build(SOURCE), tmp_path / "out", "--stop-on-finding", arguments=[case])
    [finding] = (store.load(Path(each["path"])) for each in report["findings"])
    return finding


def lines_of(finding):
    return {finding.source_line(s.place).strip(): s.action for s in wording.key_steps(finding)}


def test_a_race_keeps_one_preemption_and_no_line_gets_anothers_name(tmp_path):
    race = only_finding(tmp_path, "race")
    assert race.preemptions == 1
    assert lines_of(race)["RESET(argument);"] == "writes what noisy.c:26 calls own->errors"


def test_a_missing_signal_shows_who_had_the_mutex_and_blames_no_spurious_wake_up(tmp_path):
    deadlock = only_finding(tmp_path, "no-signal")
    assert {"never told", "to close"} <= {line.rpartition("// ")[2] for line in lines_of(deadlock)}
    assert {each.kind for each in deadlock.schedule.decisions} <= {"forced", "preempt"}


def test_suspects_wait_once_there_is_a_finding_but_not_while_it_is_ignored(tmp_path):
    """A library's lock guards each count, so no pair has a witness, and each costs a long run."""
    counts = "".join(f"take(); counts[{n}]++; give();\n" for n in range(40))
    program = build_text(
        f"""
        #include <pthread.h>
        __asm__("take: lock btsl $0, word(%rip); jc take; ret; give: movl $0, word(%rip); ret;"
                ".comm word, 4");
        void take(void), give(void);
        int counts[40], unguarded;
        volatile int sink;
        static void *work(void *unused) {{
          for (int i = 0; i < 3000000; i++) (void)sink;
          {counts}
          return 0;
        }}
        static void *slip(void *unused) {{ return unguarded++, work(0); }}
        int main(void) {{
          pthread_t one, other;
          pthread_create(&one, 0, slip, 0);
          pthread_create(&other, 0, slip, 0);
          pthread_join(one, 0);
          pthread_join(other, 0);
        }}"""
    )
    failing = fuzz(program, tmp_path / "failing", runs=1)
    assert kinds(failing) == ["race"]
    (ignored := tmp_path / "ignored").write_text(failing["findings"][0]["id"])
    passing = fuzz(program, tmp_path / "passing", "--ignore", ignored, runs=1)
    assert failing["unwitnessed_races"] < passing["unwitnessed_races"] == 40
