"""A campaign's folder, held by the one fuzzer that may write to it."""

import errno
import os
import re
import shutil
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

import msgspec

from muzz.campaign.events import Totals, storable
from muzz.campaign.folder import disk, layout
from muzz.campaign.folder.coverage import Edges
from muzz.campaign.folder.finding_store import FindingStore
from muzz.campaign.folder.identity import describe, is_same_command
from muzz.campaign.folder.layout import Marker, Sample, SharedLine, State
from muzz.campaign.folder.queue import Queue
from muzz.campaign.folder.reader import read_campaign
from muzz.errors import MuzzError
from muzz.runtime.protocol import PAIR

MAX_SAMPLES = 512
"""Points of history. The state is rewritten every second, and a plot has no use for more."""
MAX_NOTICES = 100
"""Notices can quote the program's own words, so that their number has no other bound."""
RESERVE_BYTES = 1 << 20
"""Disk space that is set aside, so that a last finding can be saved when the disk has filled."""
_NAME = re.compile(r"[A-Za-z0-9_-]{1,32}")


def check_usable(out: Path, name: str | None) -> None:
    """Raises unless a fuzzer may start in `out`, under the `name` that -M or -S gave, if any."""
    reserved = (layout.FINDINGS, layout.UNCONFIRMED, layout.FIXED, layout.DAMAGED)
    if name is not None and (not _NAME.fullmatch(name) or name in reserved):
        raise MuzzError(
            f"{name!r} cannot name a fuzzer. Use up to 32 letters, digits, '-' and '_', "
            f"other than {', '.join(reserved)}."
        )
    if not out.exists():
        return
    if not out.is_dir():
        raise MuzzError(f"{out} is not a folder. Give -o a new folder, or a campaign's.")
    instance = out / (name or layout.DEFAULT_NAME)
    if (out / layout.MARKER).exists():
        layout.check_format(out)
    elif not all(name and _is_fuzzer(each) for each in _content(out)):
        raise MuzzError(
            f"{out} holds files and is not a muzz campaign's folder. Give -o a new or empty "
            "folder; to join the fuzzers of an AFL++ campaign there, add -S NAME."
        )
    if not instance.exists():
        return
    if _content(instance) and not (instance / layout.PRIVATE).is_dir():
        raise MuzzError(f"{instance} belongs to another fuzzer. Choose another name with -S.")
    with ExitStack() as stack:
        _claim(instance, stack)


def check_same_command(out: Path, name: str | None, state: State) -> None:
    """Raises if the campaign in `out` is that of another program or other arguments.

    An attempt that came to nothing gives way, since correcting the command is its usual remedy.
    """
    states = layout.read_states(out)
    other = next((each for each in states.values() if not is_same_command(each, state)), None)
    if other is None:
        return
    campaign = read_campaign(out)
    failures = campaign.findings or campaign.unconfirmed or campaign.ignored or campaign.fixed
    alone = list(states) == [out / (name or layout.DEFAULT_NAME)]
    if failures or not alone or campaign.verdict.name != "inconclusive":
        raise MuzzError(
            f"{out} holds the campaign of {describe(other)}, and this is {describe(state)}. Give "
            f"-o another folder; with `-i {out}` that starts from the same inputs."
        )


def _content(folder: Path) -> list[Path]:
    names = (each for each in folder.iterdir() if each.name != "lost+found")
    return [each for each in names if not each.name.startswith(disk.DRAFT)]


def _is_fuzzer(path: Path) -> bool:
    return (path / layout.QUEUE).is_dir() or (path.is_dir() and not _content(path))


def _claim(instance: Path, stack: ExitStack) -> None:
    try:
        stack.enter_context(disk.locked(instance, wait=False))
    except BlockingIOError:
        raise MuzzError(
            f"A campaign is already running in {instance.parent}. Stop it, give -o another "
            "folder, or add -S with a new name to run beside it."
        ) from None


