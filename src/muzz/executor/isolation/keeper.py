"""The process that sets the namespaces up, starts the program in them, and renews them.

It is the first process there, so everything else there ends when it does. It runs in an
interpreter of its own, and imports little, since the program waits for it.
"""

import os
import resource
import signal
import sys

from muzz.executor.isolation import kernel
from muzz.executor.isolation.files import FileTree

REFUSED = 125
"""The exit status if the kernel would not isolate the program. The cause is on standard error."""

_NAMESPACES = (
    kernel.NEW_MOUNTS | kernel.NEW_NETWORK | kernel.NEW_PIDS | kernel.NEW_IPC | kernel.NEW_HOST_NAME
)
# Root keeps what concerns only the files, processes and ports that it can see: CHOWN, DAC_OVERRIDE,
# FOWNER, FSETID, KILL, SETGID, SETUID, NET_BIND_SERVICE and IPC_LOCK. It also keeps SYS_NICE, with
# which the paper's modes vary their threads' priorities.
_CAPABILITIES = frozenset({0, 1, 3, 4, 5, 6, 7, 10, 14, 23})


def main() -> None:
    """Takes the scratch folder, a descriptor number or -1, the executable, and its `argv`."""
    scratch, channel, executable, *arguments = sys.argv[1:]
    signal.signal(signal.SIGINT, lambda *_: None)
    try:
        folder = os.getcwd()
        likely = ["/tmp", "/var/tmp", os.environ.get("HOME", "/"), *arguments[1:]]
        named = [os.path.realpath(word.rpartition("=")[2]) for word in likely]
        privileged = _enter_namespaces()
        if keeper := os.fork():
            _pass_on_status(keeper)
        kernel.die_with_parent()
        file_limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (file_limits[1], file_limits[1]))
        tree = FileTree(os.path.realpath(scratch), folder, named, privileged=privileged)
        _start_network()
        requests, asking = os.pipe()
        hearing, answers = os.pipe()
        program = os.fork()
        if not program:
            resource.setrlimit(resource.RLIMIT_NOFILE, file_limits)
            _confine(tree.root, folder)
            if int(channel) >= 0:
                os.dup2(asking, int(channel))
                os.dup2(hearing, int(channel) + 1)
            _become(executable, arguments)
    except OSError as error:
        print(f"{error.filename}: {error.strerror}", file=sys.stderr, flush=True)
        os._exit(REFUSED)
    _serve(program, tree, requests, answers)


def _enter_namespaces() -> bool:
    """Returns whether we could do so with our own rights, and so still see every user's ids."""
    user, group = os.geteuid(), os.getegid()
    try:
        kernel.unshare(_NAMESPACES)
        privileged = True
    except PermissionError:
        kernel.unshare(_NAMESPACES | kernel.NEW_USER)
        privileged = False
        _write("/proc/self/setgroups", "deny")
        _write("/proc/self/uid_map", f"{user} {user} 1")
        _write("/proc/self/gid_map", f"{group} {group} 1")
    kernel.mount(None, "/", None, kernel.RECURSIVE | kernel.PRIVATE)
    return privileged


def _write(path: str, text: str) -> None:
    try:
        with open(path, "w") as file:
            file.write(text)
    except OSError as error:
        raise OSError(error.errno, error.strerror, f"writing {path}") from None


def _start_network() -> None:
    kernel.start_loopback()
    # Otherwise a port that one run has used is barred to the next for a minute. This setting is
    # the new network's own. A container may show it read-only.
    try:  # noqa: SIM105
        _write("/proc/sys/net/ipv4/tcp_max_tw_buckets", "0")
    except OSError:
        pass


def _confine(root: str, folder: str) -> None:
    os.chroot(root)
    os.chdir(folder)
    # Through a descriptor from outside, root could change the real /dev/null's owner or mode.
    for number in range(3):
        if os.path.samestat(os.fstat(number), os.stat(os.devnull)):
            os.dup2(os.open(os.devnull, os.O_RDWR), number)
    kernel.keep_only_capabilities(_CAPABILITIES)
    kernel.allow_only_private_sockets()
    # A signal to the process group must not reach the part of us that is outside.
    os.setpgid(0, 0)
    if _take_terminal():
        signal.signal(signal.SIGTSTP, signal.SIG_IGN)  # The shell could not tell that it stopped.


def _take_terminal() -> bool:
    """Makes our process group the terminal's foreground, for the sake of a debugger."""
    before = signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    try:
        os.tcsetpgrp(0, os.getpgrp())
    except OSError:
        return False
    finally:
        signal.signal(signal.SIGTTOU, before)
    return True


def _become(executable: str, arguments: list[str]) -> None:
    # Python has changed both the environment and the handling of these signals.
    with open("/proc/self/environ", "rb") as file:
        pairs = [entry.partition(b"=") for entry in file.read().split(b"\0")]
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execve(executable, arguments, {name: value for name, _, value in pairs if name})


def _leave_as(status: int) -> None:
    code = os.waitstatus_to_exitcode(status)
    os._exit(code if code >= 0 else 128 - code)


def _pass_on_status(keeper: int) -> None:
    status = os.waitpid(keeper, 0)[1]
    _take_terminal()
    _leave_as(status)


def _serve(program: int, tree: FileTree, requests: int, answers: int) -> None:
    """Answers each byte by undoing what the runs have changed, and saying if there was anything."""

    def reap(*_: object) -> None:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == program:
                _leave_as(ended[1])

    signal.signal(signal.SIGCHLD, reap)
    # With a descriptor to wake us, a child's end cannot slip in just before we block.
    wakeup = os.open(f"/proc/self/fd/{requests}", os.O_WRONLY | os.O_NONBLOCK)
    signal.set_wakeup_fd(wakeup)
    reap()
    kinds = filter(lambda kind: os.path.exists(f"/proc/sysvipc/{kind}"), ("shm", "sem", "msg"))
    tables = {kind: os.open(f"/proc/sysvipc/{kind}", os.O_RDONLY) for kind in kinds}
    while True:
        if os.read(requests, 1) == b"\0":
            changed = tree.renew() | _remove_ipc_objects(tables)
            os.write(answers, bytes([changed]))


def _remove_ipc_objects(tables: dict[str, int]) -> bool:
    removed = False
    for kind, table in tables.items():
        # The last line may be cut short, but a later pass reads it again.
        while rows := os.pread(table, 4096, 0).split(b"\n")[1:-1]:
            for row in rows:
                kernel.remove_ipc_object(kind, int(row.split()[1]))
            removed = True
    return removed
