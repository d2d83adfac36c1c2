"""An expression as it would be read aloud, with labels for names."""

import re

from pdecm.grammar import tree
from pdecm.grammar.diagnostics import ModelError, Span
from pdecm.grammar.parser import parse, parse_expression
from pdecm.output.vocabulary import Vocabulary, having, with_details

_COMPARISONS = {
    "==": "is", "!=": "is not", "<": "is less than", "<=": "is at most", ">": "is more than", ">=": "is at least",
}  # fmt: skip
_TIGHTNESS = {"=>": 1, "or": 2, "and": 3, **dict.fromkeys(_COMPARISONS, 5), "+": 6, "-": 6, **dict.fromkeys("*/%", 7)}
_NOT = 4
_POWER = 8
_SIGNS = {"*": "×", "%": "modulo"}  # noqa: RUF001
_AGGREGATES = {
    "count": "the number with", "share": "the share with", "any": "at least one with", "all": "every one with",
    "sum": "the total of", "mean": "the mean of", "min": "the least of", "max": "the greatest of",
    "prod": "the product of",
}  # fmt: skip
_FUNCTIONS = {"expected": "the expected value of", "min": "the least of", "max": "the greatest of"}


def worded(text: str, words: Vocabulary) -> str:
    """A terminal keeps the model's text, unless a name in it other than a logvar has a label."""
    names = words.labels.names
    if text in words.labels.asked:
        return words.labels.asked[text]
    if text.isidentifier() or not (words.on_page or names):
        return words.name(text)
    is_plain = words.on_page or any(name in names and name not in words.logvars for name in re.findall(r"\w+", text))
    return said(text, words) if is_plain else text


def said(text: str, words: Vocabulary) -> str:
    # The simplest need no parser, which takes a while to load.
    if (found := re.fullmatch(r"(\w+)(?:\(([\w, ]+)\))?", text)) and found[1] not in _FUNCTIONS:
        ids = [each.strip() for each in found[2].split(",")] if found[2] else []
        if all(each.isidentifier() or each.isdecimal() for each in ids) and len(ids) == len(words.logvars_of(found[1])):
            return _reference(found[1], ids, words)
    try:
        return _Speaker(words).say(parse_expression(text))
    except ModelError:  # an id may hold any character
        name, _, ids_text = text.removesuffix(")").partition("(")
        if not name.isidentifier():
            return text
        return with_details(words.name(name), [ids_text])


def requirement(span: Span, words: Vocabulary) -> str:
    """The label of the statement there, or else what it says."""
    if span in words.labels.statements:
        return words.labels.statements[span]
    statement = words.labels.written.get(span)
    if not isinstance(statement, tree.Require):
        return "a requirement of the model"
    say = _Speaker(words).say
    text = say(statement.condition)
    if statement.probability:
        text += f", with a chance of at least {say(statement.probability)}"
    return f"{text}, when {say(statement.where)}" if statement.where else text


def chosen(choice: str, words: Vocabulary) -> str:
    """Of what follows `fix`."""
    match parse(f"fix {choice}")[0].statements:
        case [tree.Pin(target=target, value=value, where=where)] if not isinstance(value, tree.Source):
            text = f"{spoken(target, words)}: {spoken(value, words)}"
            return f"{text}, when {spoken(where, words)}" if where else text
    return choice


def spoken(node: tree.Expr, words: Vocabulary) -> str:
    return _Speaker(words).say(node)


def _reference(name: str, args: list[str], words: Vocabulary) -> str:
    """An argument that is the logvar of its declaration goes without saying."""
    details = [
        "" if arg == own else words.name(arg) if arg in words.logvars else words.argument(own, arg)
        for own, arg in zip(words.logvars_of(name), args, strict=True)
    ]
    return with_details(words.name(name), details)


class _Speaker:
    def __init__(self, words: Vocabulary) -> None:
        self._words = words

    def say(self, node: tree.Expr, around: int = 0) -> str:
        """In brackets, if it holds together less tightly than what is `around` it."""
        text, tightness = self._phrase(node)
        return f"({text})" if tightness < around else text

    def _phrase(self, node: tree.Expr) -> tuple[str, int]:
        say = self.say
        match node:
            case tree.Binary(op="=>"):
                return f"if {say(node.left, 2)}, then {say(node.right, 1)}", 1
            case tree.Binary():
                tightness = _TIGHTNESS.get(node.op, _POWER)
                sign = _COMPARISONS.get(node.op) or _SIGNS.get(node.op, node.op)
                left = say(node.left, tightness + (node.op == "^" or node.op in _COMPARISONS))
                return f"{left} {sign} {say(node.right, tightness + (node.op not in ('and', 'or')))}", tightness
            case tree.Unary(op="not"):
                return f"not {say(node.operand, _POWER)}", _NOT
            case tree.Unary():
                return f"-{say(node.operand, _POWER)}", _POWER - 1
            case tree.Membership(set=among):
                is_run = isinstance(among, tree.Interval)
                items = (among.low, among.high) if isinstance(among, tree.Interval) else among.items
                values = [say(item, _TIGHTNESS["+"]) for item in items] or ["nothing"]
                return having(say(node.operand, _TIGHTNESS["+"]), values, True, node.negated, is_run), _NOT
            case tree.If():
                return f"{say(node.then, 2)} if {say(node.condition, 2)}, or else {say(node.otherwise)}", 0
            case tree.Aggregate():
                text = f"{_AGGREGATES.get(node.function.text, node.function.text)} {say(node.body, _TIGHTNESS['*'])}"
                return (f"{text} (when {say(node.where)})" if node.where else text), _TIGHTNESS["+"]
            case tree.Call():
                return self._call(node)
        return self._word(node), _POWER + 1

    def _word(self, node: tree.Expr) -> str:
        match node:
            case tree.Name():
                return self._words.name(node.text)
            case tree.Truth():
                return "yes" if node.value else "no"
            case tree.Number() | tree.String():
                return node.text
        return "..."

    def _call(self, node: tree.Call) -> tuple[str, int]:
        name = node.name.text
        if len(own := self._words.logvars_of(name)) == len(node.args):
            return with_details(self._words.name(name), list(map(self._argument, own, node.args))), _POWER + 1
        args = [self.say(arg, _TIGHTNESS["+"]) for arg in node.args]
        if name == "cvar" and len(args) == 2:
            level = node.args[1]
            share = f"{100 - 100 * float(level.text):.6g}%" if isinstance(level, tree.Number) else f"(1 - {args[1]})"
            return f"the mean of the highest {share} of {args[0]}", _TIGHTNESS["+"]
        if name in _FUNCTIONS:
            return f"{_FUNCTIONS[name]} {' and '.join(args)}", _TIGHTNESS["+"] if len(args) == 1 else _TIGHTNESS["<"]
        return f"{name}({', '.join(args)})", _POWER + 1

    def _argument(self, own: str, node: tree.Expr) -> str:
        words = self._words
        match node:
            case tree.Name() if node.text == own:
                return ""
            case tree.Number():
                return words.argument(own, node.text)
            case tree.Binary(op="+" | "-", left=tree.Name(text=name), right=tree.Number(text=step)):
                if name in words.logvars and step == "1":
                    return f"{'next' if node.op == '+' else 'previous'} {words.name(name)}"
                if name in words.logvars:
                    return f"{words.name(name)}: {step} {'later' if node.op == '+' else 'earlier'}"
        return self.say(node)
