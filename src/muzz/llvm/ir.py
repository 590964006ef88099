"""Reading LLVM IR. Values, blocks and types are integer handles, valid while their module is."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias

from muzz.errors import MuzzError
from muzz.llvm.kinds import Opcode, ValueKind
from muzz.llvm.library import bind, ffi, text

Value: TypeAlias = int
Block: TypeAlias = int
Type: TypeAlias = int

_DECLARATIONS = """
LLVMContextRef LLVMContextCreate(void);
void LLVMContextDispose(LLVMContextRef);
void LLVMContextSetDiagnosticHandler(LLVMContextRef, void (*)(LLVMDiagnosticInfoRef, void *),
                                     void *);
int LLVMGetDiagInfoSeverity(LLVMDiagnosticInfoRef);
char *LLVMGetDiagInfoDescription(LLVMDiagnosticInfoRef);
void LLVMDisposeMessage(char *);
LLVMMemoryBufferRef LLVMCreateMemoryBufferWithMemoryRangeCopy(const char *, size_t, const char *);
const char *LLVMGetBufferStart(LLVMMemoryBufferRef);
size_t LLVMGetBufferSize(LLVMMemoryBufferRef);
void LLVMDisposeMemoryBuffer(LLVMMemoryBufferRef);
LLVMBool LLVMParseBitcodeInContext2(LLVMContextRef, LLVMMemoryBufferRef, LLVMModuleRef *);
LLVMMemoryBufferRef LLVMWriteBitcodeToMemoryBuffer(LLVMModuleRef);
LLVMBool LLVMLinkModules2(LLVMModuleRef, LLVMModuleRef);
LLVMTargetDataRef LLVMGetModuleDataLayout(LLVMModuleRef);
LLVMValueRef LLVMGetFirstFunction(LLVMModuleRef), LLVMGetNextFunction(LLVMValueRef),
    LLVMGetFirstGlobal(LLVMModuleRef), LLVMGetNextGlobal(LLVMValueRef),
    LLVMGetNamedFunction(LLVMModuleRef, const char *),
    LLVMGetNamedGlobal(LLVMModuleRef, const char *),
    LLVMGetNamedGlobalAlias(LLVMModuleRef, const char *, size_t),
    LLVMGetFirstParam(LLVMValueRef), LLVMGetNextParam(LLVMValueRef),
    LLVMGetFirstInstruction(LLVMBasicBlockRef), LLVMGetNextInstruction(LLVMValueRef),
    LLVMGetBasicBlockTerminator(LLVMBasicBlockRef), LLVMGetBasicBlockParent(LLVMBasicBlockRef),
    LLVMGetOperand(LLVMValueRef, unsigned), LLVMGetCalledValue(LLVMValueRef),
    LLVMGetInitializer(LLVMValueRef), LLVMGetUser(LLVMUseRef);
LLVMBasicBlockRef LLVMGetFirstBasicBlock(LLVMValueRef), LLVMGetNextBasicBlock(LLVMBasicBlockRef),
    LLVMGetSuccessor(LLVMValueRef, unsigned), LLVMGetInstructionParent(LLVMValueRef);
LLVMUseRef LLVMGetFirstUse(LLVMValueRef), LLVMGetNextUse(LLVMUseRef);
int LLVMGetNumOperands(LLVMValueRef), LLVMGetInstructionOpcode(LLVMValueRef),
    LLVMGetConstOpcode(LLVMValueRef), LLVMGetValueKind(LLVMValueRef),
    LLVMGetTypeKind(LLVMTypeRef), LLVMGetLinkage(LLVMValueRef), LLVMGetOrdering(LLVMValueRef);
LLVMBool LLVMIsDeclaration(LLVMValueRef), LLVMIsGlobalConstant(LLVMValueRef),
    LLVMIsThreadLocal(LLVMValueRef);
unsigned LLVMGetNumSuccessors(LLVMValueRef), LLVMGetNumArgOperands(LLVMValueRef),
    LLVMGetDebugLocLine(LLVMValueRef), LLVMGetDebugLocColumn(LLVMValueRef);
long long LLVMConstIntGetSExtValue(LLVMValueRef);
LLVMTypeRef LLVMTypeOf(LLVMValueRef), LLVMGlobalGetValueType(LLVMValueRef);
unsigned long long LLVMStoreSizeOfType(LLVMTargetDataRef, LLVMTypeRef),
    LLVMABISizeOfType(LLVMTargetDataRef, LLVMTypeRef);
const char *LLVMGetValueName2(LLVMValueRef, size_t *),
    *LLVMGetDebugLocFilename(LLVMValueRef, unsigned *),
    *LLVMGetDebugLocDirectory(LLVMValueRef, unsigned *);
