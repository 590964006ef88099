"""Fills `struct muzz_setup`, which tells the runtime how to run a program."""

import os
from pathlib import Path
from typing import Any

from muzz.build.program import Program
from muzz.build.variants import VARIANTS
from muzz.errors import MuzzError
from muzz.executor.target import INPUT_MARK, Target
from muzz.runtime.protocol import Delivery, Judging, Limit, Threading

# Threads that start-up parks for fibers. A run that needs more restarts the program with more.
_FIRST_POOL = 16
# How much of its output a recorded run keeps. A test is judged by its own, and may list many cases.
_OUTPUT_BYTES, _TEST_OUTPUT_BYTES = 1 << 20, 32 << 20


def runs_tests(program: Program, target: Target) -> bool:
    """Whether the arguments go through the shared block, so that they can change between tests."""
    return target.test is not None and not program.harness


def command_line(program: Program, target: Target) -> tuple[str, ...]:
    """The arguments with which the process starts, and which its constructors can see.

    A test's leave out the framework's choice of cases, so that one process serves them all.
    """
    if runs_tests(program, target) and program.framework:
        return program.framework.own_arguments(target.arguments)
    return target.arguments


def runs_one_case(program: Program, target: Target) -> bool:
    """Whether a run is that of a single case of a test framework."""
    if target.test and target.test.case:
        return True
    return bool(program.framework and program.framework.chooses_one(target.arguments))


def fill_setup(
    setup: Any, program: Program, variant: str, target: Target, threading: int, input_path: Path
) -> None:
    """Sets all that the program reads as it starts. `input_path` lies in the scratch folder."""
    on_file = any(INPUT_MARK in argument for argument in target.arguments)
    delivery = Delivery.FILE if on_file and not target.test else Delivery.STDIN
    setup["protocol"] = Limit.PROTOCOL
    setup["threading"] = threading
    setup["isolated"] = threading == Threading.KERNEL
    setup["delivery"] = Delivery.HARNESS if program.harness else delivery
    setup["generation"] = runs_tests(program, target)
    setup["pool"] = _FIRST_POOL
    setup["stack_bytes"] = Limit.USUAL_STACK
    setup["memory_bytes"] = target.memory_mb << 20
    setup["resident_bytes"] = (target.memory_mb << 20) * VARIANTS[variant].memory_factor
    setup["output_bytes"] = _TEST_OUTPUT_BYTES if target.test else _OUTPUT_BYTES
    setup["program"] = os.fsencode(program.path.resolve())
    setup["scratch"] = os.fsencode(input_path.parent)
    setup["input_path"] = os.fsencode(input_path)
    set_test(setup, program, target)


def set_test(setup: Any, program: Program, target: Target) -> None:
    """Sets the part that differs between the tests of one program."""
    setup["skips_sleeps"] = target.skips_sleeps
    if target.test and target.test.is_judged_by_output:
        setup["judging"] = Judging.OUTPUT
    elif target.test or (program.framework and not program.harness):
        setup["judging"] = Judging.STATUS
    if runs_tests(program, target):
        words = b"".join(os.fsencode(word) + b"\0" for word in target.arguments)
        if len(words) > Limit.ARGUMENT_BYTES:
            raise MuzzError(f"A test's arguments can have at most {Limit.ARGUMENT_BYTES:,} bytes.")
        setup["arguments"], setup["argument_count"] = words, len(target.arguments)
        framework = program.framework
        is_one_case = framework and framework.chooses_one(target.arguments)
        setup["passed_text"] = framework.passed if framework and is_one_case else b""
