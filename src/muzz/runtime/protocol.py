"""Python's view of `protocol.h`: its constants, and its structs as NumPy types."""

import enum
import re
from importlib import resources
from typing import Any

import cffi
import numpy as np

_ffi = cffi.FFI()
_header = resources.files("muzz.runtime").joinpath("protocol.h").read_text()
_ffi.cdef(re.sub(r"^#.*", "", _header, flags=re.MULTILINE))


def _dtype(ctype: Any) -> np.dtype[Any]:
    if ctype.kind == "struct":
        return np.dtype(
            {
                "names": [name for name, _ in ctype.fields],
                "formats": [_dtype(field.type) for _, field in ctype.fields],
                "offsets": [field.offset for _, field in ctype.fields],
                "itemsize": _ffi.sizeof(ctype),
            }
        )
    if ctype.kind == "array":
        if ctype.item.cname == "char":
            return np.dtype(f"S{ctype.length}")
        return np.dtype((_dtype(ctype.item), (ctype.length,)))
    name: str = ctype.cname
    return np.dtype(name.removesuffix("_t"))


def struct(name: str) -> np.dtype[Any]:
    """The NumPy type of `struct muzz_<name>`."""
    return _dtype(_ffi.typeof(f"struct muzz_{name}"))


def constants(name: str, prefix: str) -> Any:
    """`enum muzz_<name>`, with `MUZZ_<prefix>` cut from its members' names."""
    members = _ffi.typeof(f"enum muzz_{name}").relements
    return enum.IntEnum(name, {k.removeprefix(f"MUZZ_{prefix}"): v for k, v in members.items()})


Limit = constants("limits", "")
Descriptor = constants("descriptors", "")
Threading = constants("threading", "THREADING_")
Delivery = constants("delivery", "DELIVERY_")
Level = constants("level", "LEVEL_")
Strategy = constants("strategy", "STRATEGY_")
RunFlag = constants("run_flags", "RUN_")
RuleFlag = constants("rule_flags", "RULE_")
Outcome = constants("outcome", "OUTCOME_")
News = constants("news", "NEWS_")
ResultFlag = constants("result_flags", "RESULT_")
PairKind = constants("pair_kind", "PAIR_")
Op = constants("op", "OP_")
DecisionKind = constants("decision_kind", "DECISION_")
Misuse = constants("misuse", "MISUSE_")

PLAN = struct("plan")
RULE = struct("rule")
RUN = struct("run")
RESULT = struct("result")
PAIR = struct("pair")
DECISION = struct("decision")
STEP = struct("step")
COMPARISON = struct("comparison")
SHARED = struct("shared")
