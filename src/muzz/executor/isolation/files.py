"""Builds a copy of the whole file system, in which changes go to memory and can be dropped.

Each part is an overlayfs mount on top of the real folder. That also cuts off the sockets, named
pipes and devices there, as the overlay gives them inodes of its own.
"""

import errno
import os
import stat

from muzz.executor.isolation import kernel

_DEVICES = {f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom", "tty")}
# The parts of /proc through which root can change the machine.
_SETTINGS = ("sys", "sysrq-trigger", "irq", "bus", "fs", "acpi", "scsi", "driver", "asound")
_SAFE = kernel.NO_SETUID | kernel.NO_DEVICES
# Twice what docs/limits.md lets one run write and make.
_ROOM = "size=512m,nr_inodes=20k"
# A larger file beside a mount point is shown read-only, since copying it would delay every start.
_LARGEST_COPY = 1 << 20


def _state(file: int | str) -> tuple[int, ...]:
    """All that shows a change to a file, or to a folder's entries. Times alone are too coarse."""
    status = os.stat(file)
    return status.st_mode, status.st_nlink, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _is_below(path: str, folder: str) -> bool:
    return path != folder and path.startswith(folder.rstrip("/") + "/")


def _copy_status(source: str, copy: str) -> None:
    status = os.stat(source)
    try:  # noqa: SIM105
        os.chown(copy, status.st_uid, status.st_gid)
    except OSError:
        pass  # A user namespace knows only our own ids.
    os.chmod(copy, status.st_mode)
    os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))


def _mount_points() -> set[str]:
    with open("/proc/self/mountinfo", "rb") as table:
        escaped = [line.split(b" ")[4] for line in table]
    return {os.fsdecode(path.decode("unicode_escape").encode("latin-1")) for path in escaped}


class _Part:
    """A piece of the copy that can be renewed by itself."""

    def __init__(self, tree: "FileTree", path: str) -> None:
        self.tree, self.path, self.copy = tree, path, tree.root + path
        self._watched: list[tuple[int, tuple[int, ...]]] = []

    def has_changed(self) -> bool:
        return any(_state(handle) != state for handle, state in self._watched)

    def renew(self) -> None:
        raise NotImplementedError

    def watch(self, paths: list[str]) -> None:
        for handle, _ in self._watched:
            os.close(handle)
        handles = [os.open(path, os.O_PATH) for path in paths]
        self._watched = [(handle, _state(handle)) for handle in handles]


class _Overlay(_Part):
    """A folder that is seen through overlayfs, with a tmpfs for its changes."""

    def __init__(self, tree: "FileTree", path: str) -> None:
        super().__init__(tree, path)
        self._is_first = True
        self._mount()

    def renew(self) -> None:
        # The first mount stays beneath the later ones. The program and its libraries were loaded
        # through it, and would lose their paths with it.
        if not self._is_first:
            kernel.unmount(self.copy)
            kernel.unmount(self.copy)
        self._is_first = False
        self.tree.forget_below(self.path)
        self._mount()

    def _mount(self) -> None:
        tree = self.tree
        lower = os.open(self.path, os.O_PATH)
        kernel.mount("tmpfs", self.copy, "tmpfs", _SAFE, _ROOM)
        try:
            os.chdir(self.copy)
            os.mkdir("work")
            folders = [self.path, *(each for each in tree.prepared if _is_below(each, self.path))]
            uppers = ["upper" + folder.removeprefix(self.path) for folder in folders]
            for upper in uppers:
                os.mkdir(upper)
            for folder, upper in zip(folders, uppers, strict=True):
                _copy_status(folder, upper)
            rights = "redirect_dir=on" if tree.privileged else "userxattr"
            options = f"lowerdir=/proc/self/fd/{lower},upperdir=upper,workdir=work,{rights}"
            kernel.mount("overlay", self.copy, "overlay", _SAFE, options)
            self.watch(uppers)  # Relative paths still lead to the tmpfs, which is now covered.
        except OSError:
            kernel.unmount(self.copy)
            raise
        finally:
            os.close(lower)
        inner = {point for point in (*tree.points, tree.root) if _is_below(point, self.path)}
        for point in sorted(inner):
            if not any(_is_below(point, other) for other in inner):
                tree.cover(point)


