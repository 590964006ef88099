"""`muzz minimize`: choose the inputs of a corpus that matter."""

import hashlib
from pathlib import Path
from typing import Annotated

from typer import Option

from muzz.cli import running
from muzz.errors import MuzzError

EXAMPLES = """
muzz minimize -i muzz-out -o corpus -- ./decoder @@     # a campaign's queue
muzz minimize -i old -i new -o merged -- ./harness
"""


def command(
    program: running.Command,
    inputs: Annotated[
        list[Path],
        Option("-i", "--input", "--inputs", metavar="DIR", help="Inputs, or a campaign's folder."),
    ],
    out: Annotated[
        Path, Option("-o", "--output", "--out", metavar="DIR", help="A new or empty folder.")
    ],
    timeout: running.Timeout = None,
    memory: running.Memory = None,
    extension: running.Extension = "",
    stall: running.Stall = None,
    model: running.Model = "c11",
) -> None:
    """Copy a few inputs that cover what all of them do.

    That is every edge and its count, every edge that was taken with threads, every pair of places
    at which threads meet, and every kind of failure.
    """
    from muzz.build.program import prepare
    from muzz.campaign.interrupts import Interrupts
    from muzz.campaign.minimize import minimize
    from muzz.report.live.progress import progress
    from muzz.report.terminal import show
    from muzz.report.wording import counted
    from muzz.search.inputs.seeds import load_seeds

    target = running.target_of(program, timeout, memory, extension, stall, model)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise MuzzError(f"{out} is not empty, or is no folder. Give -o a new folder.")
    corpus: set[bytes] = set()
    for folder in inputs:
        seeds = load_seeds(folder)
        corpus.update(seeds.inputs)
        show([[text] for text in seeds.notices()], stderr=True)
    if not corpus:
        raise MuzzError("There are no inputs to choose from. Give -i a folder that holds some.")
    with Interrupts(), progress(f"Preparing {Path(program[0]).name}") as tell:
        chosen = minimize(prepare(program[0], tell, program[1:]), target, corpus, tell)
    out.mkdir(parents=True, exist_ok=True)
    for data in chosen:
        # Named as libFuzzer names them, so that the same input has one name in any corpus.
        (out / hashlib.sha1(data, usedforsecurity=False).hexdigest()).write_bytes(data)
    show([[f"Kept {len(chosen):,} of {counted(len(corpus), 'input')} in {out}"]])
