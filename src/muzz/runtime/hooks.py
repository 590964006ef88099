"""Python's view of `hooks.h`: the constants that instrumented code passes to the runtime."""

from muzz.runtime.headers import read_header

_header = read_header("hooks.h")

AccessField = _header.constants("access_fields", "ACCESS_")
AtomicFlag = _header.constants("atomic_flags", "ATOMIC_")
ContextClass = _header.constants("context_class", "CONTEXT_")
Family = _header.constants("family", "FAMILY_")
LibcLock = _header.constants("libc_lock", "LIBC_LOCK_")
States = _header.constants("states", "STATES_")
