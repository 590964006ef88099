"""Turns Ctrl-C and other requests to end into an orderly stop."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self


class Interrupts:
    """A context manager in which SIGINT, SIGTERM and SIGHUP raise `KeyboardInterrupt`.

    Once `patient` is set, the first signal only sets `requested`, so that the caller can finish
    what it is doing. A second signal raises.
    """

    def __init__(self) -> None:
        self.patient = False
        self.requested = False

    def __enter__(self) -> Self:
        numbers = [signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores it, and so must we.
            numbers.append(signal.SIGHUP)
        self._earlier = {number: signal.signal(number, self._handle) for number in numbers}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._earlier.items():
            signal.signal(number, handler)

    @contextmanager
    def at_once(self) -> Iterator[None]:
        """Has even the first signal raise in the block, for work that takes long to finish."""
        if self.requested:
            raise KeyboardInterrupt
        patient, self.patient = self.patient, False
        try:
            yield
        finally:
            self.patient = patient

    def _handle(self, *_: object) -> None:
        repeated, self.requested = self.requested, True
        if repeated or not self.patient:
            raise KeyboardInterrupt
