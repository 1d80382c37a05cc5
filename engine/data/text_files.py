"""Opens a file as UTF-8 bytes, telling compression and encoding from its content."""

import codecs
import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from ..errors import InputError


@contextmanager
def open_utf8(path: Path) -> Iterator[IO[bytes]]:
    """The content of `path`, unpacked and with no byte-order mark. A failed read becomes an `InputError`."""
    try:
        with ExitStack() as stack:
            file: IO[bytes] = stack.enter_context(path.open("rb"))
            if _peek(file) == b"PK\x03\x04":
                file = stack.enter_context(_only_member(path, stack.enter_context(zipfile.ZipFile(file))))
            if _peek(file).startswith(b"\x1f\x8b"):
                file = stack.enter_context(io.BufferedReader(gzip.GzipFile(fileobj=file), 1 << 18))
            mark = _peek(file)
            if mark.startswith(codecs.BOM_UTF8):
                file.read(len(codecs.BOM_UTF8))
            elif mark.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                file = io.BytesIO(file.read().decode("utf-16").encode())
            start = file.tell()
            first_line = file.readline(1 << 24)
            file.seek(start)
            if b"\r" in first_line.rstrip():  # lines that end in a bare carriage return
                file = io.BytesIO(file.read().replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
            yield file
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, UnicodeDecodeError) as error:
        raise InputError(f"{path} is cut off or damaged ({error}). Copy or download it again.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from error


def _peek(file: IO[bytes]) -> bytes:
    start = file.read(4)
    file.seek(0)
    return start


def _only_member(path: Path, archive: zipfile.ZipFile) -> IO[bytes]:
    members = [m for m in archive.infolist() if not m.is_dir() and not m.filename.startswith("__MACOSX/")]
    if len(members) != 1:
        raise InputError(f"{path} holds {len(members)} files, not one. Unpack it, and pass the files that you want.")
    try:
        return archive.open(members[0])
    except RuntimeError as error:  # encrypted, or an unknown compression method
        raise InputError(f"Cannot unpack {path}: {error}. Unpack it yourself, and pass the file.") from error
