"""A syntax error in the author's terms: the usual slips by name, and otherwise what could have come."""

from difflib import get_close_matches

from msgspec.structs import replace

from pdecm.grammar.characters import explain_bad, replacement
from pdecm.grammar.diagnostics import Diagnostic, Edit, Span
from pdecm.grammar.lalr import lalr_parser
from pdecm.grammar.tokens import CLOSERS, OPERATORS, RESERVED, STATEMENT_WORDS, Token

EXAMPLES = {
    "param": "param staff = 15",
    "logvar": "logvar X in 1..n",
    "prv": "prv Sick(X): bool",
    "action": "action Train(E): {none, online}",
    "data": 'data Fee(X): number from "fees.csv"[fee]',
    "relation": "relation Knows(X, Y) = {(1, 2), (2, 3)}",
    "let": "let Total = sum(Loss(X) for X)",
    "prob": "prob Sick(X) | Epidemic { true: 0.3; false: 0.01 }` or `prob Sick(X) = 0.1",
    "parfactor": "parfactor g(A(X)) { true: 2; false: 1 }` or `parfactor g = exp(A(X))",
    "utility": "utility u(A(X)) { true: 10; false: 0 }` or `utility u = -3 * A(X)",
    "resource": "resource Budget = 5000",
    "restrict": "restrict Treat(X) = true uses 200 of Budget at most 20",
    "require": "require Total >= 5000 with probability 0.9",
    "fix": "fix Treat(X) = false where Age(X) < 18",
    "observe": "observe Sick(alice) = true",
    "query": "query Sick(X) where X > 10",
    "solve": "solve meu",
    "sampling": "sampling survey { sites Seen(X); reconstruct Weed(X); criterion map; steps 3 }",
    "scenario": "scenario lean { staff = 10 }",
}
_TWO_STATEMENTS = "a PRV has a range and then a `prob`: `prv Calls: 0..20`, `prob Calls = poisson(3)`"
_DISTRIBUTIONS = ("binomial", "poisson", "negative_binomial", "normal", "lognormal", "gamma", "uniform")
_ARGUMENTS = ("n", "p", "mean", "sd", "mu", "sigma", "shape", "rate", "size", "lam", "lambda", "loc", "scale")
_COMPARATORS = ("==", "!=", "<", "<=", ">", ">=", "in")
_INFIX = (OPERATORS - {"=", "|", ".."}) | {"and", "or", "not", "in", "("}
_VALUE_STARTS = {"NAME", "NUMBER", "STRING", "true", "false", "(", "[", "-", "not", "if"}
_DESCRIPTIONS = {
    "NAME": "a name",
    "STRING": "a string",
    "BREAK": "the end of the row",
    "END": "the end of the statement",
}


def explain(start: str, tokens: list[Token], index: int) -> Diagnostic:
    mistake = _Mistake(start, tokens, index)
    found = (
        (explain_bad(mistake.token) if mistake.token.kind == "BAD" else None)
        or mistake.in_first_word()
        or mistake.in_other_notations()
        or mistake.in_lists_and_events()
        or mistake.in_sets()
        or mistake.in_brackets()
        or mistake.in_words()
        or mistake.in_operators()
        or mistake.in_general()
    )
    return replace(found, message=_cut(found.message), hint=found.hint and _cut(found.hint))


def _cut(text: str) -> str:
    """A message quotes a token, and a file that is no model may have very long ones."""
    return text if len(text) <= 300 else f"{text[:150]}...{text[-100:]}"


def _misspelt(word: Token, expected: set[str], message: str) -> Diagnostic | None:
    close = get_close_matches(word.text.lower(), sorted(kind for kind in expected if kind.islower()), 1, 0.7)
    return replacement(message, word.span, close[0], f"did you mean `{close[0]}`?") if close else None


