"""The search keeps a run's files in memory, and the program cannot tell."""

import numpy as np
import pytest
from cases import PROGRAMS, snapshot
from support import build, build_text

from muzz.build.program import prepare
from muzz.executor.executor import Executor
from muzz.executor.target import Target
from muzz.runtime.protocol import Outcome


def search_run(executor, data):
    executor.inputs[: len(data)] = np.frombuffer(data, np.uint8)
    executor.runs["input_size"][0] = len(data)
    assert executor.run_batch(1) == 1
    return int(executor.results["outcome"][0]), int(executor.results["code"][0])


# These open a file to read and write, write to it, and map it.
MAPPING = bytes([0, 1, 0, 5, 4, 1, 200, 0, 27, 1])


@pytest.mark.parametrize(("calls", "start"), [(8, b""), (30, b""), (12, MAPPING)])
def test_random_calls_give_what_real_files_give(tmp_path, calls, start):
    (tmp_path / "data").write_text("user's")
    before, rng, in_memory = snapshot(tmp_path), np.random.default_rng(calls), 0
    program = prepare(build(PROGRAMS / "file_calls.c"))
    target = Target(arguments=("@@",), directory=str(tmp_path))
    with Executor(program, "fast", target) as executor:
        for _ in range(1000):
            script = bytearray(start + rng.bytes(4 * calls - len(start)))
            if start:  # Most calls then go to that file, and many use the mapping.
                script[13::4] = bytes(byte & ~2 | 1 for byte in script[13::4])
                script[16::8] = [28] * len(script[16::8])
            script = bytes(script)
            real = executor.observe(script)
            outcome, code = search_run(executor, script)
            assert (outcome, code & ~1) == (Outcome.OK, real.code & ~1), script
            in_memory += code & 1
            # Runs that go well earn back the tries that an abandoned one has lost.
            assert any(search_run(executor, b"")[1] & 1 for _ in range(5000))
    assert 200 < in_memory < 1000
    assert snapshot(tmp_path) == before


def test_a_failure_is_not_lost_with_the_files():
    source = """
    #include <stdio.h>
    int main(void) {
      FILE *file = fopen("made", "w+");
      fputc(getchar(), file);
      rewind(file);
      if (fgetc(file) == '!') __builtin_trap();
    }
    """
    with Executor(prepare(build_text(source)), "fast", Target()) as executor:
        outcomes = [search_run(executor, data)[0] for data in [b"!", b".", b".", b"!", b"!"]]
    assert [outcome == Outcome.CRASH for outcome in outcomes] == [True, False, False, True, True]
