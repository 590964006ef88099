"""Lets a worker on another machine use the coordinator's symbolizer and source files.

A finding's id and its explanation come from both, so they must be the same for every worker.
"""

import hashlib
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Literal

import msgspec

from muzz.build.program import Program
from muzz.executor.observation import Address
from muzz.executor.scratch import Scratch
from muzz.findings.symbols.symbolizer_host import SymbolizerHost


class SymbolQuestion(msgspec.Struct):
    """What lies at an offset in an executable or library."""

    kind: str
    module: str
    """The name of a file in the bundle, or the digest of one of the worker's own files."""
    offset: int
    content: bytes = b""
    """The bytes of the worker's own file, sent with the first question about it."""


class SourceQuestion(msgspec.Struct):
    """The text of a source file, or the top of the checkout that holds it."""

    topic: Literal["source", "repository"]
    file: str


Question = SymbolQuestion | SourceQuestion


class RemoteHost(SymbolizerHost):
    """The worker's side: it sends each question to the coordinator, and waits for the answer."""

    def __init__(self, connection: Connection, root: Path) -> None:
        self._connection = connection
        self._root = root.resolve()
        self._digests: dict[Path, str] = {}

    def symbolize(self, kind: str, address: Address) -> bytes:
        """See `SymbolizerHost`."""
        file, content = Path(address.module).resolve(), b""
        if file.is_relative_to(self._root):
            module = str(file.relative_to(self._root))
        else:
            if file not in self._digests:
                content = file.read_bytes() if file.is_file() else b""
                self._digests[file] = hashlib.sha256(content).hexdigest()
            module = self._digests[file]
        return self._ask(SymbolQuestion(kind, module, address.offset, content))

    def source(self, file: str) -> str:
        """See `SymbolizerHost`."""
        return self._ask(SourceQuestion("source", file)).decode()

    def repository(self, file: str) -> str:
        """See `SymbolizerHost`."""
        return self._ask(SourceQuestion("repository", file)).decode()

    def close(self) -> None:
        """There is nothing to end."""

    def _ask(self, question: Question) -> bytes:
        self._connection.send(question)
        answer: bytes = self._connection.recv()
        return answer


class Answers:
    """The coordinator's side, which answers from its own symbolizer and files."""

    def __init__(self, program: Program, bundled: dict[str, Path]) -> None:
        self._host = SymbolizerHost(program)
        self._bundled = bundled
        self._received = Scratch()

    def answer(self, question: Question) -> bytes:
        """What `SymbolizerHost` says here."""
        if isinstance(question, SourceQuestion):
            look_up = self._host.source if question.topic == "source" else self._host.repository
            return look_up(question.file).encode()
        file = self._bundled.get(question.module)
        if file is None:
            file = self._received.path / Path(question.module).name
            if not file.exists():
                file.write_bytes(question.content)
        return self._host.symbolize(question.kind, Address(str(file), question.offset))

    def close(self) -> None:
        """Ends the symbolizer."""
        self._host.close()
        self._received.close()
