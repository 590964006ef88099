"""What the bitcode keeps of the user's sanitizers, and which functions are exempt from checks.

The bitcode is the program that the user built, so `__has_feature` is true only for a sanitizer
that the user asked for. But source often spells `no_sanitize` only when it sees one. Such a file
goes through the front end a second time, with the sanitizers on, only to learn those functions.
"""

import re
from pathlib import Path

from muzz.build.compiler.command import Command
from muzz.llvm.toolchain import Toolchain

ATTRIBUTES = ("sanitize_address", "sanitize_thread")
"""A function that is to be checked has these while it is optimised, and keeps them afterwards.
They also stop LLVM from adding loads that the source does not make."""

PROBES = [
    ("-D__SANITIZE_ADDRESS__", "-D__SANITIZE_THREAD__", "-Xclang", "-fsanitize=thread,address"),
    # Some code refuses to be compiled for both.
    ("-D__SANITIZE_ADDRESS__", "-Xclang", "-fsanitize=address"),
]
"""Options that show the source a sanitizer. They bypass the driver, which would refuse two."""

IGNORE_LISTS = ("-fsanitize-ignorelist", "-fsanitize-blacklist")
EXEMPTION = re.compile(rb"no_sanitize|no_address_safety")

_LISTS = ("-fsanitize=", "-fno-sanitize=")
# These need a runtime, or a layout of memory, that no variant has.
_FOREIGN = re.compile(r"kernel-|hw|mem|k?cfi|safe-|shadow-|dataflow|scudo|numerical|realtime|type")


def options(command: Command) -> list[str]:
    """Those for the front end. Every check is left to report and go on, whatever the user chose."""
    words = ["-isystem", str(Path(__file__).with_name("include"))]
    # Even unoptimised code must say where the scope of a local begins and ends.
    words += ["-Xclang", "-fsanitize-address-use-after-scope"]
    for argument in command.arguments:
        name, _, value = argument.option.partition("=")
        kept = [each for each in value.split(",") if not _FOREIGN.match(each)]
        if argument.option.startswith(IGNORE_LISTS):
            words += argument.words
        elif argument.option.startswith(_LISTS) and kept:
            words.append(f"{name}={','.join(kept)}")
    return words


def exempt_functions(
    toolchain: Toolchain, bitcode: bytes, probe: tuple[str, ...]
) -> dict[str, list[str]]:
    """For each attribute that `probe` asks for, the functions that the front end denied it."""
    from muzz.llvm.editing import EditableModule

    with EditableModule(toolchain.libllvm, bitcode) as module:
        functions = module.definitions()
        return {
            attribute: [module.name(f) for f in functions if not module.has_attribute(f, attribute)]
            for attribute in ATTRIBUTES
            if attribute.removeprefix("sanitize_") in probe[-1]
        }
