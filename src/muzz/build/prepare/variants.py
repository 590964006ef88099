"""Builds one variant of a prepared program."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec

from muzz.analysis.line_map import LineMapper
from muzz.build import store
from muzz.build.binary import elf
from muzz.build.prepare.codegen import generate
from muzz.build.prepare.linking import SONAME
from muzz.build.prepare.runtime import bitcode_of, runtime_object
from muzz.build.program import Program
from muzz.build.tools import ToolError, run
from muzz.build.variants import VARIANTS, VariantKind
from muzz.errors import MuzzError
from muzz.instrument import lowering
from muzz.llvm.editing import EditableModule

_INSTRUMENT = store.PACKAGE / "instrument"
_LINK = (
    *("-no-pie", "-Qunused-arguments", "-pthread", "-Wl,--wrap=main", "-Wl,-z,now"),
    *(
        f"-Wl,--defsym=__cxa_guard_{call}=__muzz_cxa_guard_{call}"
        for call in ("acquire", "release", "abort")
    ),
    *("-Wl,--export-dynamic", f"-Wl,-soname,{SONAME}", "-Wl,-z,noexecstack"),
    *("-T", str(_INSTRUMENT / "untrapped.ld")),
    *(f"-L{store.LIBRARIES}", "-Wl,--disable-new-dtags"),
    f"-Wl,-rpath,$ORIGIN/../../{store.LIBRARIES}",
)
# glibc opens libgcc_s at the first cancellation, which must not happen in the middle of a run.
_LAST_LIBRARIES = ("-lm", "-ldl", "-Wl,--no-as-needed", "-lgcc_s")
_UNDEFINED = re.compile(r"undefined (?:reference to `|symbol: )([\w.$]+)")


def build_variant(program: Program, name: str, executable: Path) -> None:
    """Compiles a variant unless that is done, and links it with today's runtime."""
    kind, toolchain = VARIANTS[name], program.toolchain
    if kind.sanitizer and not toolchain.has_sanitizers:
        remedy = toolchain.install("libclang-rt-{}-dev")
        raise MuzzError(f"The sanitizer runtimes of {toolchain.clang} are missing. Run `{remedy}`.")
    code = store.variant_folder(program.folder, name) / store.CODE
    with ThreadPoolExecutor(1) as pool:
        runtime = pool.submit(runtime_object, toolchain, kind.macro)
        with store.making(code) as new:
            if new:
                _compile(program, name, new)
    with store.making(executable.parent) as new:
        if new:
            objects = [runtime.result(), *sorted(code.glob("*.o"))]
            _link(program, kind, objects, new / executable.name)


def _compile(program: Program, name: str, folder: Path) -> None:
    toolchain, paper = program.toolchain, VARIANTS[name].paper
    source = program.folder / (store.LINKED if paper else store.MARKED)
    module = EditableModule(toolchain.libllvm, source.read_bytes())
    first_edges = [0]
    if name == "fast":
        lines = LineMapper()
        first_edges = lowering.for_speed(module, lines)
        lines.add_removed(toolchain.libllvm, program.bitcode)
        (folder / store.LINE_MAP).write_bytes(lines.packed())
        lowering.check_memory(module, toolchain.version)
    elif name == "compare":
        lowering.for_comparisons(module, toolchain.version)
    elif name == "asan":
        lowering.for_address_sanitizer(module, toolchain.version)
    elif name == "tsan":
        lowering.for_thread_sanitizer(module)
    else:
        from muzz.instrument.paper import feedback

        feedback.instrument(module, name, program.configuration, program.exported)
        first_edges = [0, feedback.MAP_SIZE]
    if not paper:
        options = ("-O2", "-fno-pic", f"-D{VARIANTS[name].macro}")
        lowering.inline_guards(module, bitcode_of(toolchain, _INSTRUMENT / "guards.c", *options))
    lowering.stub_sanitizer_interface(module)
    # The search waits for `fast`, while the others are built beside it.
    generate(toolchain, module, folder / "code.o", hurry=name == "fast")

    layout = {
        "SITES": 1 if paper else len(program.sites),
        "EDGES": first_edges[-1],
        "HARNESS": int(program.harness),
        "DRIVER": int(program.manifest.driver),
        "FIRST_EDGES": ",".join(map(str, first_edges)),
    }
    text = "".join(f"#define {macro} {value}\n" for macro, value in layout.items()).encode()
    text += (_INSTRUMENT / "layout.c").read_bytes()
    compile_c = (toolchain.clang, "-fno-pic", "-I", store.RUNTIME, "-c")
    run(*compile_c, "-x", "c", "-", "-o", folder / "layout.o", stdin=text)
    (folder / store.COVERAGE).write_bytes(msgspec.msgpack.encode(first_edges))


def _link(program: Program, kind: VariantKind, objects: list[Path], output: Path) -> None:
    toolchain, manifest = program.toolchain, program.manifest
    command: list[Path | str] = [toolchain.clangxx if manifest.cxx else toolchain.clang, *_LINK]
    if kind.sanitizer:
        command.append(f"-fsanitize={kind.sanitizer}")
    if not program.harness:
        command.append("-Wl,-u,main")  # It may come from a foreign archive, as GoogleTest's does.
    rest: list[Path | str] = [*map(os.fsdecode, manifest.link), *_LAST_LIBRARIES, "-o", output]
    try:
        run(*command, "-Wl,--no-demangle", *objects, *rest, cwd=program.folder)
    except ToolError as error:
        runtime, *code = objects
        if "multiple definition" in error.printed:
            # The program defines a function that the runtime replaces, and means to use its own.
            command.append("-Wl,-z,muldefs")
        if manifest.allows_undefined:
            absent = set(_UNDEFINED.findall(error.printed)) & _expected_by(code)
            command += (f"-Wl,--defsym={symbol}=0" for symbol in sorted(absent))
        run(*command, *code, runtime, *rest, cwd=program.folder)


def _expected_by(objects: list[Path]) -> set[str]:
    files = map(elf.view, objects)
    return {os.fsdecode(name) for file in files for name in elf.undefined_symbols(file, weak=False)}
