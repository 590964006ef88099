"""Python's view of `protocol.h`: its constants, and its structs as NumPy types."""

from typing import Any

import numpy as np

from muzz.runtime.headers import Header

_header = Header("protocol.h")
_ffi, constants = _header.ffi, _header.constants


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


Limit = constants("limits", "")
Descriptor = constants("descriptors", "")
Threading = constants("threading", "THREADING_")
Delivery = constants("delivery", "DELIVERY_")
Judging = constants("judging", "JUDGING_")
Deaths = constants("deaths", "DEATHS_")
Level = constants("level", "LEVEL_")
Strategy = constants("strategy", "STRATEGY_")
RunFlag = constants("run_flags", "RUN_")
RuleFlag = constants("rule_flags", "RULE_")
Outcome = constants("outcome", "OUTCOME_")
News = constants("news", "NEWS_")
ResultFlag = constants("result_flags", "RESULT_")
Reached = constants("reached", "REACHED_")
PairKind = constants("pair_kind", "PAIR_")
Op = constants("op", "OP_")
DecisionKind = constants("decision_kind", "DECISION_")
Operands = constants("operands", "OPERANDS_")
Priority = constants("priorities", "")
ThreadKey = constants("thread_keys", "KEY_")
Undefined = constants("undefined", "UNDEFINED_")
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
