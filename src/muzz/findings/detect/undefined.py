"""Builds the symptom of a failed check of `-fsanitize=undefined`."""

from muzz.executor.observation import Fault
from muzz.findings.detect.failures import sentence
from muzz.findings.detect.symptom import Symptom, Trace, identify
from muzz.findings.symbols.code import Code, innermost
from muzz.runtime.protocol import Undefined

_ACTIONS = {
    Undefined.OVERFLOW: "overflows an integer",
    Undefined.DIVISION: "divides by zero, or overflows in a division",
    Undefined.SHIFT: "makes a shift whose count or result is out of range",
    Undefined.INDEX: "indexes an array out of its bounds",
    Undefined.ARRAY_LENGTH: "gives an array a length that is not positive",
    Undefined.FLOAT_CAST: "converts a floating-point number to a type that cannot hold it",
    Undefined.CONVERSION: "changes an integer's value in an implicit conversion",
    Undefined.VALUE: "reads a value that its bool or enum cannot have",
    Undefined.BUILTIN: "gives a builtin function an invalid argument",
    Undefined.NULL_POINTER: "uses a null pointer as an object",
    Undefined.NULL_ARGUMENT: "passes null for an argument that must not be null",
    Undefined.NULL_RESULT: "returns null from a function that must not",
    Undefined.POINTER_ARITHMETIC: "does arithmetic on a null pointer, or overflows a pointer",
    Undefined.ALIGNMENT: "uses a misaligned pointer",
    Undefined.OBJECT_SIZE: "uses an object as one of a larger type",
    Undefined.FUNCTION_TYPE: "calls a function through a pointer of another type",
    Undefined.DYNAMIC_TYPE: "uses an object as one of a class that it does not have",
    Undefined.UNREACHABLE: "reaches code that is marked as unreachable",
    Undefined.NO_RETURN: "reaches the end of a function without returning a value",
}


def undefined_symptom(fault: Fault, code: Code) -> Symptom:
    """Each kind of check on each line is a bug of its own."""
    frames = code.stack(fault.stack)
    place, action = innermost(frames), _ACTIONS[fault.detail]
    key = [code.sources.anchor(place), Undefined(fault.detail).name.lower()]
    return Symptom(
        kind="undefined",
        identity=identify("undefined", key, [], [place]),
        summary=sentence(fault.thread, action, place),
        place=place,
        traces=(Trace(action, fault.thread, frames),),
        action=action,
        step=fault.step,
    )
