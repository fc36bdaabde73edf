"""Total borrowings from one balance sheet, counting nothing twice."""

from functools import partial

from perdure.equity.edgar.facts import Fact
from perdure.equity.figures import concepts
from perdure.equity.figures.figure import Term
from perdure.equity.figures.series import Statement, term_of

_FOOTING = 0.002
_CURRENT = {*concepts.DEBT_CURRENT, *concepts.DEBT_MATURING, *concepts.DEBT_SHORT, *concepts.CONVERTIBLE_CURRENT} | {
    *("CurrentPortionOfLongtermBorrowings", "ShorttermBorrowings", "NotesAndLoansPayable")
}


def debt_parts(statement: Statement) -> list[Fact]:
    """Return the facts that add up to the company's debt, or none if the tags leave room for doubt."""
    return _by_maturity(statement) or _by_kind(statement)


def due_within_year(parts: list[Fact], statement: Statement) -> tuple[Term, ...]:
    """The current part of the debt that `parts` add up to, or nothing if the tags do not settle it."""
    if due := [fact for fact in parts if fact.concept in _CURRENT]:
        # Beside a total of long-term debt, or debt by kind, more may be due than these.
        undivided = any(fact.concept in (*concepts.DEBT_LONG, *concepts.DEBT_OTHER) for fact in parts)
        return () if undivided else tuple(map(term_of, due))
    if len(parts) != 1 or parts[0].concept in concepts.DEBT_NONCURRENT:
        return ()
    if current := _first(statement, concepts.DEBT_CURRENT):
        return (term_of(current),) if 0 < current.value <= parts[0].value else ()
    later = _first(statement, concepts.DEBT_NONCURRENT)
    return (term_of(parts[0]), term_of(later, -1)) if later and later.value < parts[0].value else ()


def without_debt(statement: Statement) -> tuple[Term, ...]:
    """Total liabilities less each that is no borrowing, where that leaves nothing. A company with no debt tags none."""
    total, owed = statement.get("Liabilities"), _lines(statement, concepts.OWED_WITHIN_YEAR + concepts.OWED_LATER)
    if not (total and owed and total.value == _sum(owed)):
        return ()
    # Borrowings may hide among other liabilities.
    if any(fact.concept.startswith("Other") and fact.value > 0.05 * total.value for fact in owed):
        return ()
    return (term_of(total), *(term_of(fact, -1) for fact in owed))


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
    first = partial(_first, statement)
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
    if (
        (notes := statement.get("NotesAndLoansPayable"))
        and noncurrent
        and _are_short(notes, shorts, maturing, statement)
    ):
        shorts = [notes]

    # A combined amount that is only the long-term debt has left the short-term borrowings out.
    long_term = _sum(_present(noncurrent, maturing if shorts else None))
    if combined and combined.concept != "Borrowings" and not (noncurrent and long_term >= combined.value):
        parts = [combined]
    elif noncurrent and current and current.value >= (maturing.value if maturing else 0):
        parts = _present(noncurrent, current)
    elif noncurrent and whole and maturing and maturing.value and whole.value == noncurrent.value:
        parts = _beside_equal_totals(statement, noncurrent, maturing, shorts)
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
    elif (current or maturing) and _has_nothing_later(statement, _sum(_present(current or maturing))):
        parts = _present(current) or _present(maturing, *shorts)
    else:
        parts = [] if other or current or maturing or short else convertible
    if noncurrent and not any(statement[name].value for name in concepts.DEBT if name in statement):
        parts = [noncurrent]
    # A total below one of its own kinds of borrowing has missed something.
    largest = max([other, *(fact.value for fact in _present(whole, *convertible))])
    return parts if _sum(parts) >= 0.9 * largest and (parts == [combined] or _covers(parts, statement)) else []


def _beside_equal_totals(statement: Statement, noncurrent: Fact, maturing: Fact, shorts: list[Fact]) -> list[Fact]:
    """Long-term debt equals its non-current part, and yet some of it matures.

    Either the company means only that part by the total, or it will refinance what matures and shows it as long-term,
    with its commercial paper. The schedule of repayments or the amount before discounts tells which.
    """
    next_year, gross = statement.get(concepts.DEBT_NEXT_YEAR), statement.get(concepts.DEBT_BEFORE_DISCOUNT)
    if next_year and not next_year.value:
        return _present(noncurrent, *(fact for fact in shorts if fact.concept != "CommercialPaper"))
    is_apart = gross.value >= noncurrent.value + maturing.value if gross else next_year is not None
    return _present(noncurrent, maturing, *shorts) if is_apart or _has_room(statement, maturing.value) else []


def _has_room(statement: Statement, due: float) -> bool:
    """Whether this much debt is what current liabilities lack, once the other lines are counted."""
    total = statement.get("LiabilitiesCurrent")
    rest = total.value - _sum(_lines(statement, concepts.OWED_WITHIN_YEAR)) if total else 0
    return due <= rest <= 1.5 * due


def _are_short(notes: Fact, shorts: list[Fact], maturing: Fact | None, statement: Statement) -> bool:
    """Whether notes of no stated term are a current line that holds the commercial paper, and not what matures."""
    is_paper = [fact.concept for fact in shorts] == ["CommercialPaper"] and shorts[0].value <= notes.value
    return is_paper and _has_room(statement, _sum(_present(notes, maturing)))


def _has_nothing_later(statement: Statement, due: float) -> bool:
    """Whether non-current liabilities leave no room for more debt, as when a default has made all of it current."""
    total, current = statement.get("Liabilities"), statement.get("LiabilitiesCurrent")
    if not (total and current):
        return False
    return abs(total.value - current.value - _sum(_lines(statement, concepts.OWED_LATER))) <= _FOOTING * due


def _first(statement: Statement, names: tuple[str, ...]) -> Fact | None:
    return next((statement[name] for name in names if name in statement), None)


def _lines(statement: Statement, groups: tuple[tuple[str, ...], ...]) -> list[Fact]:
    return _present(*(_first(statement, names) for names in groups))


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
