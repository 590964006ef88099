"""Analyses the merged program, and hands each unit the share of the results that concerns it."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from muzz.analysis.cold import framework_functions
from muzz.analysis.line_map import threading_functions
from muzz.analysis.sharing import Candidates
from muzz.build.prepare.origins import Unit, aliased, labelled, origins_in
from muzz.cache import digest_of
from muzz.frameworks.framework import Framework
from muzz.instrument.families import has_families
from muzz.instrument.marking.boundaries import callbacks_of
from muzz.instrument.marking.hidden_state import HiddenState
from muzz.instrument.marking.pointers import Pointers
from muzz.instrument.surroundings import Surroundings
from muzz.llvm.editing import EditableModule
from muzz.llvm.ir import Value
from muzz.llvm.kinds import ValueKind


class Division:
    """The units of a merged program. Make it before pruning the program, and ask afterwards."""

    def __init__(
        self, module: EditableModule, images: list[list[Unit]], *, has_plugins: bool
    ) -> None:
        self._module = module
        self._origins = origins_in(module)
        if has_plugins or not self._can_be_linked_apart():
            images = [[labelled(module, digest_of([module.bitcode()]))]]
            self._origins = origins_in(module)
        self.units = [unit for units in images for unit in units]
        """The user's own or, if the linker would bind those wrongly, the whole program as one."""
        self._images = {unit.key: number for number, units in enumerate(images) for unit in units}
        self._definitions: dict[str, dict[str, Value]] = defaultdict(dict)
        # For each image, what it does not export and another image has a name for too.
        self._hidden: list[dict[str, Value]] = [{} for _ in images]
        for symbol, origin in self._origins.items():
            self._definitions[origin.unit][origin.name] = symbol
            if self._was_hidden(symbol):
                self._hidden[self._images[origin.unit]][origin.name] = symbol
        self._live = set(self._origins)

    def symbol(self, unit: Unit, name: str) -> Value:
        """What a name in a unit stands for in the merged program, where it may have a suffix."""
        hidden = self._hidden[self._images[unit.key]]
        if own := self._definitions[unit.key].get(name) or hidden.get(name):
            return own if own in self._live else 0
        found = self._module.symbol(name)
        return 0 if not found or self._module.is_static(found) else found

    def surroundings(
        self, exported: Collection[str], state: HiddenState, framework: Framework | None
    ) -> list[Surroundings]:
        """Those of each unit. `exported` names the symbols that code without bitcode may use."""
        module = self._module
        live = self._live = set(module.symbols())
        private = Candidates(module, exported).private
        pointers = Pointers(module)
        thread_locals = filter(module.is_thread_local, module.globals())
        shared = set(filter(pointers.may_be_shared, thread_locals))
        called = (each for each in module.functions() if module.is_declaration(each))
        sharing = {
            function: found
            for function in called
            if module.users(function) and (found := state.shared_by(module.name(function)))
        }
        callbacks, threading = callbacks_of(module), threading_functions(module)
        families = has_families(module)
        cold = framework_functions(module, framework.namespace) if framework else set()

        def of(unit: Unit) -> Surroundings:
            definitions = self._definitions[unit.key]
            own = {name: symbol for name, symbol in definitions.items() if symbol in live}
            image = self._images[unit.key]
            symbols = {name: found for name in unit.symbols if (found := self.symbol(unit, name))}
            return Surroundings(
                own=sorted(own),
                elsewhere=[
                    name
                    for name, symbol in symbols.items()
                    if name not in own and symbol in self._origins
                ],
                renamed={
                    name: f"{name}.{image}" for name in symbols if name in self._hidden[image]
                },
                unreachable=sorted(definitions.keys() - own.keys()),
                private={
                    name: self._mask(own[name], private)
                    for name in symbols
                    if name in own and module.kind(own[name]) == ValueKind.FUNCTION
                },
                shared_thread_locals=_named(symbols, shared),
                sharing={name: sharing[symbols[name]] for name in _named(symbols, sharing)},
                callbacks=None if callbacks is None else sorted(_named(own, callbacks)),
                threading={name: threading[symbols[name]] for name in _named(symbols, threading)},
                cold=sorted(_named(own, cold)),
                has_families=families,
            )

        return list(map(of, self.units))

    def _mask(self, function: Value, private: set[Value]) -> bytes:
        return bytes(map(private.__contains__, self._module.body(function)))

    def _can_be_linked_apart(self) -> bool:
        """Not with indirect functions, calls of `main`, or aliases that have no label to trace.

        The loader chooses an indirect function, and the linker would send a call of `main` to ours.
        """
        module = self._module
        main = module.function("main")
        if module.resolvers() or (main and module.users(main)):
            return False
        aliases = (each for each in self._origins if module.kind(each) == ValueKind.ALIAS)
        return not any(self._was_hidden(aliased(module, each)) for each in aliases)

    def _was_hidden(self, symbol: Value) -> bool:
        """Whether merging has made a definition static, to keep it from other images."""
        return self._module.is_static(symbol) and not self._origins[symbol].is_static


def _named(symbols: Mapping[str, Value], wanted: Collection[Value]) -> list[str]:
    return [name for name, symbol in symbols.items() if symbol in wanted]
