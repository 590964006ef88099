"""Understands a clang command line."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from muzz.errors import MuzzError


def word_set(text: str) -> frozenset[str]:
    """A set written as words with spaces between them."""
    return frozenset(text.split())


# Options whose value is the next word.
_TAKE_A_VALUE = word_set(
    """
    -o -x -I -D -U -L -l -B -F -T -u -e -z -A -MF -MT -MQ -MJ -include -include-pch -imacros
    -isystem -isystem-after -iquote -idirafter -isysroot -iprefix -iwithprefix
    -iwithprefixbefore -iwithsysroot -ivfsoverlay -cxx-isystem -stdlib++-isystem -Xclang
    -Xlinker -Xassembler -Xpreprocessor -Xanalyzer -Xopenmp-target -mllvm -target -arch -rpath
    -resource-dir -dumpdir -working-directory -dependency-file -serialize-diagnostics
    -fdebug-compilation-dir -muzz-conf --serialize-diagnostics --param --sysroot --config --std
    --stdlib --rtlib --include --include-directory --define-macro --undefine-macro --output
    --language --library-directory
    """
)
_SPELLINGS = {"--output": "-o", "--language": "-x", "--library-directory": "-L", "--compile": "-c"}
_MAKE_NO_CODE = word_set(
    """
    -E -S -M -MM -### -fsyntax-only -emit-llvm -emit-ast --analyze --precompile --version --help
    -dumpversion -dumpmachine
    """
)
_CXX_SUFFIXES = word_set(".cc .cp .cpp .cxx .c++ .C .CC .CPP .CXX")
_SOURCE_SUFFIXES = _CXX_SUFFIXES | word_set(".c .i .ii .cppm .ll")
_SOURCE_LANGUAGES = frozenset(("c", "c++", "cpp-output", "c++-cpp-output", "c++-module", "ir"))
_ASSEMBLY_SUFFIXES = frozenset((".s", ".S", ".sx"))
_HEADER_SUFFIXES = frozenset((".h", ".hh", ".hpp", ".hxx", ".H"))
_FUZZERS = ("fuzzer", "fuzzer-no-link")
# Fuzzing engines that a build may link. Naming one makes the program a harness.
_ENGINES = ("libFuzzingEngine.a", "libFuzzer.a", "libclang_rt.fuzzer")
# Builds nest response files once or twice at most, so a depth like this means a cycle.
_DEEPEST_RESPONSE_FILE = 20


class Argument:
    """An option with its value, or an input file (whose `option` is empty)."""

    def __init__(self, option: str, value: str, words: list[str], language: str = "none") -> None:
        self.option = option
        self.value = value
        self.words = words
        self.language = language

    @property
    def is_source(self) -> bool:
        """Whether this is a file that clang turns into bitcode."""
        return self._is(_SOURCE_SUFFIXES, self.language in _SOURCE_LANGUAGES)

    @property
    def is_cxx(self) -> bool:
        """Whether this is a C++ source."""
        return self._is(_CXX_SUFFIXES, self.language == "c++")

    @property
    def is_assembly(self) -> bool:
        """Whether this is a file for the assembler."""
        return self._is(_ASSEMBLY_SUFFIXES, self.language.startswith("assembler"))

    @property
    def is_header(self) -> bool:
        """Whether this is a header to precompile."""
        return self._is(_HEADER_SUFFIXES, self.language.endswith("-header"))

    def _is(self, suffixes: frozenset[str], by_language: bool) -> bool:
        if self.option:
            return False
        return Path(self.value).suffix in suffixes if self.language == "none" else by_language


class Command:
    """A clang command line, without the options that are meant for muzz or for libFuzzer."""

    def __init__(self, words: Iterable[str]) -> None:
        self.arguments: list[Argument] = []
        self.fuzzer = False
        self.configuration: Path | None = None
        for argument in _arguments(expand(words)):
            self._add(argument)
        self.options = {argument.option for argument in self.arguments}
        self.inputs = [argument for argument in self.arguments if not argument.option]

    @property
    def makes_code(self) -> bool:
        """Whether the command writes objects or links them."""
        return (
            any(not each.is_header for each in self.inputs)
            and not self.options & _MAKE_NO_CODE
            and not self.has(("-print-", "--print-"))
        )

    @property
    def is_for_another_machine(self) -> bool:
        """Whether the code is for anything but Linux on x86-64."""
        joined = [each.partition("=")[2] for each in self.options if each.startswith("--target=")]
        targets = joined + self.values("-target")
        return bool(self.options & {"-m16", "-m32", "-mx32"}) or not all(
            target.startswith("x86_64") and "linux" in target for target in targets
        )

    @property
    def links(self) -> bool:
        """Whether a command that makes code also runs the linker."""
        return "-c" not in self.options

    @property
    def level(self) -> str:
        """The optimisation option in force."""
        levels = [each.option for each in self.arguments if each.option.startswith("-O")]
        return levels[-1] if levels else "-O0"

    def has(self, starts: tuple[str, ...]) -> bool:
        """Whether any option has one of these prefixes."""
        return any(option.startswith(starts) for option in self.options)

    def dependency_options(self, source: Argument) -> list[str]:
        """The options for a dependency file, with the names that clang would take from `-o`."""
        given = (each for each in self.arguments if each.option.startswith(("-M", "-Wp,-M")))
        words = [word for argument in given for word in argument.words]
        if not self.has(("-MF", "-Wp,-M")):
            words += ["-MF", str(self.output(source).with_suffix(".d"))]
        if not self.has(("-MT", "-MQ")):
            words += ["-MQ", [str(self.output(source)), *self.values("-o")][-1]]
        return words

    def values(self, option: str) -> list[str]:
        """Every value given to an option, in order."""
        return [argument.value for argument in self.arguments if argument.option == option]

    def output(self, source: Argument | None = None) -> Path:
        """The object made from a source, or the linker's output."""
        default = Path(source.value).stem + ".o" if source else "a.out"
        return Path([default, *self.values("-o")][-1])

    def words(self, without: tuple[str, ...] = ()) -> list[str]:
        """The words to pass to clang, leaving out options with a prefix in `without`."""
        kept = (each for each in self.arguments if not each.option.startswith(without))
        return [word for argument in kept for word in argument.words]

    def _add(self, argument: Argument) -> None:
        option, value = argument.option, argument.value
        if option == "-muzz-conf":
            if not Path(value).is_file():
                raise MuzzError(f"-muzz-conf names {value or 'nothing'}, which is not a file.")
            self.configuration = Path(value)
        elif option.startswith("-fsanitize="):
            names = option.partition("=")[2].split(",")
            self.fuzzer |= "fuzzer" in names
            if others := [name for name in names if name not in _FUZZERS]:
                option = "-fsanitize=" + ",".join(others)
                self.arguments.append(Argument(option, "", [option]))
        elif _is_fuzzing_engine(argument):
            self.fuzzer = True
        elif not option.startswith("-fsanitize-coverage"):  # Only libFuzzer defines its hooks.
            self.arguments.append(argument)


