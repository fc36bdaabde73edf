"""The facts that a company has tagged in its filings."""

from collections.abc import Sequence, Set
from datetime import date
from functools import cache
from typing import Any, NamedTuple

from perdure.equity.edgar.company import Predecessor
from perdure.equity.edgar.filings import FINANCIAL_FORMS, base_form, checked_accession
from perdure.equity.edgar.replies import YEARS, name_of

_TAXONOMIES = ("us-gaap", "ifrs-full")
# No account holds an amount outside these, and a ratio of such amounts could overflow.
_SMALLEST, _LARGEST = 1e-9, 1e21


class Fact(NamedTuple):
    """A tuple and not a model, because a company has thousands."""

    concept: str
    unit: str
    start: date | None
    end: date
    value: float
    accession: str
    form: str
    filed: date
    fiscal_year: int | None
    fiscal_period: str | None


class Arrival(NamedTuple):
    """A filing that has supplied facts."""

    accession: str
    form: str
    filed: date


class CompanyFacts(NamedTuple):
    name: str
    facts: list[Fact]
    accessions: frozenset[str]
    """Every filing whose facts have arrived, whatever their concepts."""
    predecessor: Predecessor | None = None


def known_on(facts: Sequence[Fact], as_of: date | None) -> list[Fact]:
    """Oldest filing first. A period that ends after its filing is a forecast or a typing error."""
    last = min(as_of or date.max, date(YEARS[-1], 12, 31))
    first = date(YEARS[0], 1, 1)
    known = [fact for fact in facts if first <= (fact.start or fact.end) <= fact.end <= fact.filed <= last]
    return sorted(known, key=lambda fact: (fact.filed, fact.form.endswith("/A"), fact.accession))


def arrivals_of(facts: Sequence[Fact]) -> list[Arrival]:
    last = {fact.accession: fact for fact in known_on(facts, None)}
    return [Arrival(fact.accession, fact.form, fact.filed) for fact in last.values()]


def trim(document: dict[str, Any], concepts: Set[str]) -> dict[str, Any]:
    """Cut a companyfacts document down to what is wanted: a tenth of its size, and as much quicker to read again."""
    rows: list[list[Any]] = []
    accessions: set[str] = set()
    for taxonomy, tagged in document["facts"].items():
        for concept, entry in tagged.items():
            for unit, facts in entry["units"].items():
                accessions.update(fact["accn"] for fact in facts)
                if taxonomy in _TAXONOMIES and concept in concepts:
                    rows += (
                        [concept, unit, *map(fact.get, ("start", "end", "val", "accn", "form", "filed", "fy", "fp"))]
                        for fact in facts
                        if base_form(fact["form"]) in FINANCIAL_FORMS and fact.get("val") is not None
                    )
    return {"name": name_of(document.get("entityName") or ""), "rows": rows, "accessions": sorted(accessions)}


def parse_trimmed(trimmed: dict[str, Any]) -> CompanyFacts:
    day = cache(date.fromisoformat)
    facts = [
        Fact(
            concept,
            unit,
            day(start) if start else None,
            day(end),
            _whole(value),
            accn,
            form,
            day(filed),
            _whole(fy),
            fp if isinstance(fp, str) else None,
        )
        for concept, unit, start, end, value, accn, form, filed, fy, fp in trimmed["rows"]
        if not isinstance(value, bool) and (value == 0 or _SMALLEST < abs(value) < _LARGEST)
    ]
    accessions = frozenset(map(checked_accession, trimmed["accessions"]))
    predecessor = Predecessor(**trimmed["predecessor"]) if "predecessor" in trimmed else None
    return CompanyFacts(name_of(trimmed["name"]), facts, accessions, predecessor)


def _whole(number: Any) -> Any:
    """A file that has been through a data frame says 2025.0 for 2025."""
    return int(number) if isinstance(number, float) and number.is_integer() else number
