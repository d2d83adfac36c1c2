"""What a survey with criterion find has found, in words and in JSON."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from pdecm.compiler.ir.model import Finds
from pdecm.output.blocks import Block, Line, number
from pdecm.output.labels import Wording
from pdecm.output.surveying.policies import quoted
from pdecm.runtime.surveys.conclusions import Conclusion

if TYPE_CHECKING:
    from pdecm.runtime.surveys.replay import Replay

_WORDS = {"seen": "is", "exact": "is expected to be", "approximate": "is expected to be roughly"}


def found_fields(conclusion: Conclusion) -> dict[str, Any]:
    return {"found": found.total, "found_status": found.status} if (found := conclusion.found) else {}


def worded(text: str, finds: Finds | None, words: Wording) -> str:
    """A phrase that may say what is sought, in the model's notation."""
    return text.replace(f"of {finds.text} over", f"of “{words.expression(finds.text)}” over") if finds else text


def found_lines(finds: Finds | None, conclusion: Conclusion, words: Wording) -> Iterator[Line]:
    if finds and (found := conclusion.found):
        total = f"{_WORDS[found.status]} {number(found.total)}"
        text = f"Found so far: the total of {finds.text} over those visited {total}."
        yield Line(text, on_page=worded(text, finds, words))


class FindClaims:
    """What a replay found, beside what there was to find and what the survey itself believed."""

    def __init__(self, replay: "Replay") -> None:
        assert replay.conclusion.found is not None
        self._replay = replay
        self._believed = replay.conclusion.found

    def figures(self) -> dict[str, Any]:
        return {"found": self._replay.found, "findable": self._replay.findable}

    def fields(self) -> dict[str, Any]:
        return {"expected_found": self._believed.total}

    def blocks(self, policy: str) -> Iterator[Block]:
        if self._believed.status != "seen":
            claim = f"put its total at {number(self._believed.total)}."
            yield Line(
                f"From the visits alone, {policy} {claim}", on_page=f"From the visits alone, {quoted(policy)} {claim}"
            )
