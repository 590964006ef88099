"""Does the work on many units in parallel, but for what the cache has from earlier programs."""

import pickle
from collections.abc import Callable, Container, Mapping
from functools import partial
from typing import TypeVar

from muzz.build.tools import processors
from muzz.cache import digest_of, keep, recall
from muzz.errors import MuzzError

_Result = TypeVar("_Result")


def reusing(kind: str, jobs: Mapping[str, partial[_Result]]) -> dict[str, _Result]:
    """The result of each job. Its key must cover all that the result depends on."""
    results = {key: found for key in jobs if (found := recall(kind, key)) is not None}
    missing = {
        key: partial(_run, kind, key, job) for key, job in jobs.items() if key not in results
    }
    if len(missing) > 1 and processors() > 1:
        results |= _in_processes(missing)
    else:
        results |= {key: job() for key, job in missing.items()}
    return {key: pickle.loads(results[key]) for key in jobs}


def unused_key(jobs: Container[str], *content: bytes | memoryview) -> str:
    """A key for one more job. Two may be alike, as when a library has an object of the program."""
    key = digest_of(content)
    while key in jobs:
        key = digest_of([key.encode()])
    return key


def _run(kind: str, key: str, job: Callable[[], object]) -> bytes:
    content = pickle.dumps(job())
    keep(kind, key, content)
    return content


def _in_processes(jobs: Mapping[str, Callable[[], bytes]]) -> dict[str, bytes]:
    """Much of the work is Python's, so threads would only take turns."""
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import get_context

    with ProcessPoolExecutor(min(processors(), len(jobs)), get_context("fork")) as pool:
        futures = {key: pool.submit(job) for key, job in jobs.items()}
        try:
            return {key: future.result() for key, future in futures.items()}
        except BrokenProcessPool as error:
            raise MuzzError("A process died while preparing. Is memory short?") from error
