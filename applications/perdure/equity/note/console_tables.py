"""A note's tables, marked up so that the console's style sheet can fit them to a narrow screen."""

import re
from typing import Any

from lxml import html
from lxml.html import builder
from markupsafe import Markup

_TABLE_OR_HEADING = re.compile(r"<table>.*?</table>|<h2>(?P<heading>.*?)</h2>", re.DOTALL)


def with_fitted_tables(body: Markup) -> Markup:
    """The table of figures opens at its latest period. The rows of any other fold, so that it need not scroll."""
    heading = ""

    def fit(found: re.Match[str]) -> str:
        nonlocal heading
        if found["heading"] is not None:
            heading = found["heading"]
            return found[0]
        table = html.fragment_fromstring(found[0])
        blocks = _by_period(table) if heading == "Figures" else _folding(table)
        return "".join(html.tostring(each, encoding="unicode") for each in blocks)

    return Markup(_TABLE_OR_HEADING.sub(fit, body))


def _by_period(table: Any) -> list[Any]:
    hint = builder.P("← Earlier periods are to the left", builder.CLASS("sideways"))
    return [
        hint,
        builder.DIV(table, builder.CLASS("scroll periods"), {"aria-label": "Figures"}, role="group", tabindex="0"),
    ]


def _folding(table: Any) -> list[Any]:
    """Each cell carries its column's heading, to show once the row is folded."""
    headings = [cell.text_content() for cell in table.iter("th")]
    for name, *cells in table.iterfind("tbody/tr"):
        name.classes.add("prose")
        for cell, heading in zip(cells, headings[1:], strict=True):
            cell.set("data-label", heading)
    table.classes.add("cards")
    return [builder.DIV(table, builder.CLASS("scroll folding"))]
