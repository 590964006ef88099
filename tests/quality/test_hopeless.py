"""A program with which no search can get anywhere gets one message that says what to do."""

import pytest
from support import build_text, kinds, muzz, report

PROGRAM = """
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
__attribute__((constructor)) static void start_up(int argc, char **argv) {
  if (!strcmp(argv[1], "dies-early")) abort();
}
int main(int argc, char **argv) {
  if (!strcmp(argv[1], "dies")) abort();
  if (!strcmp(argv[1], "reads")) getchar();
  for (volatile int loops = !strcmp(argv[1], "loops"); loops;) continue;
}
"""


@pytest.mark.parametrize(
    ("case", "words", "found"),
    [
        ("dies-early", "while it starts up", []),
        ("dies", "Every run of program has failed", ["crash"]),
        ("loops", "never ends", ["hang"]),
    ],
)
def test_the_search_gives_up_and_keeps_what_it_found(tmp_path, case, words, found):
    done = muzz(
        "fuzz",
        "-o",
        tmp_path,
        "-t",
        50,
        "--",
        build_text(PROGRAM),
        case,
        status=1 if found else 2,
        env={"MUZZ_TRACEBACK": ""},
    )
    assert done.stderr.count(words) == 1
    result = report(tmp_path)
    assert kinds(result) == found
    assert (result["edges"] > 0) == bool(found)


def test_a_program_that_starts_no_thread_is_pointed_out(tmp_path):
    command = "fuzz", "-o", tmp_path, "-E", 210_000, "--", build_text(PROGRAM), "reads"
    done = muzz(*command, status=3)
    assert "has started a thread yet" in done.stderr
