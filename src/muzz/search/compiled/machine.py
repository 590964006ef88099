"""The few things that compiled code needs and Python cannot say: addresses, and 64-bit words."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
import numpy.typing as npt
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

Bytes = npt.NDArray[np.uint8]

_F = TypeVar("_F", bound=Callable[..., Any])

OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}
"""No reference counting, and no exception on a division by zero."""


signed: Callable[[Any], int] = cast(Any, np.int64)
"""Numba's `int` leaves a number unsigned, and mixes that with a signed one as a float."""

_TYPES = {
    int: types.int64,
    bool: types.boolean,
    Bytes: types.uint8[::1],
}


def compiled(function: _F) -> _F:
    """Makes a function callable from compiled code.

    A parameter that is `Annotated` with a NumPy type is a record of that type, by reference.
    """
    # Without a signature, Numba would compile it again for each constant that it is called with.
    notes = [each.annotation for each in inspect.signature(function).parameters.values()]
    signature = tuple(_TYPES.get(each) or numba.from_dtype(each.__metadata__[0]) for each in notes)
    options: dict[str, Any] = OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(_F, numba.njit(signature, **options)(function))


def inlined(function: _F) -> _F:
    """Likewise, by pasting it into each caller, which lets it return an array."""
    return cast(_F, numba.njit(inline="always", **OPTIONS)(function))


_primitive: Callable[[Any], Any] = intrinsic
"""Makes a function whose body is LLVM IR. Its callers leave out the first parameter."""


@_primitive
def array_at(_context: Any, _address: Any, _length: Any, dtype: Any) -> Any:
    """A view of memory that the library's caller owns, as `numba.carray` gives with the runtime."""
    kind = types.Array(dtype.dtype, 1, "C")

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        array = context.make_array(kind)(context, builder)
        item = context.get_data_type(kind.dtype)
        size = cgutils.intp_t(context.get_abi_sizeof(item))
        data = builder.inttoptr(arguments[0], item.as_pointer())
        context.populate_array(
            array, data=data, shape=[arguments[1]], strides=[size], itemsize=size, meminfo=None
        )
        return array._getvalue()

    return kind(types.int64, types.int64, dtype), emit


@_primitive
def stack_space(_context: Any, _words: Any) -> Any:
    """The address of so many 64-bit words, which last until the calling function returns."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.ptrtoint(builder.alloca(cgutils.intp_t, arguments[0]), cgutils.intp_t)

    return types.int64(types.int64), emit


@_primitive
def fold_product(_context: Any, _left: Any, _right: Any) -> Any:
    """The two halves of a 128-bit product, combined by exclusive or."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(each, wide) for each in arguments))
        folded = builder.xor(product, builder.lshr(product, wide(64)))
        return builder.trunc(folded, cgutils.intp_t)

    return types.int64(types.int64, types.int64), emit


@_primitive
def lowest_bit(_context: Any, _word: Any) -> Any:
    """The index of the lowest bit that is set, in a word that is not 0."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(types.int64), emit


SHORTS = 8
"""How many 16-bit numbers every x86-64 processor works on at once."""


@_primitive
def store_maxima(_context: Any, _destination: Any, _left: Any, _right: Any) -> Any:
    """Stores the greater of each of `SHORTS` pairs of signed 16-bit numbers. Takes addresses."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        pointer = ir.VectorType(ir.IntType(16), SHORTS).as_pointer()
        destination, *sources = (builder.inttoptr(each, pointer) for each in arguments)
        left, right = (builder.load(each, align=2) for each in sources)
        maxima = builder.select(builder.icmp_signed(">", left, right), left, right)
        builder.store(maxima, destination, align=2)

    return types.void(types.int64, types.int64, types.int64), emit


move_bytes: Any = types.ExternalFunction("memmove", types.intp(types.intp, types.intp, types.intp))


@compiled
def copy(destination: Bytes, source: Bytes) -> None:
    """Copies as much of `source` as fits. NumPy would allocate a buffer if the two overlap."""
    move_bytes(destination.ctypes.data, source.ctypes.data, min(len(destination), len(source)))


@compiled
def wrapping_add(left: int, right: int) -> int:
    """A sum modulo 2**64. Numba assumes that a sum of signed integers never overflows."""
    return np.int64(np.uint64(left) + np.uint64(right))  # type: ignore[return-value]
