"""Write an answer's files, and lose none that pdecm did not write or that was changed since."""

import errno
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from pdecm.grammar.diagnostics import Diagnostic, UsageError
from pdecm.output.files import manifest, seals, writing

if TYPE_CHECKING:
    from pdecm.output.blocks import Block
    from pdecm.output.tables import Columns

Contents = dict[str, "Columns | str"]  # by file name

_SIGNS = {"<": "below", "<=": "at most", ">": "above", ">=": "at least", "!=": "not"}
_FOREIGN = "is in the way, and pdecm has no record of writing it"
_CHANGED = "was changed after pdecm wrote it"
_READ_ONLY = "is read-only"


class Writable(Protocol):
    """What can be written."""

    inputs: Callable[[], Iterable[Path]]

    def headline(self) -> str: ...
    def report(self) -> Iterable["Block"]: ...
    def record(self) -> dict[str, Any]: ...
    def tables(self) -> dict[str, "Columns"]: ...
    def documents(self) -> dict[str, str]: ...
    def html(self) -> str: ...


class Outputs:
    """The folder or workbook of `--out`, and the page of `--html`.

    `spared` are the files that are read besides the model's, such as a sheet. Not even `force` replaces either kind.
    """

    def __init__(
        self,
        out: Path | None,
        html: Path | None,
        force: bool = False,
        spared: Sequence[Path | None] = (),
        details: bool = False,
    ) -> None:
        if details and out is None:
            raise UsageError.at(None, "--details adds columns to the files of --out", "give --out too")
        is_workbook = out is not None and out.suffix.lower() == ".xlsx" and not out.is_dir()
        self.workbook = out if is_workbook else None
        self.out = None if is_workbook else out  # the folder
        self.details = details
        self.html = html
        self.force = force
        self.spared = [path for path in spared if path]
        self.inputs: Callable[[], Iterable[Path]] = tuple  # costly, so asked for only if a file is at stake
        self.removed: list[Path] = []
        self.kept: list[Path] = []  # files of an earlier run that are now the user's
        self._is_written = False

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Until the block has written its files, and for good if it does not, `run.json` calls those there earlier."""
        self._mark("unfinished")
        try:
            yield
        except BaseException as problem:
            self._mark("interrupted" if isinstance(problem, KeyboardInterrupt) else "failed")
            raise

    def check(self, answer: Writable) -> None:
        """Refuse now what `write` would refuse, for a command that changes something else before that."""
        self._check_names(_contents(answer, self.details) if self.out else ())

    def foresee(self, tables: Iterable[str], documents: Iterable[str] = ()) -> None:
        """Refuse before the work what stands in the way of the page, or of files that the answer is sure to have."""
        names = chain((f"{file_name(name)}.csv" for name in tables), (unused_file(name, ()) for name in documents))
        self._check_names(list(names) if self.out else [])

    def write(self, answer: Writable, record: dict[str, Any] | None = None, page: str | None = None) -> list[Path]:
        """No file is replaced until all are written. The caller may have the answer's `record` and `page` already."""
        if answer.inputs not in (tuple, self.inputs):  # a sweep may have read more than its model
            self.inputs = answer.inputs
            self.__dict__.pop("_sources", None)
        contents = _contents(answer, self.details) if self.out else {}
        self._check_names(contents)
        written = [self.out / name for name in contents] if self.out else []
        with ExitStack() as drafts:
            if self.workbook:
                from pdecm.output.files.workbooks import write_workbook

                self.workbook.parent.mkdir(parents=True, exist_ok=True)
                written.append(self.workbook)
                stream = drafts.enter_context(writing.replacing(self.workbook, self.force))
                write_workbook(stream, answer.headline(), answer.report(), answer.tables())
                stream.flush()
            if self.html:
                page = page or answer.html()
                self.html.parent.mkdir(parents=True, exist_ok=True)
                written.append(self.html)
                if self._is_in_folder(self.html):
                    contents[self.html.name] = page
                else:
                    stream = drafts.enter_context(writing.replacing(self.html, self.force))
                    stream.write(page.encode())
                    stream.flush()
            if self.out:
                self._fill(self.out, contents, record or answer.record())
        self._is_written = True
        return written

    def save(self, path: Path, text: str) -> None:
        """Write a sealed page or graph."""
        _refuse(self._refusals_of_file(path, ()))
        path.parent.mkdir(parents=True, exist_ok=True)
        writing.write_text(path, text, self.force)

    def _check_names(self, names: Collection[str]) -> None:
        refusals: list[Diagnostic] = []
        if self.out:
            _check_folder(self.out)
            if self.out.is_dir():
                with writing.alone_in(self.out):  # or another run's files could be seen before its record
                    refusals += self._refusals_in(self.out, names, self._earlier(self.out))
            else:  # nothing is in the way, but a sheet may be about to be created there
                refusals += (each for name in (*names, manifest.NAME) for each in self._refusals(self.out / name, None))
        if self.workbook:
            refusals += self._refusals_of_file(self.workbook, ())
        if self.html:
            refusals += self._refusals_of_file(self.html, names)
            if self.workbook and _is_same(self.html, self.workbook):
                refusals.append(Diagnostic(f"--out needs {self.html} too", hint="give the page another name"))
        _refuse(refusals)

    def _fill(self, folder: Path, contents: Contents, record: dict[str, Any]) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        writing.remove_abandoned_drafts(folder)
        writing.allow_drafts(len(contents))
        with ExitStack() as stack:
            drafts = {name: _staged(stack, folder / name, content) for name, content in contents.items()}
            new = manifest.of_result(record, {name: manifest.checksum(draft.path) for name, draft in drafts.items()})
            last = _staged(stack, folder / manifest.NAME, new.encoded())
            stack.enter_context(writing.alone_in(folder))
            earlier = self._earlier(folder)
            _refuse(self._refusals_in(folder, contents, earlier))
            # A run that is killed between two renames leaves files of both runs, which the next must know as ours.
            unchanged = {name: digest for name, digest in earlier.items() if digest}
            _staged(stack, last.target, manifest.in_between(unchanged, new.files).encoded()).commit()
            for name in sorted(earlier.keys() - contents.keys()):
                if earlier[name] and not self._source_at(folder / name):
                    (folder / name).unlink()
                    self.removed.append(folder / name)
                elif name.casefold() not in map(str.casefold, contents):
                    self.kept.append(folder / name)
            for draft in *drafts.values(), last:
                with writing.named(draft.target):
                    draft.commit()

    def _mark(self, ending: manifest.Ending) -> None:
        if self.out is None or self._is_written:
            return
        path = self.out / manifest.NAME
        with suppress(OSError), writing.alone_in(self.out):  # the run's own failure is the one to report
            if found := manifest.read(path):
                with writing.replacing(path, self.force) as stream:
                    stream.write(found.outdated(ending).encoded())

    def _earlier(self, folder: Path) -> dict[str, str | None]:
        """The checksum of each file that is left from an earlier run, or None if it was changed."""
        found = manifest.read(folder / manifest.NAME)
        earlier: dict[str, str | None] = {}
        for name, digests in found.checksums().items() if found else ():
            if (path := folder / name).is_file() and not path.is_symlink():
                digest = manifest.checksum(path)
                earlier[name] = digest if digest in digests or seals.is_intact(path) else None
        return earlier

    def _refusals_in(self, folder: Path, names: Iterable[str], earlier: dict[str, str | None]) -> Iterator[Diagnostic]:
        wanted = {name: folder / name for name in (*names, manifest.NAME)}
        spellings: dict[str, list[str]] = {}
        for name in earlier:
            spellings.setdefault(name.casefold(), []).append(name)
        for name, path in wanted.items():
            alike = spellings.get(name.casefold(), ())
            twin = next((each for each in alike if _is_spelling_of(folder / each, path)), name)
            if twin in earlier:
                yield from self._refusals(path, None if earlier[twin] else _CHANGED)
            else:
                is_ours = manifest.is_ours(path) if name == manifest.NAME else _is_sealed_by_us(path)
                yield from self._refusals(path, None if is_ours else _FOREIGN)
        for name in sorted(earlier.keys() - wanted.keys()):
            reason = _CHANGED if not earlier[name] else _READ_ONLY if writing.is_read_only(folder / name) else None
            if reason and not self.force and not self._source_at(folder / name):
                yield _in_the_way(folder / name, reason)

    def _refusals_of_file(self, path: Path, names: Iterable[str]) -> Iterator[Diagnostic]:
        is_file_of_out = self._is_in_folder(path) and path.name.casefold() in map(str.casefold, (*names, manifest.NAME))
        if is_file_of_out or (self.out and self.out.resolve().is_relative_to(path.resolve())):
            yield Diagnostic(f"--out needs {path} too", hint="give the page another name")
        elif path.is_dir() or path.is_file() or not path.exists():  # a device or a pipe loses nothing
            _check_folder(path.parent)
            target = Path(os.path.realpath(path))
            if _is_sealed_by_us(target):
                yield from self._refusals(path, None)
            else:
                is_sealed = target.is_file() and seals.is_sealed(target)
                yield from self._refusals(path, _CHANGED if is_sealed else _FOREIGN)

    def _refusals(self, path: Path, reason: str | None) -> Iterator[Diagnostic]:
        """`reason` is why a file at `path` would not be ours to replace."""
        if any(_is_same(path, spared) for spared in self.spared):
            yield Diagnostic(f"writing {path} would replace the sheet", hint="write the results somewhere else")
        elif path.is_dir():
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
        elif source := self._source_at(path):
            message = f"that would replace {source}, which these results are made from"
            yield Diagnostic(message, hint="write them somewhere else")
        elif not self.force and os.path.lexists(path):
            if writing.is_read_only(path):
                yield _in_the_way(path, _READ_ONLY)
            elif reason and not (path.is_file() and not path.is_symlink() and path.stat().st_size == 0):
                yield _in_the_way(path, reason)

    def _source_at(self, path: Path) -> Path | None:
        return next((source for source in self._sources if _is_same(path, source)), None) if path.exists() else None

    @cached_property
    def _sources(self) -> list[Path]:
        return [*self.spared, *self.inputs()]

    def _is_in_folder(self, path: Path) -> bool:
        is_plain = not path.is_symlink() and (path.is_file() or not path.exists())
        return self.out is not None and is_plain and _is_same(path.parent, self.out)


