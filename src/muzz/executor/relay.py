"""Passes on what a program prints while it runs."""

import os
import sys
from typing import BinaryIO

from muzz.executor.process import Capture, Process, Streams

_CHUNK_BYTES = 1 << 20


class Relay:
    """Copies the output of one run to our own streams."""

    def __init__(self) -> None:
        # Where both of our streams lead to one place, a single capture keeps the order of lines.
        apart = not os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())
        self.streams = Streams(apart, self._watch)
        self.ends_a_line = True
        """Whether what we print next on standard error begins a line."""
        self._copied = {sys.stdout.buffer: 0, sys.stderr.buffer: 0}

    def _watch(self, process: Process) -> None:
        self._copy(process.output, sys.stdout.buffer)
        if self.streams.apart:
            self._copy(process.errors, sys.stderr.buffer)

    def _copy(self, capture: Capture, stream: BinaryIO) -> None:
        """A program that is started again prints the same again, and that is not copied twice."""
        while chunk := os.pread(capture.descriptor, _CHUNK_BYTES, self._copied[stream]):
            self._copied[stream] += len(chunk)
            stream.write(chunk)
            stream.flush()
            if stream is sys.stderr.buffer or not self.streams.apart:
                self.ends_a_line = chunk.endswith(b"\n")
