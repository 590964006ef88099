"""Compares muzz with the kernel on many more generated scripts than the tests do."""

import subprocess
import tempfile
from pathlib import Path

from benchmarks.results import Result
from tests.differential.comparing import FAMILIES, SOURCES, Comparer, start


def measure(seeds: range) -> Result:
    result = Result("fidelity", "Scripts of calls", ["Family", "Scripts", "Unlike the kernel"])
    with tempfile.TemporaryDirectory() as folder:
        interpreter = Path(folder) / "interpreter"
        subprocess.run(["muzz-cc", "-O1", "-pthread", *SOURCES, "-o", interpreter], check=True)
        with start(interpreter) as executor:
            for family in FAMILIES:
                differences = list(filter(None, map(Comparer(executor, family).difference, seeds)))
                result.add(family, len(seeds), len(differences))
                result.notes += differences
    return result
