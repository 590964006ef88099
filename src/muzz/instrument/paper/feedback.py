"""The paper's instrumentations: coverage, thread context and schedule intervention.

| Variant | Deputies | Context and intervention |
| `afl`   | AFL-Ins  | no                       |
| `mafl`  | AFL-Ins  | yes                      |
| `muzz`  | M-Ins    | yes                      |
"""

import random
from collections import Counter
from collections.abc import Collection

from muzz.analysis.externals import Role, model_of, symbol
from muzz.analysis.pointers import CALLS
from muzz.analysis.scope import find_scope
from muzz.instrument.marking.points import instrumentable
from muzz.instrument.paper.configuration import Configuration, restore
from muzz.instrument.paper.deputies import Deputies, Step, insertion_point
from muzz.llvm.editing import EditableModule
from muzz.llvm.ir import Value
from muzz.llvm.kinds import Opcode
from muzz.runtime.hooks import ContextClass

MAP_SIZE = 1 << 16
"""The number of counters, which is AFL's."""

_DECLARATIONS = """
LLVMValueRef LLVMBuildXor(LLVMBuilderRef, LLVMValueRef, LLVMValueRef, const char *),
    LLVMBuildGEP2(LLVMBuilderRef, LLVMTypeRef, LLVMValueRef, LLVMValueRef *, unsigned,
                  const char *);
void LLVMSetVolatile(LLVMValueRef, LLVMBool), LLVMSetThreadLocalMode(LLVMValueRef, int);
LLVMBool LLVMIsTailCall(LLVMValueRef);
"""
_LOCAL_EXEC = 4  # In LLVMThreadLocalMode.
_CLASSES = {
    Role.LOCK: ContextClass.LOCK,
    Role.TRY_LOCK: ContextClass.LOCK,
    Role.UNLOCK: ContextClass.UNLOCK,
    Role.JOIN: ContextClass.JOIN,
    Role.END: ContextClass.JOIN,
}


def instrument(
    module: EditableModule, variant: str, captured: str | None, exported: Collection[str]
) -> Counter[str]:
    """Instruments a whole program, from a captured `-muzz-conf` or else from our own analysis.

    Returns counts of what was found and inserted.
    """
    if variant == "helgrind":
        return Counter()  # It would report races on the counters.
    if variant == "afl":
        configuration = Configuration([], [])
    elif captured:
        configuration = restore(captured)
    else:
        scope = find_scope(module, exported)
        configuration = Configuration(scope.lines, scope.forked)
    deputies, writer = Deputies(module, configuration), _Writer(module)
    forked = set(configuration.forked)
    counts: Counter[str] = Counter()
    for function in instrumentable(module):
        blocks, name = deputies.blocks(function), symbol(module.name(function))
        if variant == "muzz":
            chosen = deputies.stratified(function, blocks)
        else:
            chosen = [block[0] for block in blocks]
        if name in forked:
            writer.intervene(blocks[0][0])
        for step in chosen:
            writer.deputy(step)
        if variant != "afl":
            counts["context_calls"] += writer.contexts(blocks, outlined="omp_outlined" in name)
        counts.update(
            functions=1,
            forked_functions=name in forked,
            blocks=len(blocks),
            blocks_in_scope=sum(any(step.in_scope for step in block) for block in blocks),
            instructions=sum(map(len, blocks)),
            instructions_in_scope=sum(step.in_scope for block in blocks for step in block),
            deputies=len(chosen),
            deputies_in_scope=sum(step.in_scope for step in chosen),
        )
    return counts


class _Writer:
    def __init__(self, module: EditableModule) -> None:
        self._module = module
        self._api = module.bind(_DECLARATIONS)
        self._labels = random.Random(0)
        self._counters = module.declare_array("__muzz_counters", module.i32)
        self._previous = module.element(module.declare_array("__muzz_previous", module.i32), 0)
        self._last = module.api.LLVMAddGlobal(module.handle, module.i32, b"__muzz_last_deputy")
        self._api.LLVMSetThreadLocalMode(self._last, _LOCAL_EXEC)
        self._context = module.declare("__muzz_context", module.i32)
        self._intervene = module.declare("rt_schedule_intervene")

    def deputy(self, step: Step) -> None:
        """Counts the transition to here as AFL does. All threads share the previous deputy, or a
        switch between two deputies of one block would not show."""
        module, api = self._module, self._module.api
        if self._follows_tail_call(step.instruction):
            return
        builder, label = module.builder, self._labels.randrange(MAP_SIZE)
        module.before(insertion_point(module, step.instruction))
        previous = api.LLVMBuildLoad2(builder, module.i32, self._previous, b"")
        index = self._api.LLVMBuildXor(builder, previous, module.constant(label), b"")
        array, indices = module.value_type(self._counters), [module.constant(0), index]
        counter = self._api.LLVMBuildGEP2(builder, array, self._counters, indices, 2, b"")
        count = api.LLVMBuildLoad2(builder, module.i32, counter, b"")
        api.LLVMBuildStore(
            builder, api.LLVMBuildAdd(builder, count, module.constant(1), b""), counter
        )
        store = api.LLVMBuildStore(builder, module.constant(label >> 1), self._previous)
        api.LLVMBuildStore(builder, module.constant(label), self._last)
        self._api.LLVMSetVolatile(previous, True)
        self._api.LLVMSetVolatile(store, True)

    def intervene(self, entry: Step) -> None:
        """Calls `rt_schedule_intervene` at the entry of a forked function."""
        self._module.before(entry.instruction)
        self._module.call(self._intervene, [])

    def contexts(self, blocks: list[list[Step]], outlined: bool) -> int:
        """Notes the thread's context before each threading call. Returns how many there are."""
        module = self._module
        places = [(blocks[0][0].instruction, _CLASSES[Role.JOIN])] if outlined else []
        for block in blocks:
            for call in (s.instruction for s in block if module.opcode(s.instruction) in CALLS):
                callee = module.callee(call)
                name = module.name(callee)
                model = model_of(name) if module.function(name) == callee else None
                if model and model.role in _CLASSES and module.is_declaration(callee):
                    places.append((call, _CLASSES[model.role]))
        for instruction, number in places:
            module.before(instruction)
            module.call(self._context, [module.constant(number)])
        return len(places)

    def _follows_tail_call(self, instruction: Value) -> bool:
        """Nothing may come between a `musttail` call and its return."""
        module = self._module
        if module.opcode(instruction) != Opcode.RET:
            return False
        *_, last, _ = [0, *module.instructions(module.block_of(instruction))]
        is_tail = last and module.opcode(last) == Opcode.CALL and self._api.LLVMIsTailCall(last)
        return bool(is_tail) and "musttail " in module.describe(last)
