"""Add rows to a survey's sheet, all at once or not at all."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pdecm.datafiles.appending import new_csv, with_columns, with_rows
from pdecm.datafiles.faults import FileFault
from pdecm.datafiles.header import NewRows
from pdecm.datafiles.opening import is_workbook, split_sheet
from pdecm.datafiles.table import reported
from pdecm.output.files.csv_files import as_text
from pdecm.output.files.writing import replacing

_OTHER_FORMATS = (".xls", ".xlsb", ".xlsm", ".ods", ".parquet", ".pq", ".gz", ".bz2", ".xz", ".zst", ".zip")
_WRITABLE = 0o222  # by anyone: the superuser has access to a file that is marked read-only, too
_LONGEST_WAIT = 600  # seconds


@contextmanager
def taking_turns(path: Path) -> Iterator[None]:
    """Hold this from reading a sheet to adding to it, so that the next in turn sees the rows that were added."""
    import portalocker

    target = Path(os.path.realpath(path))
    lock = portalocker.TemporaryFileLock(
        target.parent / f".{target.name}.pdecm-lock", timeout=_LONGEST_WAIT, check_interval=0.05, fail_when_locked=False
    )
    with ExitStack() as held:
        with reported(path.name, None):
            try:
                held.enter_context(lock)
            except portalocker.AlreadyLocked:
                raise FileFault("is being added to by another run", "try again when that has ended") from None
            except (portalocker.LockException, OSError) as problem:
                reason = getattr(problem, "strerror", None) or problem
                raise FileFault(f"cannot be written in {path.absolute().parent}: {reason}") from None
        yield


def append_rows(
    source: Path, columns: Sequence[str], rows: NewRows, found_by: Sequence[str] = (), new: Sequence[str] = ()
) -> None:
    """Each row has a text or a number for each of `columns`. A missing or empty file is given them as its header.

    The rows go to the table that has the columns `found_by`, which by default are the same. It is given those of
    the columns `new` that it lacks.
    """
    if not rows:
        return
    path, sheet = split_sheet(source)
    with reported(path.name, None):
        raw = _contents(path)
        if path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & _WRITABLE):
            raise FileFault("is read-only")
        guarded = [list(map(as_text, row)) for row in rows]
        if raw.strip():
            wider = with_columns(raw, sheet, found_by or columns, new) if new else raw
            grown = with_rows(wider, sheet, found_by or columns, columns, rows if is_workbook(raw) else guarded)
        elif path.suffix.lower() == ".xlsx":
            from pdecm.datafiles.xlsx import new_workbook

            grown = new_workbook(columns, rows, sheet)
        elif path.suffix.lower() in _OTHER_FORMATS or sheet is not None:
            raise FileFault("cannot be made in that format", "name a .csv or .xlsx file")
        else:
            grown = new_csv(columns, guarded)
        with replacing(path) as stream:
            stream.write(grown)
            if _contents(path) != raw:
                raise FileFault("was saved by another program just now, and was left as it is", "run the command again")


def _contents(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""
