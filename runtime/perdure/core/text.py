"""Text from outside: made safe to store and to show, and matched to the name that was meant."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def storable(text: str) -> str:
    """Without the two things that databases and JSON refuse: NUL and halves of surrogate pairs."""
    return text.encode(errors="replace").decode().replace("\0", "")


def printable(text: str) -> str:
    """Without the control characters by which text could take over a terminal."""
    return _CONTROLS.sub("", text)


def one_line(text: str, width: int) -> str:
    """`text` on one line, cut to `width` characters."""
    line = " ".join(text[: width * 4].split())
    return line if len(line) <= width and len(text) <= width * 4 else line[: width - 3] + "..."


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists the first few."""
    names = sorted(known)
    if near := get_close_matches(name.lower(), names, n=1):
        return f"Did you mean `{near[0]}`?"
    if not names:
        return "There are none yet."
    return f"Choose from: {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}."


def markdown_html(markdown: str) -> str:
    """Whatever markup the text holds stays text. It has no inline style, which the console would refuse."""
    html: str = _markdown().render(markdown)
    return html.replace('style="text-align:right"', 'class="number"').replace(' style="text-align:left"', "")


@cache
def _markdown() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark", {"html": False}).enable("table").disable(["image", "autolink"])
