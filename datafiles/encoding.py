"""Which encoding a file's bytes are in."""

from contextlib import suppress

# What spreadsheets and editors save as. With fewer to choose from, a short file is told far more surely.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "mac-roman"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp932", "cp949", "gb18030", "big5"),
)


def encoding_of(raw: bytes) -> str | None:
    """A codec's name, or None if the bytes are not text."""
    with suppress(UnicodeDecodeError):
        if b"\0" not in raw and (raw.isascii() or raw.decode()):
            return "utf-8"  # the usual case is spared the detector's 0.1 s
    import chardet

    return chardet.detect(raw, max_bytes=len(raw), include_encodings=_ENCODINGS, compat_names=False)["encoding"]


def if_guessed(encoding: str) -> str | None:
    """Unicode's encodings show in the bytes. A code page is only the likeliest of several."""
    return None if encoding.startswith("utf") else encoding
