"""A filing's index page, which alone says which of its files is the release."""

import re
from typing import NamedTuple

from lxml import etree

MAX_CHARACTERS = 1_000_000
_NAME = re.compile(r"\w[\w.-]{0,200}\.(?:html?|txt)", re.IGNORECASE | re.ASCII)


class Entry(NamedTuple):
    kind: str
    name: str


def entries_of(page: str) -> list[Entry] | None:
    """The readable documents in the order listed, or None if this is no index page.

    Only a file's name is taken from its link, so that a page cannot send a request elsewhere.
    """
    if len(page) > MAX_CHARACTERS:
        return None
    root = etree.HTML(page.encode(errors="replace") or b" ", etree.HTMLParser(encoding="utf-8"))
    entries, column = [], None
    for row in root.iter("tr") if root is not None else ():
        if row.find(".//tr") is not None:
            continue
        cells = [" ".join("".join(map(str, cell.itertext())).split()) for cell in row.iterchildren("td", "th")]
        link = row.find(".//a")
        if "Type" in cells:
            column = cells.index("Type")
        elif column is not None and column < len(cells) and link is not None:
            name = (link.get("href") or "").rpartition("/")[2]
            if _NAME.fullmatch(name) and cells[column]:
                entries.append(Entry(cells[column].upper(), name))
    return None if column is None else entries
