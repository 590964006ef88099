"""Merges plugins into the executable, where they are instrumented with the rest.

`dlopen` is given a stub in each plugin's place. The stub runs the plugin's constructors and
destructors, and `dlsym` finds in it the addresses of the plugin's symbols in the executable. So
the real loader still counts references and keeps one plugin's names from another's.
"""

import os
from dataclasses import dataclass
from pathlib import Path

from muzz.build import store
from muzz.build.binary.dynamic import exports
from muzz.build.binary.images import Images
from muzz.build.prepare.merge import Image, merge
from muzz.build.tools import run
from muzz.llvm.editing import EditableModule
from muzz.llvm.ir import Value
from muzz.llvm.kinds import Linkage, ValueKind
from muzz.llvm.toolchain import Toolchain

_DECLARATIONS = "void LLVMDeleteGlobal(LLVMValueRef);"
_DEFAULT_VISIBILITY = 0
_OPEN = Path(__file__).with_name("open_plugin.c")


@dataclass(frozen=True)
class Plugin:
    """The names that a plugin's parts have in the executable."""

    path: Path
    exported: dict[str, str]
    """By the name that `dlsym` is asked for."""
    constructors: list[str]
    destructors: list[str]
    handle: str
    """Its `__dso_handle`, with which it registers what is to run when it is closed."""

    @property
    def symbols(self) -> set[str]:
        """All that its stub refers to."""
        return {*self.exported.values(), *self.constructors, *self.destructors, self.handle}


def merge_plugins(
    toolchain: Toolchain, module: EditableModule, found: Images, scratch: Path
) -> list[Plugin]:
    """Links the plugins into a program's module."""
    if not found.plugins:
        return []
    shared = exports(found.executable).union(*(exports(library.path) for library in found.own))
    plugins = []
    for number, path in enumerate(found.plugins):
        bitcode, _ = merge(toolchain, [Image(path)], scratch)
        with EditableModule(toolchain.libllvm, bitcode) as own:
            plugins.append(_isolate(own, path, f".plugin{number}", shared))
            module.link(own.bitcode())
    return plugins


def link_stubs(toolchain: Toolchain, plugins: list[Plugin], folder: Path) -> list[str]:
    """Makes the stubs in a program's folder. Returns the words that link our `dlopen`."""
    if not plugins:
        return []
    compile_c = (toolchain.clang, "-O1", "-fPIC", "-w", "-x", "c", "-")
    rows = []
    for number, plugin in enumerate(plugins):
        stub = f"muzz-plugin-{number}.so"
        output = folder / store.LIBRARIES / stub
        run(*compile_c, "-shared", "-o", output, stdin=_stub(plugin, number).encode())
        rows.append(f"{{{_literal(str(plugin.path))}, {_literal(stub)}}}")
    source = f"#define PLUGINS {', '.join(rows)}\n".encode() + _OPEN.read_bytes()
    opener = f"{store.OBJECTS}/open_plugin.o"
    run(*compile_c, "-D_GNU_SOURCE", "-c", "-o", folder / opener, stdin=source)
    return [opener]


def _isolate(module: EditableModule, path: Path, suffix: str, shared: set[str]) -> Plugin:
    """Gives a plugin's definitions names that clash with nothing, as `RTLD_LOCAL` does."""
    api, public = module.api, exports(path)

    def publish(symbol: Value) -> str:
        name = module.name(symbol).removesuffix(suffix) + suffix
        module.rename(symbol, name)
        api.LLVMSetLinkage(symbol, Linkage.EXTERNAL)
        api.LLVMSetVisibility(symbol, _DEFAULT_VISIBILITY)
        return name

    constructors, destructors = (
        _take(module, f"llvm.global_{each}") for each in ("ctors", "dtors")
    )
    exported = {}
    for symbol in module.symbols():
        name, linkage = module.name(symbol), module.linkage(symbol)
        if module.is_declaration(symbol) or linkage in (
            Linkage.APPENDING,
            Linkage.AVAILABLE_EXTERNALLY,
        ):
            continue
        is_variable = module.kind(symbol) == ValueKind.GLOBAL
        if name in public and name in shared and (is_variable or linkage != Linkage.EXTERNAL):
            # The loader binds it to the program's own, such as the statics of an inline function.
            api.LLVMSetLinkage(symbol, Linkage.WEAK)
            continue
        module.leave_comdat(symbol)
        if name in public and not (is_variable and module.is_thread_local(symbol)):
            exported[name] = publish(symbol)
        elif linkage != Linkage.PRIVATE:
            api.LLVMSetLinkage(symbol, Linkage.INTERNAL)
    handle = module.symbol("__dso_handle") or api.LLVMAddGlobal(
        module.handle, module.i8, b"__dso_handle"
    )
    api.LLVMSetInitializer(handle, api.LLVMConstNull(module.value_type(handle)))
    return Plugin(
        path,
        exported,
        list(map(publish, constructors)),
        list(map(publish, reversed(destructors))),
        publish(handle),
    )


def _take(module: EditableModule, name: str) -> list[Value]:
    """Removes a table of constructors or destructors, and returns its functions by priority."""
    table = module.symbol(name)
    if not table:
        return []
    rows = [module.operands(row) for row in module.operands(module.initializer(table))]
    functions = [row[1] for row in sorted(rows, key=lambda row: module.integer(row[0]))]
    for index, function in enumerate(functions):
        while module.kind(function) == ValueKind.CONSTANT_EXPR:
            function = functions[index] = module.operand(function, 0)
    module.bind(_DECLARATIONS).LLVMDeleteGlobal(table)
    return functions


def _stub(plugin: Plugin, number: int) -> str:
    """An indirect function can stand for any address, that of a variable too."""
    names = {name: f"symbol{index}" for index, name in enumerate(sorted(plugin.symbols))}
    lines = [f"void {short}() __asm__({_literal(name)});" for name, short in names.items()]
    for index, (public, name) in enumerate(plugin.exported.items()):
        lines += [
            f"static void *find{index}(void) {{ return {names[name]}; }}",
            f'__attribute__((ifunc("find{index}")))',
            f"void public{index}() __asm__({_literal(public)});",
        ]
    opening = "".join(f"{names[name]}(argc, argv, envp);" for name in plugin.constructors)
    closing = "".join(f"{names[name]}();" for name in plugin.destructors)
    lines += [
        "extern char __muzz_plugin_closed[];",
        "void __cxa_finalize(void *);",
        "__attribute__((constructor)) static void begin(int argc, char **argv, char **envp) {",
        f"{opening} }}",
        "__attribute__((destructor)) static void end(void) {",
        f"{closing} __cxa_finalize({names[plugin.handle]}); __muzz_plugin_closed[{number}] = 1; }}",
    ]
    return "\n".join(lines)


def _literal(text: str) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(text)) + '"'
