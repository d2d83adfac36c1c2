"""Names, values, individuals and limits in the author's words.

A page is all in plain words. A terminal has those for what has a label, and the model's notation for the rest.
What programs read is all in the model's notation.
"""

import re
from collections.abc import Callable, Sequence

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Ints
from pdecm.common.constants import Constants
from pdecm.compiler.ir import restrictions
from pdecm.compiler.ir.model import Labels, Model, Query, Require, Resource, Restrict
from pdecm.compiler.ir.terms import Apply, Atom, Const, Logvar, Lookup, Named, Term
from pdecm.output import phrases
from pdecm.output.blocks import Line, Table
from pdecm.output.messages import for_reader
from pdecm.output.vocabulary import Vocabulary, having, with_details

_COLUMNS = {
    "EU": "expected utility",
    "ReLiA's EU": "ReLiA's expected utility",
    "worst 5%": "mean of the worst 5%",
    "spread": "standard deviation",
}
_MOST_VALUES = 3  # in the name of a limit


class Wording(Vocabulary):
    def among(self, subject: Logvar | Atom, positions: Ints) -> str:
        """That it has one of these values: `Light(K, M - 1) = true`, or `warning light (previous month): yes`."""
        constants = subject.domain if isinstance(subject, Logvar) else subject.variable.range
        is_run = len(positions) > 2 and constants.listed is None and bool(np.all(np.diff(positions) == 1))
        values = constants.labels(positions[[0, -1]] if is_run else positions)
        if isinstance(subject, Logvar):
            return self.members(subject, values, is_run)
        return having(self.term(subject), values, self.is_plain(subject.variable.name), is_run=is_run)

    def term(self, term: Term) -> str:
        """`Light(K, M - 1)`, or `warning light (previous month)`."""
        if isinstance(term, Logvar):
            return self.name(term.name)
        if not isinstance(term, Atom | Lookup | Named) or not self.is_plain(_declared(term)[0]):
            return spelt(term)
        return phrases.said(spelt(term), self)

    def expression(self, text: str) -> str:
        """Of the model's text, such as `count(Sick(X) for X)`. A terminal keeps it, unless it has a label in it."""
        return phrases.worded(text, self)

    def message(self, text: str) -> str:
        """A diagnostic's, which on a page has no flag, line number or keyword."""
        return for_reader(text, self) if self.on_page else text

    def column(self, key: str) -> str:
        """A key of a result's `summary`, which is in the model's notation."""
        if key in _COLUMNS:
            return _COLUMNS[key]
        if found := re.fullmatch(r"P\((.+?)(?: = (.+))?\)", key):
            subject = self.expression(found[1])
            if subject == found[1] and not self.on_page:
                return key
            return f"chance: {subject}" + (f" ({found[2]})" if found[2] else "")
        if found := re.fullmatch(r"(\w+) = (.+)", key):
            return self.setting(found[1], found[2])
        if key.endswith(" used"):
            return f"{self.expression(key.removesuffix(' used'))} used"
        return f"mean {self.expression(key[5:])}" if key.startswith("mean ") else self.expression(key)

    def query(self, task: Query) -> str:
        """What it asks for: its own label, or else its targets."""
        return self.labels.statements.get(task.span) or ", ".join(self.expression(each.text) for each in task.targets)

    def trait(self, name: str, whose: Logvar | None) -> str:
        """What is known of a group, where it may need saying of which logvar."""
        if whose is None:
            return self.name(name)
        if not self.is_plain(name):
            return f"{name}({whose.name})"
        is_only = self.labels.namesakes.get(whose.name, 1) == 1
        return self.name(name) if is_only else f"{self.name(name)} ({self.name(whose.name)})"

    def require(self, statement: Require, place: str = "") -> str:
        """By its label, or on a page by what it says. A terminal has its line too."""
        is_worded = self.on_page or statement.span in self.labels.statements
        return self._placed(phrases.requirement(statement.span, self) if is_worded else "require", statement, place)

    def limit(self, block: restrictions.Block, limit: float | None = None, place: str = "") -> str:
        """Of a row with this limit and grounding, or of all the block's rows."""
        statement = block.statement
        if isinstance(statement, Require):
            return self.require(statement, place)
        if isinstance(statement, Resource):
            is_plain = self.is_plain(statement.name)
            return with_details(self.name(statement.name), [place]) if is_plain else block.name(limit, place)
        return self.restrict(statement, block.kind, limit if block.kind == "at most" else limit and -limit, place)

    def restrict(self, statement: Restrict, kind: str, limit: float | None = None, place: str = "") -> str:
        """`kind` is `at most` or `at least`."""
        variable = statement.action.variable
        figure = kind if limit is None else f"{kind} {limit + 0:,.12g}"
        if label := self.labels.statements.get(statement.span):
            return self._placed(label, statement, place, figure if limit is not None else "")
        values = self.values(variable, np.array(statement.values[: _MOST_VALUES + 1], np.int64))
        listed = " or ".join(values) if len(values) <= _MOST_VALUES else ", ".join([*values[:_MOST_VALUES], "..."])
        if not self.is_plain(variable.name):
            return self._placed(f"{variable.name} = {listed} {figure}", statement, place)
        figure = figure if limit is not None else "the upper limit" if kind == "at most" else "the lower limit"
        return self._placed(f"{self.name(variable.name)}: {listed}, {figure}", statement, place)

    def limits(self, limits: restrictions.Restrictions, rows: Ints) -> list[str]:
        """Of these rows, which ascend."""
        names: list[str] = []
        for block in limits.blocks:
            own = rows[(rows >= block.first) & (rows < block.rows.stop)]
            figures = limits.limits[own].tolist()
            names += [self.limit(block, *each) for each in zip(figures, self.places(block, own), strict=True)]
        return names

    def places(self, block: restrictions.Block, rows: Ints) -> list[str]:
        """Each row's grounding."""
        statement = block.statement
        positions = {logvar: at[rows - block.first] for logvar, at in block.groundings.positions.items()}
        if not isinstance(statement, Resource):
            columns = [self.individuals(logvar, at) for logvar, at in positions.items()]
        elif self.is_plain(statement.name):
            columns = [
                [self.argument(logvar.name, member) for member in logvar.domain.labels(positions[logvar])]
                for logvar in statement.logvars
            ]
        else:
            return block.places(rows)
        return list(map(", ".join, zip(*columns, strict=True))) if columns else [""] * len(rows)

    def _placed(self, text: str, statement: Require | Restrict, place: str, figure: str = "") -> str:
        return with_details(text, [figure, "" if self.on_page else statement.span.place, place])


