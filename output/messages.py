"""Messages that were written for a model's author, as a page words them: with no flag, line number or keyword."""

import re

from pdecm.compiler.ir.model import Labels
from pdecm.grammar.diagnostics import Diagnostic
from pdecm.output.blocks import Line
from pdecm.output.phrases import requirement, worded
from pdecm.output.vocabulary import Vocabulary

_SETUP = "the settings of this run do not allow it"
_FLAG = r"(?<![\w-])--[a-z]"
_LINE = r"\blines? \d+(?:(?:, | and )\d+)*(?: of \S*[\w-])?"
_NOUNS = {
    "require": "requirement", "restrict": "limit", "fix": "fixed choice", "observe": "observation",
    "prob": "probability", "parfactor": "weight", "PRV": "variable", "prv": "variable", "logvar": "population",
    "param": "assumption", "let": "formula", "else": "a default", "cvar": "tail mean", "given": "observation",
    "query utility": "a question on its risk", "solve logz": "request for the total weight", "grounding": "case",
    "solve meu": "the search for the best plan", "by priority": "by priority",
}  # fmt: skip
_JARGON = r"\b(PRV|logvar|param|parfactor|grounding)(s?)\b"
# A name in lower case may also be an ordinary word, so it counts only where a message has a name.
_BEFORE_A_NAME = r"(?:^|\b(?:param|PRV|logvar|action|data|let|resource|relation|prior of|posterior of) |, )$"


def warning_line(warning: Diagnostic, labels: Labels) -> Line:
    """The hint is for the author alone."""
    place = f" ({warning.span.place})" if warning.span else ""
    text = f"Warning{place}: {warning.message}{f'; {warning.hint}' if warning.hint else ''}."
    return Line(text, "warning", f"Warning: {for_reader(warning.message, Vocabulary(labels, on_page=True))}.")


def for_reader(message: str, words: Vocabulary) -> str:
    """A limit that it mentions by its line is named by its label, or by what it says."""
    parts = re.split(rf"(the `(?:require` |restrict` of \w+ )on {_LINE})", message)
    return "".join(_limit_at(part, words) if at % 2 else _reworded(part, words) for at, part in enumerate(parts))


def _limit_at(mention: str, words: Vocabulary) -> str:
    labels = words.labels
    for span in *labels.statements, *(labels.written if "`require`" in mention else ()):
        if mention.endswith(f" {span.place}"):
            return f"“{requirement(span, words)}”"
    return _reworded(mention, words)


def _reworded(message: str, words: Vocabulary) -> str:
    message = re.sub(rf"^{_LINE}: | \({_LINE}\)| (?:on|at|in|from) {_LINE}", "", message)
    message = re.sub(_LINE, "the model", message)
    if re.search(_FLAG, message):
        clauses = re.split(r"(?=[,;] )", message)
        kept = "".join(clause for clause in clauses if not re.search(_FLAG, clause)).lstrip(",; ")
        message = kept or ("an estimate was asked for" if " asks for " in message else _SETUP)

    def reworded(found: re.Match[str]) -> str:
        code, name, args, member = found.groups()
        if code is not None:
            is_named = re.split(r"\W", code)[0] in words.labels.names
            return _NOUNS.get(code) or f"“{worded(code, words) if is_named else code}”"
        if jargon := re.fullmatch(_JARGON, name):
            return _NOUNS[jargon[1]] + jargon[2] + (args or "") + (member or "")
        if member and name in words.logvars:
            return words.individual(name, member.removeprefix(" = "))
        is_name = not name.islower() or not name.isalpha() or re.search(_BEFORE_A_NAME, message[: found.start()])
        if not is_name or name not in words.labels.names or name in words.logvars:
            return found[0]
        return worded(name + (args or ""), words) + (member or "")

    return re.sub(r"`([^`]*)`|(?<![\w./\\-])([^\W\d]\w*+)(?!\.\w)(\([^()]*\))?( = \w+)?", reworded, message)
