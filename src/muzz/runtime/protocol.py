"""Python's view of `protocol.h`: its constants, and its structs as NumPy types."""

from typing import Any

import numpy as np

from muzz.runtime.headers import Field, read_header

_header = read_header("protocol.h")
constants = _header.constants


def _dtype(field: Field) -> np.dtype[Any]:
    shape = field.shape
    dtype: np.dtype[Any]
    if field.type == "char":
        dtype, shape = np.dtype(f"S{shape[-1]}"), shape[:-1]
    elif field.type in _header.structs:
        dtype = struct(field.type.removeprefix("struct muzz_"))
    else:
        dtype = np.dtype(field.type.removesuffix("_t"))
    return np.dtype((dtype, tuple(shape))) if shape else dtype


def struct(name: str) -> np.dtype[Any]:
    """The NumPy type of `struct muzz_<name>`."""
    layout = _header.structs[f"struct muzz_{name}"]
    return np.dtype(
        {
            "names": [field.name for field in layout.fields],
            "formats": [_dtype(field) for field in layout.fields],
            "offsets": [field.offset for field in layout.fields],
            "itemsize": layout.size,
        }
    )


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
IoFault = constants("io_fault", "IO_")
Operands = constants("operands", "OPERANDS_")
Priority = constants("priorities", "")
ThreadKey = constants("thread_keys", "KEY_")
Undefined = constants("undefined", "UNDEFINED_")
Misuse = constants("misuse", "MISUSE_")

PLAN = struct("plan")
RULE = struct("rule")
AIM = struct("aim")
RUN = struct("run")
RESULT = struct("result")
PAIR = struct("pair")
DECISION = struct("decision")
COMPARISON = struct("comparison")
SHARED = struct("shared")
