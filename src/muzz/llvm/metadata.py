"""Reading metadata: debug information and type-based alias tags."""

from typing import TypeAlias

from muzz.llvm.ir import Module, Value
from muzz.llvm.kinds import ValueKind
from muzz.llvm.library import ffi, text

Node: TypeAlias = int

_DECLARATIONS = """
LLVMValueRef LLVMMetadataAsValue(LLVMContextRef, LLVMMetadataRef),
    LLVMGetMetadata(LLVMValueRef, unsigned);
LLVMMetadataRef LLVMValueAsMetadata(LLVMValueRef), LLVMGetSubprogram(LLVMValueRef),
    LLVMInstructionGetDebugLoc(LLVMValueRef), LLVMDILocationGetScope(LLVMMetadataRef),
    LLVMDILocationGetInlinedAt(LLVMMetadataRef), LLVMDIScopeGetFile(LLVMMetadataRef),
    LLVMDIGlobalVariableExpressionGetVariable(LLVMMetadataRef),
    LLVMValueMetadataEntriesGetMetadata(void *, unsigned);
void LLVMInstructionSetDebugLoc(LLVMValueRef, LLVMMetadataRef),
    LLVMDisposeValueMetadataEntries(void *), *LLVMGlobalCopyAllMetadata(LLVMValueRef, size_t *);
unsigned LLVMGetMetadataKind(LLVMMetadataRef), LLVMDILocationGetLine(LLVMMetadataRef),
    LLVMDILocationGetColumn(LLVMMetadataRef), LLVMDISubprogramGetLine(LLVMMetadataRef);
uint64_t LLVMDITypeGetSizeInBits(LLVMMetadataRef), LLVMDITypeGetOffsetInBits(LLVMMetadataRef);
const char *LLVMGetMDString(LLVMValueRef, unsigned *),
    *LLVMDIFileGetDirectory(LLVMMetadataRef, unsigned *),
    *LLVMDIFileGetFilename(LLVMMetadataRef, unsigned *);
"""
_TBAA = 1  # LLVM fixes this number for `!tbaa` metadata.


class NodeKind:
    """`LLVMMetadataKind`."""

    STRING, TUPLE, GLOBAL_EXPRESSION, SUBRANGE = 0, 4, 7, 9
    DERIVED_TYPE, COMPOSITE_TYPE, SUBROUTINE_TYPE = 12, 13, 14
    SUBPROGRAM, BLOCK, BLOCK_FILE, NAMESPACE, LOCAL_VARIABLE = 17, 18, 19, 20, 25


class Metadata:
    """The metadata of one module. A missing node is 0."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self.api = module.bind(_DECLARATIONS)
        self._length = ffi.new("unsigned *")

    def kind(self, node: Node) -> int:
        """A node's `NodeKind`; -1 for a missing one."""
        return int(self.api.LLVMGetMetadataKind(node)) if node else -1

    def operand(self, node: Node, index: int) -> Node:
        """One operand. The C API has no getters for most fields, so callers go by position."""
        value = self._module.operand(self._value(node), index)
        return int(self.api.LLVMValueAsMetadata(value)) if value else 0

    def operands(self, node: Node) -> list[Node]:
        """All the operands of a node, which may be missing."""
        count = self._module.operand_count(self._value(node)) if node else 0
        return [self.operand(node, index) for index in range(count)]

    def string(self, node: Node, index: int) -> str:
        """An operand that is a string; empty if it is anything else."""
        value = self._module.operand(self._value(node), index)
        return text(self.api.LLVMGetMDString(value, self._length), self._length[0]) if value else ""

    def integer(self, node: Node, index: int) -> int:
        """An operand that is a constant number; 0 if it is anything else."""
        value = self._module.operand(self._value(node), index)
        constant = value and self._module.kind(value) == ValueKind.CONSTANT_INT
        return self._module.integer(value) if constant else 0

    def file(self, file: Node) -> tuple[str, str]:
        """The directory and the name in a file node."""
        length = self._length
        directory = text(self.api.LLVMDIFileGetDirectory(file, length), length[0])
        return directory, text(self.api.LLVMDIFileGetFilename(file, length), length[0])

    def variable(self, variable: Value) -> Node:
        """The debug information of a global variable."""
        count = ffi.new("size_t *")
        entries = self.api.LLVMGlobalCopyAllMetadata(variable, count)
        nodes = [self.api.LLVMValueMetadataEntriesGetMetadata(entries, i) for i in range(count[0])]
        self.api.LLVMDisposeValueMetadataEntries(entries)
        for node in nodes:
            if self.kind(node) == NodeKind.GLOBAL_EXPRESSION:
                return int(self.api.LLVMDIGlobalVariableExpressionGetVariable(node))
        return 0

    def accessed_type(self, instruction: Value) -> tuple[str, int]:
        """The type that an access lies in and its offset there, by its alias tag if it has one."""
        tag = self.api.LLVMGetMetadata(instruction, _TBAA)
        if not tag:
            return "", 0
        operand = self._module.operand
        base = self.api.LLVMValueAsMetadata(operand(tag, 0))
        return self.string(base, 0), self._module.integer(operand(tag, 2))

    def _value(self, node: Node) -> Value:
        return int(self.api.LLVMMetadataAsValue(self._module.context, node))
