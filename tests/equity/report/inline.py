"""Invented reports in inline XBRL, for ways of tagging that the real files do not hold."""

import re

AXES = {
    "seg": "us-gaap:StatementBusinessSegmentsAxis",
    "sub": "us-gaap:SubsegmentsAxis",
    "prod": "srt:ProductOrServiceAxis",
    "geo": "srt:StatementGeographicalAxis",
    "view": "srt:ConsolidationItemsAxis",
    "who": "srt:MajorCustomersAxis",
}
QUARTER = (("2025-07-01", "2025-09-30"), ("2024-07-01", "2024-09-30"))


class Page:
    """Amounts are in millions. `periods` are this year's and last year's."""

    def __init__(self, form="10-Q", periods=QUARTER, focus=("2025", "Q3")):
        self.periods, self.contexts, self.body = periods, {}, []
        cover = {"DocumentType": form, "DocumentFiscalYearFocus": focus[0], "DocumentFiscalPeriodFocus": focus[1]}
        context = self._context(0, {})
        self.cover = "".join(
            f'<ix:nonNumeric name="dei:{name}" contextRef="{context}">{text}</ix:nonNumeric>'
            for name, text in cover.items()
        )

    def fact(self, value, concept="Revenues", year=0, **members):
        name = concept if ":" in concept else f"us-gaap:{concept}"
        sign = ' sign="-"' if value < 0 else ""
        unit, scale = ("each", 0) if "PerShare" in concept else ("usd", 6)
        return (
            f'<ix:nonFraction name="{name}" contextRef="{self._context(year, members)}" unitRef="{unit}" '
            f'decimals="{-scale or 2}" scale="{scale}" format="ixt:num-dot-decimal"{sign}>'
            f"{abs(value):,}</ix:nonFraction>"
        )

    def row(self, label, now, then, concept="Revenues", **members):
        return [label, self.fact(now, concept, **members), self.fact(then, concept, 1, **members)]

    def table(self, *rows):
        cells = ("".join(f"<td><span>{cell}</span></td>" for cell in [*row, "", "", ""]) for row in rows)
        padded = "".join(f"<tr>{each}</tr>" for each in cells)
        self.body.append(f"<table>{padded}</table>")
        return self

    def text(self, *paragraphs):
        """One in asterisks is bold."""
        self.body += ["<div>" + re.sub(r"\*(.+)\*", r"<b>\1</b>", each) + "</div>" for each in paragraphs]
        return self

    def html(self):
        units = (
            '<xbrli:unit id="usd"><xbrli:measure>iso4217:USD</xbrli:measure></xbrli:unit><xbrli:unit id="each">'
            "<xbrli:measure>iso4217:USD</xbrli:measure><xbrli:measure>xbrli:shares</xbrli:measure></xbrli:unit>"
        )
        contexts = "".join(f'<xbrli:context id="{key}">{text}</xbrli:context>' for text, key in self.contexts.items())
        header = (
            f"<ix:header><ix:hidden>{self.cover}</ix:hidden><ix:resources>{contexts}{units}</ix:resources></ix:header>"
        )
        return f'<html><body><div style="display:none">{header}</div>{"".join(self.body)}</body></html>'

    def _context(self, year, members):
        start, end = self.periods[year]
        text = "".join(
            f'<xbrldi:explicitMember dimension="{AXES[axis]}">x:{member}Member</xbrldi:explicitMember>'
            for axis, member in members.items()
        )
        text += f"<xbrli:startDate>{start}</xbrli:startDate><xbrli:endDate>{end}</xbrli:endDate>"
        return self.contexts.setdefault(text, f"c{len(self.contexts)}")
