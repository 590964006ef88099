"""Campaign folders written directly, for sizes and texts that no quick search would produce.

`python tests/report/samples.py OUT` writes the largest that reports are meant for, to time them on.
"""

import sys
from pathlib import Path

import msgspec

from muzz.campaign.events import Totals
from muzz.campaign.folder import layout
from muzz.executor.target import Target
from muzz.findings import model, store
from muzz.findings.model import Finding, Frame, Stack, Step, Thread, Unconfirmed, Wait
from muzz.schedule.record import Decision, Schedule

MARKUP = '</script><img src=x id=injected onerror="document.title=1">[red]{0}[a](1)]]>&amp;<!--'
ESCAPES = "\x1b]0;title\x07\x1b[2J\x9b31m\u202e\r\x00"
ODD_TEXT = f"{MARKUP}{ESCAPES} é"


def finding(number=0, *, text="count", steps=12, total_steps=12):
    """A deadlock with every field filled. `text` is in each one that can hold a user's text."""
    file = f"src/{text}.c"
    places = [Frame(f"use_{text}", file, line) for line in range(10, 16)]
    library = Frame("std::mutex::lock", "/usr/include/mutex", 99, folded=True)
    decision = Decision("0.1", "site", 0, "0.2", "preempt")
    return Finding(
        id=f"deadlock-{number:04x}",
        kind="deadlock",
        summary=f"T1 waits for {text}, which T2 holds.",
        place=places[0],
        identity=model.Identity(str(number)),
        origin=model.Origin(program=text, digest="0", variant="fast", target=Target()),
        input=text.encode(),
        schedule=Schedule(decisions=(decision,)),
        first_run=number + 1,
        first_seconds=0.25,
        stacks=(Stack(f"waits for {text}", 1, (library, library, places[0], places[1], library)),),
        threads=tuple(
            Thread(number=n, path=f"0.{n}", name=f"T{n} ({text})", ended=n == 3) for n in (1, 2, 3)
        ),
        steps=tuple(
            Step(
                index=total_steps // steps * n,
                thread=1 + n % 2,
                action=f"writes {text} ({n})",
                place=places[n % len(places)],
                locks=(text,),
                key=n < 3,
            )
            for n in range(steps)
        ),
        total_steps=total_steps,
        waits=(
            Wait(
                thread=1,
                action=f"waits for mutex {text}",
                place=places[0],
                holder=2,
                holder_place=places[4],
            ),
        ),
        switch=model.Switch(text=f"It passes unless {text}.", thread=1, target=2, place=places[2]),
        stall_ns=250_000_000,
        consequences=(model.Consequence("deadlock-0001", "deadlock", text),),
        sources={file: {line: f"  line_{line}({text});" for line in range(8, 18)}},
        output=f"printed {text}\n",
    )


def ring(number, threads):
    """A deadlock in which each of so many threads holds one lock and waits for the next."""
    plain = finding(number)
    place = plain.place
    numbers = range(1, threads + 1)
    waits = [
        Wait(
            thread=n,
            action=f"waits to lock forks[{n % threads}]",
            variable=f"forks[{n % threads}]",
            place=place,
            holder=n % threads + 1,
            locks=(f"forks[{n - 1}]",),
        )
        for n in numbers
    ]
    steps = [
        *(Step(index=n, thread=n, action=f"locks forks[{n - 1}]", place=place) for n in numbers),
        *(
            Step(index=threads + 1, thread=w.thread, action=w.action, place=place, role="wait")
            for w in waits
        ),
    ]
    return msgspec.structs.replace(
        plain,
        threads=tuple(Thread(number=n, path=f"0.{n}", name=f"T{n} (dine)") for n in numbers),
        steps=tuple(msgspec.structs.replace(step, key=True) for step in steps),
        waits=tuple(waits),
    )


def campaign(out, findings=(), *, unconfirmed=(), text="count", shared=(), threaded_runs=900):
    """Write a campaign's folder and return it."""
    state = layout.State(
        program=f"/build/{text.replace('/', '')}",
        digest="0",
        target=Target(arguments=(text, "@@")),
        totals=Totals(
            runs=1000,
            threaded_runs=threaded_runs,
            seconds=10.0,
            edges=30,
            total_edges=40,
            interleavings=20,
        ),
        elapsed=10.0,
        history=[layout.Sample(n, 100 * n, 3 * n, 2 * n, 1) for n in range(1, 11)],
        notices=[f"Noticed {text}."],
    )
    instance = out / layout.DEFAULT_NAME
    for folder in (layout.PRIVATE, layout.QUEUE):
        (instance / folder).mkdir(parents=True)
    (out / layout.MARKER).write_bytes(msgspec.json.encode(layout.Marker(layout.FORMAT)))
    (instance / layout.STATE).write_bytes(msgspec.json.encode(state))
    (instance / layout.SHARING).write_bytes(msgspec.json.encode(shared))
    for each in findings:
        store.save(each, out / layout.FINDINGS)
    for each in unconfirmed:
        store.save(Unconfirmed(each, f"It did not recur: {text}."), out / layout.UNCONFIRMED)
    return out


def odd_campaign(folder):
    """A campaign with markup and terminal escapes in every text, and in its own path."""
    source = folder / "<b id=injected>\x1b[2J.c"
    source.write_text(f"int a;\n{ODD_TEXT.replace(chr(13), '')}\n")
    return campaign(
        folder / "<i id=injected>\x1b[2J\udcff",
        [finding(number, text=ODD_TEXT) for number in range(2)],
        unconfirmed=[finding(2, text=ODD_TEXT)],
        text=ODD_TEXT,
        shared=[layout.SharedLine(str(source), 2, ODD_TEXT, False)],
    )


if __name__ == "__main__":
    campaign(Path(sys.argv[1]), (finding(n, steps=400, total_steps=10**6) for n in range(1000)))
