"""muzz as users get it: installed outside the checkout, and driven as the manual says."""

import os
import re
import shutil
import sys

import pytest
from support import ROOT, require, run

PACKAGED = ("pyproject.toml", "README.md", "LICENSE", ".gitignore")


def blocks(page, language):
    """The code blocks of one language on a page of the manual."""
    return re.findall(
        rf"^```{language}\n(.*?)^```$", (ROOT / "docs" / page).read_text(), re.M | re.S
    )


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A git repository that holds the package as it is in the working tree."""
    folder = tmp_path_factory.mktemp("source")
    shutil.copytree(ROOT / "src", folder / "src")
    for name in PACKAGED:
        shutil.copy(ROOT / name, folder)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Package"]):
        run(*git, *step)
    return folder


@pytest.fixture(scope="module")
def install(tmp_path_factory):
    """Puts muzz in a new virtual environment, and returns the variables of a user of that.

    The tests share the environment, as its dependencies take long to install.
    """
    folder = tmp_path_factory.mktemp("venv")
    run(sys.executable, "-m", "venv", folder)
    pip = [folder / "bin" / "python", "-m", "pip"]

    def install_from(requirement):
        run(*pip, "uninstall", "--yes", "muzz")
        run(*pip, "install", "--no-compile", requirement, timeout=600)
        # The first entry is the installation that the other tests use.
        path = [str(folder / "bin"), *os.get_exec_path()[1:]]
        return {"PATH": os.pathsep.join(path), "PYTHONPATH": ""}

    return install_from


def test_the_tutorial_from_a_wheel(source, install, tmp_path):
    run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", source, timeout=300)
    [wheel] = (tmp_path / "dist").glob("*-py3-none-any.whl")
    script = "".join(blocks("tutorial.md", "sh"))
    script = re.sub(r"(?m)# exits (\d)$", r"&& exit 9 || test $? = \1", script)
    done = run("sh", "-ex", "-c", script, cwd=tmp_path, env=install(wheel), timeout=600)

    assert "implementation_initialized" in done.stdout
    assert "No longer shows: race-" in done.stdout
    assert re.search(r"^memory-\w+  blosc/blosclz\.c:", done.stdout, re.M)
    page = (tmp_path / "blosc-1.7.0" / "c-blosc" / "report.html").read_text()
    assert "shuffle.c" in page


def test_ctest_from_a_git_url(source, install, tmp_path):
    """The manual's CMake recipe fails on the example's bug, and passes once that is fixed."""
    require("cmake")
    options = {"cwd": tmp_path, "env": install(f"git+{source.as_uri()}") | {"CC": "muzz-cc"}}
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    (tmp_path / "CMakeLists.txt").write_text("".join(blocks("ci.md", "cmake")))

    def ctest(flags, *selection):
        run("cmake", "-B", "build", f"-DCMAKE_C_FLAGS={flags}", **options)
        run("cmake", "--build", "build", **options)
        words = "--test-dir", "build", "--output-on-failure", *selection
        return run("ctest", *words, status=(0, 8), **options).stdout

    assert "thumbnails.c:" in ctest("-O1")
    [finding] = (tmp_path / "build" / "muzz-out" / "findings").glob("memory-*")
    shutil.copytree(finding, tmp_path / "findings" / finding.name)
    assert "1 tests failed out of 1" in ctest("-O1", "-R", "replay")
    assert "0 tests failed out of 2" in ctest("-O1 -DFIXED")
