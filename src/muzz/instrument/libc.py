"""What the functions of the C and C++ libraries do to memory, by symbol."""

import re
from typing import NamedTuple

from muzz.instrument.sites import Kind


class Access(NamedTuple):
    """An access through one argument, with the argument that gives its size.

    A string's size is `None`: measuring it could fault where the function would not, so its first
    byte stands for it.
    """

    kind: Kind
    pointer: int
    size: int | None = None


_COPY = (Access("read", 1, 2), Access("write", 0, 2))
_COPY_STRING = (Access("read", 1), Access("write", 0))
_READ_STRING = (Access("read", 0),)
_READ_STRINGS = (Access("read", 0), Access("read", 1))

ACCESSES: dict[str, tuple[Access, ...]] = {
    **dict.fromkeys(("memcpy", "memmove", "mempcpy", "llvm.memcpy", "llvm.memmove"), _COPY),
    **dict.fromkeys(("memset", "llvm.memset"), (Access("write", 0, 2),)),
    **dict.fromkeys(("bzero", "explicit_bzero"), (Access("write", 0, 1),)),
    **dict.fromkeys(("memcmp", "bcmp"), (Access("read", 0, 2), Access("read", 1, 2))),
    **dict.fromkeys(("strcpy", "stpcpy", "strcat", "strncat", "strlcpy", "strlcat"), _COPY_STRING),
    **dict.fromkeys(("strncpy", "stpncpy"), (Access("read", 1), Access("write", 0, 2))),
    **dict.fromkeys(("strlen", "strnlen", "strchr", "strrchr", "memchr"), _READ_STRING),
    **dict.fromkeys(("strdup", "strndup", "atoi", "strtol", "strtoul", "puts"), _READ_STRING),
    **dict.fromkeys(("strcmp", "strncmp", "strcasecmp", "strncasecmp"), _READ_STRINGS),
    **dict.fromkeys(("strstr", "strcasestr", "strspn", "strcspn", "strpbrk"), _READ_STRINGS),
    **dict.fromkeys(("sprintf", "snprintf", "vsprintf", "vsnprintf"), (Access("write", 0),)),
}
# Of those, the ones that may also allocate, lock or enter the kernel.
WITH_EFFECTS = frozenset(("strdup", "strndup", "puts", "sprintf", "snprintf", "vsnprintf"))

WRITTEN_OBJECTS = {
    **{f"pthread_{each}_init": (0, 1) for each in ("mutex", "cond", "rwlock", "barrier", "spin")},
    **dict.fromkeys(("sem_init", "mtx_init", "cnd_init", "strftime"), (0, 1)),
    **dict.fromkeys(("gmtime_r", "localtime_r"), (1, 36)),
    "clock_gettime": (1, 16),
    "rand_r": (0, 4),
    "strtok_r": (2, 8),
}
"""An argument, and how many bytes a function writes through it at least. Using a lock counts as
reading its first byte."""

# Functions that access their caller's memory, with no synchronisation, by way of those that the
# runtime checks: libc's for strings and formats, and libstdc++'s strings and streams.
_WITH_RANGES = re.compile(
    r"(__isoc\d+_)?(st[rp]n?(cpy|cat|len|dup|(case)?cmp)|str(r?chr|(case)?str|c?spn|pbrk|to\w{1,3})"
    r"|mem(r?chr|mem)|bcopy|wcslen|ato(i|ll?)|v?(f|s|sn|d|as)?printf|v?[fs]scanf|f?puts|fgets"
    r"|f(read|write)(_unlocked)?)$"
    r"|_Z(NK?St(7__cxx11)?\d+basic_(string|streambuf)|NSo|St16__ostream_insert|Stls)"
)


def has_ranges(name: str) -> bool:
    """Whether only the runtime can tell which bytes a call of this function accesses."""
    return _WITH_RANGES.match(name) is not None


class Comparison(NamedTuple):
    """How a function compares its first argument with another."""

    limit: int | None
    """The argument that bounds the comparison."""
    strings: bool
    other: int = 1


COMPARISONS = {
    "memmem": Comparison(3, strings=False, other=2),
    **dict.fromkeys(("memcmp", "bcmp", "CRYPTO_memcmp"), Comparison(2, strings=False)),
    **dict.fromkeys(("strncmp", "strncasecmp"), Comparison(2, strings=True)),
    **dict.fromkeys(
        ("strcmp", "strcasecmp", "strstr", "strcasestr"), Comparison(None, strings=True)
    ),
}

FREES = re.compile(r"(free|realloc|reallocarray|free_sized|_Zd[la]Pv\w*)$")
ATOMIC_CALL = re.compile(
    r"__atomic_(?P<operation>load|store|exchange|compare_exchange|fetch_[a-z]+|[a-z]+_fetch)"
    r"(_(?P<size>\d+))?$"
)
WATCHING_ENDS = (
    *("pthread_tryjoin_np", "pthread_timedjoin_np", "pthread_clockjoin_np"),
    *("pthread_key_delete", "tss_delete"),
    *("pthread_getschedparam", "pthread_setschedparam", "pthread_setschedprio"),
)
"""What these do depends on whether a thread that has done all its work has also ended."""

# What code calls where the user builds it with a sanitizer.
SANITIZER_INTERFACE = re.compile(
    r"__(asan|tsan|lsan|ubsan|sanitizer)_|RunningOnValgrind$|ValgrindSlowdown$|ThreadSanitizerQuery$|"
    r"(WTF)?Annotate(Happens|RWLock|CondVar|Benign|Ignore|PCQ|Mutex|Memory|Expect|Flush|"
    r"(New|Trace|Publish|Unpublish)Memory|ThreadName|EnableRaceDetection|NoOp)"
)
