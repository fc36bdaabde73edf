"""Tells an answer from the thinking that a model writes beside it in tags, in a whole text or as it arrives."""

import json
import re
from contextlib import suppress

_TAG = "think|thinking"
_UNQUOTED = "(?!`[^`])"  # A tag in backticks is being talked about.
# One that is never closed was cut short.
_FIRST_THOUGHT = re.compile(rf"\A\s*<({_TAG})>(?:.*?</\1>|.*)", re.DOTALL)
_THOUGHT = re.compile(rf"<({_TAG})>{_UNQUOTED}.*?</\1>", re.DOTALL)
# Some chat templates open the tag themselves, so the reply has only its end. Between two spaces, it is a word.
_UNOPENED = re.compile(rf"\A.*?(?:(?<! )</think>|</think>(?! )){_UNQUOTED}", re.DOTALL)

_END = "</think>"
_TAGS = ("<think>", "<thinking>", _END)
_LONGEST_TAG = len("</thinking>")
_JSON_STARTS = ("{", "[", '"')


def without_thinking(text: str) -> str:
    if "<" not in text:
        return text
    rest = _FIRST_THOUGHT.sub("", text)
    if _is_json(rest):
        return rest.strip()  # Its other tags are inside strings.
    left = _UNOPENED.sub("", _THOUGHT.sub("", rest))
    return text if left == text else left.strip()


def began_in_thought(text: str) -> bool:
    """Whether `text` closes a thought that it never opened."""
    if _END not in text or _FIRST_THOUGHT.match(text) or _is_json(text):
        return False
    return bool(_UNOPENED.match(_THOUGHT.sub("", text)))


class ThinkingFilter:
    """`without_thinking` for a text that comes in pieces.

    What it lets through is a beginning of the answer. The rest can be told only from the whole text, so it is the
    caller's to add. The exception is a thought that nothing opened and nobody `expected`: that is let through, since
    until its end it looks like an answer.
    """

    def __init__(self, *, expected: bool = False) -> None:
        self._unread = ""
        self._closing = ""  # The tag that ends the thought which is being skipped.
        self._first = ""  # The first visible character outside a thought,
        self._last = ""  # and the latest character.
        self._has_thought = False
        self._may_be_unopened = True
        self._withholds = expected
        self._has_shown = False
        self._waits_for_whole = False
        self.began_in_thought = False

    def feed(self, piece: str) -> str:
        """What `piece` adds to the answer, which may be nothing yet."""
        if self._waits_for_whole:
            return ""
        self._unread += piece
        shown = ""
        while self._unread and self._skip_thought():
            text, bracket, rest = self._unread.partition("<")
            if not (bracket or self._first or text.strip()):
                break  # White space, which goes if a thought follows it.
            self._unread = bracket + rest
            shown += self._show(text)
            if not bracket or (tag := self._tag()) is None:
                break
            self._unread = self._unread[len(tag) :]
            if tag == "<":
                shown += self._show(tag)
            elif tag == _END:
                shown, self._has_shown, self._withholds, self._may_be_unopened = "", False, False, False
                self._has_thought = self.began_in_thought = True
            else:
                self._withholds = self._withholds and bool(self._first)  # It has opened the tag itself this time.
                self._closing, self._has_thought = f"</{tag[1:]}", True
        return shown

    def _skip_thought(self) -> bool:
        """Whether what is unread is now outside a thought."""
        if self._closing:
            _, closed, rest = self._unread.partition(self._closing)
            if not closed:
                self._unread = self._unread[-_LONGEST_TAG:]
                return False
            self._unread, self._closing = rest, ""
        return True

    def _tag(self) -> str | None:
        """The tag that the unread text begins with, `<` if it is none, or None if that cannot be told yet."""
        tag = next((each for each in _TAGS if self._unread.startswith(each)), None)
        if tag is None:
            return None if any(each.startswith(self._unread) for each in _TAGS) else "<"
        if self._first in _JSON_STARTS:
            self._waits_for_whole = True  # The tag is part of the answer if all of that turns out to be JSON.
            return None
        if tag != _END and not (self._first or self._has_thought):
            return tag
        after = self._unread[len(tag) : len(tag) + 2]
        if after in ("", "`"):
            return None
        if after[0] == "`" and after != "``":
            return "<"
        if tag == _END and (not self._may_be_unopened or self._last == after[0] == " "):
            return "<"
        return tag

    def _show(self, text: str) -> str:
        self._first = self._first or text.lstrip()[:1]
        self._last = text[-1:] or self._last
        if self._withholds:
            return ""
        if not self._has_shown:
            self._has_shown = bool(text.strip())
            if self._has_thought or not self._has_shown:
                return text.lstrip()
        return text


def _is_json(text: str) -> bool:
    with suppress(ValueError, RecursionError):
        json.loads(text)
        return True
    return False
