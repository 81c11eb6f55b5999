"""From a path to lines of text: compression, encodings and line ends."""

import bz2
import codecs
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from svmqp.errors import DataError
from svmqp.reading.tables import limits
from svmqp.reading.tables.notices import Notices

ZIP = b"PK\x03\x04"
_COMPRESSED: dict[tuple[bytes, ...], Callable[[io.BytesIO], Any]] = {
    (b"\x1f\x8b",): gzip.open,
    tuple(b"BZh%d1AY" % level for level in range(1, 10)): bz2.open,
    (b"\xfd7zXZ\x00",): lzma.open,
}
_BYTE_ORDER_MARKS = {
    (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE): "utf-32",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "utf-16",
    (codecs.BOM_UTF8,): "utf-8",
}
_INVISIBLE = "\ufeff\u200b\u200e\u200f\x1a"
_FORMATS = "Save the data as CSV, .xlsx or LIBSVM text."


def read_bytes(path: Path) -> bytes:
    """Return the file's content, unpacked. The content decides the format, never the file's name."""
    try:
        limits.enforce(path.stat().st_size, limits.BYTES, "bytes")
        with path.open("rb") as stream:
            data = _read_up_to_limit(stream, "bytes")
    except OSError as error:
        raise DataError(f"The file cannot be opened: {error.strerror}. Check the path.") from None
    try:
        for signatures, unpack in _COMPRESSED.items():
            if data.startswith(signatures):
                data = _read_up_to_limit(unpack(io.BytesIO(data)), "bytes once unpacked")
        return _unzip(data) if data.startswith(ZIP) else data
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise DataError(f"The file is damaged or cut short ({error}). Download or save it again.") from None


def _read_up_to_limit(stream: Any, what: str) -> bytes:
    content = io.BytesIO()
    while block := stream.read(2**20):
        content.write(block)
        limits.enforce(content.tell(), limits.BYTES, what)
    return content.getvalue()


def _unzip(data: bytes) -> bytes:
    """Return a workbook as it is, and otherwise the archive's only file."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    members = [item for item in archive.infolist() if not item.is_dir() and not item.filename.startswith("__MACOSX")]
    if any(item.filename.startswith("xl/") for item in members):
        limits.enforce(sum(item.file_size for item in members), limits.WORKBOOK_BYTES, "bytes once unpacked")
        return data
    if len(members) != 1:
        raise DataError(f"The file is a zip archive of {len(members)} files, and not an Excel workbook. {_FORMATS}")
    content = _read_up_to_limit(archive.open(members[0]), "bytes once unpacked")
    if content.startswith(ZIP):
        raise DataError("The file is a zip archive that holds a workbook or another archive. Unpack it first.")
    return content


def decode_lines(data: bytes, notices: Notices) -> list[str]:
    """Return the lines of a text file, whatever its encoding and line ends."""
    text = _decode(data, notices)
    # Two CRs before a LF are what Python's csv module writes on Windows without newline="".
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    limits.enforce(text.count("\n"), limits.LINES, "lines")
    if (position := text.find("\x00")) >= 0:
        line = text.count("\n", 0, position) + 1
        raise DataError(f"The file is not text: line {line} holds a NUL byte, as .xls and Parquet files do. {_FORMATS}")
    for character in _INVISIBLE:
        text = text.replace(character, "")
    if not text or text.isspace():
        raise DataError("The file is empty. Save or download it again.")
    return text.split("\n")


def _decode(data: bytes, notices: Notices) -> str:
    encoding = _declared_encoding(data)
    try:
        return data.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        if encoding:
            raise DataError(f"The file starts as {encoding}, but byte {error.start:,} is not. {_FORMATS}") from None
    notices.note("The file is not UTF-8, so it was read as Windows-1252. Save it as UTF-8 if names look wrong.")
    try:
        return data.decode("cp1252")
    except UnicodeDecodeError:
        return data.decode("latin-1")  # keeps the five bytes that Windows-1252 lacks, so labels stay distinct


def _declared_encoding(data: bytes) -> str | None:
    for marks, encoding in _BYTE_ORDER_MARKS.items():
        if data.startswith(marks):
            return encoding
    even, odd = data[0:2000:2].count(0), data[1:2000:2].count(0)
    if max(even, odd) > min(len(data), 2000) / 4 and min(even, odd) < max(even, odd) / 10:
        return "utf-16-le" if odd > even else "utf-16-be"
    return None
