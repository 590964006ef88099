"""Chooses a session's starting inputs, and keeps count of how far they have got."""

from collections.abc import Mapping
from pathlib import Path

from muzz.campaign.doubts import Doubts
from muzz.campaign.events import Started, fingerprint
from muzz.campaign.folder.writer import Folder
from muzz.campaign.workers.sync_log import Offer


class Starts:
    """The starting inputs are those of -i, or without it those that earlier sessions were given.

    The inputs that raised a doubt in the last session have to be run too, so that it is raised
    again if its cause is still there. A session can thus begin without the doubts of the last.
    """

    def __init__(self, folder: Folder, seeds: Mapping[bytes, Path]) -> None:
        state, stored = folder.state, folder.queue.by_fingerprint
        earlier = state.doubts
        given = {fingerprint(data): data for data in seeds}
        self._names = {key: str(seeds[data]) for key, data in given.items()}
        if not given:
            self._names = {key: str(entry.path) for key, entry in stored.items() if entry.given}
        suspect = [key for key in dict.fromkeys(earlier.inputs) if key in stored]
        self._only_suspect = set(suspect) - self._names.keys()
        self._names = {key: str(stored[key].path) for key in suspect} | self._names
        if not self._names and not stored:
            given[fingerprint(b"")] = b""
        if fingerprint(b"") in given.keys() | self._names:
            self._names[fingerprint(b"")] = "the empty input"

        self.offers = [
            Offer(stored.get(key) or given[key], keep=True, starting=True) for key in self._names
        ]
        self.offers += [Offer(e, keep=True) for key, e in stored.items() if key not in self._names]
        # What this build has already run to its end need not be waited for again. One input always
        # is, or a session that made no run would clear every doubt.
        again = {*earlier.inputs, *earlier.unfinished, *list(self._names)[:1]}
        known = stored.keys() - again if state.totals.runs and not earlier.unrun else set()
        self._unrun = self._names.keys() - known
        self._finished = self._names.keys() & known
        self._shown: set[str] = set()
        self._suspect = set(suspect)
        self._doubts = state.doubts = Doubts(
            inputs=suspect, unrun=len(self._unrun), discounted=earlier.discounted
        )

    def __len__(self) -> int:
        return len(self._names)

    def note(self, started: Started) -> bool:
        """Takes a run of any worker, and names its input. Returns whether it is the first."""
        key = started.fingerprint
        started.name = self._names.get(key, started.name)
        if key not in self._finished and key not in self._only_suspect:
            self._doubts.note(started)
        if started.finished:
            self._finished.add(key)
        if key in self._suspect:
            self._suspect.remove(key)
            self._doubts.inputs.remove(key)
        self._unrun.discard(key)
        self._doubts.unrun = len(self._unrun)
        first = key not in self._shown
        self._shown.add(key)
        return first

    def suspect_again(self, data: bytes) -> None:
        """Keeps an input among the stored suspects, as it has raised a doubt in this session."""
        self._suspect.discard(fingerprint(data))