class _Mistake:
    def __init__(self, start: str, tokens: list[Token], index: int) -> None:
        self.is_statement = start == "statements"
        self.before = tokens[:index]
        self.token = tokens[index]
        self.previous = tokens[index - 1] if index else Token("BREAK", "", 0, 0, 0)
        self.next = tokens[min(index + 1, len(tokens) - 1)]
        self.expected = lalr_parser().expected(start, self.before)
        self.keyword = next((token.kind for token in self.before if token.kind in STATEMENT_WORDS), None)

    def in_first_word(self) -> Diagnostic | None:
        """A line that starts with a name, after whole statements. `solve meu` takes the name itself for a target."""
        index = len(self.before) - (self.keyword == "solve" and self.previous.line == self.token.line)
        word = [*self.before, self.token][index]
        before = self.before[:index]
        if not self.is_statement or word.kind != "NAME" or (before and before[-1].line == word.line):
            return None
        expected = lalr_parser().expected("statements", before)
        if "param" not in expected:
            return None
        message = f"`{word.text}` does not start a statement"
        if word is self.token and self.next.kind == "~":
            return Diagnostic(message, word.span, f"{_TWO_STATEMENTS}; a param's prior is `param rate ~ beta(2, 8)`")
        hint = f"a statement starts with one of: {', '.join(STATEMENT_WORDS)}"
        return _misspelt(word, expected, message) or Diagnostic(message, word.span, hint)

    def in_other_notations(self) -> Diagnostic | None:
        """Those of statistics: `X ~ poisson(3)`, `~A`, `E[X]`, `Move[S, T]` and `normal(mean=3, sd=1)`."""
        token = self.token
        previous = self.previous
        if token.kind == "[" and previous.text in ("E", "P", "Pr", "expected") and "(" in self.expected:
            span = Span(previous.line, previous.column, token.line, token.end_column)
            return Diagnostic(f"`{previous.text}[...]` is not part of the language", span, "write expected(...)")
        if (
            token.kind == "["
            and previous.kind == "NAME"
            and previous.end_column == token.column
            and "*" in self.expected
        ):
            return Diagnostic(self._message(), token.span, f"arguments go in parentheses: {previous.text}(...)")
        if (
            token.kind == "="
            and previous.text in _ARGUMENTS
            and self.before[-2].kind in "(,"
            and self.keyword == "prob"
        ):
            return Diagnostic("arguments have no names", token.span, "give them in order, as in normal(10, 2)")
        if token.kind != "~":
            return None
        message = "`~` only gives a param its prior"
        if "NUMBER" in self.expected:
            return replacement(message, token.span, "not ", "to negate, write `not`")
        if self.keyword == "prob" and "=" in self.expected:
            return replacement(message, token.span, "=", "a `prob` takes `=`, as in `prob Calls = poisson(3)`")
        return Diagnostic(message, token.span, _TWO_STATEMENTS)

    def in_lists_and_events(self) -> Diagnostic | None:
        kinds = [token.kind for token in self.before]
        if kinds[-2:] == ["for", "NAME"] and self.expected == {"]"} and self.token.kind in ("in", "where", ","):
            hint = "a list runs over one logvar's whole domain: [Move(State(T), S2) for S2]; use `if` for the zeros"
            return Diagnostic(self._message(), self.token.span, hint)
        if self.keyword == "observe" and self.token.kind in ("and", "or") and "END" in self.expected:
            hint = "write an `observe` for each part, or name the condition with `let` and observe that it is true"
            return Diagnostic("`observe` takes one comparison", self.token.span, hint)
        return None

    def in_sets(self) -> Diagnostic | None:
        """What stands where a set should is read as the start of `low..high`, so the mistake shows late."""
        marks = [index for index, token in enumerate(self.before) if token.kind in (":", "in")]
        rest = self.before[marks[-1] + 1 :] if marks else []
        in_parentheses = self.token.kind == "," and len(rest) == 2 and rest[0].kind == "(" and ")" in self.expected
        if rest and (self.expected - _INFIX == {".."} or (in_parentheses and "==" in self.expected)):
            span = Span(rest[0].line, rest[0].column, rest[-1].line, rest[-1].end_column)
            if self.before[marks[-1]].kind == "in":
                return Diagnostic("this is not a set", span, "a set looks like `{a, b}` or `1..n`")
            if self.keyword == "prv" and rest[0].text.lower() in _DISTRIBUTIONS:
                return Diagnostic("this is not a range", span, _TWO_STATEMENTS)
            if self.keyword in ("prv", "action", "data"):
                return Diagnostic("this is not a range", span, "a range is `bool`, or a set like `{a, b}` or `1..n`")
        return None

    def in_words(self) -> Diagnostic | None:
        token = self.token
        expected = self.expected
        text = token.text
        span = token.span
        if token.kind == "NAME" and (slip := _misspelt(token, expected - set(STATEMENT_WORDS), self._message())):
            return slip
        if token.kind == "if" and "where" in expected:
            return replacement(self._message(), span, "where", "a constraint starts with `where`")
        if token.kind == "in" and "where" in expected and "==" not in expected:
            return Diagnostic(self._message(), span, "a logvar has its domain already; narrow it with `where`")
        if token.kind == "where" and "uses" in expected:
            return Diagnostic(self._message(), span, "`where` comes last, after `uses`, `at most` or `at least`")
        if token.kind == "if" and "NUMBER" in expected:
            return Diagnostic("an `if` that is an operand needs parentheses", span, "write `(if c then a else b)`")
        stands_alone = self.next.kind in ("END", "BREAK", "where", *",:=)]}") or "NUMBER" not in expected
        if token.kind in RESERVED and "NAME" in expected and stands_alone and self.next.kind != "NAME":
            message = f"`{text}` is a reserved word"
            if "STRING" in expected:
                return replacement(message, span, f'"{text}"', f'as a constant or a column, it takes quotes: "{text}"')
            return Diagnostic(message, span, "choose another name")
        if "NUMBER" not in expected and "*" not in expected and expected & {"STRING", "]"} and token.text:
            return Diagnostic(
                self._message(), span, 'a file or a column that is no plain word takes quotes: "first name"'
            )
        if token.kind == "where" and self.previous.kind == "}" and self.keyword in ("prob", "parfactor", "utility"):
            return Diagnostic("`where` cannot follow a table", span, "put it before the table's `{`")
        if "else" in expected and "END" not in expected and self.keyword != "data":
            return Diagnostic(self._message(), span, "an `if` needs both branches: `if c then a else b`")
        return None

    def in_brackets(self) -> Diagnostic | None:
        token = self.token
        kind = self.token.kind
        unclosed: list[Token] = []
        for earlier in self.before:
            if earlier.kind in CLOSERS:
                unclosed.append(earlier)
            elif earlier.kind in ")]}":
                unclosed.pop()
        if kind in ")]}" and not unclosed:
            return replacement(f"this `{kind}` closes nothing", token.span, "")
        if kind == ")" and self.previous.kind == "(" and self.before[-2:][0].kind == "NAME":
            span = Span(self.previous.line, self.previous.column, token.line, token.end_column)
            return replacement("there is nothing between these parentheses", span, "", "no arguments, no parentheses")
        if unclosed and (closer := CLOSERS[unclosed[-1].kind]) in self.expected:
            opener = unclosed[-1]
            if kind in ("END", ")", "]", "}") or (
                token.line > self.previous.line and self.next.kind == ":" and kind in _VALUE_STARTS
            ):
                hint = f"add the `{closer}`" + ("" if kind == "END" else f" before `{token.text}`")
                return Diagnostic(f"this `{opener.kind}` is never closed", opener.span, hint)
        return None

    def in_operators(self) -> Diagnostic | None:
        token = self.token
        kind = self.token.kind
        previous = self.previous
        expected = self.expected
        span = token.span
        if kind == "=" and "==" in expected:
            return replacement("`=` does not compare", span, "==")
        if kind in ("==", ":") and "=" in expected and ":" not in expected and "{" not in expected:
            return replacement(self._message(), span, "=")
        if kind == "=" and ":" in expected:
            return replacement(self._message(), span, ":")
        if kind in _COMPARATORS and "and" in expected:
            return Diagnostic("comparisons do not chain", span, "write `a < b and b < c`")
        if kind == "not" and "NUMBER" in expected:
            return Diagnostic("a `not` that is an operand needs parentheses", span, "write `(not a)`")
        if kind in OPERATORS and previous.kind == "BREAK" and self.before:
            return Diagnostic(
                f"a row cannot start with `{kind}`", span, "to go on with a row, end its line with the operator"
            )
        if kind == "+" and "NUMBER" in expected and self.next.kind == "NUMBER":
            return replacement("a number takes no `+` sign", span, "")
        if kind == ";" and "END" in expected:
            return replacement("a statement does not end with `;`", span, "")
        if previous.kind == "%" and self.before[-2].kind == "NUMBER":
            return Diagnostic("`%` is the remainder, not a percentage", previous.span, "for 20%, write 0.2")
        if kind == "," and previous.kind == self.next.kind == "NUMBER" and self.next.column == token.end_column:
            return Diagnostic("a number cannot hold a comma", span, "write 0.5 for a half, and 5000 for five thousand")
        if kind == "," and "BREAK" in expected:
            return Diagnostic("a comma does not end a row", span, "put a line break or `;` between rows")
        return None

    def in_general(self) -> Diagnostic:
        hint = f"write it like `{EXAMPLES[self.keyword]}`" if self.keyword else None
        fix = None
        if ":" in self.expected and "," not in self.expected:
            end = Span(self.previous.line, self.previous.end_column, self.previous.line, self.previous.end_column)
            fix = Edit("Add the `:`", end, ":")
        if not self.keyword and self.is_statement:
            hint = "a statement starts with a keyword such as `param`, and a comment with `#`"
        return Diagnostic(self._message(), self.token.span, hint, fix=fix)

    def _message(self) -> str:
        kinds = set(self.expected)
        wanted = []
        if "param" in kinds:
            kinds -= set(STATEMENT_WORDS)
            wanted += [] if self.before else ["a statement"]
        if "NUMBER" in kinds:
            is_set = "{" in kinds and "if" not in kinds
            kinds -= _VALUE_STARTS | {"{", "_"}
            wanted.append("a set such as `{a, b}` or `1..n`" if is_set else "a value")
        elif "*" in kinds:
            kinds -= _INFIX | (set() if kinds - _INFIX == {".."} else {".."})
            wanted += ["an operator"] if self.token.kind in _VALUE_STARTS else []
        describe = _DESCRIPTIONS if self.is_statement else {**_DESCRIPTIONS, "END": "the end of the expression"}
        wanted += [f"`{kind}`" for kind in sorted(kinds - describe.keys())]
        wanted += [text for kind, text in describe.items() if kind in kinds]
        choices = " or ".join(filter(None, (", ".join(wanted[:-1]), wanted[-1])))
        found = f"`{self.token.text}`" if self.token.text else describe[self.token.kind]
        return f"expected {choices}, but found {found}"
