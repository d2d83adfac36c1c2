"""What is kept of each point of a sweep on the command line, so that memory does not grow with points times data."""

from typing import Any

from pdecm.output.blocks import Block
from pdecm.output.result import Result


class Digest(Result):
    def __init__(self, result: Result, with_fields: bool) -> None:
        self.task = result.task
        self.status = result.status
        self.method = result.method
        self.interrupted = result.interrupted
        self.title = result.title
        self._summary = result.summary()
        self._parts = result.parts()
        self._fields = result.essentials() if with_fields else {}

    def fields(self) -> dict[str, Any]:
        return self._fields

    def summary(self) -> dict[str, float | str]:
        return self._summary

    def parts(self) -> dict[str, float]:
        return self._parts

    def blocks(self) -> tuple[Block, ...]:
        return ()
