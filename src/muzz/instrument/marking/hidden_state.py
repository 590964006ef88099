"""The state that calls into prebuilt code share between threads, out of the program's sight.

A call that may touch such state is a scheduling point, and conflicts with the others on the same
state. Each prebuilt library counts as one state. Of the C and C++ libraries, whose functions mostly
share nothing, only the groups that are listed here count.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from muzz.instrument.marking.boundaries import is_foreign
from muzz.runtime.hooks import LibcLock, States

STANDARD_LIBRARIES = re.compile(r"lib(std)?c\+\+(abi)?\.|lib(m|mvec|dl|rt|pthread|unwind|atomic)\.")
ARCHIVES = "code that was linked in without bitcode"
# OpenMP's queries, and its division of a loop, only read what belongs to the calling thread. Nor
# does anything else that an assertion of GoogleTest's calls when it passes.
_PRIVATE = re.compile(
    r"omp_(get|in)_|__kmpc_(global_thread_num|for_static_|push_)"
    r"|_ZN7testing(16AssertionSuccessEv|8internal(6IsTrueEb|10AlwaysTrueEv))$"
)


class _Group(NamedTuple):
    """Functions of the C library that share one state."""

    functions: str
    lending: str = ""
    """Further ones, whose result points into that state until the next call."""


_GROUPS = (
    _Group("strtok"),
    _Group("tzset|mktime|timelocal", lending="localtime|gmtime|ctime|asctime|getdate"),
    _Group("s?rand(om)?|(init|set)state"),
    _Group("[delnmjs]rand48|seed48|lcong48"),
    _Group("(set|unset|put|clear)env", lending="(secure_)?getenv"),
    _Group("", lending="setlocale|localeconv|nl_langinfo"),
    _Group("(set|end)pwent", lending="getpw(nam|uid|ent)|getlogin"),
    _Group("(set|end)grent", lending="getgr(nam|gid|ent)"),
    _Group("", lending="get(host|net|proto|serv)(by(name2?|addr|number|port)|ent)"),
    _Group("(rewind|seek|tell|close)dir", lending="readdir(64)?"),
    _Group(
        "", lending="ttyname|ptsname|tmpnam|ctermid|[ef]cvt|l64a|getmntent|getutx?(ent|id|line)"
    ),
    _Group("getopt(_long(_only)?)?|__posix_getopt"),
    _Group("hcreate|hdestroy|hsearch"),
    # The order of these calls decides that in which static locals are destroyed.
    _Group("(__cxa_)?atexit|on_exit"),
    # A stream is locked during each call, but its position can change between two.
    _Group(
        "(f(read|write|flush|eof|error)|f?(get|put)w?c|f(get|put)w?s|getw?char|clearerr)(_unlocked)?"
        "|ungetw?c|(get|put)w|f(seek|tell)o?(64)?|f[gs]etpos(64)?|rewind|getline|(__)?getdelim"
        "|fclose|freopen(64)?|f(try|un)?lockfile|set(v|line)?buf|fwide|__(fpending|uflow|overflow)"
        "|(__isoc\\d\\d_)?v?f?w?scanf|v?fw?printf|__(v?fw?printf|fread|fgetw?s)(_unlocked)?_chk"
    ),
)

PROCESSOR = States.LIBRARIES + len(_GROUPS)
"""The state of assembly that is spelled in bytes, which may read a counter or a random number."""

# The locks that are not recursive, so that a signal handler deadlocks on one if the call that it
# has interrupted holds it. A stream's lock is recursive.
_LOCKS = {
    LibcLock.HEAP: "[cmv]alloc|realloc(array)?|free(_sized)?|(posix_)?memalign|aligned_alloc"
    r"|strn?dup|(__)?v?asprintf(_chk)?|_Z(n[wa]m|d[la]Pv)\w*"
    "|f(d|re)?open(64)?|fclose|opendir|closedir|getaddrinfo|v?syslog|__v?syslog_chk",
    LibcLock.TIME_ZONE: "(localtime|gmtime|ctime)(_r)?|mktime|timelocal|timegm|tzset"
    "|v?syslog|__v?syslog_chk",
    LibcLock.RANDOM: "s?rand(om)?|(init|set)state",
    LibcLock.ENVIRONMENT: "(set|unset|put|clear)env",
}


class Sharing(NamedTuple):
    """What one function shares."""

    state: int
    """Numbers below `States.LIBRARIES` are those of prebuilt libraries."""
    lends: bool = False
    """Another thread's call can change what its result points to."""


class HiddenState:
    """`homes` gives the name of the shared library that defines each prebuilt function."""

    def __init__(self, homes: Mapping[str, str]) -> None:
        self._homes = homes
        self.libraries: list[str] = []
        """The name of each library that has been given a state, by that state's number."""

    def shared_by(self, function: str) -> Sharing | None:
        """What a function with no bitcode may share, if anything."""
        for state, group in enumerate(_GROUPS, States.LIBRARIES):
            lends = bool(re.fullmatch(group.lending, function))
            if lends or re.fullmatch(group.functions, function):
                return Sharing(state, lends)
        home = self._homes.get(function, ARCHIVES)
        if not is_foreign(function) or STANDARD_LIBRARIES.match(home) or _PRIVATE.match(function):
            return None
        return Sharing(self._state_of(home))

    def _state_of(self, library: str) -> int:
        if library not in self.libraries:
            self.libraries.append(library)
        # Libraries beyond the last number share it.
        return min(self.libraries.index(library), States.LIBRARIES - 1)


def locks_taken_by(function: str) -> int:
    """The `LibcLock`s that a function of the C or C++ library may hold for a while."""
    return sum(lock for lock, functions in _LOCKS.items() if re.fullmatch(functions, function))
