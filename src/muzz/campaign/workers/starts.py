"""Chooses a session's starting inputs, and keeps count of how far they have got."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from muzz.campaign.doubts import Doubts
from muzz.campaign.events import Started, fingerprint, storable
from muzz.campaign.folder.queue import Entry
from muzz.campaign.folder.writer import Folder
from muzz.campaign.workers.sync_log import Offer


class Starts:
    """Follows the starting inputs over all workers, and keeps the stored `Doubts` up to date.

    A session begins without the doubts of the last. The inputs that raised those are *suspects*,
    which have to be run again, so that a doubt whose cause is still there comes back. Inputs go by
    their fingerprints.
    """

    def __init__(self, folder: Folder, seeds: Mapping[bytes, Path]) -> None:
        state, stored = folder.state, folder.queue.by_fingerprint
        earlier = state.doubts
        starting = _starting_inputs(seeds, stored)
        suspects = {key: stored[key] for key in earlier.inputs if key in stored}
        chosen = {key: (str(entry.path), entry) for key, entry in suspects.items()} | starting
        self._sources = [source for _, source in starting.values()]
        self._names = {key: storable(name) for key, (name, _) in chosen.items()}
        self.offers = [Offer(source, keep=True, starting=True) for _, source in chosen.values()]
        self.offers += [Offer(each, keep=True) for key, each in stored.items() if key not in chosen]
        """The whole corpus, with the suspects and the starting inputs first."""

        # What this build has run to its end need not be waited for again. The first input always
        # is, or a session that made no run would clear every doubt.
        again = {*suspects, *earlier.unfinished, *list(chosen)[:1]}
        done = stored.keys() - again if state.totals.runs and not earlier.unrun else set()
        self._unrun = chosen.keys() - done
        self._unfinished = starting.keys() - done
        self._suspects = set(suspects)
        self._shown: set[str] = set()
        self._doubts = state.doubts = Doubts(
            inputs=list(suspects), unrun=len(self._unrun), discounted=earlier.discounted
        )

    def __len__(self) -> int:
        return len(self._names)

    def inputs(self) -> Iterator[bytes]:
        """The starting inputs. Those of an earlier session are read from their files."""
        return (
            each if isinstance(each, bytes) else each.path.read_bytes() for each in self._sources
        )

    def note(self, started: Started) -> bool:
        """Takes a run of any worker, and names its input. Returns whether it is the first."""
        key = started.fingerprint
        started.name = self._names.get(key, started.name)
        if key in self._unfinished:
            self._doubts.note(started)
        if started.finished:
            self._unfinished.discard(key)
        if key in self._suspects:
            self._suspects.remove(key)
            self._doubts.inputs.remove(key)
        self._unrun.discard(key)
        self._doubts.unrun = len(self._unrun)
        first = key not in self._shown
        self._shown.add(key)
        return first

    def suspect_again(self, data: bytes) -> None:
        """Keeps an input among the stored suspects, as it has raised a doubt in this session."""
        self._suspects.discard(fingerprint(data))


def _starting_inputs(
    seeds: Mapping[bytes, Path], stored: Mapping[str, Entry]
) -> dict[str, tuple[str, bytes | Entry]]:
    """Those of -i, or else those that earlier sessions were given, each with a name for users."""
    found: dict[str, tuple[str, bytes | Entry]]
    if seeds:
        return {fingerprint(data): (str(file), data) for data, file in seeds.items()}
    found = {key: (str(entry.path), entry) for key, entry in stored.items() if entry.given}
    if not found or fingerprint(b"") in found:
        found[fingerprint(b"")] = "the empty input", b""
    return found
