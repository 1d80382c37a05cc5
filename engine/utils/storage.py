"""Files that are written whole or not at all, versioned JSON documents, and content hashes."""

import errno
import hashlib
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import filelock
import msgspec

from .errors import InputError, RunError, flag
from .progress import log
from .threads import stop_if_abandoned

FORMAT = 1
_RESTORE = "Restore the file, or make it again."
_SETTLED_SECONDS = 3  # some file systems keep times to two seconds
_hashes: dict[tuple[object, ...], str] = {}  # by file and not by path, since a folder is renamed when it is whole


class Document(msgspec.Struct, frozen=True, kw_only=True):
    """A JSON document of qaeval's own."""

    format: int = FORMAT


D = TypeVar("D", bound=Document)


def _scratch_beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.part")


def scratch_target(path: Path) -> Path | None:
    """What `path` was to become, if it is such scratch."""
    match = re.fullmatch(r"\.(.+)\.[0-9a-f]{8}\.part", path.name)
    return path.with_name(match[1]) if match else None


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Open a scratch file that takes the place of `path` only if the block ends well."""
    scratch = _scratch_beside(path)
    try:
        with scratch.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise RunError(f"Cannot write {path}: {error.strerror}. Make room, and repeat the command.") from error
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Give a scratch folder that takes the place of `path` only if the block ends well."""
    path = path.resolve()
    scratch, previous = _scratch_beside(path), _scratch_beside(path)
    scratch.mkdir()
    try:
        yield scratch
        if path.exists():
            path.rename(previous)
        scratch.rename(path)
        shutil.rmtree(previous, ignore_errors=True)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def lock_folder(folder: Path) -> Iterator[None]:
    """Make an output folder, and hold its lock. A second process fails at once, and a lock dies with its process."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{flag('out', folder)} is a file. Give a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(folder / ".lock").acquire(timeout=0)
    except filelock.Timeout as error:
        raise InputError(
            f"Another process is writing to {folder}. Wait for it, or give another {flag('out')}."
        ) from error
    with held:
        yield


def append(path: Path, content: bytes) -> None:
    try:
        with path.open("ab") as file:
            file.write(content)
    except OSError as error:
        raise RunError(f"Cannot write {path}: {error.strerror}. Make room, and the same command goes on.") from error


def to_json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=2) + b"\n"


def write_document(path: Path, document: Document) -> None:
    with atomic_write(path) as file:
        file.write(to_json(document))


def read_document(path: Path, kind: type[D], given_as: str | None = None, fix: str = _RESTORE) -> D:
    """`given_as` says what the file should be, where the user named it and so may have named another."""
    try:
        raw = path.read_bytes()
        version = msgspec.json.decode(raw, type=Document).format
        if version > FORMAT:
            raise InputError(f"{path} has format {version}, and this qaeval reads up to {FORMAT}. Upgrade qaeval.")
        return msgspec.json.decode(raw, type=kind)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. {fix}") from error
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        fault = f"damaged, or not {given_as}" if given_as else "damaged"
        raise InputError(f"{path} is {fault}: {error}. {fix}") from error


def file_hash(path: Path) -> str:
    """A process reads a file again only if it has changed, or is so new that its times might not show a change."""
    now = path.stat()
    if time.time() - now.st_ctime < _SETTLED_SECONDS:
        return _read_hash(path)
    version = path.name, now.st_dev, now.st_ino, now.st_size, now.st_mtime_ns, now.st_ctime_ns
    if version not in _hashes:
        _hashes[version] = _read_hash(path)
    return _hashes[version]


def _read_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint(*parts: object) -> str:
    """A short hash of JSON-encodable values."""
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:16]


def safe_name(name: str) -> str:
    """`name` as one harmless file name."""
    kept = "".join(c if c.isalnum() or c in "._-" else "_" for c in name).strip(".")
    return kept.encode()[:120].decode(errors="ignore") or "_"


@contextmanager
def cache_lock(path: Path) -> Iterator[None]:
    """Hold the lock of one cache entry. A second process waits, and then finds the entry made."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(path.with_name(f".{path.name}.lock"))
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        log.info("Waiting for another process that is making %s.", path)
    while not lock.is_locked:
        stop_if_abandoned()
        with suppress(filelock.Timeout):
            lock.acquire(timeout=0.5)
    try:
        yield
    finally:
        lock.release()


def folder_hashes(folder: Path) -> dict[str, str]:
    return {file.name: file_hash(file) for file in sorted(folder.iterdir()) if file.is_file()}


def damaged_file(folder: Path, hashes: Mapping[str, str]) -> str | None:
    """The first of the files that is not as it was written, as in "x is missing"."""
    for name, expected in hashes.items():
        if not (folder / name).is_file():
            return f"{name} is missing"
        if file_hash(folder / name) != expected:
            return f"{name} has changed"
    return None


def is_intact(entry: Path, listing: str, kind: type[Any]) -> bool:
    """Whether a cache entry is there and whole. Its document `listing` has the checksums, under `files`."""
    if not entry.exists():
        return False
    try:
        fault = damaged_file(entry, read_document(entry / listing, kind).files)
    except InputError:
        fault = f"{listing} cannot be read"
    if fault:
        log.warning("%s is damaged (%s), so it is made anew.", entry, fault)
    return not fault
