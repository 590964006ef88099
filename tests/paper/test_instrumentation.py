"""The paper's formulas, each branch of its Algorithm 2, and `-muzz-conf`."""

import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, build, build_text, muzz, run

from muzz.build.program import prepare
from muzz.errors import MuzzError
from muzz.instrument.paper import feedback
from muzz.instrument.paper.configuration import Configuration, capture, restore
from muzz.instrument.paper.deputies import (
    Deputies,
    Step,
    base_probability,
    choose,
    inside_probability,
    outside_probability,
)
from muzz.llvm.editing import EditableModule

FIGURE_1 = ROOT / "tests" / "analysis" / "figure1.c"
SETTINGS = '[ins]\nproj_name = "figure"\n[mt]\ndir = "out"\nPs0 = 0.5\nPm0 = 0.33\n'


def block(letters):
    """An instruction a letter: m is a memory operation, and a capital is in scope."""
    return [Step(index, c in "mM", c.isupper()) for index, c in enumerate(letters)]


@pytest.mark.parametrize(("edges", "blocks", "pe"), [(0, 1, 0.1), (7, 5, 0.4), (30, 10, 1)])
def test_pe_is_a_tenth_of_the_complexity_up_to_one(edges, blocks, pe):
    assert base_probability(edges, blocks) == pytest.approx(pe)


@pytest.mark.parametrize(("pe", "ps"), [(0.2, 0.2), (0.9, 0.5)])
def test_ps_is_pe_up_to_ps0(pe, ps):
    assert outside_probability(pe, 0.5) == ps


@pytest.mark.parametrize(("letters", "pm"), [("mxxx", 0.2), ("xxxx", 0), ("mmmx", 0.33)])
def test_pm_is_pe_times_the_share_of_memory_operations_up_to_pm0(letters, pm):
    assert inside_probability(0.8, block(letters), 0.33) == pytest.approx(pm)


@pytest.mark.parametrize(
    ("letters", "draw", "deputies"),
    [
        ("mxmx", 0.39, [0]),  # Nothing in scope: the entry, with Ps = 0.4.
        ("mxmx", 0.41, []),
        ("mxMX", 0.99, [0]),  # Something in scope: the entry always,
        ("mxMX", 0.21, [0]),
        ("mxMX", 0.19, [0, 2, 3]),  # and what is in scope with Pm = 0.2.
        ("Mxmx", 0.0, [0]),
    ],
)
def test_algorithm_2(letters, draw, deputies):
    chosen = choose([block(letters)], 3, 0.5, 0.33, lambda: draw)
    assert [step.instruction for step in chosen] == deputies


def open_module(executable):
    program = prepare(executable)
    return EditableModule(program.toolchain.libllvm, program.bitcode.read_bytes())


def test_memory_operations_are_the_papers():
    source = """#include <stdlib.h>
    #include <string.h>
    int main(int count, char **words) {
      char *text = malloc(count);
      memcpy(text, words[1], count);
      strncpy(text, "a", count);
      __sync_fetch_and_add(&count, 1);
      __sync_synchronize();
      free(text);
      return rand();
    }"""
    with open_module(build_text(source, "-O0")) as module:
        [steps] = Deputies(module, Configuration([], [])).blocks(module.function("main"))
        texts = {module.describe(step.instruction): step.is_memory_operation for step in steps}
    memory = ["= load", "store ", "atomicrmw", "@malloc", "@llvm.memcpy", "@strncpy", "@free"]
    for word in [*memory, "alloca", "= getelementptr", "fence", "@rand"]:
        assert {is_memory for text, is_memory in texts.items() if word in text} == {word in memory}


def instrumented(variant):
    with open_module(build(FIGURE_1, "-O0")) as module:
        return feedback.instrument(module, variant, None, []), module.bitcode()


def test_the_variants_differ_as_in_the_paper_and_builds_repeat():
    (afl, _), (mafl, _), (full, bitcode) = map(instrumented, ["afl", "mafl", "muzz"])
    assert afl["deputies"] == mafl["deputies"] == afl["blocks"]
    assert (afl["context_calls"], afl["forked_functions"]) == (0, 0)
    assert (mafl["context_calls"], mafl["forked_functions"]) == (4, 1)
    assert (full["context_calls"], full["forked_functions"]) == (4, 1)
    assert 0 < full["blocks_in_scope"] <= full["deputies"] != afl["deputies"]
    assert instrumented("muzz")[1] == bitcode


