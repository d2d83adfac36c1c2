"""A network's file: its bytes, its encoding and its format, and the evidence beside it."""

import re
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Literal
from unicodedata import normalize

from pdecm.common.limits import IMPORTED_BYTES
from pdecm.datafiles.encoding import encoding_of, if_guessed
from pdecm.grammar.diagnostics import LimitError, ModelError
from pdecm.grammar.source import Source
from pdecm.grammar.tokens import with_plain_line_ends

Format = Literal["BIF", "XMLBIF", "Hugin NET", "XDSL", "UAI"]

SUFFIXES = (".bif", ".bifxml", ".xmlbif", ".xml", ".net", ".xdsl", ".uai", ".gz")

_GZIP = b"\x1f\x8b"
_XML_DECLARATION = rb"""\s*<\?xml\s[^>]*?\bencoding\s*=\s*["']([\w.:-]+)["']"""
# A format is told by how its text starts, since `.xml`, `.bif` and `.net` each stand for several.
_XML_PROLOGUE = r"(?:\s|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^\[>]*(?:\[.*?\]\s*)?>)*+"
_STARTS: dict[Format, str] = {
    "BIF": r"(?:\s|//[^\n]*|/\*.*?\*/)*+(?:network|variable)\b",
    "UAI": r"(?:\s|#[^\n]*)*+(?i:BAYES|MARKOV)\b",
    "Hugin NET": r"(?:\s|%[^\n]*)*+(?:(?:net|class|node|discrete|continuous|decision)\b|utility\s+\w+\s*\{)",
    "XDSL": _XML_PROLOGUE + r"<smile\b",
    "XMLBIF": _XML_PROLOGUE + r"<(?i:bif)\b",
}


class NetworkFile(Source, frozen=True, kw_only=True):
    format: Format
    guessed_encoding: str | None = None
    evidence: Source | None = None


def read_network_file(path: Path) -> NetworkFile:
    if network := _as_network(_unpacked(path), path):
        return network
    raise _in_no_format(path)


def read_model_or_network(path: Path) -> Source:
    """The file is read once, since it may be a pipe."""
    raw = _unpacked(path)
    if network := _as_network(raw, path):
        return network
    if path.suffix.lower() in SUFFIXES:
        raise _in_no_format(path)
    return Source.decoded(raw, path)


def _as_network(raw: bytes, path: Path) -> NetworkFile | None:
    text, guessed = _decoded(raw)
    for name, start in _STARTS.items():
        if re.match(start, text, re.DOTALL):
            evidence = _evidence_beside(path) if name == "UAI" else None
            return NetworkFile(text, path, format=name, guessed_encoding=guessed, evidence=evidence)
    return None


def _evidence_beside(path: Path) -> Source | None:
    """For `a.uai` or `a.uai.gz`: `a.uai.evid`, as the competitions name it, or else `a.evid`."""
    name = path.name.removesuffix(".gz")
    for stem in path.name, name, name.rpartition(".")[0]:
        for ending in ".evid", ".evid.gz":
            if stem and (beside := path.with_name(stem + ending)).is_file():
                return Source(_decoded(_unpacked(beside))[0], beside)
    return None


def _unpacked(path: Path) -> bytes:
    try:
        with path.open("rb") as stream:
            if stream.peek(2).startswith(_GZIP):
                import gzip

                raw = gzip.GzipFile(fileobj=stream).read(IMPORTED_BYTES + 1)
            else:
                raw = stream.read(IMPORTED_BYTES + 1)
    except (OSError, EOFError, zlib.error) as problem:
        raise ModelError.at(None, f"cannot read {path}: {getattr(problem, 'strerror', None) or problem}") from None
    if len(raw) > IMPORTED_BYTES:
        raise LimitError.at(None, f"{path} has more than {IMPORTED_BYTES:,} bytes, which is the limit for a network")
    return raw


def _decoded(raw: bytes) -> tuple[str, str | None]:
    """The text, and its encoding if that is a guess."""
    declared = _declared_encoding(raw)
    encoding = declared or encoding_of(raw) or "utf-8"
    text = with_plain_line_ends(raw.decode(encoding, errors="replace"))
    text = text if text.isascii() else normalize("NFC", text)
    return text, None if declared else if_guessed(encoding)


def _declared_encoding(raw: bytes) -> str | None:
    """The one that an XML file names, unless its own bytes belie that, as when an editor saved it in another."""
    if b"<?xml" in raw[:1000] and (declaration := re.match(_XML_DECLARATION, raw)):
        encoding = declaration[1].decode()
        with suppress(LookupError, UnicodeError):
            if raw.decode(encoding).lstrip().startswith("<?xml"):
                return encoding
    return None


def _in_no_format(path: Path) -> ModelError:
    hint = "save it as BIF, XMLBIF, Hugin NET, XDSL or UAI"
    return ModelError.at(None, f"{path} is in no format that can be imported", hint)
