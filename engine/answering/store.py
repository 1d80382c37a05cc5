"""The answer store: replies in SQLite, by the identity of what gave them and a hash of the query.

It is in write-ahead mode, so several processes of one machine can use it, and a kill loses no finished write. SQLite
notices damage only to its own structure, so each row also has a checksum.
"""

import math
import sqlite3
import struct
import time
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import filelock
import msgspec

from ..utils.errors import RunError
from ..utils.progress import log
from .protocol import Conditions, Reply

T = TypeVar("T")
STORE_FILE = "answers.sqlite"
_ANY_LENGTH = 0
_CONDITIONS = 0  # in place of an identity: their rows have their number in place of a query
_WAIT_SECONDS = 600  # for another process's write
_KEYS_AT_ONCE = 8192
_KEY = struct.Struct("<qqq")
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS answers (
    identity INTEGER, query INTEGER, length INTEGER, body BLOB, checksum INTEGER, PRIMARY KEY (identity, query, length)
) WITHOUT ROWID;
"""
_SELECT = """
SELECT query, length, body, checksum FROM answers
WHERE identity = ? AND query IN (SELECT value FROM json_each(?)) AND length IN (0, ?)
"""
_DAMAGE = (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class Given(msgspec.Struct, array_like=True, gc=False):
    """A reply, with where it holds and what it cost. Stored ones must stay readable, so new fields go last."""

    reply: Reply
    least_length: int = 0  # from which on it is the same at every length; 0 where it holds only at its own
    threshold: float | None = None  # that it was asked with
    doubt: float = 0.0  # as in `Answered`. It is infinite where the reply holds only at that threshold.
    conditions: int = 0  # their number; 0 where it was not timed
    seconds: float = 0.0  # its share of the run's time
    latencies: Sequence[float] = ()  # its share of the batches: each is kept with one of the replies around it
    padding: float = 0.0

    def holds(self, length: int, threshold: float | None) -> bool:
        if self.least_length > length:
            return False
        score = self.reply.no_answer_score
        if threshold is None or score is None:
            return threshold == self.threshold or self.doubt < math.inf
        return threshold == self.threshold or abs(score - threshold) >= self.doubt


class AnswerStore:
    """Its folder is made when it is first used. Keys are signed numbers of 64 bits."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._connection: sqlite3.Connection | None = None
        self._inode = 0

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def get(self, identity: str, keys: Sequence[int], length: int, threshold: float | None) -> dict[int, Given]:
        """The replies that hold at this length and threshold."""
        rows = self._guarded(lambda: self._read(_number(identity), keys, length, Given))
        return {key: given for key, given in rows if given.holds(length, threshold)}

    def conditions(self, numbers: Iterable[int]) -> dict[int, Conditions]:
        return dict(self._guarded(lambda: self._read(_CONDITIONS, list(numbers), 0, Conditions)))

    def put(self, identity: str, replies: Mapping[int, Given], length: int, under: Mapping[int, Conditions]) -> None:
        """All or nothing."""
        number, encode = _number(identity), msgspec.msgpack.Encoder().encode
        rows = [(number, k, _ANY_LENGTH if g.least_length else length, encode(g)) for k, g in sorted(replies.items())]
        rows += [(_CONDITIONS, key, 0, encode(conditions)) for key, conditions in under.items()]

        def write() -> None:
            with self._open() as connection:
                checked = ((*row, _checksum(*row)) for row in rows)
                connection.executemany("INSERT OR REPLACE INTO answers VALUES (?, ?, ?, ?, ?)", checked)

        self._guarded(write)

    def _read(self, identity: int, keys: Sequence[int], length: int, kind: type[T]) -> list[tuple[int, T]]:
        decode, found = msgspec.msgpack.Decoder(kind).decode, []
        for at in range(0, len(keys), _KEYS_AT_ONCE):
            listed = msgspec.json.encode(keys[at : at + _KEYS_AT_ONCE]).decode()
            for key, own, body, checksum in self._open().execute(_SELECT, (identity, listed, length)).fetchall():
                if not isinstance(body, bytes) or checksum != _checksum(identity, key, own, body):
                    raise sqlite3.DatabaseError("a row does not match its checksum")
                found.append((key, decode(body)))
        return found

    def _open(self) -> sqlite3.Connection:
        if self._connection is None:
            with self._lock():
                self._folder.mkdir(exist_ok=True)
                self._inode = self._folder.stat().st_ino
                self._connection = sqlite3.connect(self._folder / STORE_FILE, _WAIT_SECONDS)
                self._connection.executescript(_SCHEMA)
        return self._connection

    def _lock(self) -> filelock.BaseFileLock:
        """SQLite does not wait its turn while a new file goes into write-ahead mode."""
        self._folder.parent.mkdir(parents=True, exist_ok=True)
        return filelock.FileLock(self._folder.with_name(f".{self._folder.name}.lock"))

    def _guarded(self, step: Callable[[], T], again: bool = True) -> T:
        try:
            return step()
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:  # the second: SQLite's message quotes the damage
            if not again or getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF not in _DAMAGE:
                raise RunError(
                    f"Cannot use the answer store {self._folder / STORE_FILE}: {error}. Check that its disk has room "
                    "and can be written. The same command then goes on."
                ) from error
            self._set_aside(str(error))
            return self._guarded(step, again=False)

    def _set_aside(self, fault: str) -> None:
        self.close()
        aside = self._folder.with_name(f"{self._folder.name}-damaged-{time.time_ns()}")
        with self._lock():
            if self._folder.exists() and self._folder.stat().st_ino == self._inode:  # else another process has done so
                self._folder.rename(aside)
                log.warning("The answer store is damaged (%s). It is set aside as %s, and begun anew.", fault, aside)


def _number(identity: str) -> int:
    return int.from_bytes(bytes.fromhex(identity), signed=True)


def _checksum(identity: int, key: Any, length: Any, body: bytes) -> int:
    try:
        return zlib.crc32(body, zlib.crc32(_KEY.pack(identity, key, length)))
    except struct.error:  # damage has changed a column's type
        return -1
