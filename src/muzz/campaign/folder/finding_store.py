"""A campaign's findings on disk, one for each bug, whichever worker or process saw it."""

import shutil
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
    """A failure and its folder."""

    item: T
    path: Path


def read_findings(parent: Path) -> list[Filed[Finding]]:
    """The findings in a folder, in the order in which they were found."""
    found = [Filed(store.finding_of(each.item), each.path) for each in _read(parent)]
    return sorted(found, key=lambda filed: filed.item.first_run)


def read_unconfirmed(parent: Path) -> list[Filed[Unconfirmed]]:
    """The failures in a folder that did not recur."""
    return [Filed(e.item, e.path) for e in _read(parent) if isinstance(e.item, Unconfirmed)]


def _read(parent: Path) -> list[Filed[Finding | Unconfirmed]]:
    found = []
    for path in store.folders(parent):
        try:
            found.append(Filed(store.load(path), path))
        except MuzzError:
            if path.exists():  # Otherwise a running campaign has just moved it.
                raise
    return found


class FindingStore:
    """Adds findings to a campaign's folder, also while another process does."""

    def __init__(self, out: Path) -> None:
        layout.check_format(out)
        self._out = out
        self._folder = out / layout.FINDINGS
        self.findings = {each.item.id: each.item for each in read_findings(self._folder)}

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

    def retire(self, finding: Finding) -> Path:
        """Moves a finding that the program no longer shows out of the report, and says where to."""
        target = self._out / layout.FIXED / finding.id
        with disk.locked(self._out):
            target.parent.mkdir(exist_ok=True)
            self._remove(target)
            self.path(finding).rename(target)
        del self.findings[finding.id]
        return target

    def _same_bug(self, finding: Finding) -> Finding | None:
        """The stored finding of the same bug. It is read anew, as others may have changed it."""
        present = {path.name for path in store.folders(self._folder)}
        self.findings = {name: self.findings.get(name) or self._load(name) for name in present}
        for name in sorted(present, key=lambda name: (name != finding.id, name)):
            if name == finding.id or same_bug(self.findings[name], finding):
                return self._load(name)
        return None

    def _load(self, name: str) -> Finding:
        return store.finding_of(store.load(self._folder / name))

    def _remove(self, folder: Path) -> None:
        """Renames the folder away first, so that a reader never sees half of it."""
        if folder.exists():
            trash = self._out / ".trash"
            shutil.rmtree(trash, ignore_errors=True)
            shutil.rmtree(folder.rename(trash))
