"""Hands an answer's text to a listener, piece by piece, so that the pieces add up to the reply's text."""

from collections.abc import Callable

import structlog

from perdure.core.text import storable
from perdure.llm.thinking import ThinkingFilter

OnText = Callable[[str], None]
"""Takes each new piece of an answer. It is called from any thread, and must not block."""

_log = structlog.get_logger()


class Pieces:
    def __init__(self, on_text: OnText, *, begins_in_thought: bool = False) -> None:
        self._on_text: OnText | None = on_text
        self._filter = ThinkingFilter(expected=begins_in_thought)
        self._half = ""  # The first half of a surrogate pair, whose second is in the next piece.
        self._given: list[str] = []

    def add(self, written: str) -> None:
        """Take the next piece of what the model wrote, thinking and all."""
        written, self._half = self._half + written, ""
        if not written.isascii():
            written = rejoined(written)
            if "\ud800" <= written[-1] <= "\udbff":
                written, self._half = written[:-1], written[-1]
        was_answer = not self._filter.began_in_thought
        shown = self._filter.feed(written)
        if was_answer and self._filter.began_in_thought:
            self._given.clear()
        self._give(storable(shown))

    def finish(self, answer: str) -> None:
        """Give whatever of the whole `answer` has not been given."""
        given = "".join(self._given).lstrip()
        if given and answer.lstrip().startswith(given):
            self._give(answer.lstrip()[len(given) :])
        elif given.strip() != answer.strip():
            self._give(answer)

    def _give(self, piece: str) -> None:
        if not (piece and self._on_text):
            return
        self._given.append(piece)
        try:
            self._on_text(piece)
        except Exception as error:  # The reply is being paid for, and must reach the journal.
            self._on_text = None
            _log.warning("A listener failed, and gets no more of this reply.", error=type(error).__name__)


def rejoined(text: str) -> str:
    """With each surrogate pair made one character again. JSON may have had its halves in different chunks."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")
