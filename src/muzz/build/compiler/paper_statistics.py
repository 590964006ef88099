"""The statistics that a build with `-muzz-conf` leaves in the folder that `llvm.toml` names."""

import json
from pathlib import Path

from muzz.build.program import prepare
from muzz.instrument.paper import feedback
from muzz.instrument.paper.configuration import restore
from muzz.llvm.editing import EditableModule


def write_statistics(executable: Path) -> None:
    """Writes `dir/EXECUTABLE.json`: what `--mode muzz` inserts into this program."""
    program = prepare(executable.absolute())
    configuration = restore(program.configuration) if program.configuration else None
    if not (configuration and configuration.statistics):
        return
    with EditableModule(program.toolchain.libllvm, program.bitcode.read_bytes()) as module:
        counts = feedback.instrument(module, "muzz", program.configuration, program.exported)
    settings = {
        "project": configuration.project,
        "Ps0": configuration.ps0,
        "Pm0": configuration.pm0,
    }
    statistics = {"format": 1, **settings, **{name: int(n) for name, n in sorted(counts.items())}}
    folder = Path(configuration.statistics)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{executable.name}.json").write_text(json.dumps(statistics, indent=2) + "\n")
