"""What the functions of the standard libraries do. A function that is not listed may do anything.

Names are regular expressions, and the first row that matches wins.
"""

import ctypes
import re
from enum import Enum, auto
from functools import cache
from typing import NamedTuple


class Role(Enum):
    """The part that a call plays in threading. The first four are the paper's classes."""

    FORK = auto()
    JOIN = auto()
    LOCK = auto()
    UNLOCK = auto()
    # A call of a lock function that may return without the lock.
    TRY_LOCK = auto()
    # The paper counts these calls as joins, but they do not prove that any thread has ended.
    END = auto()
    OTHER = auto()


class Model(NamedTuple):
    """What a library function does with its arguments.

    `arguments` has one letter for each argument, and the last letter also covers any further ones.
    The function (r)eads or (w)rites the memory that the argument points to, (s)ynchronises on it,
    (f)rees it, or (-) leaves it alone. `flow` names the method of `analysis.flows.Flows` that says
    where pointers go.
    """

    arguments: str
    flow: str = ""
    role: Role | None = None


_TIMED = "(try|timed|clock)"
_STD = "_ZNSt(3__1)?"
_THREADING = {
    "pthread_create": Model("s-", "pthread_create", Role.FORK),
    "thrd_create": Model("s-", "thrd_create", Role.FORK),
    "_ZNSt6thread15_M_start_threadESt10unique_ptr.*": Model("s-", "std_thread", Role.FORK),
    "__kmpc_fork_(call|teams)": Model("-", "parallel_region", Role.FORK),
    "__kmpc_omp_task_alloc": Model("-", "task", Role.FORK),
    "pthread_join|pthread_(try|timed|clock)join_np|thrd_join": Model("-s", "join", Role.JOIN),
    f"{_STD}6thread4joinEv": Model("s", "std_join", Role.JOIN),
    "pthread_exit": Model("-", "thread_exit", Role.END),
    "thrd_exit|pthread_cancel|__kmpc_omp_taskwait": Model("-", "", Role.END),
    "pthread_(mutex|spin)_lock|pthread_rwlock_(rd|wr)lock|mtx_lock|omp_set(_nest)?_lock"
    rf"|_ZL\d+__gthread_(recursive_)?mutex_lock.*|{_STD}\d+(recursive_)?mutex4lockEv": Model(
        "s", "first_lock", Role.LOCK
    ),
    "pthread_(mutex|spin|rwlock)_unlock|mtx_unlock|omp_unset(_nest)?_lock"
    rf"|_ZL\d+__gthread_(recursive_)?mutex_unlock.*|{_STD}\d+(recursive_)?mutex6unlockEv": Model(
        "s", "first_lock", Role.UNLOCK
    ),
    "__kmpc_critical(_with_hint)?": Model("--s", "third_lock", Role.LOCK),
    "__kmpc_end_critical": Model("--s", "third_lock", Role.UNLOCK),
    f"(pthread_(mutex|spin|rwlock)|mtx)_{_TIMED}(rd|wr)?lock|omp_test(_nest)?_lock": Model(
        "s", "", Role.TRY_LOCK
    ),
    "pthread_once|call_once": Model("s-", "once", Role.OTHER),
    "pthread_key_create|tss_create": Model("s-", "key_create", Role.OTHER),
    "pthread_setspecific|tss_set": Model("-", "key_set", Role.OTHER),
    "pthread_getspecific|tss_get": Model("-", "key_get", Role.OTHER),
    "__kmpc_reduce(_nowait)?": Model("-", "reduce", Role.OTHER),
    "pthread_(mutex|cond|rwlock|spin|barrier)(attr)?_.*|pthread_attr_(?!.etstack(addr)?$).*"
    "|pthread_(self|equal|detach|sigmask|kill|yield|key_delete|testcancel|setcancel.*)"
    "|pthread_[gs]et(name_np|affinity_np|schedparam)|sched_yield|mtx_.*|cnd_.*"
    "|sem_(init|destroy|post|getvalue|(try|timed|clock)?wait)|thrd_(current|detach|yield|sleep)"
    f"|{_STD}6thread(6detachEv|20hardware_concurrencyEv|6_StateD[12]Ev)"
    f"|{_STD}18condition_variable.*|_ZNSt28__atomic_futex_unsigned_base.*|__cxa_guard_.*"
    "|omp_(get|set|in|init|destroy)_.*|__kmpc_(global_thread_num|push_.*|barrier|flush"
    "|for_static_.*|dispatch_.*|omp_task(_begin_if0|_complete_if0)?"
    "|(end_)?(single|master|masked|ordered|taskgroup|serialized_parallel)|end_reduce.*)": Model(
        "s", "", Role.OTHER
    ),
}
_MEMORY = {
    "malloc|calloc|valloc|aligned_alloc|memalign|_Zn[wa]m.*": Model("-", "allocate"),
    "strn?dup": Model("r", "allocate"),
    "posix_memalign": Model("w-", "allocate_into"),
    "realloc|reallocarray": Model("f-", "reallocate"),
    "free|_Zd[la]Pv.*": Model("f-"),
    r"(__)?mem(cpy|move|pcpy)(_chk)?|llvm\.mem(cpy|move)\..*": Model("wr-", "copy"),
    r"(__)?memset(_chk)?|llvm\.memset\..*|(explicit_)?bzero": Model("w-", "into_first"),
    "(__)?(st[rp]n?cpy|strn?cat)(_chk)?": Model("wr-", "into_first"),
    "mem(r?chr|mem)|str(r?chr|chrnul|str|casestr|pbrk)": Model("r", "into_first"),
    "memcmp|bcmp|strn?(case)?cmp|strn?len|strc?spn": Model("r"),
}
_OTHERS = {
    r"llvm\.va_start.*": Model("-", "start_arguments"),
    r"llvm\.va_copy.*": Model("-", "copy_arguments"),
    r"llvm\.load\.relative.*": Model("-", "load_relative"),
    r"llvm\.(threadlocal\.address|(launder|strip)\.invariant).*": Model("-", "identity"),
    r"llvm\.(masked|vp)\..*|llvm\.x86\..*(load|store|gather|scatter|mov|ldu).*": Model(
        "w", "escape_all"
    ),
    r"llvm\.(dbg|lifetime|invariant|assume|experimental\.noalias|prefetch|stack|va_end).*": Model(
        "-"
    ),
    r"llvm\..*": Model("-", "combine"),
    # The program never looks behind an exception_ptr: a rethrown object comes from outside.
    "_ZNSt15__exception_ptr13exception_ptr.*|_ZSt17(current|rethrow)_exception.*"
    "|_ZNSt13__future_base12_Result_base[CD][12]Ev": Model("w"),
    "__cxa_(pure|deleted)_virtual|__[atm]san_.*|__sanitizer_annotate_.*|Annotate[A-Z].*": Model(
        "-"
    ),
    "__once_proxy": Model("-", "once_proxy"),
    "__cxa_(thread_)?atexit|atexit": Model("-", "at_exit"),
    "(__isoc23_)?strto(u?ll?|d|f|ld|[iu]max)": Model("rw-", "end_pointer"),
    "(__)?(p?read(64)?|recv)(_chk)?": Model("-w-", "receive_second"),
    "fread(_unlocked)?": Model("w-", "receive_first"),
    "p?write(64)?|send": Model("-r-", "send_second"),
    "fwrite(_unlocked)?": Model("r-", "send_first"),
    "fgets": Model("w-", "into_first"),
    "f(d)?open(64)?|tmpfile(64)?|strerror|__errno_location": Model("r", "allocate"),
    "__ctype_(b|tolower|toupper)_loc": Model("-", "allocate"),
    "(__)?(f|d)printf(_chk)?": Model("-r"),
    "(__)?sn?printf(_chk)?": Model("wr"),
    "(__isoc(99|23)_)?[sf]scanf": Model("rw"),
    "fputs": Model("r-"),
    "(__)?printf(_chk)?|puts|perror|ato(i|l|ll|f)|__assert_fail|open(64)?|creat|access|unlink"
    "|remove|rename|mkdir|rmdir|_ZSt\\d+__throw_.*": Model("r"),
    "f?putc|f?getc|ungetc|fflush|fclose|feof|ferror|fileno|fseeko?(64)?|ftello?(64)?|rewind": Model(
        "-"
    ),
    "time|clock_gettime|gettimeofday|(clock_)?nanosleep|[fl]?stat(64)?|getrusage|pipe2?|poll"
    "|rand_r|frexpf?|modff?|sig(emptyset|fillset|addset|delset|procmask)|sched_[gs]etaffinity"
    "|mkstemp(64)?|getrandom|_?setjmp|__sigsetjmp|_?(sig)?longjmp": Model("w"),
}
_ROWS = [(re.compile(names), model) for names, model in (_THREADING | _MEMORY | _OTHERS).items()]
_MEMORY_NAMES = re.compile("|".join(_MEMORY))
_CXX_RUNTIME = re.compile(r"_Z(T[hv]\w+?_)?N?K?S[tadios].*|__cxa_.*|__dynamic_cast")
# These parts of the C library start threads, or bring in code that might.
_NOT_PLAIN = re.compile(r"clone|syscall|dl.*|timer_create|mq_notify|aio_.*|lio_.*|getaddrinfo_a")


def symbol(name: str) -> str:
    """A function's name without the number that linking adds to static functions of one name."""
    return re.sub(r"(\.\d+)+$", "", name)


@cache
def model_of(name: str) -> Model | None:
    """What the library function of this name does, if we know."""
    name = symbol(name)
    return next((model for names, model in _ROWS if names.fullmatch(name)), None)


def is_memory_function(name: str) -> bool:
    """Whether a call of it is a memory operation in the paper's sense."""
    return _MEMORY_NAMES.fullmatch(name) is not None


@cache
def is_standard(name: str) -> bool:
    """Whether it is a standard function that neither starts threads nor hides pointers in
    integers. It may still keep any pointer that it is given."""
    if _NOT_PLAIN.fullmatch(name):
        return False
    # Looking up a symbol in libm also searches the C library, on which it depends.
    return bool(_CXX_RUNTIME.fullmatch(name)) or (
        name.isascii() and hasattr(ctypes.CDLL("libm.so.6"), name)
    )
