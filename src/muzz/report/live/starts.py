"""Shows how the starting inputs ended, so that a wrong command is seen at once."""

import signal
from collections import Counter
from collections.abc import Iterator

from muzz.campaign.events import Ending, Started
from muzz.report.overview import ENDING_WORDS
from muzz.report.terminal import Line
from muzz.report.wording import counted, duration, shorten

MOST_SHOWN = 10
"""Of the inputs that went well, and again of the others. The rest are only counted."""
OUTPUT_LINES = 3
"""A program's last words mostly say why it gave up."""
_FAILURES = {"deadlock": "deadlocked", "memory": "made a memory error"}


class StartsView:
    """Turns the first run of each starting input into lines."""

    def __init__(self) -> None:
        self._endings: Counter[Ending] = Counter()
        self._hidden = 0

    def lines(self, started: Started, total: int) -> Iterator[Line]:
        """What to show for one of `total` inputs. After the last comes a sum, if one is needed."""
        endings, well = self._endings, started.ending == "finished"
        endings[started.ending] += 1
        if (endings["finished"] if well else endings.total() - endings["finished"]) > MOST_SHOWN:
            self._hidden += 1
        else:
            threads = counted(started.threads, "thread") if started.threads else "no thread"
            yield [
                f"  On {shorten(started.name)} it ",
                (_ending(started), "" if well else "yellow"),
                f" after {duration(started.seconds)}, and started {threads}.",
            ]
            for text in started.output.strip().splitlines()[-OUTPUT_LINES:]:
                yield [(f"    | {text}", "dim")]
        if self._hidden and endings.total() == total:
            parts = ", ".join(
                f"{count:,} {ENDING_WORDS[name]}" for name, count in endings.most_common()
            )
            yield [f"  Of all {total:,} starting inputs, {parts}."]


def _ending(started: Started) -> str:
    if started.outcome == "rejected":
        return "rejected the input"
    if started.ending == "nonzero_exit":
        return f"exited with {started.code}"
    if started.outcome == "crash" and started.code in signal.valid_signals():
        return f"crashed ({signal.strsignal(started.code)})"
    if started.ending == "failed":
        return _FAILURES.get(started.outcome, "failed")
    return ENDING_WORDS[started.ending]
