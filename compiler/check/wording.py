"""Phrases that messages share."""

from pdecm.common.constants import Constants
from pdecm.grammar.tokens import RESERVED

_SHOWN = 8
_NOUNS = {"prv": "a PRV", "action": "an action", "data": "data", "let": "a `let`", "sampling": "a sampling task"}


def noun(kind: str) -> str:
    return _NOUNS.get(kind, f"a {kind}")


def counted(count: int, thing: str) -> str:
    return f"{count or 'no'} {thing}{'' if count == 1 else 's'}"


def spell(label: str, among: Constants) -> str:
    """A constant as it must be typed."""
    is_bare = among.kind != "word" or (label.isidentifier() and label not in RESERVED)
    return label if is_bare else f'"{label}"'


def describe(among: Constants) -> str:
    if among.kind == "truth":
        return "bool"
    if among.listed is None:
        return f"{among.low}..{among.low + among.size - 1}"
    labels = [spell(label, among) for label in map(str, among.listed[:_SHOWN].tolist())]
    return "{" + ", ".join(labels) + (", ...}" if among.size > _SHOWN else "}")
