"""Replace a file so that a reader, a crash or a full disk sees all of the old one or all of the new one."""

import errno
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

if sys.platform != "win32":
    import fcntl

_DRAFTS = f".pdecm-{'[0-9a-f]' * 12}.tmp"
_OTHER_FILES = 128  # that may be open beside the drafts


class Draft:
    """The next contents of a file, under a temporary name beside it. It is locked for as long as its writer lives."""

    def __init__(self, target: Path) -> None:
        self.target = target
        while True:
            self.path = target.with_name(f".pdecm-{os.urandom(6).hex()}.tmp")
            self.stream = self.path.open("x+b")
            _lock(self.stream.fileno())
            if self.path.exists():  # else another run took it for abandoned, just before it was locked
                break
            self.stream.close()

    def finish(self) -> None:
        """Do all that needs room on the disk."""
        self.stream.flush()
        os.fsync(self.stream.fileno())

    def commit(self) -> None:
        if sys.platform == "win32":
            self.stream.close()
        self.path.replace(self.target)

    def close(self) -> None:
        with suppress(OSError):  # what is left in the buffer was either written by `finish` or is not wanted
            self.stream.close()
        self.path.unlink(missing_ok=True)


@contextmanager
def drafting(target: Path) -> Iterator[Draft]:
    """A draft that is thrown away unless the block commits it. A link at `target` is replaced, and not followed."""
    draft = Draft(target)
    try:
        if target.is_file() and not target.is_symlink():
            with suppress(FileNotFoundError):  # another run into the same folder has just removed it
                draft.path.chmod(stat.S_IMODE(target.stat().st_mode))
        yield draft
    finally:
        draft.close()


@contextmanager
def replacing(path: Path, force: bool = False) -> Iterator[BinaryIO]:
    """A stream whose bytes take the file's place once the block ends without an error. `force` overrides read-only."""
    with named(path):
        if path.exists() and not path.is_file():  # a device or a pipe is written to, never replaced
            with path.open("wb") as stream:
                yield stream
            return
        if not force and is_read_only(path):  # replacing a file asks only for the folder's permission
            raise PermissionError(errno.EACCES, "it is read-only")
        target = Path(os.path.realpath(path))
        remove_abandoned_drafts(target.parent)
        with drafting(target) as draft:
            yield draft.stream
            draft.finish()
            draft.commit()


def write_text(path: Path, text: str, force: bool = False) -> None:
    with replacing(path, force) as stream:
        stream.write(text.encode())


def is_read_only(path: Path) -> bool:
    """Also for an administrator, whom the system would let write it."""
    return path.exists() and not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK))


@contextmanager
def named(path: Path) -> Iterator[None]:
    """Let a failure of the block name this file, and not its draft."""
    try:
        yield
    except OSError as problem:
        if problem.filename is not None and not Path(problem.filename).match(_DRAFTS):
            raise
        raise OSError(problem.errno, problem.strerror, str(path)) from None


def allow_drafts(count: int) -> None:
    """Each is an open file. A network has one for each variable, and many systems allow 256 or 1,024 unless asked."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if soft != resource.RLIM_INFINITY and soft < (wanted := count + _OTHER_FILES):
            with suppress(ValueError, OSError):  # opening one too many will say so
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def remove_abandoned_drafts(folder: Path) -> None:
    """Those of runs that were killed. The system drops a dead writer's lock, and Windows removes no open file."""
    for path in folder.glob(_DRAFTS):
        with suppress(OSError):
            if sys.platform == "win32":
                path.unlink()
            elif path.is_file() and not path.is_symlink():
                with path.open("rb") as stream:
                    fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    path.unlink()


@contextmanager
def alone_in(folder: Path) -> Iterator[None]:
    """Wait until no other run is changing the results in this folder, where the system can lock one."""
    if sys.platform == "win32":
        yield
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        _lock(descriptor)
        yield
    finally:
        os.close(descriptor)


def _lock(descriptor: int) -> None:
    if sys.platform != "win32":
        with suppress(OSError):  # where a file system has no locks, no draft counts as abandoned
            fcntl.flock(descriptor, fcntl.LOCK_EX)
