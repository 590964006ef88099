"""Compiles the mutators for a generic processor, into the object file that the argument names."""

import sys
from pathlib import Path

import llvmlite.binding as llvm
import numba

from muzz.search.inputs.native.exports import EXPORTS
from muzz.search.inputs.native.machine import OPTIONS


def _object_code() -> bytes:
    module = llvm.parse_assembly("")
    module.triple = llvm.get_process_triple()
    for function in EXPORTS:
        signature = numba.int64(*[numba.int64] * function.__code__.co_argcount)
        callback = numba.cfunc(signature, **OPTIONS)(function)
        part = llvm.parse_assembly(callback.inspect_llvm())
        part.get_function(callback.native_name).name = function.__name__
        module.link_in(part)

    # Once all else is private, the optimiser sees that nothing raises, and drops Numba's calls
    # into Python for reporting exceptions.
    public = {function.__name__ for function in EXPORTS}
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
    Path(sys.argv[1]).write_bytes(_object_code())
