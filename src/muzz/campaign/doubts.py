"""What keeps a search that has found nothing from being called clean."""

from collections import Counter

import msgspec

from muzz.campaign.events import Doubt, Ending, Event, Started, fingerprint, storable

_MOST_TEXTS = 100
"""A doubt can quote the program's own words, so their number has no other bound."""


class Doubts(msgspec.Struct, kw_only=True):
    """Built from a search's events, and stored with its totals. Inputs go by fingerprint."""

    texts: list[str] = []
    inputs: list[str] = []
    """The inputs that raised a doubt. The next session takes them as starting inputs."""
    unfinished: dict[str, Started] = {}
    """The starting inputs that have been run, but never to the end."""
    unrun: int = 0
    """How many starting inputs have not been run at all."""
    discounted: dict[Ending, int] = {}
    """The outcomes up to the last change of -t or -m. Those runs say nothing of the new limits."""

    def note(self, event: Event) -> None:
        """Takes any event of a search."""
        match event:
            case Doubt():
                text, data = storable(event.text), event.data
                if text not in self.texts and len(self.texts) < _MOST_TEXTS:
                    self.texts.append(text)
                if data is not None and fingerprint(data) not in self.inputs:
                    self.inputs.append(fingerprint(data))
            case Started() if event.finished:
                self.unfinished.pop(event.fingerprint, None)
            case Started():
                self.unfinished[event.fingerprint] = event


def combined_doubts(parts: list[Doubts]) -> Doubts:
    """The doubts of several fuzzers that share a folder."""
    return Doubts(
        texts=list(dict.fromkeys(text for part in parts for text in part.texts)),
        unfinished={key: each for part in parts for key, each in part.unfinished.items()},
        unrun=max(part.unrun for part in parts),
        discounted=dict(sum((Counter(part.discounted) for part in parts), Counter[Ending]())),
    )
