"""Coverage by file, function and line, from a real search to the real genhtml."""

import re
import shutil
from pathlib import Path

import pytest
from report import samples
from support import build, build_text, fuzz, muzz, require, run

from muzz.campaign.folder import layout
from muzz.campaign.folder.coverage import Reach
from muzz.campaign.folder.reader import read_campaign

SOURCE = Path(__file__).with_name("covered.c")
LINES = dict(enumerate(SOURCE.read_text().splitlines(), 1))
MEANINGS = {"never": Reach.NEVER, "alone": Reach.WITHOUT_THREADS, "threads": Reach.WITH_THREADS}
EXPECTED = {
    number: MEANINGS[word]
    for number, text in LINES.items()
    if (word := text.rpartition("// ")[2]) in MEANINGS
}
USES_THE_LIBRARY = """#include <mutex>
#include <thread>
#include <vector>
std::mutex lock;
int twice(int n) { return 2 * n; }
long twice(long n) { return 2 * n; }
int main(int argc, char **) {
  std::vector<std::thread> threads;
  if (argc > 1) threads.emplace_back([] { std::lock_guard<std::mutex> guard(lock); });
  std::thread(+[] {}).join();
  return twice(argc) == 1;
}
"""


def line_of(words):
    return next(number for number, text in LINES.items() if words in text)


def search(folder, *flags):
    seeds = folder / "seeds"
    seeds.mkdir()
    (seeds / "empty").write_text("")
    (seeds / "some").write_text("x")
    fuzz(build(SOURCE, *flags), folder / "out", "-i", seeds, "--detect", "deadlock", runs=5000)
    return folder / "out"


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return search(tmp_path_factory.mktemp("coverage"))


def test_each_line_is_marked_with_and_without_optimisation(out, tmp_path):
    for folder in (out, search(tmp_path, "-O0", "-std=c99")):
        file = read_campaign(folder).coverage[0]
        assert {number: file.lines.get(number) for number in EXPECTED} == EXPECTED


def test_text_lists_what_was_never_reached_and_ends_with_the_next_step(out):
    text = muzz("report", out).stdout
    creation = f"covered.c:{line_of('NULL, watch')}"
    assert re.findall(r"(covered.c:\d+)  (.* in \w+)", text) == [
        (creation, "thread creation in main"),
        (f"covered.c:{line_of('*watch') + 1}", "lock in watch"),
        (f"covered.c:{line_of('cond_wait')}", "wait in watch"),
    ]
    assert re.search(r"never ran:\n.*  watch\n.*  unused_by_the_program\n\n", text)
    assert re.search(r"only without threads:\n.*  work_alone\n\n", text)
    assert re.search(r"\d+% of runs started a thread", text)
    assert text.splitlines()[-1].startswith("Next: ")


def test_a_line_that_threads_take_in_turn_is_not_called_one_order(out):
    tried = {line.line: line.tried for line in read_campaign(out).shared_lines}
    assert tried.get(line_of("total++"), True)


def test_genhtml_takes_the_lcov_report_which_needs_no_program(out, tmp_path):
    moved = shutil.copytree(out, tmp_path / "moved")
    info = muzz("report", moved, "--format", "lcov", env={"MUZZ_CACHE": tmp_path / "none"}).stdout
    assert {f"DA:{number},{bool(reach):d}" for number, reach in EXPECTED.items()} < {*info.split()}
    assert {"FNDA:1,add", "FNDA:0,watch"} < {*info.split()}
    (tmp_path / "muzz.info").write_text(info)
    done = run(require("genhtml"), "-o", tmp_path / "pages", tmp_path / "muzz.info")
    assert "(4 of 6 functions)" in done.stdout


def test_a_short_later_session_keeps_the_coverage(out, tmp_path):
    resumed = shutil.copytree(out, tmp_path / "resumed")
    fuzz(build(SOURCE), resumed, "--detect", "deadlock", runs=1)
    assert read_campaign(resumed).coverage == read_campaign(out).coverage


def test_the_line_of_a_crash_has_run_though_no_counter_after_it_has(tmp_path):
    (tmp_path / "seeds").mkdir()
    (tmp_path / "seeds" / "some").write_text("x")
    options = ("-i", tmp_path / "seeds", "--detect", "crash", "--stop-on-finding")
    [crash] = fuzz(build(SOURCE), tmp_path / "out", *options, arguments=["a", "b"])["findings"]
    assert crash["line"] == line_of("notes = 4")
    assert read_campaign(tmp_path / "out").coverage[0].lines[crash["line"]] == Reach.WITH_THREADS


WAITS_IN_VAIN = """#include <pthread.h>
pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
volatile int ready;
int main(void) {
  pthread_mutex_lock(&lock);
  if (!ready) do pthread_cond_wait(&changed, &lock); while (!ready);
}
"""


def test_the_wait_of_a_deadlock_is_not_listed_as_never_reached(tmp_path):
    fuzz(build_text(WAITS_IN_VAIN), tmp_path, runs=1)
    [file] = read_campaign(tmp_path).coverage
    assert all(file.calls.values()) and file.lines[7]


def test_calls_inside_system_headers_count_as_the_users_and_the_headers_are_folded(tmp_path):
    program = build_text(USES_THE_LIBRARY, "-O0", name="library.cpp")
    fuzz(program, tmp_path, "--detect", "deadlock", runs=20)
    text = muzz("report", tmp_path).stdout
    assert "library.cpp:9  thread creation in main\n" in text
    assert "library.cpp:9  lock in main::operator()\n" in text
    assert "library.cpp:10  thread" not in text
    assert re.search(r"\d+ system headers", text)
    info = muzz("report", tmp_path, "--format", "lcov").stdout
    assert "/include/" not in text + info
    assert {"FNDA:1,twice:5", "FNDA:0,twice:6"} < {*info.split()}


def test_missing_or_damaged_coverage_is_explained(out, tmp_path):
    old = samples.campaign(tmp_path / "old")
    assert "no line coverage" in muzz("report", old, "--format", "lcov", status=2).stderr
    damaged = shutil.copytree(out, tmp_path / "damaged")
    (damaged / layout.DEFAULT_NAME / layout.LINE_MAP).write_text("x")
    assert "is damaged" in muzz("report", damaged, "--format", "lcov", status=2).stderr


def test_a_line_that_inlining_has_folded_away_is_not_called_unreached(tmp_path):
    source = """volatile int sink;
    void store(int value, int doubled) {
      if (doubled) sink = value;
      sink = value;
    }
    int main(int argc, char **argv) { store(argc, 0); }
    """
    fuzz(build_text(source, "-O2"), tmp_path / "out", runs=10)
    [file] = read_campaign(tmp_path / "out").coverage
    assert (file.lines.get(3), file.lines[4]) == (None, Reach.WITHOUT_THREADS)
