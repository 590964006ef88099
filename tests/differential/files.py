"""Scripts of calls on files, some of which are older than the run."""

import fcntl
import os

NEEDS_NETWORK = False
NAMES = ["data", "data", "link", "folder", "empty", "new", "new", "other", "inner"]
# Only a link to "." lets ".." leave the working folder, and then by one level, into `outer`.
PATHS = [
    *NAMES * 3,
    *(f"{folder}/{name}" for folder in ("folder", "empty", "new") for name in ("inner", "new")),
    *("folder/inner", "data/x", "folder/../data", "data/../data", "./data"),
    *("folder/", "data/", "new/", "link/", "empty/.", "folder/..", "."),
]
TARGETS = [path for path in PATHS if ".." not in path]
READ, WRITE, BOTH, CREATE = os.O_RDONLY, os.O_WRONLY, os.O_RDWR, os.O_CREAT
WAYS = [
    *[READ] * 4,
    *(WRITE, BOTH, WRITE | os.O_APPEND, BOTH | os.O_TRUNC, READ | os.O_DIRECTORY),
    *(BOTH | CREATE, WRITE | CREATE | os.O_TRUNC, BOTH | CREATE | os.O_EXCL, READ | CREATE),
    *(READ | os.O_NOFOLLOW, WRITE | CREATE | os.O_NOFOLLOW),
]
LOCKS = [fcntl.LOCK_SH, fcntl.LOCK_EX, fcntl.LOCK_EX, fcntl.LOCK_UN]
RANGE_LOCKS = [fcntl.F_RDLCK, fcntl.F_WRLCK, fcntl.F_UNLCK]
MODES = [0o700, 0o755, 0o777]


def furnish(folder):
    """Makes the files that are older than the run."""
    (folder / "folder").mkdir(parents=True)
    (folder / "empty").mkdir()
    (folder / "link").symlink_to("data")
    for name in ("data", "folder/inner"):
        (folder / name).write_text(f"This is {name}.")
        os.utime(folder / name, (1000, 1000))
    return folder


def generate(random):
    """A few files are opened first, so that later changes meet their readers."""
    for _ in range(random.randrange(1, 4)):
        yield f"0 open {random.choice(['data', 'data', 'link', 'folder', 'folder/inner'])} {READ}"
    for _ in range(random.randrange(10, 40)):
        yield _call(random)
    yield from ("0 list 0 .", "0 stat data 0", "0 read 3 20", "0 fstat 3")


def _call(random):
    pick = random.choice
    path, other, fd, size = pick(PATHS), pick(PATHS), random.randrange(3, 7), random.randrange(12)
    calls = [
        *[f"open {path} {pick(WAYS)}"] * 4,
        *(f"openat {fd} {path} {pick(WAYS)}", f"close {fd}", f"dup {fd}"),
        *(f"read {fd} {size}", f"write {fd} {size}", f"lseek {fd} {size - 2} {pick([0, 1, 2])}"),
        *(f"truncate {path} {size}", f"ftruncate {fd} {size}"),
        *(f"mkdir {path}", f"rmdir {path}", f"unlink {path}", f"unlinkat {fd} {path}"),
        *[f"rename {path} {other} {pick([0, 0, 0, 1, 2])}"] * 2,
        *(f"link {path} {other}", f"symlink {pick(TARGETS)} {path}", f"readlink {path}"),
        *(f"stat {path} {pick([0, 1])}", f"fstat {fd}", f"access {path} {pick([0, 2, 1])}"),
        *(f"chmod {path} {pick(MODES)}", f"fchmod {fd} {pick(MODES)}"),
        *(f"utimes {path} {size}", f"futimens {fd} {size}", f"mark {fd}", f"is_marked {path}"),
        *(f"list {pick([0, fd])} {path}", f"realpath {path}", "getcwd"),
        pick([f"chdir {pick(TARGETS)}", "getcwd"]),
        *[f"flock {fd} {pick(LOCKS) | fcntl.LOCK_NB}"] * 2,
        f"lock_range {fd} {pick(RANGE_LOCKS)} {size % 3}",
    ]
    return f"1 flock {fd} {fcntl.LOCK_EX}" if random.random() < 0.01 else f"0 {pick(calls)}"
