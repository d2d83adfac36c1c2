"""What is wrong and where, and the exceptions that carry it."""

from typing import Any, ClassVar, Literal, Self

from msgspec import Struct


class Origin(Struct, frozen=True, order=True, gc=False):
    """Where a statement comes from, if the user did not write it in the model's text: a network's file, or `--with`."""

    file: str  # empty for the file that was named
    line: int
    column: int = 0  # 0 if the statement was typed, so that its own columns hold


AS_WRITTEN = Origin("", 0)


class Span(Struct, frozen=True, order=True, gc=False):
    """A stretch of the model's text. Lines and columns count code points from 1; the end is exclusive."""

    line: int
    column: int
    end_line: int
    end_column: int
    origin: Origin = AS_WRITTEN

    @property
    def file_line(self) -> int | None:
        """Its line in the file that was named, if it comes from there."""
        return None if self.origin.file else self.origin.line or self.line

    @property
    def place(self) -> str:
        """For a message: `line 3`, or `line 1 of --with`."""
        return f"line {self.origin.line} of {self.origin.file}" if self.origin.file else f"line {self.file_line}"


class Edit(Struct, frozen=True):
    """A repair that an editor can apply: put `text` in the place of `span`."""

    title: str
    span: Span
    text: str


class Diagnostic(Struct, frozen=True):
    message: str
    span: Span | None = None
    hint: str | None = None
    severity: Literal["error", "warning", "note"] = "error"
    related: tuple[Span, ...] = ()
    fix: Edit | None = None


class PdecmError(Exception):
    """The base of every failure that a user can cause."""

    exit_code: ClassVar[int] = 1
    run: Any = None  # the Run of the tasks that were done before it, if any were

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        return "\n".join(f"{d.span.place}: {d.message}" if d.span else d.message for d in self.diagnostics)

    @classmethod
    def at(cls, span: Span | None, message: str, hint: str | None = None, related: tuple[Span, ...] = ()) -> Self:
        return cls(Diagnostic(message, span, hint, related=related))


class ModelError(PdecmError):
    """The model or its data is wrong."""


class UsageError(PdecmError):
    """An option or a param given from outside the model is wrong."""

    exit_code = 2


class InfeasibleError(PdecmError):
    """No plan is feasible, or the evidence is impossible."""

    exit_code = 3


class LimitError(PdecmError):
    """The work is past a stated limit."""

    exit_code = 4