class _Skeleton(_Part):
    """A folder that is rebuilt entry by entry, because it cannot be overlaid.

    An ordinary user may not overlay a folder that has mounts below it, as that would uncover what
    they hide. The root and /dev are always made this way.
    """

    def __init__(self, tree: "FileTree", path: str) -> None:
        super().__init__(tree, path)
        self._mounted: set[str] = set()
        self._copied: list[str] = []
        for entry in os.scandir(path):
            copy = tree.root + entry.path
            if entry.path == "/dev/ptmx" or entry.is_symlink() or self._is_copied(entry):
                self._copied.append(entry.path)
            elif entry.is_dir():
                os.mkdir(copy)
                self._mounted.add(entry.name)
                if path != "/dev" or entry.name in ("shm", "pts", "mqueue"):
                    tree.cover(entry.path)
            elif entry.is_file() or entry.path in _DEVICES:
                os.mknod(copy)
                self._mounted.add(entry.name)
                tree.cover(entry.path)
        self.renew()

    def renew(self) -> None:
        for name in set(os.listdir(self.copy)) - self._mounted:
            _remove(os.path.join(self.copy, name))
        files = []
        for path in self._copied:
            copy = self.tree.root + path
            if path == "/dev/ptmx":
                os.symlink("pts/ptmx", copy)
            elif os.path.islink(path):
                os.symlink(os.readlink(path), copy)
            elif os.path.exists(path):
                with open(path, "rb") as source, open(copy, "wb") as target:
                    target.write(source.read())
                _copy_status(path, copy)
                files.append(copy)
        _copy_status(self.path, self.copy)
        self.watch([self.copy, *files])

    @staticmethod
    def _is_copied(entry: os.DirEntry[str]) -> bool:
        writable = entry.is_file() and os.access(entry.path, os.R_OK | os.W_OK)
        return writable and entry.stat().st_size <= _LARGEST_COPY


def _remove(path: str) -> None:
    if stat.S_ISDIR(os.lstat(path).st_mode):
        import shutil  # It takes longer to import than the whole tree takes to build.

        shutil.rmtree(path)
    else:
        os.unlink(path)


class FileTree:
    """The copy. It is mounted over the scratch folder, which appears inside it as it really is."""

    def __init__(self, scratch: str, folder: str, named: list[str], *, privileged: bool) -> None:
        """`folder` is the working folder, and `named` are other paths that may be written to."""
        self.root, self.privileged = scratch, privileged
        self.points = _mount_points()
        self.prepared = [] if privileged else _folders_above([folder, *named])
        """An ordinary user's overlay cannot copy other users' folders, so we make these for it."""
        self._folder = folder
        self._parts: dict[str, _Part] = {}
        self._scratch = os.open(scratch, os.O_PATH)
        kernel.mount("tmpfs", scratch, "tmpfs", _SAFE, _ROOM)
        self.cover("/")

    def renew(self) -> bool:
        """Drops every change. Returns whether there was one."""
        changed = sorted(path for path, part in self._parts.items() if part.has_changed())
        for path in changed:
            # Renewing a part has renewed those below it too.
            if self._parts[path].has_changed():
                self._parts[path].renew()
        return bool(changed)

    def forget_below(self, folder: str) -> None:
        """Drops the parts that are mounted below one that is being renewed."""
        for path in [path for path in self._parts if _is_below(path, folder)]:
            self._parts.pop(path).watch([])

    def cover(self, path: str) -> None:
        """Mounts the copy of `path`. A folder that cannot be read or overlaid is left empty."""
        try:
            self._cover(path, self.root + path)
        except OSError as error:
            needed = path in ("/proc", self.root, self._folder) or _is_below(self._folder, path)
            if needed or error.errno in (errno.ENOSYS, errno.ENOSPC, errno.EMFILE):
                raise

    def _cover(self, path: str, copy: str) -> None:
        if path == self.root:
            kernel.mount(f"/proc/self/fd/{self._scratch}", copy, None, kernel.BIND)
        elif path == "/proc":
            kernel.mount("proc", copy, "proc", _SAFE | kernel.NO_EXECUTING)
            for setting in filter(os.path.exists, (f"{copy}/{name}" for name in _SETTINGS)):
                kernel.bind_read_only(setting, setting)
        elif path == "/dev/pts":
            kernel.mount("devpts", copy, "devpts", 0, "newinstance,ptmxmode=666")
        elif path == "/dev/mqueue":
            kernel.mount("mqueue", copy, "mqueue", _SAFE)
        elif path == "/sys" or path in _DEVICES or os.path.isfile(path):
            kernel.bind_read_only(path, copy)
        elif not os.path.isdir(path):
            return
        elif path in ("/", "/dev") or (
            not self.privileged and any(_is_below(point, path) for point in self.points)
        ):
            self._parts[path] = _Skeleton(self, path)
        else:
            self._parts[path] = _Overlay(self, path)


def _folders_above(paths: list[str]) -> list[str]:
    """The folders among these paths and on the way to them, each after its parent."""
    found = set()
    for path in paths:
        parts = path.split("/")
        found |= {"/".join(parts[:length]) for length in range(2, len(parts) + 1)}
    return sorted(filter(os.path.isdir, found))
