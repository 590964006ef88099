"""The Test Anything Protocol, as Meson judges it."""

import re

_PLAN = re.compile(r"^1\.\.(\d{1,18})", re.MULTILINE)
_RESULT = re.compile(
    r"^(?P<not>not )?ok\b[^#\n]*(?:#[ \t]*(?P<directive>(?i:skip|todo\b)))?.*", re.MULTILINE
)
_BAIL_OUT = re.compile(r"^Bail out!.*", re.MULTILINE)
_QUOTED_CHARACTERS = 200


def fault(output: str) -> str:
    """What is wrong with a test that printed this. A result marked TODO is expected to fail."""
    results = list(_RESULT.finditer(output))
    failed = (each for each in results if bool(each["not"]) != (_directive(each) == "todo"))
    if line := next(failed, None) or _BAIL_OUT.search(output):
        return f"prints {line[0][:_QUOTED_CHARACTERS]!r}"
    plan = _PLAN.search(output)
    if plan and int(plan[1]) != len(results):
        return f"gives {len(results)} of the {plan[1]} results that it plans"
    return ""


def is_skipped(output: str) -> bool:
    """Whether no result is a verdict, and nothing is wrong."""
    results = _RESULT.finditer(output)
    return all(_directive(each) == "skip" for each in results) and not fault(output)


def _directive(result: re.Match[str]) -> str:
    return (result["directive"] or "").lower()
