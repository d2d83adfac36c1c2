"""Single names, values and individuals in the author's words. `labels.Wording` says the rest."""

from collections.abc import Sequence

from pdecm.common.arrays import Ints
from pdecm.compiler.ir.model import Labels, Model
from pdecm.compiler.ir.terms import Logvar, Variable

_ANSWERS = {"true": "yes", "false": "no"}


class Vocabulary:
    def __init__(self, model: Model | Labels, on_page: bool = False) -> None:
        self.labels = model if isinstance(model, Labels) else model.labels
        self.logvars = self.labels.namesakes
        self.on_page = on_page

    def is_plain(self, name: str) -> bool:
        return self.on_page or name in self.labels.names

    def name(self, name: str, kind: str = "") -> str:
        """Its label, or else itself. A `utility`, `parfactor`, `sampling` or `scenario` needs its `kind`."""
        return self.labels.names.get(f"{kind} {name}" if kind else name, name)

    def title(self, name: str, kind: str = "") -> str:
        """For where a thing is introduced: a terminal has the name too."""
        label = self.name(name, kind)
        return label if self.on_page or label == name or label.endswith(f"({name})") else f"{label} ({name})"

    def value(self, name: str, value: str) -> str:
        """A value of the variable `name`, in which `true` is `yes`."""
        return _ANSWERS.get(value, value) if self.is_plain(name) else value

    def values(self, variable: Variable, positions: Ints | None = None) -> list[str]:
        found = variable.range.labels(positions)
        is_truth = variable.range.size == 2 and self.is_plain(variable.name)
        return [_ANSWERS.get(value, value) for value in found] if is_truth else found

    def setting(self, name: str, value: str) -> str:
        """`Offer = mail`, or `offer made: mail`."""
        return having(self.name(name), [value], self.is_plain(name))

    def individual(self, logvar: str, member: str) -> str:
        """`K = 6`, or `truck 6`."""
        return self._before_id(logvar) + member

    def individuals(self, logvar: Logvar, positions: Ints) -> list[str]:
        before = self._before_id(logvar.name)
        return [before + member for member in logvar.domain.labels(positions)]

    def members(self, logvar: Logvar, ids: Sequence[str], is_run: bool = False) -> str:
        """`K in 6..10`, or `truck 6 to 10`. A run is given by its ends."""
        if len(ids) == 1 or self.is_plain(logvar.name):
            return self._before_id(logvar.name) + (" to " if is_run else ", ").join(ids)
        return having(logvar.name, ids, False, is_run=is_run)

    def grounding(self, name: str, ids: Sequence[str]) -> str:
        """`Light(3, 2)`, or `warning light (truck 3, month 2)`."""
        if not self.is_plain(name):
            return f"{name}({', '.join(ids)})" if ids else name
        logvars = self.logvars_of(name)
        named = map(self.argument, logvars, ids) if len(logvars) == len(ids) else ids
        return with_details(self.name(name), list(named))

    def argument(self, logvar: str, member: str) -> str:
        """A word speaks for itself, and a number needs to be told what it numbers."""
        return self.individual(logvar, member) if member.lstrip("-").isdecimal() else member

    def logvars_of(self, name: str) -> tuple[str, ...]:
        """Those with which it is declared."""
        return self.labels.logvars.get(name, ())

    def _before_id(self, logvar: str) -> str:
        label = self.labels.names.get(logvar)
        return f"{logvar} = " if label is None else f"{label} "


def with_details(text: str, details: Sequence[str]) -> str:
    return f"{text} ({listed})" if (listed := ", ".join(filter(None, details))) else text


def having(subject: str, values: Sequence[str], is_plain: bool, is_negated: bool = False, is_run: bool = False) -> str:
    """That the subject has one of the values. A run is given by its ends."""
    if is_plain:
        *others, last = (_ANSWERS.get(value, value) for value in values)
        listed = f"{', '.join(others)} {'to' if is_run else 'or'} {last}" if others else last
        return f"{subject}: {'not ' * is_negated}{listed}"
    if len(values) == 1 and not is_negated:
        return f"{subject} = {values[0]}"
    return f"{subject} {'not ' * is_negated}in " + ("..".join(values) if is_run else f"{{{', '.join(values)}}}")
