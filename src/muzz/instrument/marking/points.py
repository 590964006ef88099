"""Chooses the sites and puts a call in front of each, once for all variants.

Where a hook is guarded, the call goes to a function of guards.c. That is inlined only after a
sanitizer has instrumented the code, so no sanitizer sees the guard's own loads and stores.
"""

from functools import cache
from itertools import compress

from muzz.instrument import libc, x86_64
from muzz.instrument.marking import atomics, vectors
from muzz.instrument.marking.boundaries import mark_boundaries
from muzz.instrument.marking.context import Contexts
from muzz.instrument.marking.hidden_state import PROCESSOR, locks_taken_by
from muzz.instrument.marking.loops import RECURSION_WORK, loop_work
from muzz.instrument.marking.names import Subjects, demangle
from muzz.instrument.marking.pointers import Pointers
from muzz.instrument.sites import Found, Kind, Subject, UnitSites
from muzz.instrument.surroundings import Surroundings
from muzz.llvm.editing import EditableModule
from muzz.llvm.ir import Value
from muzz.llvm.kinds import Linkage, Opcode, ValueKind
from muzz.llvm.places import Places
from muzz.runtime.hooks import AtomicFlag

_DECLARATIONS = """
LLVMBool LLVMGetVolatile(LLVMValueRef);
LLVMValueRef LLVMBuildICmp(LLVMBuilderRef, int, LLVMValueRef, LLVMValueRef, const char *);
"""
_NOT_EQUAL = 33
# libatomic takes its order as an argument, so the strongest is assumed.
_LIBATOMIC = {
    "load": atomics.LOAD | AtomicFlag.SEQUENTIAL,
    "store": atomics.STORE | AtomicFlag.SEQUENTIAL,
}
# An instruction that lost its line borrows one from at most this far away, which is likely to be
# the same statement.
_NEARBY = 16

FIRST_SITE = "__muzz_first_site"
"""The address of this symbol is the number of sites in the pieces before this one."""

_OPENERS = (Opcode.PHI, Opcode.LANDING_PAD)
_THREADING_CALLS = ("pthread_", "sem_", "mtx_", "cnd_", "thrd_")


def instrumentable(module: EditableModule) -> list[Value]:
    """The functions whose bodies end up in the executable and may be added to."""
    return [
        function
        for function in module.definitions()
        if module.linkage(function) != Linkage.AVAILABLE_EXTERNALLY
        and not module.has_attribute(function, "naked")
    ]


def insert_points(
    module: EditableModule, version: int, surroundings: Surroundings, groups: list[list[Value]]
) -> tuple[UnitSites, list[int]]:
    """Instruments one unit, of LLVM `version`. Also returns the number of sites in each group.

    Each group of functions will be compiled by itself, so its code counts its sites from 1.
    """
    points, counts = _Points(module, version, surroundings), []
    for group in groups:
        points.earlier_sites = len(points.sites.found)
        for function in group:
            points.visit(function)
        counts.append(len(points.sites.found) - points.earlier_sites)
    mark_boundaries(module, instrumentable(module), version, surroundings.callbacks)
    return points.sites, counts


