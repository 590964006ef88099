"""Python's view of `protocol.h`: its constants, and its structs as NumPy types."""

from muzz.runtime.headers import read_header

_header = read_header("protocol.h")
constants, struct = _header.constants, _header.dtype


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
