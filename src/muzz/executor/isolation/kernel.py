"""The Linux calls for namespaces and mounts that Python's own library lacks."""

import ctypes
import errno
import os
import struct

NEW_MOUNTS, NEW_IPC, NEW_USER = 0x20000, 0x8000000, 0x10000000
NEW_PIDS, NEW_NETWORK, NEW_HOST_NAME = 0x20000000, 0x40000000, 0x4000000
NO_SETUID, NO_DEVICES, NO_EXECUTING = 2, 4, 8
BIND, RECURSIVE, PRIVATE = 0x1000, 0x4000, 0x40000

_DETACH = 2
_MOUNT_SETATTR, _AT_FDCWD, _AT_RECURSIVE, _READ_ONLY = 442, -100, 0x8000, 1
_SET_PDEATHSIG, _SET_SECCOMP, _CAPBSET_DROP, _SET_NO_NEW_PRIVS = 1, 22, 24, 38
_IPC_RMID = 0
_AF_UNIX, _AF_INET, _AF_INET6, _AF_NETLINK, _SOCK_DGRAM = 1, 2, 10, 16, 2
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_SOCKET_CALL = {"x86_64": 41, "aarch64": 198}

_libc = ctypes.CDLL(None, use_errno=True)


def _call(name: str, subject: str, *arguments: str | bytes | int | None) -> int:
    """Calls a function of libc. The error that it raises names `subject`."""
    words = [
        ctypes.c_long(word) if isinstance(word, int) else word and os.fsencode(word)
        for word in arguments
    ]
    result: int = getattr(_libc, name)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), subject)
    return result


def unshare(namespaces: int) -> None:
    """Enters new namespaces. Only later children get the new process ids."""
    _call("unshare", "making namespaces", namespaces)


def mount(source: str | None, target: str, kind: str | None, flags: int, options: str = "") -> None:
    """As mount(2)."""
    _call(
        "mount",
        f"mounting {kind or source or target}",
        source,
        target,
        kind,
        flags,
        options or None,
    )


def unmount(target: str) -> None:
    """Removes the topmost mount, even if something still has its files open."""
    _call("umount2", "unmounting", target, _DETACH)


def bind_read_only(source: str, target: str) -> None:
    """Shows `source`, and all that is mounted below it, at `target`."""
    mount(source, target, None, BIND | RECURSIVE)
    change = struct.pack("4Q", _READ_ONLY, 0, 0, 0)
    arguments = (_AT_FDCWD, target, _AT_RECURSIVE, change, len(change))
    _call("syscall", "mount_setattr, which came with Linux 5.12", _MOUNT_SETATTR, *arguments)


def start_loopback() -> None:
    """Brings up the only interface that a new network has."""
    handle = _call("socket", "making a socket", _AF_INET, _SOCK_DGRAM, 0)
    request = struct.pack("16sH22x", b"lo", _IFF_UP)
    _call("ioctl", "starting the loopback interface", handle, _SIOCSIFFLAGS, request)
    os.close(handle)


def remove_ipc_object(kind: str, number: int) -> None:
    """Removes a System V object. `kind` is "shm", "sem" or "msg"."""
    arguments = (0, _IPC_RMID) if kind == "sem" else (_IPC_RMID, None)
    _call(f"{kind}ctl", "removing a System V object", number, *arguments)


def die_with_parent() -> None:
    """Has the kernel kill this process when its parent ends."""
    _call("prctl", "prctl", _SET_PDEATHSIG, 9, 0, 0, 0)


def keep_only_capabilities(kept: frozenset[int]) -> None:
    """Bounds the rights that a program which we start can have, even as root."""
    with open("/proc/sys/kernel/cap_last_cap") as last:
        for capability in set(range(int(last.read()) + 1)) - kept:
            _call("prctl", "dropping rights", _CAPBSET_DROP, capability, 0, 0, 0)
    _call("prctl", "dropping rights", _SET_NO_NEW_PRIVS, 1, 0, 0, 0)


def allow_only_private_sockets() -> None:
    """Some kinds of socket, such as vsock and Bluetooth, reach out of a network namespace."""
    load, jump_if_equal, give = 0x20, 0x15, 0x06
    call_number, first_argument = 0, 16
    allow, fail = 0x7FFF0000, 0x50000 | errno.EAFNOSUPPORT
    families = (_AF_UNIX, _AF_INET, _AF_INET6, _AF_NETLINK)
    steps = [
        (load, 0, 0, call_number),
        (jump_if_equal, 0, len(families) + 2, _SOCKET_CALL[os.uname().machine]),
        (load, 0, 0, first_argument),
        *((jump_if_equal, len(families) - i, 0, family) for i, family in enumerate(families)),
        (give, 0, 0, fail),
        (give, 0, 0, allow),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    _call("prctl", "installing a seccomp filter", _SET_SECCOMP, 2, program, 0, 0)
