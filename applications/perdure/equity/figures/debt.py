"""Total borrowings from one balance sheet, counting nothing twice."""

from perdure.equity.edgar.facts import Fact
from perdure.equity.figures import concepts
from perdure.equity.figures.series import Statement

_FOOTING = 0.002


def debt_parts(statement: Statement) -> list[Fact]:
    """Return the facts that add up to the company's debt, or none if the tags leave room for doubt."""
    return _by_maturity(statement) or _by_kind(statement)


def _by_kind(statement: Statement) -> list[Fact]:
    """Kinds of borrowing may overlap or be incomplete, so they count only where they make a total add up."""
    for kinds, others, total in concepts.DEBT_BY_KIND:
        parts = _present(*map(statement.get, kinds))
        if parts and total in statement:
            debt, rest = _sum(parts), _sum(_present(*map(statement.get, others)))
            if abs(statement[total].value - rest - debt) <= _FOOTING * debt:
                return parts
    return []


def _by_maturity(statement: Statement) -> list[Fact]:
    def first(names: tuple[str, ...]) -> Fact | None:
        return next((statement[name] for name in names if name in statement), None)

    combined, whole, noncurrent = map(first, (concepts.DEBT_COMBINED, concepts.DEBT_LONG, concepts.DEBT_NONCURRENT))
    current, maturing, short = map(first, (concepts.DEBT_CURRENT, concepts.DEBT_MATURING, concepts.DEBT_SHORT))
    convertible = _present(first(concepts.CONVERTIBLE_NONCURRENT), first(concepts.CONVERTIBLE_CURRENT))
    other = max((statement[name].value for name in concepts.DEBT_OTHER if name in statement), default=0)
    if maturing and short and abs(short.value - maturing.value) <= 0.005 * maturing.value:
        short = None  # One line of the balance sheet, tagged in two ways.
    if maturing and short and _holds(short, maturing, statement.get("CommercialPaper")):
        current = current or short
    shorts = _present(short)
    if short and short.concept == "CommercialPaper":
        shorts += _present(statement.get("OtherShortTermBorrowings"))

    # A combined amount that is only the long-term debt has left the short-term borrowings out.
    long_term = _sum(_present(noncurrent, maturing if shorts else None))
    if combined and combined.concept != "Borrowings" and not (noncurrent and long_term >= combined.value):
        parts = [combined]
    elif noncurrent and current and current.value >= (maturing.value if maturing else 0):
        parts = _present(noncurrent, current)
    elif noncurrent and (maturing or not whole or _explains(whole, noncurrent, short)):
        # A short-term amount just under the maturing one may be the same line without its leases.
        near = maturing and short and 0.94 * maturing.value < short.value < maturing.value
        doubtful = bool(near and maturing and "Lease" in maturing.concept and "ShortTermBorrowings" in statement)
        parts = [] if doubtful else _present(noncurrent, maturing, *shorts)
    elif combined:
        parts = [] if other or noncurrent else [combined]  # Under IFRS, borrowings may or may not include bonds.
    elif whole:
        # Some filers mean only the non-current part by LongTermDebt, so beside a current part it could be either.
        doubtful = whole.concept == "LongTermDebt" and not noncurrent and bool(_present(current, maturing))
        parts = [] if doubtful else _present(whole, *shorts) or [whole]
    else:
        parts = [] if other or current or maturing or short else convertible
    if noncurrent and not any(statement[name].value for name in concepts.DEBT if name in statement):
        parts = [noncurrent]
    # A total below one of its own kinds of borrowing has missed something.
    largest = max([other, *(fact.value for fact in _present(whole, *convertible))])
    return parts if _sum(parts) >= 0.9 * largest and (parts == [combined] or _covers(parts, statement)) else []


def _covers(parts: list[Fact], statement: Statement) -> bool:
    """Whether each line that a balance sheet may show apart from the rest, such as convertible notes, is among them."""
    due = _sum([fact for fact in parts if fact.concept not in (*concepts.DEBT_LONG, *concepts.DEBT_NONCURRENT)])
    is_confirmed = any(fact.concept in concepts.DEBT_NONCURRENT for fact in parts) and any(
        abs(fact.value - _sum(parts)) <= 0.03 * fact.value for fact in _present(*map(statement.get, concepts.DEBT_LONG))
    )
    lines = (*concepts.CONVERTIBLE_NONCURRENT, *concepts.CONVERTIBLE_CURRENT, *concepts.DEBT_OTHER_CURRENT)
    return all(
        any(abs(part.value - line.value) <= 0.03 * line.value for part in parts)
        or (is_confirmed if line.concept in concepts.CONVERTIBLE_NONCURRENT else line.value <= 1.03 * due)
        or line.value < 0.01 * _sum(parts)
        for line in _present(*map(statement.get, lines))
    )


def _sum(facts: list[Fact]) -> float:
    return sum(fact.value for fact in facts)


def _present(*facts: Fact | None) -> list[Fact]:
    return [fact for fact in facts if fact and fact.value]


def _explains(whole: Fact, noncurrent: Fact, short: Fact | None) -> bool:
    """Whether what long-term debt has beyond its non-current part is nothing, or is inside short-term borrowings."""
    rest = whole.value - noncurrent.value
    if short and short.concept != "CommercialPaper":
        rest -= short.value
    return rest <= 0.02 * whole.value


def _holds(short: Fact, maturing: Fact, paper: Fact | None) -> bool:
    """Whether short-term borrowings are commercial paper and maturing debt together."""
    return bool(paper and paper.value and 0.9 * short.value < paper.value + maturing.value <= short.value)
