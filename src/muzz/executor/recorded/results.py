"""Makes an `Observation` from all that a recorded run has left in the shared block."""

from collections.abc import Callable
from typing import Any

import numpy as np

from muzz.build.variants import VARIANTS
from muzz.executor.observation import Address, Observation
from muzz.executor.process import Process
from muzz.executor.recorded.recording import Recording
from muzz.executor.recorded.script import Translator
from muzz.executor.shared import SharedBlock
from muzz.executor.target import Test
from muzz.runtime.protocol import Outcome, ResultFlag, RunFlag, Threading
from muzz.schedule.plan import injected_kinds
from muzz.schedule.record import FORMAT, MEMORY_MODELS, Schedule


def message_of(control: Any) -> str:
    """The runtime's few words on the latest run that failed."""
    text: bytes = control["message"].item()
    return text.partition(b"\0")[0].decode(errors="replace")


def read_observation(
    block: SharedBlock,
    slot: int,
    data: bytes,
    given: Schedule | None,
    *,
    variant: str,
    test: Test | None,
    is_one_case: bool,
    process: Process | None,
    translator: Translator,
    locate: Callable[[int], Address | None],
) -> Observation:
    """The run in `slot`, which had the input `data` and was told to follow `given`."""
    threading = int(block["setup"]["threading"])
    control = block["control"]
    record, run, result = block["record"], block["runs"][slot], block["results"][slot]
    recording = Recording(record, locate)
    decisions = recording.listed("decision")
    schedule = None
    if threading != Threading.KERNEL and process and not record["overflowed"]:
        visited = np.flatnonzero(record["visited"][: translator.site_count]).tolist()
        schedule = Schedule(
            format=given.format if given else FORMAT,
            decisions=translator.decisions(decisions, recording.paths),
            sites=tuple(sorted(map(translator.key_of, visited))),
            entropy=int(run["plan"]["entropy"]),
            inject=injected_kinds(run["plan"]),
            reuse_memory=bool(run["flags"] & RunFlag.REUSE),
            fake_stack=bool(run["flags"] & RunFlag.FAKE_STACK),
            find_leaks=bool(run["flags"] & RunFlag.LEAKS),
            lenient=bool(run["flags"] & RunFlag.LENIENT),
            stall_limit_ns=int(control["stall"]),
            memory_model=MEMORY_MODELS[control["memory_model"]],
        )
    failed = bool(result["outcome"] > Outcome.REJECTED)
    exited = not failed and result["flags"] & ResultFlag.FAILED_TEST
    invalid = result["outcome"] == Outcome.MEMORY and not VARIANTS[variant].sanitizer
    first_edge = int(result["edges_offset"])
    report = process.report.take() if process else b""
    if variant == "asan" and not failed:
        report = b""  # It comes from a child whose death was planned.
    return Observation(
        variant=variant,
        threading=Threading(threading),
        input=data,
        outcome=Outcome(result["outcome"]),
        code=int(result["code"]),
        message=message_of(control) if failed else "",
        result=result.copy(),
        schedule=schedule,
        decision_steps=tuple(decisions["step"].tolist()),
        diverged=given is not None and (not schedule or schedule.decisions != given.decisions),
        stall_ns=int(record["stall"]),
        threads=recording.threads,
        failing_thread=int(record["failing_thread"]),
        address=int(record["address"]),
        invalid_use=recording.invalid_use() if invalid else None,
        survivors=recording.survivors(),
        faults=recording.faults(),
        suspects=recording.suspects(),
        races=recording.races(),
        acquisitions=recording.acquisitions(),
        steps=recording.listed("step").copy(),
        reorderings=recording.listed("reordering").copy(),
        step_stacks=recording.step_stacks(),
        pairs=block["pairs"][: control["pair_count"]].copy(),
        comparisons=block["comparisons"][: control["comparison_count"]].copy(),
        output=process.output.take(int(block["setup"]["output_bytes"])) if process else b"",
        report=report.decode(errors="replace"),
        injections=recording.injections(),
        in_child=bool(control["child_died"]),
        edges=block["edges"][first_edge : first_edge + result["edges_count"]].copy(),
        locate=locate,
        test=test,
        is_one_case=is_one_case,
        citations=tuple(map(recording.citation, recording.listed("citation"))),
        exit=recording.citation(record["exit"]) if exited else None,
    )
