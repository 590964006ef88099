"""Finds a clang and the parts of LLVM that belong to it.

The compiler wrappers call this for every file, so it looks at folders and starts no process
unless a clang is laid out unusually.
"""

import os
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path

from muzz.errors import MuzzError

OLDEST = 14
NEWEST = 22
_LIBRARY_FOLDERS = ("lib", "lib64")


class Toolchain:
    """One installation of clang."""

    def __init__(self, clang: Path, resources: Path) -> None:
        self.clang = clang
        self.resources = resources
        self.version = int(resources.name.partition(".")[0])
        self.prefix = resources.parents[2]

    @property
    def clangxx(self) -> Path:
        """The C++ driver."""
        versioned = self.clang.with_name(self.clang.name.replace("clang", "clang++"))
        return versioned if versioned.exists() else self.prefix / "bin" / "clang++"

    @property
    def libllvm(self) -> Path:
        """The shared library through which bitcode is read and edited."""
        if self.found_libllvm is None:
            raise MuzzError(
                f"{self.clang} comes without a shared libLLVM. Run `{self.install('llvm-{}')}`, "
                "or pick another clang with MUZZ_CLANG."
            )
        return self.found_libllvm

    @cached_property
    def found_libllvm(self) -> Path | None:
        """The shared libLLVM, if there is one."""
        major = self.version
        names = (f"libLLVM-{major}.so", f"libLLVM-{major}.so.1", f"libLLVM.so.{major}.1")
        # Debian keeps it outside the version's own folder.
        folders = [*self._library_folders(), Path("/usr/lib/x86_64-linux-gnu")]
        return _first(folder / name for folder in folders for name in names)

    @property
    def has_sanitizers(self) -> bool:
        """Whether the runtimes of AddressSanitizer and ThreadSanitizer are installed."""
        return all(self.sanitizer_runtime(name) for name in ("asan", "tsan"))

    def sanitizer_runtime(self, name: str) -> Path | None:
        """A static library of compiler-rt, in either of its two layouts."""
        folder = self.resources / "lib"
        flat = folder / "linux" / f"libclang_rt.{name}-x86_64.a"
        return flat if flat.exists() else _first(folder.glob(f"x86_64-*/libclang_rt.{name}.a"))

    def library(self, name: str) -> Path | None:
        """A library of this LLVM, such as `libomp.so`."""
        folders = [*self._library_folders(), self.prefix / "lib" / "x86_64-unknown-linux-gnu"]
        return _first(folder / name for folder in folders)

    def find_tool(self, name: str) -> Path | None:
        """A program of this LLVM, if it is installed."""
        return _first([self.prefix / "bin" / name]) or _on_path(f"{name}-{self.version}")

    def tool(self, name: str) -> Path:
        """A program of this LLVM, such as `llvm-symbolizer`."""
        found = self.find_tool(name)
        if found is None:
            raise MuzzError(f"{name} is missing. Run `{self.install('llvm-{}')}`.")
        return found

    def install(self, *packages: str) -> str:
        """The command that installs Debian packages; `{}` in a name stands for the version."""
        return "sudo apt-get install " + " ".join(name.format(self.version) for name in packages)

    def _library_folders(self) -> list[Path]:
        return [self.prefix / name for name in _LIBRARY_FOLDERS]


def find_toolchain() -> Toolchain:
    """The clang that `MUZZ_CLANG` names, or else the best one installed."""
    chosen = os.environ.get("MUZZ_CLANG")
    return _chosen(chosen) if chosen else _best(installed_toolchains())


def toolchain_of_version(version: int) -> Toolchain:
    """The clang that can work on bitcode which clang `version` wrote."""
    chosen = [find_toolchain()] if os.environ.get("MUZZ_CLANG") else []
    for toolchain in (*chosen, *installed_toolchains()):
        if toolchain.version == version:
            return toolchain
    raise MuzzError(
        f"The program was built with clang {version}, which is not on PATH. "
        "Point MUZZ_CLANG at it, or build the program again."
    )


def installed_toolchains() -> list[Toolchain]:
    """The supported clangs on PATH, newest first."""
    found: dict[int, Toolchain] = {}
    for name in ("clang", *(f"clang-{major}" for major in range(NEWEST, OLDEST - 1, -1))):
        clang = _on_path(name)
        toolchain = _from_layout(clang) if clang else None
        if toolchain and OLDEST <= toolchain.version <= NEWEST:
            found.setdefault(toolchain.version, toolchain)
    return [found[major] for major in sorted(found, reverse=True)]


def _best(toolchains: list[Toolchain]) -> Toolchain:
    """The most complete installation. They come newest first, so the newest wins a tie."""
    if not toolchains:
        raise MuzzError(
            f"No clang from {OLDEST} to {NEWEST} is on PATH. Run `sudo apt-get install clang llvm "
            "libclang-rt-dev libomp-dev`, or point MUZZ_CLANG at one."
        )
    return max(
        toolchains,
        key=lambda each: (
            each.found_libllvm is not None,
            each.has_sanitizers,
            each.library("libomp.so") is not None,
        ),
    )


@cache
def _chosen(name: str) -> Toolchain:
    command = f"clang-{name}" if name.isdigit() else name.replace("clang++", "clang")
    clang = _on_path(command)
    if clang is None:
        raise MuzzError(f"MUZZ_CLANG names {name}, which is not installed. Correct it or unset it.")
    toolchain = _from_layout(clang) or _by_asking(clang)
    if toolchain is None or not OLDEST <= toolchain.version <= NEWEST:
        raise MuzzError(
            f"MUZZ_CLANG names {name}, which is no clang from {OLDEST} to {NEWEST}. "
            "Correct it or unset it."
        )
    return toolchain


def _from_layout(clang: Path) -> Toolchain | None:
    """Finds clang's resource folder in its usual place, `PREFIX/lib/clang/VERSION`."""
    real = clang.resolve()
    if not real.name.startswith("clang"):
        return None
    major = real.name.removeprefix("clang").lstrip("-")
    for name in _LIBRARY_FOLDERS:
        folder = real.parent.parent / name / "clang"
        versions = sorted(folder.iterdir()) if folder.is_dir() else []
        for resources in versions:
            if resources.name[0].isdigit() and resources.name.startswith(major):
                return Toolchain(real, resources)
    return None


def _by_asking(clang: Path) -> Toolchain | None:
    import subprocess

    answer = subprocess.run([clang, "-print-resource-dir"], capture_output=True, check=False)
    resources = Path(os.fsdecode(answer.stdout.strip()))
    return Toolchain(clang, resources) if resources.name[:1].isdigit() else None


def _on_path(name: str) -> Path | None:
    for folder in [""] if "/" in name else os.get_exec_path():
        candidate = os.path.join(folder, name)  # noqa: PTH118 (ten times faster than a Path)
        if os.access(candidate, os.X_OK) and Path(candidate).is_file():
            return Path(candidate).absolute()
    return None


def _first(paths: Iterable[Path]) -> Path | None:
    return next((path for path in paths if path.exists()), None)
