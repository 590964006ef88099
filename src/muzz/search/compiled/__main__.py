"""Compiles the `EXPORTS` of a module for a generic processor, into an object file."""

import importlib
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import llvmlite.binding as llvm
import numba

from muzz.search.compiled.machine import OPTIONS


def _object_code(exports: Sequence[Callable[..., int]]) -> bytes:
    module = llvm.parse_assembly("")
    module.triple = llvm.get_process_triple()
    for function in exports:
        signature = numba.int64(*[numba.int64] * function.__code__.co_argcount)
        callback = numba.cfunc(signature, **OPTIONS)(function)
        part = llvm.parse_assembly(callback.inspect_llvm())
        part.get_function(callback.native_name).name = function.__name__
        module.link_in(part)

    # Once all else is private, the optimiser sees that nothing raises, and drops Numba's calls
    # into Python for reporting exceptions.
    public = {function.__name__ for function in exports}
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name not in public:
            value.linkage = "internal"
    target = llvm.Target.from_triple(module.triple)
    machine = target.create_target_machine(reloc="pic", codemodel="small")
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2))
    for _ in range(2):  # The first round proves it, and the second makes use of that.
        passes.getModulePassManager().run(module, passes)
    return bytes(machine.emit_object(module))


if __name__ == "__main__":
    Path(sys.argv[2]).write_bytes(_object_code(importlib.import_module(sys.argv[1]).EXPORTS))
