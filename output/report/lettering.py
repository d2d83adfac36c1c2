"""Users' words as text on a page, and the room that they take."""

from html import escape

from pdecm.grammar.source import printable
from pdecm.grammar.width import width

# In `ch`, the width of a digit, and on the wide side of the usual sans-serif fonts.
_WIDTHS = {
    **dict.fromkeys("abcdeghknopqsuvxyz0123456789_$", 1.0),
    **dict.fromkeys("ijl.,:;'|!/ I", 0.55),
    **dict.fromkeys("frt-()[]", 0.68),
    **dict.fromkeys("mwMW%@&…—", 1.7),
}


def written(text: object) -> str:
    """As HTML, in which it can only be text."""
    return escape(printable(str(text)))


def breadth(text: str) -> float:
    """About how wide it is on one line, in `ch`. The reader's font is not known."""
    return sum(_WIDTHS.get(letter) or (0, 1.32, 1.9)[min(width(letter), 2)] for letter in text)