def expand(words: Iterable[str], depth: int = 0) -> Iterator[str]:
    """Replaces each `@file` by the words in it."""
    for word in words:
        if not (word.startswith("@") and Path(word[1:]).is_file()):
            yield word
        elif depth == _DEEPEST_RESPONSE_FILE:
            raise MuzzError(f"The response file {word[1:]} includes itself. Remove the cycle.")
        else:
            text = os.fsdecode(Path(word[1:]).read_bytes()).removeprefix("\ufeff")
            yield from expand(split_response(text), depth + 1)


def split_response(text: str) -> list[str]:
    """Splits as clang does: unlike in a shell, a backslash escapes within single quotes too."""
    quoted = r""""((?:\\.|[^\\"])*)"|'((?:\\.|[^\\'])*)'"""

    def unquote(match: re.Match[str]) -> str:
        return match[3] or re.sub(r"(?s)\\(.)", r"\1", match[1] or match[2] or "")

    words = re.finditer(rf"(?s)(?:{quoted}|\\.|[^ \t\r\n])+", text)
    return [re.sub(rf"(?s){quoted}|\\(.)", unquote, word[0]) for word in words]


def join_response(words: Iterable[str]) -> str:
    """The text of a response file that holds these words."""
    return "\n".join('"' + re.sub(r'([\\"])', r"\\\1", word) + '"' for word in words)


def _arguments(words: Iterator[str]) -> Iterator[Argument]:
    language = "none"
    for word in words:
        if word == "-" or not word.startswith("-"):
            if word:
                yield Argument("", word, [word], language)
            continue
        name, equals, joined = word.partition("=")
        if word in _TAKE_A_VALUE:
            value = next(words, None)
            spelled = [word] if value is None else [word, value]
            argument = Argument(_SPELLINGS.get(word, word), value or "", spelled)
        elif equals and (name in _SPELLINGS or name == "-muzz-conf"):
            argument = Argument(_SPELLINGS.get(name, name), joined, [word])
        elif word[1] in "oxLl" and not word.startswith("-object"):
            argument = Argument(word[:2], word[2:], [word])
        else:
            argument = Argument(_SPELLINGS.get(word, word), "", [word])
        if argument.option == "-x":
            language = argument.value
        yield argument


def _is_fuzzing_engine(argument: Argument) -> bool:
    if argument.option == "-l":
        return f"lib{argument.value}.a" in _ENGINES
    return not argument.option and argument.value.rpartition("/")[2].startswith(_ENGINES)
