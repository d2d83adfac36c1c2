"""What only the model's author would understand."""

import re

# Keywords that are also plain English, such as "resource", count only where they are used as keywords.
_JARGON = re.compile(
    r"""(?<!\S)--[a-z]+ | (?<!\S)-[Dj]\s | \blines?\ \d+ | \.pdecm:\d+ | `
    | \b(?: params? | logvars? | prvs? | PRVs? | prob | parfactors? | bool | meu | logz | relia | cvar | EU )\b
    | \b(?:by|a|the)\ (?:require|restrict|fix|observe)\b | \bsolve\ map\b | \bpdecm\ [a-z]+
    | == | != | \bin\ \d+\.\.\d | \bfor\ [A-Z]\w*(?:,\ [A-Z]\w*)*\)""",
    re.VERBOSE,
)


def jargon(texts):
    return [f"jargon: {found[0]!r} in {text!r}" for text in texts if (found := _JARGON.search(text))]
