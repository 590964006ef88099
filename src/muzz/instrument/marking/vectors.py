"""The accesses that vector intrinsics make, lane by lane, as far as their masks allow."""

import re
from collections.abc import Iterator

from muzz.instrument.sites import Kind
from muzz.llvm.editing import EditableModule
from muzz.llvm.ir import Value
from muzz.llvm.kinds import TypeKind

_DECLARATIONS = """
unsigned LLVMGetVectorSize(LLVMTypeRef);
LLVMTypeRef LLVMGetElementType(LLVMTypeRef);
LLVMValueRef LLVMBuildExtractElement(LLVMBuilderRef, LLVMValueRef, LLVMValueRef, const char *),
    LLVMBuildGEP2(LLVMBuilderRef, LLVMTypeRef, LLVMValueRef, LLVMValueRef *, unsigned,
                  const char *);
"""
_MASKED = re.compile(r"llvm\.masked\.(?:(load|gather)|store|scatter)\.")


def masked_kind(name: str) -> Kind | None:
    """Whether the intrinsic of this name reads or writes under a mask."""
    found = _MASKED.match(name)
    return None if not found else "read" if found[1] else "write"


def lanes(module: EditableModule, call: Value, kind: Kind) -> Iterator[tuple[Value, Value]]:
    """Builds each lane's address and size. The size is 0 where the mask leaves the lane out."""
    api, arguments = module.bind(_DECLARATIONS), module.arguments(call)
    # The mask is counted from the end, because LLVM 22 dropped the argument before it.
    data, where, mask = (
        (call, arguments[0], arguments[-2]) if kind == "read" else (*arguments[:2], arguments[-1])
    )
    size = module.store_size(api.LLVMGetElementType(module.type_of(data)))
    is_scattered = module.type_kind(module.type_of(where)) == TypeKind.VECTOR
    for lane in range(api.LLVMGetVectorSize(module.type_of(data))):
        index = module.constant(lane)
        if is_scattered:
            address = api.LLVMBuildExtractElement(module.builder, where, index, b"")
        else:
            start, offset = module.as_pointer(where), [module.constant(lane * size)]
            address = api.LLVMBuildGEP2(module.builder, module.i8, start, offset, 1, b"")
        is_active = api.LLVMBuildExtractElement(module.builder, mask, index, b"")
        sizes = (module.constant(each, module.i64) for each in (size, 0))
        yield module.as_pointer(address), module.select(is_active, *sizes)