class _Points:
    def __init__(self, module: EditableModule, version: int, surroundings: Surroundings) -> None:
        self.sites = UnitSites([], {})
        self.earlier_sites = 0
        self._module = module
        self._version = version
        self._surroundings = surroundings
        self._first_site = module.declare_array(FIRST_SITE, module.i8)
        self._api = module.bind(_DECLARATIONS)
        self._places = Places(module)
        self._pointers = Pointers(
            module, set(map(module.symbol, surroundings.shared_thread_locals))
        )
        self._names = Subjects(module, self._places, self._pointers)
        self._locks_taken_by = cache(locks_taken_by)
        self._callee_name = cache(module.name)
        self._function: Value = 0
        self._symbol = self._series = ""
        self._private: set[Value] = set()
        self._keyed: dict[Value, str] = {}
        self._block: list[Value] = []
        self._index = 0
        self._atomics = atomics.Atomics(
            module, version, self._atomic_site, lambda fence: self._site(fence, "fence")
        )
        i32, i64, pointer = module.i32, module.i64, module.pointer
        self._hooks = {
            "read": module.declare("__muzz_guard_read", i32, pointer, i64),
            "write": module.declare("__muzz_guard_write", i32, pointer, i64),
            "free": module.declare("__muzz_guard_free", i32, pointer),
            "ranges": module.declare("__muzz_guard_ranges", i32),
            "call": module.declare("__muzz_guard_call", i32),
            "loop": module.declare("__muzz_guard_loop", i32, i32),
            "locks": module.declare("__muzz_guard_locks", i32, i32),
            "shares": module.declare("__muzz_call", i32, i32),
            "result": module.declare("__muzz_result", i32, i32),
            "pause": module.declare("__muzz_pause", i32),
        }

    def visit(self, function: Value) -> None:
        module = self._module
        self._symbol = module.name(function)
        mask = self._surroundings.private.get(self._symbol, b"")
        self._private = set(compress(module.body(function), mask))
        self._contexts = Contexts(module, self._pointers, self.sites.contexts)
        handlers = {
            Opcode.LOAD: self._load,
            Opcode.STORE: self._store,
            Opcode.ATOMIC_RMW: self._atomics.update,
            Opcode.CMPXCHG: self._atomics.compare_exchange,
            Opcode.FENCE: self._atomics.fence,
            Opcode.CALL: self._call,
            Opcode.INVOKE: self._call,
            Opcode.CALL_BR: self._call,
        }
        self._function = function
        loops = loop_work(module, function)
        for block in module.blocks(function):
            self._block = module.instructions(block)
            for self._index, instruction in enumerate(self._block):  # noqa: B020
                opcode = module.opcode(instruction)
                if block in loops and self._can_be_site(instruction, opcode):
                    self._work(instruction, loops.pop(block))
                if handler := handlers.get(opcode):
                    handler(instruction)
        self._contexts.finish(function)

    def _can_be_site(self, instruction: Value, opcode: int) -> bool:
        """Until LLVM 19, calls describe variables. Lending one a line would void all debug info."""
        if opcode == Opcode.CALL:
            return not self._callee_name(self._module.callee(instruction)).startswith("llvm.dbg.")
        return opcode not in (Opcode.PHI, Opcode.LANDING_PAD)

    def _site(
        self,
        instruction: Value,
        kind: Kind,
        name: str | Subject = "",
        volatile: bool = False,
        series: str = "",
    ) -> Value:
        """Numbers a site, and moves the builder to it."""
        if not self._module.line(instruction):
            block, index = self._block, self._index
            nearby = block[index : index + _NEARBY] + block[max(index - _NEARBY, 0) : index][::-1]
            # Stored schedules know such a site by the function of the nearest line.
            nearest = next(filter(self._module.line, nearby), instruction)
            keyed = self._keyed.get(nearest) or self._places.of(nearest).function
            self._keyed[instruction] = keyed
            self._places.lend_line(instruction, nearby)
        if kind in ("atomic", "fence") or (
            kind == "call" and str(name).startswith(_THREADING_CALLS)
        ):
            self._contexts.synchronise()
        self._module.before(instruction)
        place = self._places.of(instruction)
        keyed = self._keyed.get(instruction, place.function)
        found = Found(self._symbol, self._series + series, keyed, kind, place, name, volatile)
        self.sites.found.append(found)
        return self._module.relative(self._first_site, len(self.sites.found) - self.earlier_sites)

    def _work(self, instruction: Value, amount: int) -> None:
        site = self._site(instruction, "loop")
        self._module.call(self._hooks["loop"], [site, self._module.constant(amount)])

    def _load(self, load: Value) -> None:
        self._load_or_store(load, "read", self._module.operand(load, 0), load)

    def _store(self, store: Value) -> None:
        value, pointer = self._module.operands(store)
        self._load_or_store(store, "write", pointer, value)

    def _load_or_store(self, access: Value, kind: Kind, pointer: Value, value: Value) -> None:
        module = self._module
        if module.ordering(access):
            (self._atomics.load if kind == "read" else self._atomics.store)(access)
        elif self._is_chosen(access, pointer):
            size = module.constant(self._size_of(value), module.i64)
            condition = self._changes_class(access) if kind == "write" else 0
            volatile = bool(self._api.LLVMGetVolatile(access))
            self._plain(access, kind, pointer, size, volatile, condition)
            if volatile:
                flags = atomics.LOAD if kind == "read" else atomics.STORE
                self._atomics.volatile(access, pointer, self._size_of(value), flags)

    def _changes_class(self, store: Value) -> Value:
        """For the store of a pointer to a virtual table, whether it changes anything. Otherwise 0.

        A destructor begins by storing the one that is there already, and may only then stop the
        threads that call the object's virtual functions.
        """
        module = self._module
        value, pointer = module.operands(store)
        if module.kind(value) != ValueKind.CONSTANT_EXPR:
            return 0
        if not module.name(self._pointers.origin(value).base).startswith("_ZTV"):
            return 0
        module.before(store)
        old = module.api.LLVMBuildLoad2(module.builder, module.type_of(value), pointer, b"")
        return int(self._api.LLVMBuildICmp(module.builder, _NOT_EQUAL, old, value, b""))

    def _size_of(self, value: Value) -> int:
        return self._module.store_size(self._module.type_of(value))

    def _is_chosen(self, instruction: Value, pointer: Value) -> bool:
        return (
            instruction not in self._private
            and self._module.is_address(pointer)
            and self._pointers.may_be_shared(pointer)
        )

    def _plain(
        self,
        instruction: Value,
        kind: Kind,
        pointer: Value,
        size: Value,
        volatile: bool = False,
        condition: Value = 0,
    ) -> None:
        module = self._module
        known = module.integer(size) if module.kind(size) == ValueKind.CONSTANT_INT else 1
        site = self._site(instruction, kind, self._names.of(instruction, pointer, known), volatile)
        if condition:
            size = module.select(condition, size, module.constant(0, module.i64))
        module.call(self._hooks[kind], [site, module.as_pointer(pointer), module.as_i64(size)])
        may_race = volatile and self._is_home_made_atomic(instruction)
        number = len(self.sites.found)
        self._contexts.add(number, instruction, pointer, writes=kind == "write", may_race=may_race)

    def _is_home_made_atomic(self, access: Value) -> bool:
        """Whether a volatile access is a library's, or comes from one macro with a barrier."""
        module, index = self._module, self._index
        place = module.line(access), module.column(access)
        return self._places.is_system_code(access) or any(
            module.opcode(each) == Opcode.CALL
            and module.kind(module.callee(each)) == ValueKind.INLINE_ASM
            and not module.arguments(each)
            and (module.line(each), module.column(each)) == place
            for each in self._block[max(index - _NEARBY, 0) : index + _NEARBY]
        )

    def _atomic_site(self, instruction: Value, pointer: Value, size: int) -> Value:
        return self._site(instruction, "atomic", self._names.of(instruction, pointer, size))

    def _announce(self, instruction: Value, kind: Kind, name: str = "") -> None:
        self._module.call(self._hooks[kind], [self._site(instruction, kind, name)])

    def _call(self, call: Value) -> None:
        module = self._module
        callee = module.callee(call)
        kind = module.kind(callee)
        if kind == ValueKind.INLINE_ASM:
            self._assembly(call)
        elif kind != ValueKind.FUNCTION:
            self._announce(call, "call")
        elif (name := self._callee_name(callee)).startswith("llvm."):
            self._intrinsic(call, name)
        elif module.is_prebuilt(callee) and not name.startswith("__muzz_guard_"):
            self._library_call(call, name)
        elif callee == self._function:
            self._work(call, RECURSION_WORK)

    def _intrinsic(self, call: Value, name: str) -> None:
        if name.startswith("llvm.mem"):
            self._accesses(call, ".".join(name.split(".")[:2]))
        elif kind := vectors.masked_kind(name):
            site = self._site(call, kind, series=" masked")
            for address, size in vectors.lanes(self._module, call, kind):
                self._module.call(self._hooks[kind], [site, address, size])
        elif name in x86_64.PAUSES:
            self._announce(call, "pause")
        elif name == x86_64.FULL_FENCE_INTRINSIC:
            self._atomics.announce_fence(call)
        elif name in x86_64.PARTIAL_FENCE_INTRINSICS:
            self._atomics.announce_fence(call, atomics.PARTIAL_FENCE)
        else:
            x86_64.route_intrinsic(self._module, call, name)

    def _library_call(self, call: Value, name: str) -> None:
        module = self._module
        arguments = module.arguments(call)
        if libc.FREES.match(name) and arguments and module.is_address(arguments[0]):
            site = self._site(call, "free", demangle(name))
            module.call(self._hooks["free"], [site, module.as_pointer(arguments[0])])
            self._note_locks(site, name)
        elif atomic := libc.ATOMIC_CALL.match(name):
            size = int(atomic["size"]) if atomic["size"] else self._number(arguments.pop(0))
            flags = _LIBATOMIC.get(atomic["operation"], atomics.LOCKED)
            self._atomics.opaque(call, arguments[0], size, flags)
        elif not libc.SANITIZER_INTERFACE.match(name):
            self._accesses(call, name)
            if name not in libc.ACCESSES or name in libc.WITH_EFFECTS:
                self._enter_library(call, name)
            if libc.has_ranges(name) and any(self._is_chosen(call, each) for each in arguments):
                self._lend_site(call, demangle(name))

    def _lend_site(self, call: Value, name: str) -> None:
        """For the length of a call, gives a site to the ranges that the runtime sees it access."""
        module = self._module
        module.call(self._hooks["ranges"], [self._site(call, "call", name, series=" ranges")])
        ends = [call]
        if module.opcode(call) == Opcode.INVOKE:
            # A block must begin with its phi nodes and its landing pad.
            blocks = map(module.instructions, module.successors(module.block_of(call)))
            ends = [next(i for i in block if module.opcode(i) not in _OPENERS) for block in blocks]
        for end in ends:
            (module.after if end == call else module.before)(end)
            module.call(self._hooks["ranges"], [module.constant(0)])

    def _enter_library(self, call: Value, name: str) -> None:
        module = self._module
        site = self._site(call, "call", demangle(name))
        is_message = self._prints(call) and not name.endswith("lockfile")
        sharing = None if is_message else self._surroundings.sharing.get(name)
        if sharing:
            module.call(self._hooks["shares"], [site, module.constant(sharing.state)])
        module.call(self._hooks["call"], [site])
        self._note_locks(site, name)
        is_used = module.opcode(call) == Opcode.CALL and module.users(call)
        if sharing and sharing.lends and is_used and "musttail " not in module.describe(call):
            site = self._site(call, "result", demangle(name))
            module.after(call)
            module.call(self._hooks["result"], [site, module.constant(sharing.state)])

    def _prints(self, call: Value) -> bool:
        """Whether a call writes to a standard stream. The order of messages decides nothing."""
        module = self._module
        return any(
            module.kind(each) == ValueKind.INSTRUCTION
            and module.opcode(each) == Opcode.LOAD
            and module.name(module.operand(each, 0)) in ("stdout", "stderr")
            for each in module.arguments(call)
        )

    def _note_locks(self, site: Value, name: str) -> None:
        if locks := self._locks_taken_by(name):
            self._module.call(self._hooks["locks"], [site, self._module.constant(locks)])

    def _number(self, value: Value) -> int:
        constant = self._module.kind(value) == ValueKind.CONSTANT_INT
        return self._module.integer(value) if constant else 1

    def _accesses(self, call: Value, name: str) -> None:
        module = self._module
        arguments = dict(enumerate(module.arguments(call)))
        for kind, pointer_at, size_at in libc.ACCESSES.get(name, ()):
            pointer = arguments.get(pointer_at)
            size = module.constant(1) if size_at is None else arguments.get(size_at)
            # Old C may declare a library function with any signature.
            if pointer and size and module.bits(size) and self._is_chosen(call, pointer):
                self._plain(call, kind, pointer, size)
        written_at, length = libc.WRITTEN_OBJECTS.get(name, (-1, 0))
        if (pointer := arguments.get(written_at)) and self._is_chosen(call, pointer):
            self._series = " object"
            self._plain(call, "write", pointer, module.constant(length))
            self._series = ""

    def _assembly(self, call: Value) -> None:
        module = self._module
        assembly = x86_64.Assembly(module, call)
        assembly.route_instructions()
        arguments = module.arguments(call)
        pointer = next(filter(module.is_address, arguments), None)
        if pointer and assembly.has(x86_64.ATOMIC):
            size = max(map(module.bits, arguments)) // 8 or 1
            self._atomics.opaque(call, pointer, size, atomics.LOCKED)
            return
        self._assembly_accesses(call, assembly)
        if assembly.has(x86_64.FENCE):
            self._atomics.announce_fence(call)
        elif assembly.has(x86_64.PARTIAL_FENCE):
            self._atomics.announce_fence(call, atomics.PARTIAL_FENCE)
        elif assembly.has(x86_64.PAUSE):
            self._announce(call, "pause")
        elif assembly.has(x86_64.SYSTEM_CALL):
            self._announce(call, "call", "syscall")
        elif assembly.has(x86_64.RAW_BYTES):
            site = self._site(call, "call", "assembly")
            module.call(self._hooks["shares"], [site, module.constant(PROCESSOR)])

    def _assembly_accesses(self, call: Value, assembly: x86_64.Assembly) -> None:
        """On x86 a load acquires and a store releases, but an update with no lock is no atomic."""
        module = self._module
        # These are counted apart, which keeps the keys that schedules of format 1 give other sites.
        self._series = " asm"
        for pointer, size, reads, writes in assembly.accesses():
            if not self._pointers.may_be_shared(pointer):
                continue
            if reads and writes:
                self._plain(call, "write", pointer, module.constant(size, module.i64))
            else:
                flags = (atomics.STORE if writes else atomics.LOAD) | AtomicFlag.ASSEMBLY
                self._atomics.opaque(call, pointer, size, flags)
        self._series = ""
