"""Puts hooks around atomic operations, and in front of fences.

The hook before an operation returns the address that it is to work on. That is how the runtime has
a load see an older store, or a weak compare-exchange fail, whatever the type of the value.
"""

import re
from collections.abc import Callable
from itertools import filterfalse

from muzz.llvm.editing import EditableModule
from muzz.llvm.ir import Value
from muzz.llvm.kinds import Opcode, Ordering
from muzz.llvm.places import Places
from muzz.runtime.hooks import AtomicFlag

_DECLARATIONS = """
LLVMBool LLVMIsAtomicSingleThread(LLVMValueRef), LLVMGetWeak(LLVMValueRef);
int LLVMGetCmpXchgSuccessOrdering(LLVMValueRef), LLVMGetCmpXchgFailureOrdering(LLVMValueRef);
void LLVMSetOperand(LLVMValueRef, unsigned, LLVMValueRef);
LLVMValueRef LLVMGetMetadata(LLVMValueRef, unsigned),
    LLVMBuildExtractValue(LLVMBuilderRef, LLVMValueRef, unsigned, const char *),
    LLVMBuildInsertValue(LLVMBuilderRef, LLVMValueRef, LLVMValueRef, unsigned, const char *),
    LLVMBuildPtrToInt(LLVMBuilderRef, LLVMValueRef, LLVMTypeRef, const char *);
"""
_READS, _WRITES = AtomicFlag.READS, AtomicFlag.WRITES
_ACQUIRES, _RELEASES = AtomicFlag.ACQUIRES, AtomicFlag.RELEASES
_ORDERINGS = {
    Ordering.ACQUIRE: _ACQUIRES,
    Ordering.RELEASE: _RELEASES,
    Ordering.ACQUIRE_RELEASE: _ACQUIRES | _RELEASES,
    Ordering.SEQUENTIAL: AtomicFlag.FULL_FENCE,
}
_FAILURE_ORDERINGS = {
    Ordering.ACQUIRE: AtomicFlag.FAILURE_ACQUIRES,
    Ordering.SEQUENTIAL: AtomicFlag.FAILURE_ACQUIRES | AtomicFlag.FAILURE_SEQUENTIAL,
}
_FENCES = {"acquire": _ACQUIRES, "release": _RELEASES, "acq_rel": _ACQUIRES | _RELEASES}
_FENCED = AtomicFlag.FENCE_BEFORE | AtomicFlag.FENCE_AFTER
# libstdc++'s `notify_one` skips the wake-up if this sees no waiter, and has no fence between that
# and the caller's store. The standard promises the wake-up, so the program is not to be blamed.
_HAS_WAITERS = "_ZNKSt8__detail18__waiter_pool_base10_M_waitingEv"
# Likewise, its `atomic<shared_ptr>` leaves an inner lock with a relaxed store after a load.
_INNER_UNLOCK = re.compile(r"_ZNKSt10_Sp_atomicI.*13_Atomic_count(6unlock|14_M_wait_unlock)E")
_SEQ_CST = 5

# The flags of accesses that C11 does not cover. They order as much as they do on x86.
LOAD = _READS | _ACQUIRES | AtomicFlag.OPAQUE
STORE = _WRITES | _RELEASES | AtomicFlag.OPAQUE
LOCKED = LOAD | STORE | AtomicFlag.SEQUENTIAL | _FENCED
PARTIAL_FENCE = _ACQUIRES | _RELEASES


def mark_barriers(module: EditableModule, has_sync_builtins: bool) -> None:
    """Marks the operations that count as full barriers, though their bitcode does not say so.

    It must come before inlining, while those of `std::atomic` can still be told apart.
    """
    marked: list[Value] = []
    if (function := module.function(_HAS_WAITERS)) and not module.is_declaration(function):
        loads = (each for each in module.body(function) if module.opcode(each) == Opcode.LOAD)
        marked += filter(module.ordering, loads)
    if has_sync_builtins:
        own = filterfalse(Places(module).is_system_function, module.definitions())
        updates = (Opcode.ATOMIC_RMW, Opcode.CMPXCHG)
        marked += (each for f in own for each in module.body(f) if module.opcode(each) in updates)
    for instruction in marked:
        empty = module.api.LLVMMDNodeInContext(module.context, [], 0)
        module.api.LLVMSetMetadata(instruction, _barrier_mark(module), empty)


def strengthen_inner_unlocks(module: EditableModule) -> None:
    """Has `atomic<shared_ptr>` be as free of races as the standard says. It precedes inlining."""
    api = module.bind(_DECLARATIONS)
    unlocks = (each for each in module.definitions() if _INNER_UNLOCK.match(module.name(each)))
    for function in unlocks:
        for call in module.body(function):
            is_call = module.opcode(call) == Opcode.CALL
            if is_call and "fetch_sub" in module.name(module.callee(call)):
                api.LLVMSetOperand(call, len(module.arguments(call)) - 1, module.constant(_SEQ_CST))


def _barrier_mark(module: EditableModule) -> int:
    name = b"muzz.barrier"
    return int(module.api.LLVMGetMDKindIDInContext(module.context, name, len(name)))


