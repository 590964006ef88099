"""Finds how a line of source spells a variable, given the column that the compiler recorded.

These functions return "" wherever the line leaves any doubt, since no name is better than a
wrong one.
"""

import re
from collections.abc import Iterator

# A longer expression would swamp the sentence that it stands in.
_MAX_CHARACTERS = 60
_INDEX = r" ?\[(?:[^][]|\[[^][]*\])*\]"
_VARIABLE = re.compile(rf"[A-Za-z_]\w*(?:{_INDEX}|(?:->|\.|::)[A-Za-z_]\w*)*")
_CALL = re.compile(rf"({_VARIABLE.pattern})\s*[({{]")
_METHOD = re.compile(r"(?:->|\.)\w+$")
_ON_FIRST_ARGUMENT = re.compile(r"atomic|^__sync_|^memset$")
_TAKES_A_POINTER = re.compile(r"__(c11_)?atomic_|__sync_|(std::)?atomic_(load|store|ex|fetch|comp)")
_COPY = re.compile(r"^(__builtin_)?(mem|str)(n?cpy|move|cat)$")
_BUFFER_POSITIONS = {
    **dict.fromkeys(("fread", "fwrite", "fgets"), 0),
    **dict.fromkeys(("read", "write", "pread", "pwrite", "recv", "send"), 1),
}
_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_ASSERTION = re.compile(r"assert$", re.IGNORECASE)
_OPERAND = re.compile(rf"(?:(?<![\w)\] ])\*|\b)(?![A-Z_]+\b){_VARIABLE.pattern}")
_KEYWORD = re.compile("default|delete|new|return|if|else|while|for|do|switch|case|throw|try|catch")
_IN_PARENTHESES = re.compile(rf"(?<![\w)\]])\((\*+{_VARIABLE.pattern})\)\s*$")
_UPDATES = ("++", "--", "= ", *(f"{operator}=" for operator in "+-*/|&^"))
_ONE_ACCESS = re.compile(r"\*\w+|\w+->[\w.]+")
_REST_OF_NAME = re.compile(rf"\w+(?:{_INDEX})*")
_ASSIGNED = re.compile(rf"(\**{_VARIABLE.pattern})\s*=(?!=)\s*\**$")
_CAST_OR_ADDRESS = re.compile(r"^\([\w\s:<>]+\*+\s*\)\s*|^&\s*")
_OBJECT = re.compile(rf"\**[A-Za-z_]\w*(?:{_INDEX}|\([^()]*\)|(?:->|\.|(?:<\w+>)?::)[A-Za-z_]\w*)*")
_DELETE = re.compile(rf"delete\b\s*(?:\[\s*\])?\s*({_VARIABLE.pattern})\s*;")
_LOCK_TAG = re.compile(r"(defer|adopt|try_to)_lock$")
_DECLARED_TYPE = re.compile(r"(?:>\s*|\w\s+)(?<!return )(?<!else )(?<!do )$")
_CONDITION_LIKE = re.compile(r"cond|cnd|cv\b", re.IGNORECASE)
_LOCK_LIKE = re.compile(r"^\s*(\([^()]*\)\s*)?&|(?<!b)lock|mut|mtx|cond|sem|barr", re.IGNORECASE)


def accessed(text: str, column: int, *, writes: bool = False) -> str:
    """The variable that is read or written at a column, which counts from 0."""
    name = _accessed(text, column, writes)
    return "" if _KEYWORD.fullmatch(name) else name


def mentions(text: str, name: str) -> bool:
    """Whether a line has a name, and not just as part of a longer one."""
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text))


def is_macro_call(text: str, column: int) -> bool:
    """Whether a call of a name in capitals begins at a column."""
    call = _CALL.match(text, max(column, 0))
    return bool(call and call[1].isupper())


def with_field(text: str, field: str) -> str:
    """The only expression in a line that ends in this field."""
    found = (each[0] for each in _VARIABLE.finditer(text) if not _is_partial(text, each.start()))
    names = {name for name in found if name.endswith((f".{field}", f"->{field}"))}
    return names.pop() if len(names) == 1 else ""


def _accessed(text: str, column: int, writes: bool) -> str:
    # What an OpenMP directive touches is at the column of a clause, such as `reduction(max: best)`.
    if not 0 <= column < len(text) or text.lstrip().startswith("#"):
        return ""
    found = list(_VARIABLE.finditer(text))
    # Clang puts a load at its last name, and a store at its operator.
    while each := next((each for each in found if each.start() <= column < each.end()), None):
        bracket = _open_bracket(text, each.start(), column)
        if bracket < 0:
            if _is_partial(text, each.start()):
                return ""
            if call := _CALL.match(text, each.start()):
                return _accessed_by_call(call, writes)
            # It puts the copy of a whole struct at the value, for the write as for the read.
            if writes and (target := _ASSIGNED.search(text, 0, each.start())):
                return target[1]
            rest = _REST_OF_NAME.match(text, column)
            return text[each.start() : rest.end()] if rest else each[0]
        found = list(_VARIABLE.finditer(text, bracket))
    if writes and text[column] == "*" and (target := _ASSIGNED.search(text, 0, column)):
        return target[1]
    if text[column:].startswith(_UPDATES) and (target := _IN_PARENTHESES.search(text, 0, column)):
        return target[1]
    for each in found:
        if each.end() <= column and not text[each.end() : column].strip():
            if text[column] != "*" or text[column:].startswith("*="):
                start = len(text[: each.start()].rstrip("*"))
                return "" if _is_partial(text, start) else text[start : each.end()]
        elif each.start() > column and not text[column : each.start()].strip("*+- "):
            return "*" * text.count("*", column, each.start()) + each[0]
    return ""


