"""A campaign's findings on disk, one for each bug, whichever worker or process saw it."""

import itertools
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from muzz.campaign.folder import disk, layout
from muzz.errors import MuzzError
from muzz.findings import store
from muzz.findings.model import Finding, Unconfirmed, merge, same_bug

T = TypeVar("T", covariant=True)


@dataclass(frozen=True)
class Filed(Generic[T]):
    """A failure, or the error in reading one, and its folder."""

    item: T
    path: Path


OnDamage = Callable[[Path, MuzzError], None]
"""Is given the folder of a failure that cannot be read, and the error. The rest are still read."""


def read_findings(parent: Path, on_damage: OnDamage) -> list[Filed[Finding]]:
    """The findings in a folder, in the order in which they were found."""
    found = [Filed(store.finding_of(each.item), each.path) for each in _read(parent, on_damage)]
    return sorted(found, key=lambda filed: filed.item.first_run)


def read_unconfirmed(parent: Path, on_damage: OnDamage) -> list[Filed[Unconfirmed]]:
    """The failures in a folder that are not confirmed."""
    stored = _read(parent, on_damage)
    return [Filed(each.item, each.path) for each in stored if isinstance(each.item, Unconfirmed)]


def _read(parent: Path, on_damage: OnDamage) -> list[Filed[Finding | Unconfirmed]]:
    found = []
    for path in store.folders(parent):
        try:
            found.append(Filed(store.load(path), path))
        except MuzzError as error:
            if path.exists():  # Otherwise a running campaign has just moved it.
                on_damage(path, error)
    return found


class FindingStore:
    """Adds findings to a campaign's folder, also while another process does."""

    def __init__(self, out: Path) -> None:
        layout.check_format(out)
        self._out = out
        self._folder = out / layout.FINDINGS
        self.damaged: list[Filed[MuzzError]] = []
        """The failures that could not be read, and where they have been moved to."""
        with disk.locked(out):
            stored = read_findings(self._folder, self._set_aside)
            read_findings(out / layout.FIXED, self._set_aside)
        self.findings = {each.item.id: each.item for each in stored}

    def unconfirmed(self) -> list[Unconfirmed]:
        """The failures that are not confirmed."""
        with disk.locked(self._out):
            stored = read_unconfirmed(self._out / layout.UNCONFIRMED, self._set_aside)
        return [each.item for each in stored if each.item.finding.id not in self.findings]

    def path(self, finding: Finding) -> Path:
        """The folder of one of `findings`."""
        return self._folder / finding.id

    def record(self, item: Finding | Unconfirmed) -> tuple[Filed[Finding | Unconfirmed], bool]:
        """Saves a failure, merged with any of the same bug. Also returns whether it is new."""
        with disk.locked(self._out):
            known = self._same_bug(store.finding_of(item))
            if isinstance(item, Unconfirmed):
                if known:
                    return Filed(known, self.path(known)), False
                parent = self._out / layout.UNCONFIRMED
                new = not (parent / item.finding.id / store.DESCRIPTION).exists()
                return Filed(item, store.save(item, parent)), new
            finding = merge(known, item) if known else item
            if finding != known:
                self.replace(finding)
            for superseded in (layout.UNCONFIRMED, layout.FIXED):
                self._remove(self._out / superseded / item.id)
            return Filed(finding, self.path(finding)), known is None

    def replace(self, finding: Finding) -> None:
        """Saves a finding in place of the one with its id."""
        store.save(finding, self._folder)
        self.findings[finding.id] = finding

    def forget(self, failure: Unconfirmed) -> None:
        """Removes an unconfirmed failure that has been settled."""
        with disk.locked(self._out):
            self._remove(self._out / layout.UNCONFIRMED / failure.finding.id)

    def retire(self, failure: Finding | Unconfirmed) -> Path:
        """Moves a failure that the program no longer shows out of the report, and says where to."""
        name = store.finding_of(failure).id
        parent = layout.FINDINGS if isinstance(failure, Finding) else layout.UNCONFIRMED
        target = self._out / layout.FIXED / name
        with disk.locked(self._out):
            target.parent.mkdir(exist_ok=True)
            self._remove(target)
            (self._out / parent / name).rename(target)
        self.findings.pop(name, None)
        return target

    def _same_bug(self, finding: Finding) -> Finding | None:
        """The stored finding of the same bug. It is read anew, as others may have changed it."""
        present = {path.name for path in store.folders(self._folder)}
        known = {name: self.findings.get(name) or self._load(name) for name in present}
        self.findings = {name: each for name, each in known.items() if each}
        for name in sorted(self.findings, key=lambda name: (name != finding.id, name)):
            if name == finding.id or same_bug(self.findings[name], finding):
                return self._load(name)
        return None

    def _load(self, name: str) -> Finding | None:
        try:
            return store.finding_of(store.load(self._folder / name))
        except MuzzError as error:
            self._set_aside(self._folder / name, error)
            self.findings.pop(name, None)
            return None

    def _set_aside(self, folder: Path, error: MuzzError) -> None:
        """Keeps a damaged failure out of the way, so that the search can store it afresh."""
        parent = self._out / layout.DAMAGED
        parent.mkdir(exist_ok=True)
        names = (f"{folder.name}.{n}" if n else folder.name for n in itertools.count())
        target = next(parent / name for name in names if not (parent / name).exists())
        self.damaged.append(Filed(error, folder.rename(target)))

    def _remove(self, folder: Path) -> None:
        """Renames the folder away first, so that a reader never sees half of it."""
        if folder.exists():
            trash = self._out / ".trash"
            shutil.rmtree(trash, ignore_errors=True)
            shutil.rmtree(folder.rename(trash))
