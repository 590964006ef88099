"""Turns Ctrl-C and other requests to end into an orderly stop."""

import signal
from typing import Self


class Interrupts:
    """A context manager. A signal raises `KeyboardInterrupt`, but for the first while `patient`."""

    def __init__(self) -> None:
        self.patient = False
        self.requested = False

    def __enter__(self) -> Self:
        numbers = [signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As under nohup.
            numbers.append(signal.SIGHUP)
        self._earlier = {number: signal.signal(number, self._handle) for number in numbers}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._earlier.items():
            signal.signal(number, handler)

    def _handle(self, *_: object) -> None:
        repeated, self.requested = self.requested, True
        if repeated or not self.patient:
            raise KeyboardInterrupt