def called(text: str, column: int) -> str:
    """The function or macro whose call begins at a column, unless it has another call inside."""
    call = _CALL.match(text, column) if column >= 0 else None
    if not call or not call[0].endswith("(") or _is_partial(text, column):
        return ""
    is_outer = any(_CALL.search(_STRING.sub("", each)) for each in _written_arguments(call))
    return "" if is_outer else call[1]


def operand(text: str, column: int, callee: str, position: int = 0, *, waits: bool = False) -> str:
    """The argument at `position` of a call of `callee`, which is at or inside the call at a column.

    Where a macro or a wrapper hides `callee`, this is the wrapper's receiver, or the one of its
    arguments that can be the object. With `waits`, that is a condition variable.
    """
    column = max(column, 0)
    if deleted := _DELETE.match(text, column):
        return deleted[1]
    calls = [call for call in _calls(text) if call.end(1) > column]
    named = [call for call in calls if call[1].rpartition("::")[2] == callee]
    if named and (len(named) == 1 or named[0] is calls[0]):
        return "".join(_arguments(named[0])[position : position + 1])
    if named or position or not calls or calls[0].start() > column:
        return ""
    if _is_partial(text, calls[0].start()):
        return ""
    if _METHOD.search(calls[0][1]):
        return _METHOD.sub("", calls[0][1])
    return _wrapped(calls[0], waits)


def is_lock_like(text: str) -> bool:
    """Whether a name speaks of a lock or the like, or an argument is an address."""
    return bool(_LOCK_LIKE.search(text))


def _wrapped(call: re.Match[str], waits: bool) -> str:
    """The lock that a guard is made for, or that is passed to a wrapper.

    A plain name such as the `left` of `take_fork(left)` may only say which lock is to be taken.
    """
    arguments = [each for each in _written_arguments(call) if not _LOCK_TAG.search(each)]
    if not _DECLARED_TYPE.search(call.string, 0, call.start()):
        arguments = list(filter(is_lock_like, arguments))
    if waits and len(arguments) > 1:
        arguments = list(filter(_CONDITION_LIKE.search, arguments))
    name = _plain(arguments[0]) if len(arguments) == 1 else ""
    return "" if "(" in name else name


def _open_bracket(text: str, start: int, column: int) -> int:
    """Where the innermost subscript around a column begins, or -1."""
    opened = [-1]
    for index in range(start, column + 1):
        if text[index] == "[" and index < column:
            opened.append(index)
        elif text[index] == "]" and len(opened) > 1:
            opened.pop()
    return opened[-1]


def _is_partial(text: str, start: int) -> bool:
    """Whether a name is only the end of an expression, as `count` is in `shard(key)->count`."""
    return text[:start].endswith(("->", "."))


def _accessed_by_call(call: re.Match[str], writes: bool) -> str:
    if _METHOD.search(call[1]):
        return _METHOD.sub("", call[1])
    if _ASSERTION.search(call[1]):
        # All of a macro has its column, so only a condition on one thing says what is read.
        names = _OPERAND.findall("".join(_written_arguments(call)[:1]))
        return names[0] if len(names) == 1 and _ONE_ACCESS.fullmatch(names[0]) else ""
    arguments = [_pointed_to(each, call) for each in _written_arguments(call)]
    if call[1] in _BUFFER_POSITIONS:
        return "".join(arguments[_BUFFER_POSITIONS[call[1]] :][:1])
    if _COPY.match(call[1].rpartition("::")[2]):
        return "".join(arguments[:1] if writes else arguments[1:2])
    # Which argument of any other call is meant, the line does not say.
    return "".join(arguments[:1]) if _ON_FIRST_ARGUMENT.search(call[1]) else ""


def _pointed_to(argument: str, call: re.Match[str]) -> str:
    """The memory that an argument stands for. A bare name may be an array's, and so is kept."""
    name = _plain(argument)
    is_sized = re.search(rf"sizeof[ (]*\*{re.escape(name)}(?![\w.\[-])", call.string)
    is_pointer = "&" not in argument and (is_sized or _TAKES_A_POINTER.match(call[1]))
    return f"*{name}" if name and is_pointer else name


def _calls(text: str) -> Iterator[re.Match[str]]:
    calls = _CALL.finditer(text)
    return (call for call in calls if call[1] not in ("if", "while", "for", "switch", "return"))


def _arguments(call: re.Match[str]) -> list[str]:
    """A call's arguments without casts and `&`. One that is no name of a variable is ""."""
    return list(map(_plain, _written_arguments(call)))


def _written_arguments(call: re.Match[str]) -> list[str]:
    arguments, depth, start = [], 0, call.end()
    for mark in re.compile(r"[][(){},]").finditer(call.string, start):
        if not depth and mark[0] in ",)}":
            arguments.append(call.string[start : mark.start()].strip())
            start = mark.end()
            if mark[0] != ",":
                return arguments
        depth += (mark[0] in "([{") - (mark[0] in ")]}")
    return [*arguments, ""]  # The call goes on beyond the text.


def _plain(argument: str) -> str:
    text = " ".join(argument.split())
    while (shorter := _CAST_OR_ADDRESS.sub("", text)) != text:
        text = shorter
    if text.startswith("(") and _VARIABLE.fullmatch(text[1:-1]):
        text = text[1:-1]
    return text if len(text) <= _MAX_CHARACTERS and _OBJECT.fullmatch(text) else ""
