"""A company's facts as known on one day, in one currency, arranged by period and filing."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import date

from perdure.equity.edgar.facts import Fact
from perdure.equity.figures import concepts, screens
from perdure.equity.figures.calendar import Calendar, Span
from perdure.equity.figures.concepts import Kind, Recipe
from perdure.equity.figures.series import Change, Screen, Series

_PER_SHARE = concepts.concepts_of(concepts.EPS, (concepts.CONTINUING_EPS,))
_COUNTS = concepts.concepts_of(concepts.SHARES)


class Ledger:
    def __init__(self, known: Sequence[Fact]) -> None:
        self.currency = _currency(known)
        units = dict.fromkeys(_PER_SHARE, f"{self.currency}/shares") | dict.fromkeys(_COUNTS, "shares")
        facts = [fact for fact in known if fact.unit == units.get(fact.concept, self.currency)]
        self.calendar = Calendar([fact for fact in facts if fact.concept in concepts.HEADLINE])
        self.kind = _kind(facts)
        self._tagged: dict[str, set[str]] = defaultdict(set)
        grouped: dict[tuple[date | None, date, str], dict[str, Fact]] = defaultdict(dict)
        for fact in facts:
            grouped[fact.start, fact.end, fact.accession][fact.concept] = fact
            if fact.value:
                self._tagged[fact.accession].add(fact.concept)
        flows: dict[Span, dict[str, dict[str, Fact]]] = defaultdict(dict)
        balances: dict[Span, dict[str, dict[str, Fact]]] = defaultdict(dict)
        for (start, end, accession), statement in grouped.items():
            day = self.calendar.snap_day(end)
            filings = flows[self.calendar.snap(Span(start, end))] if start else balances[Span(day, day)]
            filings[accession] = statement | filings.get(accession, {})
        self._flows = {span: list(map(screens.sound, filings.values())) for span, filings in flows.items()}
        self.balance_sheets = {span: list(filings.values()) for span, filings in balances.items()}

        recipes = concepts.BANK_REVENUE if self.kind == "bank" else concepts.FLOWS["revenue"]
        self.revenue = Series(self._flows, recipes, self._tagged, screens.whole_revenue)
        self.revenue.find_breaks(lambda change: change.share > 0.005)

    def flow(self, recipes: Sequence[Recipe], screen: Screen | None = None) -> Series:
        return Series(self._flows, recipes, self._tagged, screen)

    def balance(self, recipes: Sequence[Recipe], screen: Screen | None = None) -> Series:
        return Series(self.balance_sheets, recipes, self._tagged, screen)

    def tags_any(self, accession: str, names: Sequence[str]) -> bool:
        """Whether a filing gives any of these concepts a value, for any period."""
        return not self._tagged[accession].isdisjoint(names)

    def matters(self, change: Change) -> bool:
        """Whether a revision is large enough to spoil a subtraction, both in itself and beside revenue."""
        revenue = self.revenue.latest(change.span)
        return change.share > 0.05 and (revenue is None or change.size > 0.01 * abs(revenue.value))


def _currency(facts: Sequence[Fact]) -> str:
    """That of the latest accounts. A convenience translation covers fewer periods than they do."""
    money = [fact for fact in facts if fact.concept in concepts.HEADLINE and re.fullmatch("[A-Z]{3}", fact.unit)]
    uses = Counter(fact.unit for fact in money if fact.accession == money[-1].accession)
    return max(uses, key=lambda unit: (uses[unit], unit != "USD", unit), default="USD")


def _kind(facts: Sequence[Fact]) -> Kind:
    """Judge by the recent accounts, which every source has, and not by an industry code."""
    recent: dict[str, float] = defaultdict(float)
    for fact in facts:
        if (facts[-1].filed - fact.end).days < 550:
            recent[fact.concept] = max(recent[fact.concept], fact.value)
    assets = recent["Assets"]
    revenue = max(recent[concept] for concept in concepts.concepts_of(concepts.FLOWS["revenue"]))
    takes_deposits = max(recent["Deposits"], recent["DepositsFromCustomers"]) > 0.15 * assets > 0
    if takes_deposits or recent["RevenuesNetOfInterestExpense"] or recent["NoninterestIncome"] > 0.1 * revenue:
        return "bank"
    if max(recent["PremiumsEarnedNet"], recent["InsuranceRevenue"]) > 0.4 * revenue:
        return "insurer"
    if max(recent["RealEstateInvestmentPropertyNet"], recent["InvestmentProperty"]) > 0.3 * assets > 0:
        return "reit"
    return "general"
