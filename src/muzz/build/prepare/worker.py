"""The process that prepares a program or builds a variant.

It is a process of its own so that LLVM's memory and process-wide options stay out of the fuzzer.
"""

import gc
import os
import signal
import sys
import threading
from pathlib import Path

from muzz.build import store
from muzz.cache import PIECES, cache_directory
from muzz.errors import MuzzError


def _prepare(program: str, digest: str, *plugins: str) -> None:
    from muzz.build.prepare.preparation import prepare_folder

    folder = store.program_folder(digest)
    with store.making(folder) as new:
        if new:
            prepare_folder(Path(program), digest, new, plugins)
            store.forget_unused(folder.parent)
            store.forget_unused(cache_directory() / PIECES)


def _variant(folder: str, name: str, executable: str) -> None:
    from muzz.build.prepare.variants import build_variant
    from muzz.build.program import Program

    build_variant(Program.open(Path(folder)), name, Path(executable))


def _end_with_parent() -> None:
    """Kills this process and the tools that it started once the parent has gone.

    The parent holds the other end of standard input, which closes however the parent ends.
    """
    os.read(0, 1)
    os.killpg(os.getpid(), signal.SIGKILL)


def _main(job: str, *arguments: str) -> int:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        if job == "prepare":
            _prepare(*arguments)
        else:
            _variant(*arguments)
    except MuzzError as error:
        print(error, file=sys.stderr)
        return 2
    except OSError as error:
        print(f"Cannot prepare the program: {error}. MUZZ_CACHE moves the cache.", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    # The work makes millions of small objects and little garbage. Looking for that, and freeing
    # everything at the end, would take a third of the time.
    gc.disable()
    os._exit(_main(*sys.argv[1:]))
