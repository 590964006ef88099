"""Reads `struct muzz_record` after a recorded run."""

from collections.abc import Callable
from typing import Any

from muzz.executor.observation import (
    Acquisition,
    Address,
    BlockEvent,
    Citation,
    Fault,
    InvalidUse,
    Race,
    RacingAccess,
    Records,
    Survivor,
    Suspect,
    Thread,
    WeakLink,
)
from muzz.schedule.record import MAIN_THREAD

_UNKNOWN_STEP = 0xFFFFFFFF


class Recording:
    """The record's lists, as Python objects that outlive the next run."""

    def __init__(self, record: Any, locate: Callable[[int], Address | None]) -> None:
        self._record = record
        self._locate = locate
        self.paths: dict[int, str] = {}
        """Each thread's creation path, by its key."""
        self.threads = self._threads()

    def listed(self, name: str) -> Records:
        """The filled part of one of the record's arrays: "step", "decision" and so on."""
        rows: Records = self._record[f"{name}s"][: self._record[f"{name}_count"]]
        return rows

    def survivors(self) -> tuple[Survivor, ...]:
        """The threads that were alive at a failure."""
        takings = {(lock, thread): n for lock, n, thread, _ in self.listed("held_lock").tolist()}
        stacks = {
            int(row["step"]): self._stack(row["stack"]) for row in self.listed("taking_stack")
        }
        return tuple(
            Survivor(
                thread=int(row["thread"]),
                site=int(row["site"]),
                op=int(row["op"]),
                object=int(row["object"]),
                waiting=bool(row["waiting"]),
                timed=bool(row["timed"]),
                holder=int(row["holder"]) if 0 <= row["holder"] < len(self.threads) else None,
                holder_site=int(row["holder_site"]),
                taking=(taking := takings.get((int(row["object"]), int(row["holder"])), 0)),
                holder_stack=stacks.get(taking, ()),
                stack=self._stack(row["stack"]),
            )
            for row in self.listed("survivor")
        )

    def faults(self) -> tuple[Fault, ...]:
        """What went wrong without ending the run."""
        return tuple(
            Fault(
                kind=int(row["kind"]),
                detail=int(row["detail"]),
                thread=int(row["thread"]),
                site=int(row["site"]),
                object=int(row["object"]),
                step=int(row["step"]),
                stack=self._stack(row["stack"]),
            )
            for row in self.listed("fault")
        )

    def step_stacks(self) -> dict[int, tuple[Address, ...]]:
        """The stacks that were asked for, by step."""
        return {int(row["step"]): self._stack(row["stack"]) for row in self.listed("step_stack")}

    def citation(self, row: Any) -> Citation:
        """One `muzz_citation`."""
        line, thread, step = row[["line", "thread", "step"]].item()
        return Citation(line, thread, step, self._stack(row["stack"]))

    def invalid_use(self) -> InvalidUse:
        """The access or free for which the fast variant ended the run."""
        error = self._record["memory_error"]
        start, size = int(error["object"]), int(error["object_size"])
        return InvalidUse(
            size=int(error["size"]),
            writes=bool(error["writes"]),
            target=range(start, start + size) if start else None,
            function=self._locate(int(error["function"])),
            allocated=self._event(error["allocated"]),
            freed=self._event(error["freed"]),
            in_startup=self._event(error["in_startup"]),
        )

    def injections(self) -> tuple[BlockEvent, ...]:
        """Where calls were made to fail."""
        return tuple(filter(None, map(self._event, self.listed("injection"))))

    def _event(self, event: Any) -> BlockEvent | None:
        stack = self._stack(event["stack"])
        return BlockEvent(int(event["thread"]), stack) if stack else None

    def suspects(self) -> tuple[Suspect, ...]:
        """The pairs of accesses that the clocks left unordered."""
        rows = self.listed("suspect")
        stacked = rows["stack"]["depth"].nonzero()[0].tolist()
        stacks = {i: self._stack(rows[i]["stack"]) for i in stacked}
        fields = enumerate(rows[["first", "second", "step", "rival"]].tolist())
        return tuple(
            Suspect((one, other), None if at == _UNKNOWN_STEP else at, rival, stacks.get(i, ()))
            for i, (one, other, at, rival) in fields
        )

    def races(self) -> tuple[Race, ...]:
        """The races that the run witnessed, in order."""
        return tuple(
            Race(
                self._access(row["first"]),
                self._access(row["second"]),
                WeakLink(*row["link"].item()) if row["link"]["load_site"] else None,
                _extent(row["place"]),
                int(row["place"]["site"]),
                self._event(row["place"]["allocated"]),
                int(row["step"]),
            )
            for row in self.listed("race")
        )

    def acquisitions(self) -> tuple[Acquisition, ...]:
        """The different ways in which threads took locks."""
        rows = self.listed("acquisition")
        return tuple(
            Acquisition._make(
                (
                    *row[["lock", "object", "thread", "step", "site", "op"]].item(),
                    tuple(
                        each
                        for each in row["held"][: row["held_count"]].tolist()
                        if each < len(rows)
                    ),
                    self._stack(row["stack"]),
                )
            )
            for row in rows
        )

    def _access(self, row: Any) -> RacingAccess:
        address, size, thread, site, writes, is_atomic, frees, _ = row.item()
        flags = bool(writes), bool(is_atomic), bool(frees)
        return RacingAccess(address, size, thread, site, *flags, self._stack(row["stack"]))

    def _threads(self) -> tuple[Thread, ...]:
        threads: list[Thread] = []
        for key, routine, parent, ordinal, site, ended in self.listed("birth").tolist():
            path = f"{threads[parent].path}.{ordinal}" if parent < len(threads) else MAIN_THREAD
            self.paths[key] = path
            threads.append(Thread(path, site, self._locate(routine), bool(ended)))
        return tuple(threads)

    def _stack(self, stack: Any) -> tuple[Address, ...]:
        frames = stack["frames"][: stack["depth"]].tolist()
        exact = int(stack["exact"])
        places = (self._locate(frame - (i >= exact)) for i, frame in enumerate(frames))
        return tuple(place for place in places if place)


def _extent(place: Any) -> range:
    return range(int(place["start"]), int(place["start"] + place["size"]))
