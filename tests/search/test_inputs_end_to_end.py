"""The input search through `muzz fuzz`, on programs that only the right input makes fail."""

from pathlib import Path

import pytest
from support import build, build_text, fuzz, muzz

HERE = Path(__file__).parent
HARNESS = "-fsanitize=fuzzer"


def failed_lines(report, source):
    lines = source.read_text().splitlines()
    return sorted(lines[finding["line"] - 1] for finding in report["findings"])


def test_from_no_input_every_gate_is_passed(tmp_path):
    source = HERE / "gates.c"
    report = fuzz(build(source, HARNESS), tmp_path / "out", runs=600_000)
    gates = [line for line in source.read_text().splitlines() if "assert(" in line]
    assert failed_lines(report, source) == sorted(gates)


def test_a_custom_mutator_replaces_ours_and_draws_on_the_dictionary(tmp_path):
    source = HERE / "records.c"
    (tmp_path / "words").write_text('"open sesame"\n')
    report = fuzz(build(source, HARNESS), tmp_path / "out", "-x", tmp_path / "words")
    (line,) = failed_lines(report, source)
    assert "open sesame" in line


def test_a_custom_crossover_joins_two_inputs(tmp_path):
    source = HERE / "records.c"
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a").write_text(".left side")
    (tmp_path / "in" / "b").write_text(".right side")
    program = build(source, HARNESS, "-DCROSS")
    report = fuzz(program, tmp_path / "out", "-i", tmp_path / "in", runs=200_000)
    (line,) = failed_lines(report, source)
    assert "left side+right side" in line


@pytest.fixture
def picky():
    text = """
    #include <stddef.h>
    volatile int sink;
    int LLVMFuzzerTestOneInput(const unsigned char *data, size_t size) {
      if (size && data[0] == 'x') { sink = 1; return -1; }
      if (size && data[0] == 'y') sink = 2;
      if (size > 20) sink = 3;
      return 0;
    }"""
    return build_text(text, HARNESS)


def queue(out):
    return [path.read_bytes() for path in out.glob("default/queue/id*")]


def test_a_rejected_input_is_not_kept(picky, tmp_path):
    fuzz(picky, tmp_path / "out")
    first_bytes = {data[:1] for data in queue(tmp_path / "out")}
    assert b"y" in first_bytes
    assert b"x" not in first_bytes


def test_no_input_passes_the_length_limit(picky, tmp_path):
    fuzz(picky, tmp_path / "free")
    fuzz(picky, tmp_path / "bound", "--max-length", 20)
    assert max(map(len, queue(tmp_path / "bound"))) <= 20 < max(map(len, queue(tmp_path / "free")))


def test_a_bad_line_of_a_dictionary_is_named_and_the_search_goes_on(picky, tmp_path):
    (tmp_path / "words").write_text('"fine"\nbare\n')
    options = ["-o", tmp_path / "out", "-E", 10, "-x", tmp_path / "words"]
    assert "words:2:" in muzz("fuzz", *options, "--", picky, status=3).stderr


def test_a_mutator_that_always_crashes_is_named(tmp_path):
    text = """
    #include <stdlib.h>
    size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t most, unsigned seed) { abort(); }
    int LLVMFuzzerTestOneInput(const char *data, size_t size) { return 0; }"""
    command = ["fuzz", "-o", tmp_path / "out", "-E", 1000, "--", build_text(text, HARNESS)]
    assert "LLVMFuzzerCustomMutator crashes" in muzz(*command, status=2).stderr
