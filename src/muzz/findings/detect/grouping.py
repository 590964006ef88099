"""The marks that make one finding of the several symptoms that one mistake causes.

A plain flag that announces data gives a race on the flag and another on the data. They belong
together if the flag is set just after the data, and the other thread tests it to decide whether
to touch the data.
"""

import os
import re
from collections.abc import Mapping, Sequence

from muzz.findings.symbols.code import Call, Code, innermost
from muzz.findings.symbols.symbolizer import Global, Location
from muzz.instrument.sites import Context

FOR_CALLER = " for "
# How many sites before the write of a flag the data may be written: about a dozen lines of code.
_REACH = 24
# The linker numbers static variables of one name, in an order that may change.
_SUFFIX = re.compile(r"(\.\d+)+$")


def access_mark(code: Code, place: Location, call: Call | None) -> str:
    """The mark of one access. In a primitive, each call makes other accesses."""
    anchor = code.sources.fine_anchor
    return f"{anchor(place)}{FOR_CALLER}{anchor(call.caller)}" if call else anchor(place)


def call_marks(code: Code, call: Call) -> list[str]:
    """The mark of one call of a primitive that makes a change, which one lock would protect.

    A primitive that only reads may look at things that have nothing else in common.
    """
    return [f"{code.sources.fine_anchor(call.caller)} calls {call.callee.function}"] * call.writes


def grouping_marks(code: Code, write: Location, other: Location, call: Call | None) -> list[str]:
    """The marks that a race between a write and another access shares with related races.

    `call` is that of the primitive, if any, that makes the write.
    """
    table, marks = code.program.sites, []

    def anchor(site: int) -> str:
        return code.sources.fine_anchor(code.site(site))

    def announced(data: int, test: int) -> str:
        return f"{anchor(data)} if {code.sources.anchor(code.site(test))}"

    for site, context in _contexts(code, write, ("write",)):
        if context.update:
            first = code.site(context.update)
            marks.append(access_mark(code, first, call if code.is_primitive(first) else None))
        for other_site, other_context in _contexts(code, other, ("read", "write")):
            marks += (announced(site, test) for test in other_context.tests)
            if other_context.is_tested:
                earlier = range(max(context.section, site - _REACH), site)
                writes = (each for each in earlier if table[each].kind == "write")
                marks += (announced(data, other_site) for data in writes)
    return marks


def global_mark(code: Code, variable: Global, frames: list[Location]) -> str:
    """The mark of some bytes of a global.

    It names the file, as another file or another of a project's programs may have a namesake.
    """
    files = code.program.debug_facts.homes.get(variable.bare_name, ())
    homes = [os.path.normpath(os.fsdecode(each)) for each in files]
    name = _SUFFIX.sub("", variable.name)
    # A function's static variable has the function in its name already.
    has_namesake = len(homes) > 1 and name == variable.bare_name
    if not homes:
        return f"{variable.name}+{variable.offset}"
    own = [frame.file for frame in frames if frame.own]
    likeliest = own[0] if has_namesake and own else homes[0]
    home = next((file for file in own if file in homes), likeliest)
    return f"{code.short_name(home)}:{name}+{variable.offset}"


def field_marks(code: Code, sites: Mapping[int, int], address: int, origin: Location) -> list[str]:
    """The marks of a struct's field, in a block from `origin` or in memory of unknown origin.

    Blocks from one line can differ in size, and a struct on a stack has only its address. Each
    site comes with an offset in the block, which is 0 if its name for the field is enough.
    """
    names = {(code.program.sites[each].name, offset) for each, offset in sites.items()}
    where = code.sources.anchor(origin) if origin.own and not origin.helper else f"{address:#x}"
    return [
        f"{name} of {where}" + f"+{offset}" * bool(offset)
        for name, offset in sorted(names)
        if "." in name and "[" not in name
    ]


def freed_mark(code: Code, release: Location) -> str:
    """The mark of every use of memory that one line has freed too early."""
    return f"freed:{code.sources.anchor(release)}"


def use_mark(code: Code, frames: Sequence[Location], *, overflows: bool = False) -> tuple[str, str]:
    """The mark of an invalid access, and words that name the caller which it goes by, if any.

    A primitive may work out an index for itself, but it cannot know how long an object lives.
    """
    anchor = code.sources.anchor
    line = anchor(innermost(frames))
    if caller := code.handing_over(frames):
        words = "the pointer was passed"
    elif not overflows and (call := code.primitive_call(frames, None)):
        caller, words = call.caller, f"{call.callee.name} was called"
    else:
        return line, ""
    return f"{line}{FOR_CALLER}{anchor(caller)}", f"; {words} at {code.cite(caller)}"


def _contexts(code: Code, place: Location, kinds: tuple[str, ...]) -> list[tuple[int, Context]]:
    """The sites of these kinds at a place. Inlining and unrolling make several."""
    table = code.program.sites
    sites = (table[each] for each in code.sites_in([place.name]))
    return [
        (site.id, table.context(site.id))
        for site in sites
        if (site.line, site.column) == (place.line, place.column) and site.kind in kinds
    ]
