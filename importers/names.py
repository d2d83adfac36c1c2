"""A file's names and states, as the language can spell them."""

import re
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence

from pdecm.grammar.tokens import RESERVED

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")


class Spelling:
    """What the model calls each node of the file, and each state of each variable, in the file's order."""

    def __init__(self, nodes: Sequence[str], states: Mapping[str, Sequence[str]]) -> None:
        self.names = dict(zip(nodes, identifiers(nodes), strict=True))
        declared = {self.names[variable] for variable in states}
        spelled = {each: constants(each, declared) for each in set(map(tuple, states.values()))}
        self.states = {variable: spelled[tuple(own)] for variable, own in states.items()}
        self._taken = {*self.names.values(), *(state for each in spelled.values() for state in each)}

    def fresh(self, wanted: str) -> str:
        """A name for something that the model has and the file has not."""
        name = _identifier(wanted)
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name


def identifiers(names: Sequence[str]) -> list[str]:
    return _distinct(names, _identifier)


def constants(states: Sequence[str], declared: Collection[str]) -> list[str]:
    """Bare where that is allowed, and otherwise quoted."""
    if set(states) == {"true", "false"} or all(map(_INTEGER.fullmatch, states)):
        return list(states)
    words = _distinct(states, lambda state: one_line(state).replace('"', "'") or "unnamed")
    return [
        word if word.isidentifier() and word not in RESERVED and word not in declared else f'"{word}"' for word in words
    ]


def range_of(spelled: Sequence[str]) -> str:
    if set(spelled) == {"true", "false"}:
        return "bool"
    if all(map(_INTEGER.fullmatch, spelled)):
        low = int(spelled[0])
        if list(map(int, spelled)) == list(range(low, low + len(spelled))):
            return f"{low}..{spelled[-1]}"
    return "{" + ", ".join(spelled) + "}"


def one_line(text: str) -> str:
    """Text that can neither end a comment or a string, nor send a terminal a command."""
    if text.isascii() and text.isprintable():
        return " ".join(text.split())
    text = unicodedata.normalize("NFC", text)
    return " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())


def _identifier(name: str) -> str:
    if name.isascii() and name.isidentifier() and name not in RESERVED:
        return name
    letters = (letter if f"x{letter}".isidentifier() else " " for letter in one_line(name))
    word = "_".join("".join(letters).split())
    if not word.isidentifier() or word == "_":
        return f"X{word}"
    return f"{word}_" if word in RESERVED else word


def _distinct(names: Sequence[str], spell: Callable[[str], str]) -> list[str]:
    """A name that needs no change keeps its spelling; one that would then clash gets a number."""
    wanted = list(map(spell, names))
    taken = {name for name, spelling in zip(names, wanted, strict=True) if name == spelling}
    chosen = []
    for name, spelling in zip(names, wanted, strict=True):
        choice = spelling
        number = 1
        while name != spelling and choice in taken:
            number += 1
            choice = f"{spelling}_{number}"
        taken.add(choice)
        chosen.append(choice)
    return chosen
