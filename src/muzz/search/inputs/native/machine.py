"""Raw memory and random numbers for compiled code."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

Record = Any
"""One of the structures in `layout`, by reference."""

_F = TypeVar("_F", bound=Callable[..., Any])
_WORD = ir.IntType(64)
_BYTE = ir.IntType(8)
_BIT = ir.IntType(1)

OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}


def compiled(function: _F) -> _F:
    """Makes a function of integers callable from compiled code."""
    return _compile(function, [types.int64] * function.__code__.co_argcount)


def method_of(dtype: np.dtype[Any]) -> Callable[[_F], _F]:
    """Likewise for a function whose first argument is a record."""

    def decorate(function: _F) -> _F:
        integers = [types.int64] * (function.__code__.co_argcount - 1)
        return _compile(function, [numba.from_dtype(dtype), *integers])

    return decorate


def _compile(function: _F, arguments: list[Any]) -> _F:
    # With its signature given, a function is not compiled again for each constant argument.
    options: dict[str, Any] = OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(_F, numba.njit(tuple(arguments), **options)(function))


def _primitive(signature: Any, emit: Callable[..., Any]) -> Any:
    """A function whose body is what `emit(context, builder, *arguments)` writes in LLVM IR."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        result = emit(context, builder, *arguments)
        return context.get_dummy_value() if signature.return_type == types.void else result

    typers = (
        lambda _: (signature, generate),
        lambda _, a: (signature, generate),
        lambda _, a, b: (signature, generate),
        lambda _, a, b, c: (signature, generate),
    )
    return intrinsic(typers[len(signature.args)])


def _on_integers(result: Any, count: int, emit: Callable[..., Any]) -> Any:
    signature = result(*[types.int64] * count)
    return _primitive(signature, lambda _, builder, *arguments: emit(builder, *arguments))


def _loader(bits: int) -> Callable[[int], int]:
    def emit(builder: Any, address: Any) -> Any:
        pointer = builder.inttoptr(address, ir.IntType(bits).as_pointer())
        return builder.zext(builder.load(pointer, align=1), _WORD)

    return cast(Callable[[int], int], _on_integers(types.int64, 1, emit))


def _storer(bits: int) -> Callable[[int, int], None]:
    def emit(builder: Any, address: Any, value: Any) -> None:
        pointer = builder.inttoptr(address, ir.IntType(bits).as_pointer())
        builder.store(builder.trunc(value, ir.IntType(bits)), pointer, align=1)

    return cast(Callable[[int, int], None], _on_integers(types.void, 2, emit))


def _call_on_memory(builder: Any, name: str, overload: list[Any], *arguments: Any) -> None:
    volatile = _BIT(0)
    builder.call(builder.module.declare_intrinsic(name, overload), [*arguments, volatile])


def _emit_move(builder: Any, to: Any, source: Any, size: Any) -> None:
    to, source = (builder.inttoptr(address, _BYTE.as_pointer()) for address in (to, source))
    _call_on_memory(builder, "llvm.memmove", [to.type, source.type, _WORD], to, source, size)


def _emit_fill(builder: Any, to: Any, byte: Any, size: Any) -> None:
    pointer = builder.inttoptr(to, _BYTE.as_pointer())
    byte = builder.trunc(byte, _BYTE)
    _call_on_memory(builder, "llvm.memset", [pointer.type, _WORD], pointer, byte, size)


def _emit_scratch(builder: Any, words: int) -> Any:
    array = ir.ArrayType(_WORD, words)
    with builder.goto_entry_block():
        memory = builder.alloca(array)
    builder.store(array(None), memory)
    return builder.ptrtoint(memory, _WORD)


def _emit_fold(builder: Any, left: Any, right: Any) -> Any:
    wide = ir.IntType(128)
    product = builder.mul(builder.zext(left, wide), builder.zext(right, wide))
    high = builder.lshr(product, wide(64))
    return builder.trunc(builder.xor(product, high), _WORD)


load8, load16, load32, load64 = map(_loader, (8, 16, 32, 64))
store8, store16, store32, store64 = map(_storer, (8, 16, 32, 64))
move: Callable[[int, int, int], None] = _on_integers(types.void, 3, _emit_move)
fill: Callable[[int, int, int], None] = _on_integers(types.void, 3, _emit_fill)
swap_bytes: Callable[[int], int] = _on_integers(types.int64, 1, ir.IRBuilder.bswap)
shift_down: Callable[[int, int], int] = _on_integers(types.int64, 2, ir.IRBuilder.lshr)
fold_product: Callable[[int, int], int] = _on_integers(types.int64, 2, _emit_fold)
"""The two halves of a 128-bit product, combined by exclusive or."""


def scratch(size: int) -> Any:
    """A function that returns the address of `size` zeroed bytes on its caller's stack."""
    return _on_integers(types.int64, 0, lambda builder: _emit_scratch(builder, -(-size // 8)))


def view(dtype: np.dtype[Any]) -> Any:
    """A function from an address and an index to that record of an array."""
    record = numba.from_dtype(dtype)

    def emit(context: Any, builder: Any, address: Any, index: Any) -> Any:
        address = builder.add(address, builder.mul(index, _WORD(dtype.itemsize)))
        return builder.inttoptr(address, context.get_value_type(record))

    return _primitive(record(types.int64, types.int64), emit)


def wheel(dtype: np.dtype[Any], choices: Sequence[tuple[Callable[[Record], bool], int]]) -> Any:
    """A function of a record and a number below the weights' sum, which calls one of `choices`.

    It is one jump through a table, where a chain of tests would be mispredicted several times.
    """
    record = numba.from_dtype(dtype)

    def emit(context: Any, builder: Any, argument: Any, number: Any) -> Any:
        end = builder.append_basic_block()
        results = [(_BIT(0), builder.block)]
        switch = builder.switch(number, end)
        for function, weight in choices:
            block = builder.append_basic_block()
            for _ in range(weight):
                switch.add_case(len(switch.cases), block)
            builder.position_at_end(block)
            call = context.compile_internal(builder, function, types.boolean(record), [argument])
            results.append((call, builder.block))
            builder.branch(end)
        builder.position_at_end(end)
        result = builder.phi(_BIT)
        for value, block in results:
            result.add_incoming(value, block)
        return result

    return _primitive(types.boolean(record, types.int64), emit)
