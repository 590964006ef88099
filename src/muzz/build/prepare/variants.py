"""Builds one variant of a prepared program."""

import os
import pickle
import re
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import msgspec

from muzz.analysis.line_map import LineMapper, pack
from muzz.build import store
from muzz.build.binary import elf
from muzz.build.prepare.codegen import join
from muzz.build.prepare.compiling import (
    Code,
    compile_for_paper,
    compile_piece,
    guards_of,
    placement,
)
from muzz.build.prepare.linking import SONAME
from muzz.build.prepare.parts import Part
from muzz.build.prepare.pieces import Piece
from muzz.build.prepare.runtime import runtime_object
from muzz.build.program import Program
from muzz.build.reuse import reusing, unused_key
from muzz.build.tools import ToolError, run
from muzz.build.variants import VARIANTS, VariantKind
from muzz.cache import cached, digest_of
from muzz.errors import MuzzError
from muzz.instrument.marking.hidden_state import ARCHIVES
from muzz.llvm.toolchain import Toolchain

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
    with store.making(code) as new:
        if new:
            _compile(program, name, new)
    with store.making(executable.parent) as new:
        if new:
            objects = [runtime_object(toolchain, kind.macro), *sorted(code.glob("*.o"))]
            _link(program, kind, objects, new / executable.name)


def _compile(program: Program, name: str, folder: Path) -> None:
    toolchain, first_edges, sites = program.toolchain, [0], 0
    definitions: list[str] = []
    if VARIANTS[name].paper:
        code = compile_for_paper(program, name)
        objects, first_edges = [code.object], code.first_edges
    else:
        parts: list[Part] = pickle.loads((program.folder / store.PARTS).read_bytes())
        pieces = [piece for part in parts for piece in part.pieces]
        compiled = _compile_pieces(toolchain, pieces, name)
        for piece, code in zip(pieces, compiled, strict=True):
            edges = first_edges.pop()
            definitions += placement(code, sites, len(first_edges), edges)
            first_edges += (edges + each for each in code.first_edges)
            sites += piece.sites
        if name == "fast":
            lines = LineMapper({})
            lines.add_maps([code.lines for code in compiled] + [part.unreachable for part in parts])
            (folder / store.LINE_MAP).write_bytes(pack(lines.finished()))
        remaining = (code.object for code in compiled)
        objects = [
            _object_of(toolchain, part, list(islice(remaining, len(part.pieces))), folder)
            for part in parts
            if part.pieces
        ]
    for number, content in enumerate(objects):
        (folder / f"code{number:06}.o").write_bytes(content)

    layout = {
        "SITES": sites + 1,
        "EDGES": first_edges[-1],
        "HARNESS": int(program.harness),
        "DRIVER": int(program.manifest.driver),
        "WATCHES_ENDS": int(program.manifest.watches_ends),
        "FIRST_EDGES": ",".join(map(str, first_edges)),
        "LIBRARIES": ",".join([*map(_file_name, program.sites.libraries), "0"]),
    }
    lines_of_c = [f"#define {macro} {value}" for macro, value in layout.items()]
    lines_of_c += (f'__asm__("{each}");' for each in definitions)
    text = "\n".join([*lines_of_c, (_INSTRUMENT / "layout.c").read_text()]).encode()
    compile_c = (toolchain.clang, "-fno-pic", "-I", store.RUNTIME, "-c")
    run(*compile_c, "-x", "c", "-", "-o", folder / "layout.o", stdin=text)
    (folder / store.COVERAGE).write_bytes(msgspec.msgpack.encode(first_edges))


def _compile_pieces(toolchain: Toolchain, pieces: list[Piece], variant: str) -> list[Code]:
    guards = guards_of(toolchain, variant)
    jobs: dict[str, partial[Code]] = {}
    for piece in pieces:
        settings = (store.builder_digest(), toolchain.version, replace(piece, bitcode=b""))
        key = unused_key(jobs, ascii(settings).encode(), piece.bitcode)
        jobs[key] = partial(compile_piece, toolchain, piece, key, variant, guards)
    return list(reusing(f"{variant}-{digest_of([guards])}", jobs).values())


def _object_of(toolchain: Toolchain, part: Part, objects: list[bytes], folder: Path) -> bytes:
    if len(objects) == 1:
        return objects[0]
    key = [ascii(part.statics).encode(), *objects]
    return cached("joined", key, lambda: join(toolchain, objects, part.statics, folder))


def _file_name(library: str) -> str:
    """As a string in C."""
    name = b"" if library == ARCHIVES else os.fsencode(library)
    return '"' + "".join(f"\\{byte:03o}" for byte in name) + '"'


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
