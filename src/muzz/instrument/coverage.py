"""Edge counters. SanitizerCoverage picks the edges, leaving out those that others imply."""

from collections import defaultdict

from muzz.analysis.line_map import LineMapper
from muzz.llvm.editing import EditableModule
from muzz.llvm.ir import Value

_CALLBACK = "__sanitizer_cov_trace_pc"


def insert_counters(module: EditableModule, lines: LineMapper) -> list[int]:
    """Counts edges inline, and tells `lines` where the counters are.

    Returns each function's first edge, and then the number of edges.
    """
    module.run_passes(
        "sancov-module", "-sanitizer-coverage-level=3", "-sanitizer-coverage-trace-pc"
    )
    api, builder = module.api, module.builder
    counters = module.declare_array("__muzz_counters", module.i32)
    entered = module.declare_array("__muzz_entered", module.i8)
    one = module.constant(1)
    first_edges = [0]
    by_function = _calls_by_function(module)
    lines.add_counted(module, [module.block_of(call) for calls in by_function for call in calls])
    for number, calls in enumerate(by_function):
        module.before(calls[0])
        flag = module.element(entered, number)
        module.exempt(api.LLVMBuildStore(builder, module.constant(1, module.i8), flag))
        for edge, call in enumerate(calls, first_edges[-1]):
            module.before(call)
            counter = module.element(counters, edge)
            count = api.LLVMBuildLoad2(builder, module.i32, counter, b"")
            store = api.LLVMBuildStore(builder, api.LLVMBuildAdd(builder, count, one, b""), counter)
            module.exempt(count)
            module.exempt(store)
            api.LLVMInstructionEraseFromParent(call)
        first_edges.append(first_edges[-1] + len(calls))
    return first_edges


def _calls_by_function(module: EditableModule) -> list[list[Value]]:
    """The calls that the pass inserted in each function. The one at the entry comes first."""
    callback = module.function(_CALLBACK)
    calls = defaultdict(list)
    for call in reversed(module.users(callback) if callback else []):
        calls[module.function_of(module.block_of(call))].append(call)
    return list(calls.values())
