"""Stores how far the exhaustive search has got with each input or test."""

import hashlib
from contextlib import suppress

import msgspec

from muzz.build import store
from muzz.build.program import Program
from muzz.campaign.folder import disk, layout
from muzz.campaign.folder.writer import Folder
from muzz.campaign.settings import Settings
from muzz.executor.target import Target
from muzz.search.compiled.library import EXPLORER, version_of
from muzz.search.exhaustive.proof import Progress

_CHECKSUM_BYTES = 32


class ProofStore:
    """Progress is filed under all that it depends on, so that any change of that begins afresh."""

    def __init__(self, folder: Folder, settings: Settings) -> None:
        self._file, self._drafts = folder.instance / layout.PROOFS, folder.drafts
        self._basis = (
            store.runtime_digest(),
            version_of(EXPLORER),
            sorted(settings.detect),
            sorted(settings.inject),
        )
        self._earlier: dict[bytes, Progress] = {}
        self._current: dict[bytes, Progress] = {}
        with suppress(FileNotFoundError):
            whole = self._file.read_bytes()
            checksum, content = whole[:_CHECKSUM_BYTES], whole[_CHECKSUM_BYTES:]
            # Compiled code trusts what is in it.
            if checksum == hashlib.sha256(content).digest():
                with suppress(msgspec.ValidationError):  # Another release has written it.
                    self._earlier = msgspec.msgpack.decode(content, type=dict[bytes, Progress])

    def get(self, program: Program, target: Target, data: bytes) -> Progress:
        """The latest that was `put`, in this session or the last."""
        key = self._key(program, target, data)
        earlier = self._earlier.get(key)
        # What stood in the way may have been chance, or a limit that has since been raised.
        resumed = earlier if earlier and not earlier.escapes else Progress(data=data)
        return self._current.get(key, resumed)

    def put(self, program: Program, target: Target, progress: Progress) -> None:
        """Takes it for the next `save`."""
        self._current[self._key(program, target, progress.data)] = progress

    def save(self) -> None:
        """Stores what this session has `put`, in place of all else."""
        if self._current:
            content = msgspec.msgpack.encode(self._current)
            disk.publish(self._file, hashlib.sha256(content).digest() + content, self._drafts)

    def _key(self, program: Program, target: Target, data: bytes) -> bytes:
        basis = self._basis, program.digest, msgspec.structs.replace(target, timeout_ms=0), data
        return hashlib.sha256(ascii(basis).encode()).digest()
