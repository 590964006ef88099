"""Checks the static analysis against real runs: what threads share must be a candidate."""

import os
import subprocess
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.targets.compilers import DRIVERS
from muzz.analysis.sharing import Candidates
from muzz.build import store
from muzz.build.program import Program
from muzz.build.tools import run
from muzz.instrument import libc
from muzz.instrument.lowering import stub_sanitizer_interface
from muzz.instrument.marking.points import instrumentable
from muzz.llvm.editing import EditableModule
from muzz.llvm.ir import Value
from muzz.llvm.kinds import Opcode
from muzz.llvm.places import Places

_DECLARATION = "LLVMTypeRef LLVMGetAllocatedType(LLVMValueRef);"


class Sharing(NamedTuple):
    """The `file:line` of each instruction that threads were seen to share."""

    seen: list[str]
    missed: list[str]


def observe_sharing(program: Program, runs: Sequence[Sequence[str]], folder: Path) -> Sharing:
    """Run a copy of the program that logs all its accesses, once with each list of arguments."""
    log = folder / "shared-instructions"
    log.write_bytes(b"")
    with EditableModule(program.toolchain.libllvm, program.bitcode.read_bytes()) as module:
        candidates = Candidates(module, program.exported)
        instructions = _instrument(module)
        executable = _link(program, module.bitcode(), folder)
        environment = {
            "SHARED_INSTRUCTIONS": str(log),
            "LD_LIBRARY_PATH": str(program.folder / store.LIBRARIES),
        }
        for arguments in runs:
            subprocess.run(
                [executable, *arguments],
                cwd=folder,
                env=os.environ | environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=300,
                check=True,
            )
        shared = [instructions[number] for number in sorted(set(array("I", log.read_bytes())))]
        places = Places(module)
        names = {each: "{}:{}".format(*places.of(each)) for each in shared}
    return Sharing([*names.values()], [names[each] for each in shared if each not in candidates])


def _instrument(module: EditableModule) -> list[Value]:
    hooks = {
        kind: module.declare(f"sharing_{kind}", module.i32, module.pointer, module.i64)
        for kind in ("read", "write", "free", "fresh")
    }
    allocated_type = module.bind(_DECLARATION).LLVMGetAllocatedType
    numbered: list[Value] = []
    for function in instrumentable(module):
        for block in module.blocks(function):
            instructions = module.instructions(block)
            for index, instruction in enumerate(instructions):
                for kind, address, size in _accesses(module, instruction):
                    number, before = len(numbered), instruction
                    if kind == "fresh":  # This hook takes the size of an element for a number.
                        number = module.allocation_size(allocated_type(instruction))
                        before = instructions[index + 1]
                    module.before(before)
                    arguments = [module.as_pointer(address), module.as_i64(size)]
                    module.call(hooks[kind], [module.constant(number), *arguments])
                    numbered.append(instruction)
    stub_sanitizer_interface(module)
    return numbered


def _accesses(module: EditableModule, at: Value) -> Iterator[tuple[str, Value, Value]]:
    def size_of(value: Value) -> Value:
        return module.constant(module.store_size(module.type_of(value)))

    opcode, operands = module.opcode(at), module.operands(at)
    if opcode == Opcode.LOAD:
        yield "read", operands[0], size_of(at)
    elif opcode == Opcode.STORE:
        yield "write", operands[1], size_of(operands[0])
    elif opcode in (Opcode.CMPXCHG, Opcode.ATOMIC_RMW):
        yield "write", operands[0], size_of(operands[1])
    elif opcode == Opcode.ALLOCA:
        yield "fresh", at, operands[0]
    elif opcode in (Opcode.CALL, Opcode.INVOKE):
        name = module.name(module.callee(at))
        if libc.FREES.match(name):
            yield "free", operands[0], module.constant(0)
        for kind, address, size in libc.ACCESSES.get(".".join(name.split(".")[:2]), ()):
            yield kind, operands[address], module.constant(1) if size is None else operands[size]


def _link(program: Program, bitcode: bytes, folder: Path) -> Path:
    toolchain = program.toolchain
    (folder / "program.bc").write_bytes(bitcode)
    sources = [DRIVERS / "paper_sharing.c"]
    if program.harness:
        sources.append(store.PACKAGE / "build/compiler/standalone.c")
    # Unoptimised code generation gives each local variable a stack slot of its own.
    run(toolchain.clang, "-w", "-fno-pic", "-c", "program.bc", cwd=folder)
    run(toolchain.clang, "-O2", "-fno-builtin", "-c", *sources, cwd=folder)
    output = folder / "observed"
    run(
        toolchain.clangxx,
        *("-no-pie", "-pthread", "-rdynamic", f"-L{store.LIBRARIES}", *folder.glob("*.o")),
        *(*map(os.fsdecode, program.manifest.link), "-lm", "-ldl", "-o", output),
        cwd=program.folder,
    )
    return output
