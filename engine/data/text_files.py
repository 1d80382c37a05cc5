"""Opens a file as text, with its compression told from its content, within limits on its size."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import dropwhile, islice
from pathlib import Path
from typing import IO

from ..utils.errors import InputError, flag

LINE_LIMIT = 16 << 20  # characters, in a line or a table's cell
DOCUMENT_LIMIT = 128 << 20  # in what has to be read whole
PACKING_RATIO = 200  # that a file may unpack to, once it is past DOCUMENT_LIMIT
_LINE_COST = 64  # so that a flood of empty lines ends as soon as one of text

ZIP, GZIP, PARQUET = b"PK\x03\x04", b"\x1f\x8b", b"PAR1"
_BLOCK_BYTES, _SAMPLE_BLOCKS = 1 << 13, 24
_WORKBOOK_PART = "xl/workbook.xml"
_FOREIGN = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file. Save it as xlsx, with no password",
    b"ARROW1": "an Arrow file. Write it with to_parquet",
    b"\xff\xff\xff\xff": "an Arrow stream. Write it with to_parquet",
    **dict.fromkeys(
        (b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf"), "packed, but not as gzip or zip. Unpack it"
    ),
}


def starts_with(file: IO[bytes], *marks: bytes) -> bool:
    start = file.read(8)
    file.seek(0)
    return start.startswith(marks)


@contextmanager
def unpacked(path: Path) -> Iterator[IO[bytes]]:
    """The content of `path`. It is still a zip only where it is a workbook. A failed read becomes an `InputError`."""
    try:
        with ExitStack() as stack:
            if path.exists() and not path.is_file():
                raise InputError(f"{path} is not a file that can be read twice. Save its content, and give that.")
            file: IO[bytes] = stack.enter_context(path.open("rb"))
            for _ in range(2):  # a gzip in a zip, or the other way round
                if starts_with(file, ZIP):
                    file = _open_member(path, file, stack)
                elif starts_with(file, GZIP):
                    file = stack.enter_context(io.BufferedReader(gzip.GzipFile(fileobj=file), 1 << 18))
            for mark, what in _FOREIGN.items():
                if starts_with(file, mark):
                    raise InputError(f"{path} is {what}.")
            yield file
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, UnicodeError) as error:
        raise InputError(f"{path} is cut off or damaged ({error}). Copy or download it again.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from error


def _open_member(path: Path, file: IO[bytes], stack: ExitStack) -> IO[bytes]:
    if not isinstance(getattr(file, "raw", None), io.FileIO):  # a zip is read from its end
        file = read_whole(path, file)
    try:
        archive = stack.enter_context(zipfile.ZipFile(file))
        require_sane_ratio(path, sum(member.file_size for member in archive.infolist()))
        if _WORKBOOK_PART in archive.namelist():
            file.seek(0)
            return file
        members = [m for m in archive.infolist() if not m.is_dir() and not m.filename.startswith("__MACOSX/")]
        if len(members) != 1:
            raise InputError(f"{path} holds {len(members)} files, not one. Unpack it, or save a spreadsheet as xlsx.")
        return stack.enter_context(archive.open(members[0]))
    except (RuntimeError, ValueError) as error:  # encrypted, or an unknown compression method
        raise InputError(f"Cannot unpack {path}: {error}. Unpack it yourself, and pass the file.") from error


def most_unpacked(path: Path) -> int:
    return max(DOCUMENT_LIMIT, PACKING_RATIO * path.stat().st_size)


def require_sane_ratio(path: Path, size: int) -> None:
    if size > most_unpacked(path):
        raise InputError(f"{path} unpacks to over {PACKING_RATIO} times its size. If it is right, unpack it yourself.")


def _too_large(path: Path) -> InputError:
    return InputError(f"{path} is over {DOCUMENT_LIMIT >> 20} MiB, and would be read whole. Save it as JSON Lines.")


def read_whole(path: Path, file: IO[bytes]) -> IO[bytes]:
    content = file.read(DOCUMENT_LIMIT + 1)
    if len(content) > DOCUMENT_LIMIT:
        raise _too_large(path)
    return io.BytesIO(content)


def detect_encoding(path: Path) -> str:
    """A file may be too large to hold, so chardet gets the part where it stops being plain ASCII."""
    import chardet

    with unpacked(path) as file:
        blocks = islice(iter(partial(file.read, _BLOCK_BYTES), b""), most_unpacked(path) // _BLOCK_BYTES)
        rest = dropwhile(lambda block: block.isascii() and b"\0" not in block, blocks)
        sample = b"".join(islice(rest, _SAMPLE_BLOCKS))
    return (
        chardet.detect(sample, prefer_superset=True, encoding_era=chardet.EncodingEra.MODERN_WEB)["encoding"] or "utf-8"
    )


def text_lines(path: Path, file: IO[bytes], encoding: str, newline: str | None = None) -> Iterator[str]:
    """Each line. `newline` is as for `open`. One that opens JSON may be a whole document."""
    text, number = io.TextIOWrapper(file, encoding, newline=newline), 0
    size, most, longest = 0, most_unpacked(path), DOCUMENT_LIMIT
    try:
        for number, line in enumerate(iter(partial(text.readline, DOCUMENT_LIMIT + 1), ""), 1):
            if len(line) > longest:
                raise InputError(
                    f"{path}, line {number} is over {longest >> 20} MiB. Give each context a line of its own."
                )
            if not line.isspace():
                longest = LINE_LIMIT
            if (size := size + len(line) + _LINE_COST) > most:
                require_sane_ratio(path, size)
            if "\0" in line:
                raise InputError(f"{path}, line {number} holds a null byte, so it is not text. Save it as CSV or JSON.")
            yield line.removeprefix("\ufeff")  # where files were joined, each may bring its mark
    except UnicodeDecodeError as error:
        number += 1 + error.object[: error.start].count(b"\n")
        raise InputError(
            f"{path}, line {number} is not {encoding.upper()} text. Save the file as UTF-8, or for data give "
            f"{flag('encoding', 'NAME')}."
        ) from error


def joined(path: Path, lines: Iterable[str]) -> str:
    whole = io.StringIO()
    for line in lines:
        if whole.tell() + len(line) > DOCUMENT_LIMIT:
            raise _too_large(path)
        whole.write(line)
    return whole.getvalue()


def read_text(path: Path) -> str:
    encoding = detect_encoding(path)
    with unpacked(path) as file:
        return joined(path, text_lines(path, file, encoding))