def file_name(name: str) -> str:
    name = re.sub("[<>!]=?", lambda sign: f" {_SIGNS.get(sign[0], '')} ", name)
    return re.sub(r"[^\w.=-]+", "_", name)[:60].strip("_.") or "result"


def unused_file(name: str, taken: Iterable[str]) -> str:
    """A safe name that is none of those. It keeps its extension, however long it is."""
    from pdecm.output.tables import unused

    stem, extension = os.path.splitext(name)
    stems = {other.removesuffix(extension): None for other in taken if other.endswith(extension)}
    return unused(file_name(stem), stems) + extension


def _contents(answer: Writable, details: bool) -> Contents:
    from pdecm.output.tables import chosen, named_apart

    tables = named_apart((file_name(name), chosen(columns, details)) for name, columns in answer.tables().items())
    contents: Contents = {f"{name}.csv": columns for name, columns in tables.items()}
    for name, document in answer.documents().items():
        contents[unused_file(name, contents)] = document
    return contents


def _staged(stack: ExitStack, path: Path, content: "Columns | str | bytes") -> writing.Draft:
    from pdecm.output.files.csv_files import write_csv

    with writing.named(path):
        draft = stack.enter_context(writing.drafting(path))
        if isinstance(content, dict):
            write_csv(draft.stream, content)
        else:
            draft.stream.write(content.encode() if isinstance(content, str) else content)
        draft.finish()
    return draft


def _check_folder(folder: Path) -> None:
    """Raise what making it, and writing in it, would."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(nearest))
    if not os.access(nearest, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(nearest))


def _is_sealed_by_us(path: Path) -> bool:
    return path.is_file() and not path.is_symlink() and seals.is_intact(path)


def _is_same(path: Path, other: Path) -> bool:
    if path.exists() and other.exists():
        return path.samefile(other)
    return os.path.realpath(path) == os.path.realpath(other)


def _is_spelling_of(path: Path, other: Path) -> bool:
    """Windows and macOS ignore the letter case of a name."""
    return path.name.casefold() == other.name.casefold() and not other.is_symlink() and _is_same(path, other)


def _in_the_way(path: Path, reason: str) -> Diagnostic:
    return Diagnostic(f"{path} {reason}", hint="move it away, write somewhere else, or give --force (force=True)")


def _refuse(refusals: Iterable[Diagnostic]) -> None:
    if found := {each.message: each for each in refusals}:
        raise UsageError(*found.values())
