"""Finds code that seldom runs, and so is better compiled quickly than well."""

from collections.abc import Iterator

from muzz.llvm.editing import EditableModule
from muzz.llvm.ir import Block, Value
from muzz.llvm.kinds import Opcode, ValueKind
from muzz.llvm.places import Places

# An assertion that passes goes through a few short functions, and a test may make millions.
_SHORT_INSTRUCTIONS = 300


def framework_functions(program: EditableModule, namespace: str) -> set[Value]:
    """A test framework's options, reporters and the like, which are most of a small test program.

    The system's templates that only they use count too.
    """
    places, candidates, system = Places(program), set(), set()
    for function in program.definitions():
        if places.lies_in(function, namespace):
            candidates.add(function)
        elif places.is_system_function(function):
            system.add(function)
    used: dict[Value, list[Value]] = {function: [] for function in program.definitions()}
    for function in candidates | system:
        for user in set(_using_functions(program, function)):
            used[user].append(function)
    hot = [function for function in used if function not in candidates and function not in system]
    cold = candidates | system
    for function in hot:
        for each in cold.intersection(used[function]):
            is_system = each in system and function not in candidates
            if is_system or len(program.body(each)) <= _SHORT_INSTRUCTIONS:
                cold.remove(each)
                hot.append(each)
    return cold


def unwinding_blocks(module: EditableModule, function: Value) -> set[Block]:
    """The blocks that run only after an exception."""
    blocks = module.blocks(function)
    unwinding, normal = set(blocks[1:]), blocks[:1]
    for block in normal:
        successors = module.successors(block)
        is_invoke = module.opcode(module.terminator(block)) == Opcode.INVOKE
        reached = unwinding.intersection(successors[:1] if is_invoke else successors)
        unwinding -= reached
        normal += reached
    return unwinding


def _using_functions(module: EditableModule, value: Value) -> Iterator[Value]:
    """The functions that mention a value, also by way of a constant such as a virtual table."""
    seen, pending = {value}, [value]
    for each in pending:
        for user in set(module.users(each)) - seen:
            seen.add(user)
            if module.kind(user) == ValueKind.INSTRUCTION:
                yield module.function_of(module.block_of(user))
            elif module.kind(user) != ValueKind.FUNCTION:
                pending.append(user)
