"""Editing LLVM IR and running passes on it."""

import os
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from muzz.errors import MuzzError
from muzz.llvm.ir import Module, Type, Value
from muzz.llvm.kinds import Linkage, TypeKind, ValueKind
from muzz.llvm.library import bind, ffi, text

_DECLARATIONS = """
LLVMBuilderRef LLVMCreateBuilderInContext(LLVMContextRef);
void LLVMPositionBuilderBefore(LLVMBuilderRef, LLVMValueRef);
LLVMTypeRef LLVMVoidTypeInContext(LLVMContextRef), LLVMIntTypeInContext(LLVMContextRef, unsigned),
    LLVMPointerType(LLVMTypeRef, unsigned), LLVMArrayType(LLVMTypeRef, unsigned),
    LLVMFunctionType(LLVMTypeRef, LLVMTypeRef *, unsigned, LLVMBool),
    LLVMGetReturnType(LLVMTypeRef);
unsigned LLVMGetIntTypeWidth(LLVMTypeRef), LLVMGetPointerAddressSpace(LLVMTypeRef),
    LLVMGetEnumAttributeKindForName(const char *, size_t);
LLVMValueRef LLVMConstInt(LLVMTypeRef, unsigned long long, LLVMBool), LLVMConstNull(LLVMTypeRef),
    LLVMConstArray(LLVMTypeRef, LLVMValueRef *, unsigned),
    LLVMConstBitCast(LLVMValueRef, LLVMTypeRef), LLVMConstPtrToInt(LLVMValueRef, LLVMTypeRef),
    LLVMConstGEP2(LLVMTypeRef, LLVMValueRef, LLVMValueRef *, unsigned),
    LLVMAddFunction(LLVMModuleRef, const char *, LLVMTypeRef),
    LLVMAddGlobal(LLVMModuleRef, LLVMTypeRef, const char *),
    LLVMGetFirstGlobalAlias(LLVMModuleRef), LLVMGetNextGlobalAlias(LLVMValueRef),
    LLVMGetFirstGlobalIFunc(LLVMModuleRef), LLVMGetNextGlobalIFunc(LLVMValueRef),
    LLVMBuildCall2(LLVMBuilderRef, LLVMTypeRef, LLVMValueRef, LLVMValueRef *, unsigned,
                   const char *),
    LLVMBuildPointerCast(LLVMBuilderRef, LLVMValueRef, LLVMTypeRef, const char *),
    LLVMBuildIntCast2(LLVMBuilderRef, LLVMValueRef, LLVMTypeRef, LLVMBool, const char *),
    LLVMBuildLoad2(LLVMBuilderRef, LLVMTypeRef, LLVMValueRef, const char *),
    LLVMBuildAdd(LLVMBuilderRef, LLVMValueRef, LLVMValueRef, const char *),
    LLVMBuildSelect(LLVMBuilderRef, LLVMValueRef, LLVMValueRef, LLVMValueRef, const char *),
    LLVMBuildStore(LLVMBuilderRef, LLVMValueRef, LLVMValueRef),
    LLVMBuildRet(LLVMBuilderRef, LLVMValueRef), LLVMBuildRetVoid(LLVMBuilderRef);
LLVMBasicBlockRef LLVMAppendBasicBlockInContext(LLVMContextRef, LLVMValueRef, const char *);
void LLVMPositionBuilderAtEnd(LLVMBuilderRef, LLVMBasicBlockRef),
    LLVMSetCurrentDebugLocation2(LLVMBuilderRef, LLVMMetadataRef),
    LLVMInstructionEraseFromParent(LLVMValueRef), LLVMSetInitializer(LLVMValueRef, LLVMValueRef),
    LLVMSetGlobalConstant(LLVMValueRef, LLVMBool), LLVMSetLinkage(LLVMValueRef, int),
    LLVMSetVisibility(LLVMValueRef, int), LLVMSetComdat(LLVMValueRef, LLVMComdatRef),
    LLVMSetValueName2(LLVMValueRef, const char *, size_t), LLVMDeleteFunction(LLVMValueRef),
    LLVMReplaceAllUsesWith(LLVMValueRef, LLVMValueRef), LLVMGlobalClearMetadata(LLVMValueRef),
    LLVMAddAttributeAtIndex(LLVMValueRef, int, LLVMAttributeRef),
    LLVMAddCallSiteAttribute(LLVMValueRef, int, LLVMAttributeRef),
    LLVMRemoveEnumAttributeAtIndex(LLVMValueRef, int, unsigned),
    LLVMAddTargetDependentFunctionAttr(LLVMValueRef, const char *, const char *);
LLVMMetadataRef LLVMInstructionGetDebugLoc(LLVMValueRef);
int LLVMGetVisibility(LLVMValueRef);
LLVMAttributeRef LLVMCreateEnumAttribute(LLVMContextRef, unsigned, uint64_t),
    LLVMGetEnumAttributeAtIndex(LLVMValueRef, int, unsigned),
    LLVMGetStringAttributeAtIndex(LLVMValueRef, int, const char *, unsigned);
LLVMPassBuilderOptionsRef LLVMCreatePassBuilderOptions(void);
void LLVMDisposePassBuilderOptions(LLVMPassBuilderOptionsRef);
LLVMErrorRef LLVMRunPasses(LLVMModuleRef, const char *, LLVMTargetMachineRef,
                           LLVMPassBuilderOptionsRef);
char *LLVMGetErrorMessage(LLVMErrorRef), *LLVMGetModuleInlineAsm(LLVMModuleRef, size_t *);
unsigned LLVMGetMDKindIDInContext(LLVMContextRef, const char *, unsigned);
LLVMValueRef LLVMMDNodeInContext(LLVMContextRef, LLVMValueRef *, unsigned);
void LLVMSetMetadata(LLVMValueRef, unsigned, LLVMValueRef);
void LLVMParseCommandLineOptions(int, char **, const char *);
"""
_ON_FUNCTION = -1  # LLVMAttributeFunctionIndex
_HIDDEN = 1  # LLVMHiddenVisibility
_ELSEWHERE = "muzz-elsewhere"