class Folder:
    """Creates or resumes one fuzzer's part of a campaign. A context manager."""

    def __init__(self, out: Path, name: str | None, start: State) -> None:
        """`start` describes this session. It becomes `state`, with earlier sessions added in."""
        self.out = out
        self.instance = out / (name or layout.DEFAULT_NAME)
        self.drafts = self.instance / layout.PRIVATE
        self.state = start
        self._name = name
        self._build_unknown = False
        self._saving: Future[None] | None = None
        self._shared_lines: list[SharedLine] = []

    def __enter__(self) -> Self:
        check_usable(self.out, self._name)
        check_same_command(self.out, self._name, self.state)
        with ExitStack() as stack:
            try:
                self._open(stack)
            except OSError as error:
                raise MuzzError(
                    f"Cannot write to {self.out}: {error.strerror}. Make room or allow writing "
                    "there, or give -o another folder."
                ) from error
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _open(self, stack: ExitStack) -> None:
        self.out.mkdir(parents=True, exist_ok=True)
        if not (self.out / layout.MARKER).exists():
            marker = msgspec.json.encode(Marker(layout.FORMAT)) + b"\n"
            disk.publish(self.out / layout.MARKER, marker, self.out, durable=True)
        self.drafts.mkdir(parents=True, exist_ok=True)
        _claim(self.instance, stack)
        self.store = FindingStore(self.out)
        self._resume()
        for draft in self.drafts.glob(f"{disk.DRAFT}*"):
            draft.unlink()
        self.queue = Queue(self.instance)
        self.edges = Edges(self.instance, has_lines=self.state.mode is None)
        stack.callback(self.release_reserve)
        with (self.instance / layout.RESERVE).open("wb") as reserve:
            os.posix_fallocate(reserve.fileno(), 0, RESERVE_BYTES)
        self._writer = stack.enter_context(ThreadPoolExecutor(1))
        self.save(wait=True)

    def _resume(self) -> None:
        earlier = self.state
        if (self.instance / layout.STATE).exists():
            earlier = layout.read_json(self.instance / layout.STATE, State)
        state = self.state
        state.totals, state.elapsed, state.history = (
            earlier.totals,
            earlier.elapsed,
            earlier.history,
        )
        state.doubts, state.earlier_runs = earlier.doubts, earlier.earlier_runs
        limits = {(each.target.timeout_ms, each.target.memory_mb) for each in (earlier, state)}
        if len(limits) > 1:
            state.doubts.discounted = dict(state.totals.outcomes)
        same_command = is_same_command(earlier, state)
        if not same_command or earlier.build not in ("", state.build):
            self._count_afresh()
        elif not earlier.build and earlier.digest != state.digest:
            made = (self.instance / layout.STATE).stat().st_mtime
            self._build_unknown = Path(state.program).stat().st_mtime > made
        if not same_command or (earlier.digest, earlier.mode) != (state.digest, state.mode):
            # Edges and sites are numbered anew in each build.
            state.totals.edges = state.totals.total_edges = state.totals.interleavings = 0
            for name in (layout.PAIRS, layout.SHARING, layout.EDGES, layout.LINE_MAP):
                (self.instance / name).unlink(missing_ok=True)
            return
        state.notices = earlier.notices
        if (self.instance / layout.SHARING).exists():
            self._shared_lines = layout.read_json(self.instance / layout.SHARING, list[SharedLine])

    def settle_build(self) -> None:
        """To be called when the findings have been rechecked.

        The first release did not store which build it ran. If the program has been written since,
        the old runs must not vouch for it, which they would in a report that has no finding.
        """
        if self._build_unknown and not self.store.findings:
            self._count_afresh()

    def _count_afresh(self) -> None:
        state = self.state
        state.earlier_runs += state.totals.runs
        state.totals, state.elapsed, state.history = Totals(), 0.0, []
        state.doubts.discounted = {}
        (self.instance / layout.PLOT).unlink(missing_ok=True)

    def save(self, *, wait: bool = False) -> None:
        """Stores `state`. Unless `wait` is set, it is written in the background."""
        if self._saving and not wait and not self._saving.done():
            return
        earlier, self._saving = self._saving, None
        if earlier and not wait:
            earlier.result()
        file, content = self.instance / layout.STATE, msgspec.json.encode(self.state)
        self._saving = self._writer.submit(disk.publish, file, content, self.drafts, durable=True)
        if wait:
            self._saving.result()

    def add_sample(self) -> None:
        """Adds the current totals to the history, and thins that out to `MAX_SAMPLES`."""
        state, totals = self.state, self.state.totals
        history = state.history
        if len(history) >= 2 and history[-1].seconds - history[-2].seconds < self._spacing():
            history.pop()
        if len(history) >= MAX_SAMPLES:
            del history[1::2]
        seconds = round(state.elapsed, 3)
        history.append(
            Sample(seconds, totals.runs, totals.edges, totals.interleavings, totals.corpus)
        )

    def _spacing(self) -> float:
        return self.state.elapsed / MAX_SAMPLES

    def add_notice(self, text: str) -> None:
        """Keeps something that the user was told, for the report."""
        text = storable(text)
        if text not in self.state.notices and len(self.state.notices) < MAX_NOTICES:
            self.state.notices.append(text)

    def add_shared_lines(self, lines: Iterable[SharedLine]) -> None:
        """Stores lines that threads share. One that has ever been tried stays so."""
        merged = layout.distinct_lines([*self._shared_lines, *lines])
        if merged != self._shared_lines:
            content = msgspec.json.encode(merged)
            disk.publish(self.instance / layout.SHARING, content, self.drafts, durable=True)
            self._shared_lines = merged

    def read_pairs(self) -> bytes:
        """The `PAIR` records of earlier sessions. A last one that a kill cut short is removed."""
        with (self.instance / layout.PAIRS).open("a+b") as file:
            file.truncate(file.tell() - file.tell() % PAIR.itemsize)
            file.seek(0)
            return file.read()

    def add_pairs(self, pairs: bytes) -> None:
        """Appends `PAIR` records."""
        with (self.instance / layout.PAIRS).open("ab") as file:
            file.write(pairs)

    def keep_programs(self, digests: set[str]) -> None:
        """Forgets what `muzz test` has covered in other programs, and which lines are shared."""
        for folder in (self.instance / layout.PROGRAMS).glob("*"):
            if folder.name not in digests:
                shutil.rmtree(folder)
        self._shared_lines = []
        (self.instance / layout.SHARING).unlink(missing_ok=True)

    def release_reserve(self) -> None:
        """Frees the space of `RESERVE_BYTES`."""
        with suppress(OSError):
            (self.instance / layout.RESERVE).unlink()

    def explain(self, error: OSError) -> MuzzError:
        """The message for an error, such as a full disk, that has stopped the campaign."""
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        file = f" ({error.filename})" if error.filename else ""
        return MuzzError(
            f"The campaign in {self.out} cannot go on: {error.strerror or error}{file}. "
            f"{'Make room' if full else 'Put that right'}, and run the same command again. "
            "Nothing that was reported is lost."
        )
