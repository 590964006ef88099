"""Fills a program's folder with all that its variants share."""

import os
import pickle
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import cast

import msgspec

from muzz.analysis.debug_facts import debug_facts
from muzz.build import store
from muzz.build.binary.dynamic import exports
from muzz.build.binary.images import Images, find_images, framework_of
from muzz.build.binary.plugins import with_plugins
from muzz.build.prepare.division import Division
from muzz.build.prepare.foreign_link import check_link
from muzz.build.prepare.linking import gather
from muzz.build.prepare.merge import Image, merge
from muzz.build.prepare.parts import key_of, mark
from muzz.build.prepare.plugins import link_stubs, merge_plugins
from muzz.build.prepare.pruning import foreign_references, prune
from muzz.build.reuse import reusing
from muzz.errors import MuzzError
from muzz.instrument import libc
from muzz.instrument.comparisons import Comparisons
from muzz.instrument.marking.hidden_state import HiddenState
from muzz.instrument.marking.names import Names
from muzz.instrument.sites import SiteWriter
from muzz.instrument.surroundings import Surroundings
from muzz.llvm.editing import EditableModule
from muzz.llvm.places import Places
from muzz.llvm.toolchain import Toolchain, toolchain_of_version

_MOST_NEIGHBOURS = 100
"""A campaign stores these names, and this many are enough to recognise a file by."""


def prepare_folder(program: Path, digest: str, folder: Path, hints: Sequence[str]) -> None:
    """Merges and optimises the program's bitcode, and chooses its sites."""
    found = with_plugins(find_images(program), hints)
    build = store.build_digest(found)
    if store.program_digest(build) != digest:
        raise MuzzError(f"{program} changed while it was being prepared. Try again.")
    images = [Image(found.executable), *(Image(library.path) for library in found.own)]
    opened = list(map(Image, found.plugins))
    toolchain = _toolchain_of(program, [*images, *opened])
    links = [link.fields for image in (*images, *opened) for link in image.links]
    framework = framework_of(found)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        check_link(toolchain, found, images, Path(scratch))
        bitcode, units = merge(
            toolchain, images, Path(scratch), framework.namespace if framework else ""
        )
        module = EditableModule(toolchain.libllvm, bitcode)
        plugins = merge_plugins(toolchain, module, found, Path(scratch))
    images += opened
    module.run_passes("globaldce")
    defined = {
        module.name(each): each for each in module.symbols() if not module.is_declaration(each)
    }
    for symbol in defined.values():
        module.bind_locally(symbol)
    (folder / store.LINKED).write_bytes(module.bitcode())
    division = Division(module, units, has_plugins=bool(plugins))

    run_driver = module.function("LLVMFuzzerRunDriver")
    driver = bool(run_driver and module.is_declaration(run_driver))
    harness = "LLVMFuzzerTestOneInput" in defined and (
        "main" not in defined or any(link["fuzzer"] for link in links)
    )
    entry = "LLVMFuzzerTestOneInput" if harness and not driver else "main"
    entry_file, entry_functions = _neighbours(module, entry)
    foreign = foreign_references(toolchain, found, images)
    foreign = foreign.union(*(plugin.symbols for plugin in plugins))
    exported = sorted(foreign & defined.keys())
    prune(module, found, images, foreign)
    libraries = [library.name for library in found.foreign]
    configurations = (
        each.fields.get("configuration") for image in images for each in image.records
    )
    words = gather(toolchain, found, images, folder)
    words = [*link_stubs(toolchain, plugins, folder), *words]
    manifest = store.Manifest(
        digest=digest,
        build=build,
        path=bytes(program),
        entry_file=entry_file,
        entry_functions=entry_functions,
        clang=toolchain.version,
        harness=harness or driver,
        driver=driver,
        watches_ends=any(map(module.function, libc.WATCHING_ENDS)),
        custom_mutator="LLVMFuzzerCustomMutator" in defined,
        custom_crossover="LLVMFuzzerCustomCrossOver" in defined,
        openmp=any(name.startswith(("libomp", "libgomp", "libiomp")) for name in libraries),
        framework=framework.name if framework else "",
        configuration=cast(str | None, next(filter(None, configurations), None)),
        constants=Comparisons(module, toolchain.version).constants(),
        exported=exported,
        link=[os.fsencode(word) for word in words],
        allows_undefined=bool(found.own) or any(link.get("discards") for link in links),
        cxx=any(link["cxx"] for link in links) or any("c++" in name for name in libraries),
    )
    facts = debug_facts(module, toolchain.version)
    (folder / store.DEBUG_FACTS).write_bytes(msgspec.msgpack.encode(facts))
    state = HiddenState(_homes(found))
    surroundings = division.surroundings(exported, state, framework)
    _write_parts(toolchain, module, division, surroundings, state, folder)
    (folder / store.MANIFEST).write_bytes(msgspec.msgpack.encode(manifest))


def _write_parts(
    toolchain: Toolchain,
    module: EditableModule,
    division: Division,
    surroundings: list[Surroundings],
    state: HiddenState,
    folder: Path,
) -> None:
    jobs = {
        key_of(unit, its): partial(mark, toolchain, unit, its)
        for unit, its in zip(division.units, surroundings, strict=True)
    }
    marked = reusing("part", jobs).values()
    (folder / store.PARTS).write_bytes(pickle.dumps([each.part for each in marked]))
    names, table = Names(module, toolchain.version), SiteWriter(module.functions())
    for unit, each in zip(division.units, marked, strict=True):
        symbol = partial(division.symbol, unit)
        table.add(each.sites, symbol, partial(names.of, symbol=symbol))
    table.save(folder / store.SITES, state.libraries)


def _neighbours(module: EditableModule, entry: str) -> tuple[str, list[str]]:
    """The name of the source file that defines the function `entry`, and its other functions."""
    places = Places(module)
    files = {
        module.name(function): places.file_of(subprogram)[0]
        for function in module.definitions()
        if (subprogram := places.metadata.api.LLVMGetSubprogram(function))
    }
    home = files.pop(entry, "")
    names = sorted(name for name, file in files.items() if file == home)[:_MOST_NEIGHBOURS]
    return ascii(Path(home).name)[1:-1], [ascii(name)[1:-1] for name in names]


def _homes(found: Images) -> dict[str, str]:
    """For each symbol of the prebuilt shared libraries, the first one that defines it."""
    libraries = reversed(found.foreign)
    return {symbol: library.name for library in libraries for symbol in exports(library.path)}


def _toolchain_of(program: Path, images: list[Image]) -> Toolchain:
    """The newest clang that compiled any unit, since LLVM can read only older bitcode."""
    versions = [cast(int, unit.fields["clang"]) for image in images for unit in image.units]
    if not versions:
        raise MuzzError(
            f"muzz-cc linked {program}, but compiled none of it. "
            "Remove its objects and build it again with CC=muzz-cc CXX=muzz-c++."
        )
    return toolchain_of_version(max(versions))