NOTATION = Wording(Labels())


def worded_table(model: Model | Labels, make: Callable[[Wording], Table]) -> Table:
    """A terminal's table, which makes the page's when it is asked for."""
    return replace(make(Wording(model)), whole=lambda: make(Wording(model, on_page=True)))


def worded_line(model: Model | Labels, make: Callable[[Wording], Line]) -> Line:
    return replace(make(Wording(model)), on_page=make(Wording(model, on_page=True)).text)


def in_series(items: Sequence[str]) -> str:
    """`a, b and c`. Labels may have commas of their own."""
    *others, last = items
    if any("," in item or " and " in item for item in items):
        return "; ".join(items)
    return f"{', '.join(others)} and {last}" if others else last


def spelt(term: Term, domain: Constants | None = None) -> str:
    """An atom, or an argument of one, in the model's notation."""
    match term:
        case Atom() | Lookup() | Named():
            name, domains = _declared(term)
            return f"{name}({', '.join(map(spelt, term.args, domains))})" if term.args else name
        case Const() if domain is not None and domain.kind != "integer":
            return domain.labels(np.array([int(term.value)]))[0]
        case Const():
            return f"{term.value:.15g}"
        case Apply(op="+", operands=(left, Const(value=step))) if step < 0:
            return f"{spelt(left)} - {-step:.15g}"
        case Apply():
            return f" {term.op} ".join(map(spelt, term.operands))
    return term.name if isinstance(term, Logvar) else "..."


def _declared(term: Atom | Lookup | Named) -> tuple[str, tuple[Constants, ...]]:
    if isinstance(term, Atom):
        return term.variable.name, tuple(logvar.domain for logvar in term.variable.logvars)
    return (term.name, term.domains) if isinstance(term, Named) else (term.facts.name, term.facts.domains)