class Atomics:
    """Instruments one module's atomic operations.

    `access_site(instruction, pointer, size)` and `fence_site(instruction)` number a new site, and
    move the builder to it.
    """

    def __init__(
        self,
        module: EditableModule,
        version: int,
        access_site: Callable[[Value, Value, int], Value],
        fence_site: Callable[[Value], Value],
    ) -> None:
        self._module, self._version = module, version
        self._access_site, self._fence_site = access_site, fence_site
        self._api = module.bind(_DECLARATIONS)
        self._mark = _barrier_mark(module)
        i32, i64, pointer = module.i32, module.i64, module.pointer
        self._before = module.declare("__muzz_atomic", i32, pointer, i32, i32, i64, result=pointer)
        self._written = module.declare("__muzz_written")
        self._compared = module.declare("__muzz_compared", i32, result=i32)
        self._fence = module.declare("__muzz_fence", i32, i32)
        self._volatile = module.declare("__muzz_guard_volatile", pointer, i32, i32)

    def load(self, load: Value) -> None:
        """An atomic `load`."""
        self._redirect(load, 0, load, _READS | self._order(load) & ~_RELEASES)

    def store(self, store: Value) -> None:
        """An atomic `store`."""
        flags = _WRITES | self._order(store) & ~_ACQUIRES
        if self._redirect(store, 1, self._module.operand(store, 0), flags):
            self._finish(store)

    def update(self, update: Value) -> None:
        """An `atomicrmw`."""
        flags = _READS | _WRITES | self._order(update)
        flags |= 0 if self._module.users(update) else AtomicFlag.BLIND
        if self._redirect(update, 0, update, flags):
            self._finish(update)

    def compare_exchange(self, exchange: Value) -> None:
        """A `cmpxchg`. Its users take the runtime's word for whether it succeeded."""
        module, api, builder = self._module, self._api, self._module.builder
        flags = _READS | _WRITES | AtomicFlag.COMPARES
        flags |= _ORDERINGS.get(api.LLVMGetCmpXchgSuccessOrdering(exchange), 0)
        flags |= _FAILURE_ORDERINGS.get(api.LLVMGetCmpXchgFailureOrdering(exchange), 0)
        flags |= AtomicFlag.MAY_FAIL if api.LLVMGetWeak(exchange) else 0
        users = module.users(exchange)
        if not self._redirect(exchange, 0, module.operand(exchange, 1), flags):
            return
        module.after(exchange)
        swapped = api.LLVMBuildExtractValue(builder, exchange, 1, b"")
        cast = module.api.LLVMBuildIntCast2
        answer = module.call(self._compared, [cast(builder, swapped, module.i32, False, b"")])
        answer = cast(builder, answer, module.type_of(swapped), False, b"")
        result = api.LLVMBuildInsertValue(builder, exchange, answer, 1, b"")
        for user in users:
            for index, operand in enumerate(module.operands(user)):
                if operand == exchange:
                    api.LLVMSetOperand(user, index, result)

    def opaque(self, call: Value, pointer: Value, size: int, flags: int) -> None:
        """Assembly, or a call of libatomic. It always works on the memory itself."""
        if not self._module.is_address(pointer):
            return
        self._announce(call, pointer, size, flags)
        # It sees the newest store in any case, so its second hook can come at once.
        self._module.call(self._written, [])

    def volatile(self, access: Value, pointer: Value, size: int, flags: int) -> None:
        """Older code orders threads by volatile accesses, also where it has atomics beside them."""
        module = self._module
        module.before(access)
        arguments = [module.as_pointer(pointer), module.constant(size), module.constant(flags)]
        module.call(self._volatile, arguments)

    def fence(self, fence: Value) -> None:
        """A `fence`. One for signal handlers alone orders no threads."""
        if self._version >= 18:
            if not self._api.LLVMIsAtomicSingleThread(fence):
                self.announce_fence(fence, self._order(fence))
            return
        # Before LLVM 18 the C API cannot read a fence.
        ordering = self._module.describe(fence).split()[1].rstrip(",")
        if not ordering.startswith("syncscope"):
            self.announce_fence(fence, _FENCES.get(ordering, AtomicFlag.FULL_FENCE))

    def announce_fence(self, instruction: Value, flags: int = AtomicFlag.FULL_FENCE) -> None:
        """Any instruction that acts as a fence."""
        site = self._fence_site(instruction)
        self._module.call(self._fence, [site, self._module.constant(flags)])

    def _order(self, instruction: Value) -> int:
        return int(_ORDERINGS.get(self._module.ordering(instruction), 0))

    def _redirect(self, instruction: Value, index: int, value: Value, flags: int) -> bool:
        """Replaces the pointer in operand `index`, unless it is relative to a segment register."""
        module = self._module
        pointer = module.operand(instruction, index)
        if not module.is_address(pointer):
            return False
        # No `__sync` update is weaker than seq_cst.
        may_be_barrier = flags & AtomicFlag.SEQUENTIAL or not flags & _WRITES
        if may_be_barrier and self._api.LLVMGetMetadata(instruction, self._mark):
            flags |= _FENCED
        size = module.store_size(module.type_of(value))
        expected = value if flags & AtomicFlag.COMPARES else 0
        place = self._announce(instruction, pointer, size, flags, expected)
        typed = module.api.LLVMBuildPointerCast(module.builder, place, module.type_of(pointer), b"")
        self._api.LLVMSetOperand(instruction, index, typed)
        return True

    def _announce(
        self, instruction: Value, pointer: Value, size: int, flags: int, expected: Value = 0
    ) -> Value:
        module = self._module
        site = self._access_site(instruction, pointer, size)
        if not expected:
            expected = module.constant(0, module.i64)
        elif not module.bits(expected):
            expected = self._api.LLVMBuildPtrToInt(module.builder, expected, module.i64, b"")
        arguments = [module.as_pointer(pointer), module.constant(size), module.constant(flags)]
        return module.call(self._before, [site, *arguments, module.as_i64(expected)])

    def _finish(self, instruction: Value) -> None:
        self._module.after(instruction)
        self._module.call(self._written, [])