@cache
def _set_option(api: Any, option: str) -> None:
    """LLVM accepts each option only once, and ignores one that it does not know."""
    api.LLVMParseCommandLineOptions(
        2, [ffi.new("char[]", os.fsencode(w)) for w in ("", option)], b""
    )


class EditableModule(Module):
    """A module with a builder. `api` has the building functions that no method here covers."""

    def __init__(self, libllvm: Path, bitcode: bytes) -> None:
        api = self.api = bind(libllvm, _DECLARATIONS)
        # Verifying takes a quarter of the time to read a module, and clang does it in the end.
        _set_option(api, "-disable-auto-upgrade-debug-info")
        super().__init__(libllvm, bitcode)
        self.builder: int = api.LLVMCreateBuilderInContext(self.context)
        self.i8, self.i32, self.i64 = (
            int(api.LLVMIntTypeInContext(self.context, bits)) for bits in (8, 32, 64)
        )
        self._constant: Callable[[Type, int, bool], Value] = cache(api.LLVMConstInt)
        self.pointer: Type = api.LLVMPointerType(self.i8, 0)

    def symbols(self) -> list[Value]:
        """All functions, global variables and aliases."""
        aliases = [self.api.LLVMGetFirstGlobalAlias(self.handle)]
        while aliases[-1]:
            aliases.append(self.api.LLVMGetNextGlobalAlias(aliases[-1]))
        return [*self.functions(), *self.globals(), *aliases[:-1]]

    def definitions(self) -> list[Value]:
        """The functions that have a body."""
        return [function for function in self.functions() if not self.is_declaration(function)]

    def is_static(self, symbol: Value) -> bool:
        """Whether other modules cannot refer to a symbol."""
        return self.linkage(symbol) in (Linkage.INTERNAL, Linkage.PRIVATE)

    def is_prebuilt(self, function: Value) -> bool:
        """Whether no unit of the program has a function's body."""
        return bool(self.is_declaration(function)) and not self.api.LLVMGetStringAttributeAtIndex(
            function, _ON_FUNCTION, _ELSEWHERE.encode(), len(_ELSEWHERE)
        )

    def expect_from_another_unit(self, symbol: Value) -> None:
        """Notes that the executable itself defines a declared symbol, and has its bitcode."""
        self.api.LLVMSetLinkage(symbol, Linkage.EXTERNAL)
        self.bind_locally(symbol)
        if self.kind(symbol) == ValueKind.FUNCTION:
            self.note_bitcode_exists(symbol)

    def note_bitcode_exists(self, function: Value) -> None:
        """Keeps a function from counting as prebuilt in a module that only declares it."""
        self.add_attribute(function, _ELSEWHERE, "")

    def resolvers(self) -> set[Value]:
        """The functions that choose what an indirect function stands for, as the program loads."""
        found, indirect = set(), self.api.LLVMGetFirstGlobalIFunc(self.handle)
        while indirect:
            resolver = self.operand(indirect, 0)
            is_cast = self.kind(resolver) == ValueKind.CONSTANT_EXPR
            found.add(self.operand(resolver, 0) if is_cast else resolver)
            indirect = self.api.LLVMGetNextGlobalIFunc(indirect)
        return found

    def assembly(self) -> str:
        """The assembly outside any function."""
        length = ffi.new("size_t *")
        return text(self.api.LLVMGetModuleInlineAsm(self.handle, length), length[0])

    def declare(self, name: str, *parameters: Type, result: Type = 0) -> Value:
        """Declares an external function that never throws. By default it returns nothing."""
        api = self.api
        result = result or api.LLVMVoidTypeInContext(self.context)
        signature = api.LLVMFunctionType(result, list(parameters), len(parameters), False)
        function = self.function(name) or api.LLVMAddFunction(self.handle, name.encode(), signature)
        self.add_attribute(function, "nounwind")
        return function

    def declare_array(self, name: str, element: Type) -> Value:
        """Declares an array that another object of the same executable defines."""
        array = self.api.LLVMArrayType(element, 0)
        variable: Value = self.api.LLVMAddGlobal(self.handle, array, name.encode())
        self.api.LLVMSetVisibility(variable, _HIDDEN)
        return variable

    def element(self, array: Value, index: int) -> Value:
        """The address of an element of a global array."""
        indices = [self.constant(0), self.constant(index)]
        return int(self.api.LLVMConstGEP2(self.value_type(array), array, indices, 2))

    def constant(self, number: int, of: Type = 0) -> Value:
        """An integer constant, of 32 bits unless a type is given."""
        return self._constant(of or self.i32, number, False)

    def relative(self, base: Value, number: int) -> Value:
        """A 32-bit constant to which the linker adds the address of `base`, an array of bytes."""
        return int(self.api.LLVMConstPtrToInt(self.element(base, number), self.i32))

    def bits(self, value: Value) -> int:
        """The width of an integer; 0 for any other value."""
        of = self.type_of(value)
        return (
            int(self.api.LLVMGetIntTypeWidth(of)) if self.type_kind(of) == TypeKind.INTEGER else 0
        )

    def is_address(self, value: Value) -> bool:
        """Whether a value is a pointer, and not one relative to a segment register."""
        of = self.type_of(value)
        return of == self.pointer or (
            self.type_kind(of) == TypeKind.POINTER and not self.api.LLVMGetPointerAddressSpace(of)
        )

    def before(self, instruction: Value) -> None:
        """Has the builder insert before `instruction`, and give new code its source location."""
        self.api.LLVMPositionBuilderBefore(self.builder, instruction)

    def after(self, instruction: Value) -> None:
        """Builds behind an instruction from now on, at its place in the source."""
        self.before(self._api.LLVMGetNextInstruction(instruction))
        location = self.api.LLVMInstructionGetDebugLoc(instruction)
        self.api.LLVMSetCurrentDebugLocation2(self.builder, location)

    def call(self, function: Value, arguments: Sequence[Value]) -> Value:
        """Builds a call."""
        signature = self.value_type(function)
        build = self.api.LLVMBuildCall2
        return int(build(self.builder, signature, function, arguments, len(arguments), b""))

    def select(self, condition: Value, then: Value, otherwise: Value) -> Value:
        """Builds a choice between two values."""
        return int(self.api.LLVMBuildSelect(self.builder, condition, then, otherwise, b""))

    def as_pointer(self, value: Value) -> Value:
        """A pointer as `void *`. Until LLVM 15, pointers have types."""
        return int(self.api.LLVMBuildPointerCast(self.builder, value, self.pointer, b""))

    def as_i64(self, value: Value) -> Value:
        """An integer, zero-extended."""
        return int(self.api.LLVMBuildIntCast2(self.builder, value, self.i64, False, b""))

    def exempt(self, access: Value) -> None:
        """Keeps the sanitizers' passes from checking a load or a store."""
        self.api.LLVMSetMetadata(access, *self._no_sanitize)

    @cached_property
    def _no_sanitize(self) -> tuple[int, Value]:
        kind = self.api.LLVMGetMDKindIDInContext(self.context, b"nosanitize", len("nosanitize"))
        return kind, self.api.LLVMMDNodeInContext(self.context, [], 0)

    def return_zero(self, function: Value) -> None:
        """Gives a declared function a body that does nothing."""
        api = self.api
        # A declaration's debug information is invalid on a definition, and LLVM would then drop
        # that of the whole module.
        api.LLVMGlobalClearMetadata(function)
        block = api.LLVMAppendBasicBlockInContext(self.context, function, b"")
        api.LLVMPositionBuilderAtEnd(self.builder, block)
        api.LLVMSetCurrentDebugLocation2(self.builder, 0)
        result = api.LLVMGetReturnType(self.value_type(function))
        if self.type_kind(result) == TypeKind.VOID:
            api.LLVMBuildRetVoid(self.builder)
        else:
            api.LLVMBuildRet(self.builder, api.LLVMConstNull(result))

    def rename(self, symbol: Value, name: str) -> None:
        """Gives a symbol another name."""
        encoded = name.encode(errors="surrogateescape")
        self.api.LLVMSetValueName2(symbol, encoded, len(encoded))

    def redirect(self, function: Value, name: str) -> None:
        """Makes the uses of a declared function refer to another symbol, and frees its name."""
        api = self.api
        if other := self.function(name):
            api.LLVMReplaceAllUsesWith(
                function, api.LLVMConstBitCast(other, self.type_of(function))
            )
            api.LLVMDeleteFunction(function)
        else:
            self.rename(function, name)

    def leave_comdat(self, symbol: Value) -> None:
        """Keeps the linker from dropping a definition in favour of another module's."""
        if self.kind(symbol) in (ValueKind.FUNCTION, ValueKind.GLOBAL):
            self.api.LLVMSetComdat(symbol, 0)

    def bind_locally(self, symbol: Value) -> None:
        """Marks a definition `dso_local`, so that code reaches it directly and not through the GOT.

        The C API has no setter for that, but making a symbol hidden sets it for good.
        """
        if self.linkage(symbol) in (Linkage.INTERNAL, Linkage.PRIVATE, Linkage.APPENDING):
            return
        visibility = self.api.LLVMGetVisibility(symbol)
        self.api.LLVMSetVisibility(symbol, _HIDDEN)
        self.api.LLVMSetVisibility(symbol, visibility)

    def has_attribute(self, function: Value, name: str) -> bool:
        """Whether a function has an attribute such as `naked`."""
        return bool(self.api.LLVMGetEnumAttributeAtIndex(function, _ON_FUNCTION, self._kind(name)))

    def add_attribute(self, function: Value, name: str, value: str | None = None) -> None:
        """Adds one of LLVM's own attributes or, with a value, a string attribute."""
        if value is None:
            attribute = self.api.LLVMCreateEnumAttribute(self.context, self._kind(name), 0)
            self.api.LLVMAddAttributeAtIndex(function, _ON_FUNCTION, attribute)
        else:
            self.api.LLVMAddTargetDependentFunctionAttr(function, name.encode(), value.encode())

    def forbid_inlining(self, call: Value) -> None:
        """Keeps one call from being inlined."""
        attribute = self.api.LLVMCreateEnumAttribute(self.context, self._kind("noinline"), 0)
        self.api.LLVMAddCallSiteAttribute(call, _ON_FUNCTION, attribute)

    def remove_attribute(self, function: Value, name: str) -> None:
        """Removes one of LLVM's own attributes, if it is there."""
        self.api.LLVMRemoveEnumAttributeAtIndex(function, _ON_FUNCTION, self._kind(name))

    def run_passes(self, pipeline: str, *options: str) -> None:
        """Runs a pipeline as `opt -passes` would.

        `options` hold for the rest of the process.
        """
        api = self.api
        for option in options:
            _set_option(api, option)
        settings = api.LLVMCreatePassBuilderOptions()
        error = api.LLVMRunPasses(self.handle, pipeline.encode(), 0, settings)
        api.LLVMDisposePassBuilderOptions(settings)
        if error:
            cause = ffi.string(api.LLVMGetErrorMessage(error))
            raise MuzzError(f"{self.libllvm} cannot run {pipeline}: {cause!r}. Run `muzz doctor`.")

    def _kind(self, attribute: str) -> int:
        return int(self.api.LLVMGetEnumAttributeKindForName(attribute.encode(), len(attribute)))
