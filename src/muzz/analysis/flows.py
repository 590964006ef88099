"""Where library calls send pointers. `analysis.externals` names these methods in its tables."""

from collections.abc import Callable

from muzz.analysis.externals import Model
from muzz.analysis.facts import Access, Call, Facts, ThreadingCall, Timing
from muzz.analysis.solver import WORD, Object, Pointer, Storage
from muzz.llvm.ir import Value
from muzz.llvm.kinds import TypeKind, ValueKind

# A threading call counts as touching the first bytes of its lock or handle. That is enough for it
# to conflict with any access that overwrites or frees the object.
_SYNCHRONISED_BYTES = 4
# The virtual functions of libstdc++'s `thread::_State`, as offsets in its table.
_STATE_DELETE, _STATE_RUN = 1 * WORD, 2 * WORD
# No method below looks at more arguments than this.
_MOST_ARGUMENTS = 8


class Flows:
    """Adds the pointer constraints of library calls.

    Each public method handles one kind of call, and may return the lock or thread that it acts on.
    """

    def __init__(
        self,
        facts: Facts,
        call_through: Callable[[Call, Pointer | None], None],
        extra_arguments: Callable[[Value], Pointer | None],
    ) -> None:
        self._facts, self._solver, self._module = facts, facts.solver, facts.module
        self._call_through, self._extra_arguments = call_through, extra_arguments
        self._key_values = Pointer(self._solver.node())
        self._thread_results = Pointer(self._solver.node())
        self._sent = Pointer(self._solver.node())  # Threads pass pointers through pipes.
        facts.handed_over += [self._thread_results, self._sent]

    def apply(self, model: Model, call: Call) -> None:
        """Note all that a call of a modelled function does."""
        length = self._length(call) if model.flow == "copy" or model.arguments == "w-" else 0
        for index, argument in enumerate(call.arguments):
            use = model.arguments[min(index, len(model.arguments) - 1)]
            if use != "-" and argument and self._is_pointer(call, index):
                size = _SYNCHRONISED_BYTES if use == "s" else length
                access = Access(call.instruction, call.caller, argument, size, use != "r")
                self._facts.accesses.append(access)
        subject = None
        if model.flow:
            # A call through a pointer may reach a function that takes more than it gives.
            padding = [None] * (_MOST_ARGUMENTS - len(call.arguments))
            subject = getattr(self, model.flow)(call._replace(arguments=call.arguments + padding))
        if model.role:
            self._facts.threading[call.instruction] = ThreadingCall(
                call.caller, model.role, subject
            )

    def _is_pointer(self, call: Call, index: int) -> bool:
        module = self._module
        return not call.operands or (
            module.type_kind(module.type_of(call.operands[index])) == TypeKind.POINTER
        )

    def _length(self, call: Call) -> int:
        """The constant size that memcpy or memset is given, or 0."""
        module = self._module
        direct = len(call.operands) > 2 and "mem" in module.name(module.callee(call.instruction))
        if direct and module.kind(call.operands[2]) == ValueKind.CONSTANT_INT:
            return max(module.integer(call.operands[2]), 0)
        return 0

    def _give(self, call: Call, value: Pointer | None) -> None:
        if call.result:
            self._solver.assign(call.result.node, value)

    def _load(self, address: Pointer | None, offset: int = 0) -> Pointer | None:
        return address and Pointer(self._solver.load(address.moved(offset)))

    def _store(self, address: Pointer | None, value: Pointer | None) -> None:
        if address and value:
            self._solver.store(address, value)

    def _new(self, call: Call, storage: Storage = Storage.DYNAMIC) -> Pointer:
        return self._solver.address(Object(storage, call.instruction))

    def _run(
        self, call: Call, function: Pointer | None, arguments: list[Pointer | None], timing: Timing
    ) -> None:
        result = None
        if timing is Timing.FORKED:
            self._facts.handed_over += filter(None, arguments)
            result = self._thread_results
        made = Call(call.instruction, call.caller, arguments, result, [], timing)
        self._call_through(made, function)

    def _fork(self, call: Call, function: Pointer | None, argument: Pointer | None) -> Pointer:
        thread = self._new(call, Storage.THREAD)
        self._store(call.arguments[0], thread)
        self._run(call, function, [argument], Timing.FORKED)
        return thread

    def allocate(self, call: Call) -> None:
        self._give(call, self._new(call))

    def allocate_into(self, call: Call) -> None:
        self._store(call.arguments[0], self._new(call))

    def reallocate(self, call: Call) -> None:
        self.allocate(call)
        self._give(call, call.arguments[0])

    def copy(self, call: Call) -> None:
        target, source = call.arguments[:2]
        if target and source:
            words, span = -(-self._length(call) // WORD) or None, self._facts.values.span
            for to, origin in zip(span(target, words), span(source, words), strict=True):
                self._store(to, self._load(origin))
        self.into_first(call)

    def into_first(self, call: Call) -> None:
        self._give(call, _anywhere(call.arguments[0]))

    def end_pointer(self, call: Call) -> None:
        self._store(call.arguments[1], _anywhere(call.arguments[0]))

    def combine(self, call: Call) -> None:
        for argument in call.arguments:
            self._give(call, _anywhere(argument))

    def identity(self, call: Call) -> None:
        self._give(call, call.arguments[0])

    def escape_all(self, call: Call) -> None:
        for argument in call.arguments:
            self._solver.assign(self._solver.sink, argument)
        self._give(call, self._facts.values.outside)

    def load_relative(self, call: Call) -> None:
        self._give(call, self._load(_anywhere(call.arguments[0])))

    def start_arguments(self, call: Call) -> None:
        self._store(_anywhere(call.arguments[0]), self._extra_arguments(call.caller))

    def copy_arguments(self, call: Call) -> None:
        self._store(_anywhere(call.arguments[0]), self._load(_anywhere(call.arguments[1])))

    def send_first(self, call: Call) -> None:
        self._solver.assign(self._sent.node, self._load(_anywhere(call.arguments[0])))

    def send_second(self, call: Call) -> None:
        self.send_first(call._replace(arguments=call.arguments[1:]))

    def receive_first(self, call: Call) -> None:
        self._store(_anywhere(call.arguments[0]), self._sent)

    def receive_second(self, call: Call) -> None:
        self.receive_first(call._replace(arguments=call.arguments[1:]))

    def at_exit(self, call: Call) -> None:
        self._facts.handed_over += filter(None, call.arguments[1:2])
        self._run(call, call.arguments[0], call.arguments[1:2], Timing.LATER)

    def once(self, call: Call) -> None:
        self._run(call, call.arguments[1], [], Timing.NOW)

    def once_proxy(self, call: Call) -> None:
        if slot := self._module.symbol("_ZSt11__once_call"):
            self._run(call, self._load(self._facts.values.pointer(slot)), [], Timing.NOW)

    def key_create(self, call: Call) -> None:
        self._run(call, call.arguments[1], [self._key_values], Timing.LATER)

    def key_set(self, call: Call) -> None:
        self._solver.assign(self._key_values.node, call.arguments[1])

    def key_get(self, call: Call) -> None:
        self._give(call, self._key_values)

    def pthread_create(self, call: Call) -> Pointer:
        return self._fork(call, call.arguments[2], call.arguments[3])

    def thrd_create(self, call: Call) -> Pointer:
        return self._fork(call, call.arguments[1], call.arguments[2])

    def std_thread(self, call: Call) -> Pointer:
        state = self._load(call.arguments[1])
        table = self._load(state)
        self._run(call, self._load(table, _STATE_DELETE), [state], Timing.LATER)
        return self._fork(call, self._load(table, _STATE_RUN), state)

    def parallel_region(self, call: Call) -> None:
        # The region is over when the call returns, so it leaves no thread to join.
        number = self._facts.values.plain_constant
        self._run(call, call.arguments[2], [number, number, *call.arguments[3:]], Timing.FORKED)

    def task(self, call: Call) -> Pointer:
        task = self._new(call)
        self._store(task, self._new(call))  # Its first field points to its shared variables.
        self._give(call, task)
        self._run(call, call.arguments[5], [None, task], Timing.FORKED)
        return self._new(call, Storage.THREAD)

    def reduce(self, call: Call) -> None:
        partial = call.arguments[4]
        self._facts.handed_over += filter(None, [partial])
        self._run(call, call.arguments[5], [partial, partial], Timing.NOW)

    def join(self, call: Call) -> Pointer | None:
        self._store(call.arguments[1], self._thread_results)
        return call.arguments[0]

    def std_join(self, call: Call) -> Pointer | None:
        return self._load(call.arguments[0])

    def thread_exit(self, call: Call) -> None:
        self._solver.assign(self._thread_results.node, call.arguments[0])

    def first_lock(self, call: Call) -> Pointer | None:
        return call.arguments[0]

    def third_lock(self, call: Call) -> Pointer | None:
        return call.arguments[2]


def _anywhere(pointer: Pointer | None) -> Pointer | None:
    return pointer and pointer.anywhere()