char *LLVMPrintValueToString(LLVMValueRef);
"""
_SEVERITY_ERROR = 0  # LLVMDSError
_POINTER_CASTS = (Opcode.BIT_CAST, Opcode.ADDR_SPACE_CAST)


class Location(NamedTuple):
    """A place in the source. `file` is as the compiler was given it, relative to `directory`."""

    directory: str
    file: str
    line: int


def _chain(first: int, following: Callable[[int], int]) -> list[int]:
    handles = []
    while first:
        handles.append(first)
        first = following(first)
    return handles


class Module:
    """One module in a context of its own. Use it in a `with` block, which frees both."""

    def __init__(self, libllvm: Path, bitcode: bytes) -> None:
        self.libllvm = libllvm
        api = self._api = bind(libllvm, _DECLARATIONS)
        self.context: int = api.LLVMContextCreate()
        # Without a handler, LLVM ends the whole process at the first error.
        self._errors: list[str] = []
        self._handler = ffi.callback("void(uintptr_t, void *)", self._note_diagnostic)
        api.LLVMContextSetDiagnosticHandler(self.context, self._handler, ffi.NULL)
        self.handle = self._parse(bitcode)
        self.layout: int = api.LLVMGetModuleDataLayout(self.handle)
        self._size = ffi.new("size_t *")
        self._length = ffi.new("unsigned *")

        # These are the C functions themselves: a Python wrapper would double their cost.
        self.opcode: Callable[[Value], int] = api.LLVMGetInstructionOpcode
        self.constant_opcode: Callable[[Value], int] = api.LLVMGetConstOpcode
        self.kind: Callable[[Value], int] = api.LLVMGetValueKind
        self.operand: Callable[[Value, int], Value] = api.LLVMGetOperand
        self.operand_count: Callable[[Value], int] = api.LLVMGetNumOperands
        self.type_of: Callable[[Value], Type] = api.LLVMTypeOf
        self.type_kind: Callable[[Type], int] = api.LLVMGetTypeKind
        self.value_type: Callable[[Value], Type] = api.LLVMGlobalGetValueType
        self.integer: Callable[[Value], int] = api.LLVMConstIntGetSExtValue
        self.ordering: Callable[[Value], int] = api.LLVMGetOrdering
        self.linkage: Callable[[Value], int] = api.LLVMGetLinkage
        self.initializer: Callable[[Value], Value] = api.LLVMGetInitializer
        self.is_declaration: Callable[[Value], int] = api.LLVMIsDeclaration
        self.is_constant: Callable[[Value], int] = api.LLVMIsGlobalConstant
        self.is_thread_local: Callable[[Value], int] = api.LLVMIsThreadLocal
        self.terminator: Callable[[Block], Value] = api.LLVMGetBasicBlockTerminator
        self.following: Callable[[Value], Value] = api.LLVMGetNextInstruction
        self.block_of: Callable[[Value], Block] = api.LLVMGetInstructionParent
        self.function_of: Callable[[Block], Value] = api.LLVMGetBasicBlockParent
        self.line: Callable[[Value], int] = api.LLVMGetDebugLocLine
        self.column: Callable[[Value], int] = api.LLVMGetDebugLocColumn

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._api.LLVMContextDispose(self.context)

    def bind(self, declarations: str) -> Any:
        """More functions of the libLLVM that holds this module."""
        return bind(self.libllvm, declarations)

    def _note_diagnostic(self, info: int, _: Any) -> None:
        if self._api.LLVMGetDiagInfoSeverity(info) == _SEVERITY_ERROR:
            self._errors.append(self.message(self._api.LLVMGetDiagInfoDescription(info)))

    def _failure(self, action: str) -> MuzzError:
        causes, self._errors = "; ".join(self._errors), []
        return MuzzError(f"cannot {action}: {causes}. Rebuild all of the program with one clang.")

    def _parse(self, bitcode: bytes) -> int:
        buffer = self._api.LLVMCreateMemoryBufferWithMemoryRangeCopy(bitcode, len(bitcode), b"")
        module = ffi.new("uintptr_t *")
        failed = self._api.LLVMParseBitcodeInContext2(self.context, buffer, module)
        self._api.LLVMDisposeMemoryBuffer(buffer)
        if failed:
            raise self._failure("read the program's bitcode")
        return int(module[0])

    def link(self, bitcode: bytes) -> None:
        """Links another module into this one. Handles taken earlier may no longer be valid."""
        if self._api.LLVMLinkModules2(self.handle, self._parse(bitcode)):
            raise self._failure("link the program's bitcode")

    def bitcode(self) -> bytes:
        """The module as it now is."""
        api = self._api
        buffer = api.LLVMWriteBitcodeToMemoryBuffer(self.handle)
        data = bytes(ffi.buffer(api.LLVMGetBufferStart(buffer), api.LLVMGetBufferSize(buffer)))
        api.LLVMDisposeMemoryBuffer(buffer)
        return data

    def message(self, pointer: Any) -> str:
        """Reads and frees a string that LLVM allocated."""
        data = ffi.string(pointer)
        assert isinstance(data, bytes)
        self._api.LLVMDisposeMessage(pointer)
        return data.decode(errors="replace")

    def functions(self) -> list[Value]:
        """All functions, declarations included."""
        return _chain(self._api.LLVMGetFirstFunction(self.handle), self._api.LLVMGetNextFunction)

    def function(self, name: str) -> Value:
        """The function of this name, or 0."""
        encoded = name.encode(errors="surrogateescape")
        return int(self._api.LLVMGetNamedFunction(self.handle, encoded))

    def symbol(self, name: str) -> Value:
        """The function, global variable or alias of this name, or 0."""
        api, encoded = self._api, name.encode(errors="surrogateescape")
        return int(
            self.function(name)
            or api.LLVMGetNamedGlobal(self.handle, encoded)
            or api.LLVMGetNamedGlobalAlias(self.handle, encoded, len(encoded))
        )

    def globals(self) -> list[Value]:
        """All global variables, declarations included."""
        return _chain(self._api.LLVMGetFirstGlobal(self.handle), self._api.LLVMGetNextGlobal)

    def parameters(self, function: Value) -> list[Value]:
        """A function's parameters."""
        return _chain(self._api.LLVMGetFirstParam(function), self._api.LLVMGetNextParam)

    def blocks(self, function: Value) -> list[Block]:
        """A function's blocks, the entry first; none for a declaration."""
        return _chain(self._api.LLVMGetFirstBasicBlock(function), self._api.LLVMGetNextBasicBlock)

    def instructions(self, block: Block) -> list[Value]:
        """A block's instructions in order. The list is a copy, so the block may be edited."""
        return _chain(self._api.LLVMGetFirstInstruction(block), self._api.LLVMGetNextInstruction)

    def body(self, function: Value) -> list[Value]:
        """All of a function's instructions, in the order of their layout."""
        return [each for block in self.blocks(function) for each in self.instructions(block)]

    def successors(self, block: Block) -> list[Block]:
        """Where a block's terminator may go, one entry an edge."""
        end, successor = self.terminator(block), self._api.LLVMGetSuccessor
        return [successor(end, index) for index in range(self._api.LLVMGetNumSuccessors(end))]

    def operands(self, value: Value) -> list[Value]:
        """The operands of an instruction or a constant. A call's last is its callee."""
        operand = self.operand
        return [operand(value, index) for index in range(self.operand_count(value))]

    def arguments(self, call: Value) -> list[Value]:
        """The arguments of a call or an invoke."""
        operand = self.operand
        return [operand(call, index) for index in range(self._api.LLVMGetNumArgOperands(call))]

    def users(self, value: Value) -> list[Value]:
        """What uses a value, one entry a use."""
        uses = _chain(self._api.LLVMGetFirstUse(value), self._api.LLVMGetNextUse)
        return [self._api.LLVMGetUser(use) for use in uses]

    def calls_of(self, function: Value) -> list[Value]:
        """The calls and invokes that name a function directly."""
        return [
            user
            for user in dict.fromkeys(self.users(function))
            if self.kind(user) == ValueKind.INSTRUCTION
            and self.opcode(user) in (Opcode.CALL, Opcode.INVOKE)
            and self.callee(user) == function
        ]

    def callee(self, call: Value) -> Value:
        """What a call or an invoke calls, seen through constant casts and aliases."""
        value: Value = self._api.LLVMGetCalledValue(call)
        while (kind := self.kind(value)) == ValueKind.ALIAS or (
            kind == ValueKind.CONSTANT_EXPR and self.constant_opcode(value) in _POINTER_CASTS
        ):
            value = self.operand(value, 0)
        return value

    def name(self, value: Value) -> str:
        """A value's name: for a function or a global, its symbol."""
        pointer = self._api.LLVMGetValueName2(value, self._size)
        return text(pointer, self._size[0])

    def store_size(self, of: Type) -> int:
        """The bytes that a load or a store of this type touches."""
        return int(self._api.LLVMStoreSizeOfType(self.layout, of))

    def allocation_size(self, of: Type) -> int:
        """The distance between two elements of this type in an array."""
        return int(self._api.LLVMABISizeOfType(self.layout, of))

    def location(self, value: Value) -> Location | None:
        """Where an instruction, a function or a global comes from; the innermost, if inlined."""
        line = self.line(value)
        if not line:
            return None
        length = self._length
        directory = text(self._api.LLVMGetDebugLocDirectory(value, length), length[0])
        file = text(self._api.LLVMGetDebugLocFilename(value, length), length[0])
        return Location(directory, file, line)

    def describe(self, value: Value) -> str:
        """A value in LLVM's assembly language. This is slow."""
        return self.message(self._api.LLVMPrintValueToString(value))
