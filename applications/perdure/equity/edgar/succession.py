"""Joining a company's facts to those of the registrant that it succeeded.

A move to a holding company or to another state gives a new CIK, and EDGAR's data does not link it to the old one. So
a few likely CIKs are tried, and one counts only if the successor's comparatives repeat its figures.
"""

from collections.abc import Iterable, Sequence
from datetime import date
from typing import Any

from perdure.equity.edgar.filings import SUCCESSION_FORMS, Filing

Trimmed = dict[str, Any]
"""As `facts.trim` gives it."""

_YOUNG_DAYS = 3 * 365
_MOST_SUBMITTERS = 3
_FEWEST_REPEATED = 3
_AGREEING = 0.8
_ACCESSION, _FILED = 5, 7


def may_have_predecessor(own: Trimmed, filings: Sequence[Filing]) -> bool:
    """Whether it has filed a notice of succession, or its facts begin only lately."""
    if any(filing.form in SUCCESSION_FORMS for filing in filings):
        return True
    days = {row[_FILED] for row in own["rows"]}
    return bool(days) and (date.fromisoformat(max(days)) - date.fromisoformat(min(days))).days < _YOUNG_DAYS


def submitters(accessions: Iterable[str], cik: int) -> list[int]:
    """An accession begins with the CIK of whoever sent it, and a predecessor often goes on sending them."""
    prefixes = (int(each[:10]) for each in accessions if each[:10].isdecimal() and each[10:11] == "-")
    return [each for each in dict.fromkeys(prefixes) if each != cik][:_MOST_SUBMITTERS]


def joined(own: Trimmed, earlier: Trimmed, cik: int) -> Trimmed | None:
    """Both registrants' facts, or None if `own` has some and they do not bear the succession out."""
    first = min((row[_FILED] for row in own["rows"]), default="9")
    # A predecessor may go on filing as a subsidiary.
    rows = [row for row in earlier["rows"] if row[_FILED] < first]
    known: dict[tuple[Any, ...], set[float]] = {}
    for row in rows:
        known.setdefault(tuple(row[:4]), set()).add(row[4])
    repeated = [row[4] in known[tuple(row[:4])] for row in own["rows"] if row[4] and tuple(row[:4]) in known]
    if not rows or (own["rows"] and sum(repeated) < max(_FEWEST_REPEATED, _AGREEING * len(repeated))):
        return None
    accessions = sorted({row[_ACCESSION] for row in rows})
    return {
        "name": own["name"],
        "rows": rows + own["rows"],
        "accessions": sorted({*accessions, *own["accessions"]}),
        "predecessor": {"cik": cik, "name": earlier["name"], "accessions": accessions},
    }
