"""A finding on disk: one folder, which can be committed and replayed on another machine.

`finding.json` is the whole finding, so replacing that one file is atomic and a checkout that
converts line ends cannot harm it. `input` is a copy of the input, for other tools.
"""

import hashlib
import os
import re
from pathlib import Path

import msgspec

from muzz.build.variants import VARIANTS
from muzz.cache import cache_directory
from muzz.errors import MuzzError
from muzz.executor.target import MAX_INPUT_BYTES, Target
from muzz.findings.model import Finding, Unconfirmed
from muzz.schedule import record

FORMAT = 1
DESCRIPTION = "finding.json"
INPUT = "input"
# This has room for the largest input in base64 and for the longest schedule that a run can record.
MAX_DESCRIPTION_BYTES = 512 << 20
_FIRST_FIELDS = 6
"""How many fields `Target` had in the first release. Later ones are empty by default."""
_ID = re.compile(r"[a-z][a-z-]*-[0-9a-f]+")


class _Versioned(msgspec.Struct):
    format: int


class _Stored(_Versioned, omit_defaults=True):
    finding: Finding
    unconfirmed: str | None = None


def save(item: Finding | Unconfirmed, parent: Path) -> Path:
    """Writes or replaces the folder `parent/<id>`, and returns it."""
    folder = parent / finding_of(item).id
    save_in(item, folder)
    return folder


def save_in(item: Finding | Unconfirmed, folder: Path) -> None:
    """Writes a finding into `folder`. A reader, or a power cut, sees all of it or none."""
    finding = finding_of(item)
    stored = _Stored(FORMAT, finding, item.reason if isinstance(item, Unconfirmed) else None)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _replace(folder / INPUT, finding.input)
        _replace(folder / DESCRIPTION, msgspec.json.format(msgspec.json.encode(stored)) + b"\n")
        _sync(folder)
        _sync(folder.parent)
        receipt = _receipt(finding)
        receipt.parent.mkdir(parents=True, exist_ok=True)
        receipt.touch()
    except OSError as error:
        raise MuzzError(
            f"Cannot write {error.filename or folder}: {error.strerror}. "
            "Make room, or allow writing there."
        ) from error


def load(path: Path) -> Finding | Unconfirmed:
    """Reads a finding, given its folder or its `finding.json`."""
    file = folder_of(path) / DESCRIPTION
    try:
        if file.stat().st_size > MAX_DESCRIPTION_BYTES or not file.is_file():
            raise _damaged(file, f"it is no file of at most {MAX_DESCRIPTION_BYTES >> 20} MB")
        text = file.read_text("utf-8-sig")
        _check_format(file, msgspec.json.decode(text, type=_Versioned).format, FORMAT)
        stored = msgspec.json.decode(text, type=_Stored)
    except (FileNotFoundError, NotADirectoryError) as error:
        raise MuzzError(
            f"{path} is no finding: there is no {file}. Name one of the folders in a campaign's "
            "`findings` folder; `muzz report` lists them."
        ) from error
    except OSError as error:
        raise MuzzError(f"Cannot read {file}: {error.strerror}. Check its permissions.") from error
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise _damaged(file, str(error)) from error
    finding = stored.finding
    if finding.schedule:
        _check_format(file, finding.schedule.format, record.FORMAT)
    if field := _invalid_field(finding):
        raise _damaged(file, f"{field} is not valid")
    return finding if stored.unconfirmed is None else Unconfirmed(finding, stored.unconfirmed)


def was_made_here(finding: Finding) -> bool:
    """Whether this user's muzz saved a finding with this very program, arguments and input."""
    return _receipt(finding).exists()


def folders(parent: Path) -> list[Path]:
    """The complete findings in `parent`, by name."""
    return sorted(file.parent for file in parent.glob(f"*/{DESCRIPTION}"))


def folder_of(path: Path) -> Path:
    """The finding's folder, where a user named either that or its `finding.json`."""
    return path.parent if path.name == DESCRIPTION else path


def finding_of(item: Finding | Unconfirmed) -> Finding:
    """The description of a failure, confirmed or not."""
    return item.finding if isinstance(item, Unconfirmed) else item


def _receipt(finding: Finding) -> Path:
    origin = msgspec.to_builtins(finding.origin)
    # A field that is added to `Target` must not void the receipts of the findings that lack it.
    fields = enumerate(origin["target"].items())
    usual = msgspec.to_builtins(Target())
    origin["target"] = {k: v for n, (k, v) in fields if n < _FIRST_FIELDS or v != usual[k]}
    digest = hashlib.sha256(msgspec.json.encode((origin, finding.input)))
    return cache_directory() / "findings" / digest.hexdigest()


def _invalid_field(finding: Finding) -> str:
    """Names the first field whose value could not be passed to a run, or returns ""."""
    target, schedule = finding.origin.target, finding.schedule or record.Schedule()
    valid = {
        "its id": _ID.fullmatch(finding.id),
        "its variant": finding.origin.variant in VARIANTS,
        "the size of its input": len(finding.input) <= MAX_INPUT_BYTES,
        "its input's extension": not re.search(r"[/\0]|.{200}", target.extension),
        "an argument": "\0"
        not in "".join((*target.arguments, *(target.test.case if target.test else ()))),
        "a limit": all(0 <= limit < 2**44 for limit in (target.timeout_ms, target.memory_mb)),
        "a stall": all(0 <= stall < 2**63 for stall in (target.stall_ns, schedule.stall_limit_ns)),
        "its entropy": 0 <= schedule.entropy < 2**32,
    }
    return next((what for what, holds in valid.items() if not holds), "")


def _check_format(file: Path, found: int, known: int) -> None:
    if not 1 <= found <= known:
        raise MuzzError(
            f"{file} has format {found}, and this muzz reads up to format {known}. "
            "Use the release of muzz that wrote it."
        )


def _damaged(file: Path, why: str) -> MuzzError:
    return MuzzError(f"{file} is damaged: {why}. Restore it, or run `muzz fuzz` to find it again.")


def _replace(file: Path, content: bytes) -> None:
    draft = file.with_name(f".{file.name}.{os.urandom(6).hex()}")
    try:
        with draft.open("xb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
