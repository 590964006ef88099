"""The structures that Python shares with the runtime's `trace.h`, and with the compiled search."""

import numpy as np

from muzz.runtime.headers import read_header

_header = read_header("explore/trace.h")

Bound = _header.constants("trace_limits", "")
Kind = _header.constants("event_kind", "EVENT_")
Flag = _header.constants("event_flags", "FLAG_")
Object = _header.constants("abstract_objects", "OBJECT_")
Escape = _header.constants("escape", "ESCAPE_")
Met = _header.constants("met", "MET_")

GOES_ON = int(
    Escape.FAILED
    | Escape.RACE
    | Escape.SUSPECT
    | Escape.STATUS
    | Escape.UNTRIED_LOAD
    | Escape.START_UP
    | Escape.KEY
    | Escape.PRIORITY
)
"""After these there can be no claim, but the search can still find other bugs."""

EVENT = _header.dtype("event")
PATH = _header.dtype("path")
TRACE = _header.dtype("trace")
EXPLORATION = _header.dtype("exploration")

NODE = np.dtype([("key", np.int64), ("covered", np.int64)])
"""A state, by a hash of the moves that lead to it, and the lanes that need no new branch there.

A state has no entry if all that is covered there is the one move that every run has made.
"""

REQUEST = 0xFFFF
"""The `holder` of a path that branches off below its floor. Only the lender can add it."""

UNBOUNDED = -1

MOST_STEPS = Bound.MAX_MOVES + Bound.LANES + 1
MOST_RACES = 4 * MOST_STEPS

_NUMBERS = (
    # The addresses of the arrays that `Tree` owns, with how much of each is used and there is.
    *("paths", "path_count", "path_room"),
    *("moves", "move_count", "move_room"),
    *("nodes", "node_count", "node_room"),
    *("bound", "executions", "escapes", "met", "longest"),
    # From here on, all is about the trace in hand.
    *("events", "floor", "length", "steps", "taken_steps", "width", "race_count", "is_estimating"),
)

TREE = np.dtype(
    [
        *((name, np.int64) for name in _NUMBERS),
        # Two guesses at log2 of how many orders its steps have.
        *((name, np.float64) for name in ("orders", "most_shuffles")),
        # For each lane: its latest step, the step that has just woken it, the latest that it has
        # waited for, and its latest rival of the step in hand.
        *((name, np.int64, Bound.LANES) for name in ("latest", "waker", "waited", "rival")),
        # For each move, and for the state before it.
        ("key", np.int64, MOST_STEPS),
        ("check", np.uint32, MOST_STEPS),
        ("event_of_move", np.int32, MOST_STEPS),
        ("move", np.uint8, MOST_STEPS),
        ("guide", np.uint8, MOST_STEPS),
        # For each step. `cause` is the latest that it has to follow, `previous` is its lane's
        # latest, and `enabler` the one that woke it.
        ("asleep", np.int64, MOST_STEPS),
        *((name, np.int32, MOST_STEPS) for name in ("first_event", "first_move", "lane", "flags")),
        *((name, np.int32, MOST_STEPS) for name in ("cause", "previous", "enabler")),
        ("clocks", np.int16, (MOST_STEPS + 1) * Bound.LANES),
        ("races", np.int32, 2 * MOST_RACES),
        # For each touch: its step, and the touch and the write of its object that came before.
        *((name, np.int32, Bound.MAX_EVENTS) for name in ("step_of", "earlier", "earlier_write")),
        ("shuffles", np.float32, Bound.MAX_EVENTS),
        ("objects", np.int32, 2 * Bound.MAX_EVENTS),
    ],
    align=True,
)
