"""A page, graph or workbook carries its own checksum, by which a later run knows that replacing it loses no work."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from zipfile import ZipFile

MAKER = "made by pdecm"
BLANK = f"{MAKER}, sha256 " + "0" * 64

_SEAL = re.compile(rb"made by pdecm, sha256 ([0-9a-f]{64})")
_HEAD = 1024  # bytes, within which the seal stands
_ARCHIVE = b"PK\x03\x04"
_SEAL_PART = "docProps/pdecm.xml"  # which a spreadsheet program ignores, and drops when it saves
_PROPERTIES = "docProps/core.xml"  # which it keeps
# Pages of version 0.1.0 have no seal, but all begin and end alike.
_UNSEALED_START = re.compile(
    rb'<!DOCTYPE html>\s+<html lang="en">\s+<head>\s+<meta charset="utf-8">\s+<meta http-equiv='
)
_UNSEALED_END = b"<footer>Made by pdecm 0.1.0.</footer>\n</body>\n</html>\n"


def sealed(text: str) -> str:
    """The text, with its checksum in the place of the first `BLANK`."""
    return text.replace(BLANK, BLANK[:-64] + _checksum(text.encode()), 1)


def seal_archive(archive: "ZipFile") -> None:
    archive.writestr(_SEAL_PART, _seal_of(archive))


def is_intact(path: Path) -> bool:
    """Whether this is a page, graph or workbook that pdecm made, and that nobody has changed since."""
    with path.open("rb") as stream:
        head = stream.read(_HEAD)
        if head.startswith(_ARCHIVE):
            return _archive_has(path, _SEAL_PART, _seal_of)
        if seal := _SEAL.search(head):
            return _checksum(head.replace(seal[0], BLANK.encode(), 1) + stream.read()) == seal[1].decode()
        return bool(_UNSEALED_START.match(head)) and _with_plain_line_ends(head + stream.read()).endswith(_UNSEALED_END)


def is_sealed(path: Path) -> bool:
    with path.open("rb") as stream:
        head = stream.read(_HEAD)
    return _archive_has(path, _PROPERTIES, lambda _: MAKER) if head.startswith(_ARCHIVE) else bool(_SEAL.search(head))


def _archive_has(path: Path, part: str, text: Callable[["ZipFile"], str]) -> bool:
    import zipfile
    import zlib

    try:
        with zipfile.ZipFile(path) as archive, archive.open(part) as stream:
            return text(archive).encode() in stream.read(16 * _HEAD)
    except (KeyError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error):  # damaged, or locked by a password
        return False


def _seal_of(archive: "ZipFile") -> str:
    """From the checksums that the archive keeps of its parts."""
    parts = [(each.filename, each.CRC, each.file_size) for each in archive.infolist() if each.filename != _SEAL_PART]
    return f"<seal>{_checksum(repr(parts).encode())}</seal>"


def _checksum(content: bytes) -> str:
    import hashlib

    return hashlib.sha256(_with_plain_line_ends(content)).hexdigest()


def _with_plain_line_ends(content: bytes) -> bytes:
    """Git, and Python's text files, change them on Windows."""
    return content.replace(b"\r\n", b"\n")