def test_a_build_uses_the_files_as_edited_and_writes_statistics(tmp_path):
    folder = tmp_path / "settings"
    muzz("analyze", build(FIGURE_1, "-O0"), "-o", folder)
    (folder / "llvm.toml").write_text(SETTINGS)

    def statistics():
        flags = ["-muzz-conf", "settings/llvm.toml", "-pthread"]
        run("muzz-cc", *flags, "-c", FIGURE_1, cwd=tmp_path)
        run("muzz-cc", *flags, "figure1.o", "-o", "figure", cwd=tmp_path)
        return json.loads((folder / "out" / "figure.json").read_text())

    first = statistics()
    assert (first["project"], first["forked_functions"]) == ("figure", 1)
    assert first["deputies"] == instrumented("muzz")[0]["deputies"]
    shutil.rmtree(folder / "out")
    (folder / "mtiscope.txt").write_text("analysis/figure1.c:10\nother/figure1.c:11\n")
    (folder / "forked_funcs.txt").write_text("")
    edited = statistics()
    assert (edited["instructions_in_scope"], edited["forked_functions"]) == (3, 0)

    (folder / "llvm.toml").write_text(SETTINGS.replace("0.33", "1.5"))
    refused = run("muzz-cc", "-muzz-conf", folder / "llvm.toml", FIGURE_1, status=2, cwd=tmp_path)
    assert "llvm.toml:6: Pm0" in refused.stderr


def read(folder, **texts):
    files = {"llvm.toml": SETTINGS, "mtiscope.txt": "a b.c:1\n", "forked_funcs.txt": "work\n"}
    for name, text in files.items():
        text = texts.get(name.partition(".")[0], text)
        if text is not None:
            (folder / name).write_bytes(text.encode())
    return restore(capture(folder / "llvm.toml"))


def test_files_as_users_save_them_mean_the_same(tmp_path):
    expected = read(tmp_path)
    assert expected == ([("a b.c", 1)], ["work"], 0.5, 0.33, "figure", str(tmp_path / "out"))
    settings = "\ufeff" + SETTINGS.replace("\n", "\r\n\r\n").replace("Ps0", "ps0")
    scope, forked = "\ufeff# mine\r\n\r\n a b.c:1 \r\n", "work"
    assert read(tmp_path, llvm=settings, mtiscope=scope, forked_funcs=forked) == expected


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ({"llvm": SETTINGS.replace("0.5", "0")}, "llvm.toml:5: Ps0 must be"),
        ({"llvm": SETTINGS.replace("0.33", "1.0")}, "llvm.toml:6: Pm0 must be"),
        ({"llvm": SETTINGS.replace("0.33", "nan")}, "llvm.toml:6: Pm0 must be"),
        ({"llvm": SETTINGS.replace('"out"', "4")}, "llvm.toml:4: dir must be"),
        ({"llvm": SETTINGS.replace("Ps0", "Px0")}, "llvm.toml:5: .mt. has no key 'Px0'"),
        ({"llvm": SETTINGS.replace("[mt]", "[tm]")}, "llvm.toml:3: expected the table"),
        ({"llvm": SETTINGS.replace("[mt]", "[mt")}, "llvm.toml:3: not valid TOML"),
        ({"mtiscope": "a.c:1\n\na.c:x\n"}, "mtiscope.txt:3: expected FILE:LINE"),
        ({"mtiscope": None}, "mtiscope.txt.*muzz analyze"),
        ({"forked_funcs": "void work()"}, "forked_funcs.txt:1: expected a symbol"),
    ],
)
def test_a_fault_is_named_with_file_and_line(texts, message, tmp_path):
    with pytest.raises(MuzzError, match=message):
        read(tmp_path, **texts)


@given(st.sampled_from(["llvm", "mtiscope"]), st.integers(0, len(SETTINGS)), st.text(max_size=8))
def test_any_damage_is_read_or_refused(tmp_path_factory, name, position, noise):
    folder = tmp_path_factory.getbasetemp()
    text = (SETTINGS if name == "llvm" else "a.c:12\n")[:position] + noise
    try:
        configuration = read(folder, **{name: text})
    except MuzzError as error:
        assert str(error).startswith(str(folder / name))
    else:
        assert 0 < configuration.ps0 < 1
        assert all(line > 0 for _, line in configuration.scope)
