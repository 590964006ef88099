"""Gathers what a variant is linked with, beside the program's bitcode and the runtime."""

import shutil
from pathlib import Path

from muzz.build import store
from muzz.build.binary import records
from muzz.build.binary.dynamic import search_path
from muzz.build.binary.images import Images, Library
from muzz.build.prepare.merge import Image
from muzz.build.tools import run
from muzz.llvm.toolchain import Toolchain

# A variant's executable has this soname, so that the stubs of merged libraries can depend on it.
SONAME = "muzz-program"
# These come after the C++ library, so that `new` calls our malloc and its blocks are checked.
_ALLOCATORS = ("libjemalloc", "libtcmalloc", "libmimalloc")


def gather(toolchain: Toolchain, found: Images, images: list[Image], folder: Path) -> list[str]:
    """Fills a program's folder with objects and libraries, and returns the words that link them."""
    (folder / store.LIBRARIES).mkdir()
    words = _objects(toolchain, images, folder)
    words += ["-Wl,--no-as-needed", *_stub_libraries(toolchain, found.own, folder)]
    for library in sorted(found.foreign, key=lambda each: each.name.startswith(_ALLOCATORS)):
        if store.is_bundled(library):
            words.append(_copy(library, folder))
        else:
            words.append(str(library.path))
        if library.name.startswith("libomp") and (archer := toolchain.library("libarcher.so")):
            _copy(Library(archer.name, archer), folder)
        if library.name.startswith("libc++.so"):
            words.append("-stdlib=libc++")
    # A variant is one object, so the user's order of static libraries may no longer resolve its
    # symbols. In a group, the order does not matter.
    flags = [flag for image in images for flag in image.listed("flags")]
    words += ["-Wl,--as-needed", "-Wl,--start-group", *flags, "-Wl,--end-group"]
    return [*words, *(f"-Wl,-rpath,{path}" for path in search_path(found.executable))]


def _objects(toolchain: Toolchain, images: list[Image], folder: Path) -> list[str]:
    """Writes out the machine code that has no bitcode. What came from archives goes into one."""
    (folder / store.OBJECTS).mkdir()
    needed: list[str] = []
    optional: list[str] = []
    # Several images may hold the same object.
    objects = {
        bytes(record.payload): record
        for image in images
        for record in image.of_kind(records.OBJECT)
    }
    for number, (content, record) in enumerate(objects.items()):
        name = f"{store.OBJECTS}/{number}.o"
        (folder / name).write_bytes(content)
        (optional if record.fields["optional"] else needed).append(name)
    if not optional:
        return needed
    archive = f"{store.OBJECTS}/optional.a"
    run(toolchain.tool("llvm-ar"), "qcsT", archive, *optional, cwd=folder)
    return [*needed, archive]


def _copy(library: Library, folder: Path) -> str:
    """Copies a library into the program's folder, and returns the option that links the copy.

    The option uses the bare name, so that no path is recorded even if the library has no soname.
    """
    shutil.copyfile(library.path, folder / store.LIBRARIES / library.name)
    return f"-l:{library.name}"


def _stub_libraries(toolchain: Toolchain, merged: list[Library], folder: Path) -> list[str]:
    """Makes an empty library under the name of each one that was merged into the executable.

    A plugin or a foreign library that needs one then uses the executable's code and data, not a
    second copy. They depend on the executable, so that `dlsym` on one of them looks there.
    """
    empty = (toolchain.clang, "-shared", "-nostdlib", "-x", "c", "/dev/null", "-x", "none")
    if merged:
        run(*empty, f"-Wl,-soname,{SONAME}", "-o", SONAME, cwd=folder)
    for library in merged:
        output = f"{store.LIBRARIES}/{library.name}"
        run(*empty, "-Wl,--no-as-needed", SONAME, "-o", output, cwd=folder)
    return [f"-l:{library.name}" for library in merged]
