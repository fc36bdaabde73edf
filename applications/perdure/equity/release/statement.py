"""Which line of a table is which figure, and whether its revenue shows its columns to be quarters."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import pairwise

from perdure.equity.release.entry import EARNED, PER_SHARE, Entry, entries_of, is_adjusted, without_owner
from perdure.equity.release.headings import QUARTER_DAYS
from perdure.equity.release.income import PART, income_in, is_preferred_dividend
from perdure.equity.release.revenue import revenue_in
from perdure.equity.release.sheets import Line, Sheet

_NOT_EPS = re.compile(
    r"\b(?:dividend|distribut|book value|operating|cash|asset value|price|before|comprehensive|investment income"
    r"|revenue|charge|gain|expense|cost|(?<!after )tax|(?<!class a and )class b|effect|change"
    r"|growth|spread|economic|trailing|twelve months)"
)
_OPERATING_CASH = re.compile(
    r"(?:gaap |total )?(?:net (?:increase in )?)?cash(?: flows?| and cash equivalents)?"
    r"(?: \(?(?:provided|generated|used|by|in|for|from|inflows?|outflows?|applied|to|required|or)\)?)* "
    r"(?:operating activities|operations)(?: \(?(?:(?:u\.?s\.? )?gaap(?: measure| basis)?|as reported|net)\)?)?"
    r"|net operating cash flows?"
)
_OTHERS = {
    "gross_profit": r"(?:total )?gross (?:profit|margin)",
    "operating_income": rf"(?:total )?operating {EARNED}(?: {EARNED})?|{EARNED}(?: {EARNED})? from operations",
    "pretax_income": rf"{EARNED}(?: {EARNED})? before (?:[\w()]+ ){{0,4}}tax(?:es)?(?: [\w()]+){{0,2}}",
    "income_tax": r"(?:\(?(?:provision|benefit|expense|for|from|less|total|federal|and|state|credit|applicable)\)? )*"
    r"(?:income tax(?:es)?|taxes on (?:income|earnings))(?: \(?(?:provision|benefit|expense|credit)\)?)*",
    "net_interest_income": r"(?:total )?net interest (?:and (?:dividend|fee) )?(?:income|revenue)"
    r"(?: before .*(?:provision|credit|loan).*| \(?(?:loss|expense|gaap|as reported)\)?)?",
    "noninterest_income": r"(?:total )?noninterest (?:\(loss\) )?(?:operating )?(?:income|revenues?)"
    r"(?: \((?:loss|gaap)\)| net| net of .*)?|total (?:fees and )?other (?:operating )?income",
    "noninterest_expense": r"(?:total )?noninterest expenses?",
}
_SPENDING = re.compile(
    r"(?:purchases? of|payments for(?: acquisition of)?|additions to|expenditures for) property.*|capital expenditures"
)

_PAID = {
    "buybacks": re.compile(
        r"(?:payments? (?:for|related to) )?(?:re)?purchases? of (?:common|treasury) (?:stock|shares)"
        r"|(?:common )?(?:stock|shares?) repurchase[sd]"
    ),
    "dividends": re.compile(
        r"(?:payments? (?:of|for) )?(?:common stock )?(?:cash )?dividends(?: paid| and dividend equivalents)?"
    ),
}

_BY_SEGMENT = re.compile(rf"(?:total )?(?:net {EARNED}|{EARNED} before)")

_FEWEST = 4
_STEADY = 2


class Statement:
    """The figures in one column of one table."""

    def __init__(self, lines: Sequence[Line], column: int) -> None:
        self._all = entries_of(list(_without_parts(lines, column)), column)
        self._whole = [
            entry
            for entry in self._all
            if not (
                entry.is_per_share
                or is_adjusted(entry.label)
                or re.match("non ?gaap|adjusted|pro ?forma|managed basis", entry.heading)
            )
        ]
        self.has_adjustments = any(re.search(r"non ?gaap|adjusted|\bffo\b", entry.label) for entry in self._all)
        self.net_income, self.earned = income_in(self._whole)

    def other(self, metric: str) -> Entry | None:
        found = [entry for entry in self._whole if re.fullmatch(_OTHERS[metric], entry.label)]
        totals = [entry for entry in found if entry.label.startswith("total")]
        if not found and metric == "noninterest_income":
            return self._bare_total(_OTHERS[metric]) or self._other_income()
        return next(iter([entry for entry in totals if "other" not in entry.label] or totals or found), None)

    def _bare_total(self, pattern: str) -> Entry | None:
        """The sum of a section, where only its heading says of what."""
        section = [entry for entry in self._whole if re.fullmatch(pattern, f"total {entry.heading}")]
        if len(section) < 3 or section[-1].label not in ("", "total"):
            return None
        *parts, last = section
        return last._replace(label=last.heading) if sum(entry.value for entry in parts) == last.value else None

    def _other_income(self) -> Entry | None:
        """A bank's summary may call all of its fees that."""
        for before, entry, after in zip(self._whole, self._whole[1:], self._whole[2:], strict=False):
            if (
                entry.label == "other income"
                and "provision" in before.label
                and after.label.startswith("other expense")
            ):
                return entry
        return None

    def revenue(self) -> list[Entry]:
        reported = [entry for entry in self._all if not _is_managed(entry)]
        found = revenue_in(reported, self.other("net_interest_income"), self.other("noninterest_income"))
        # Lines that add up to the managed total are themselves on that basis.
        managed = [entry.value for entry in self._all if _is_managed(entry) and "revenue" in entry.label]
        return [] if len(found) > 1 and sum(entry.value for entry in found) in managed else found

    def preferred_dividends(self) -> list[Entry]:
        return [entry for entry in self._whole if is_preferred_dividend(entry)]

    def foots(self) -> bool:
        """Whether pre-tax income less tax is one of the lines of the table, and net income is no more than that."""
        pretax, tax = self.other("pretax_income"), self.other("income_tax")
        if not (pretax and tax and self.net_income):
            return False
        after_tax = pretax.value - tax.value
        is_printed = any(entry.value == after_tax for entry in self._whole)
        return is_printed and abs(after_tax - self.net_income[0].value) <= abs(after_tax) / 5

    def eps(self) -> list[Entry]:
        """The lines that may be diluted EPS, of the best kind that the table has."""
        ranked: dict[int, list[Entry]] = {}
        sold = any("discontinued" in entry.label and entry.value for entry in self._all)
        for entry in self._all:
            label, words = entry.label, f"{entry.context} {entry.label}"
            is_own = PER_SHARE.search(label) and re.search(f"{EARNED}|eps|net assets", label)
            subject = label if is_own else f"{without_owner(entry.context)} {label}"
            if not (entry.is_per_share and entry.has_cents and re.search(f"{EARNED}|eps|dilut", words)):
                continue
            under_adjusted = is_adjusted(entry.context) and not re.search(r"(?<!non )(?<!non)gaap", label)
            if is_adjusted(label) or under_adjusted or _NOT_EPS.search(without_owner(subject)):
                continue
            kind = label if re.search("basic|dilut", label) else entry.context
            is_total = re.search(r"\bnet\b|total", label) and not PART.search(label)
            part = None if is_total else PART.search(subject)
            if ("basic" in kind and "dilut" not in kind) or (part and (sold or "discontinued" in subject)):
                continue
            ranked.setdefault(2 * ("dilut" not in kind) + bool(part), []).append(entry)
        best = min(ranked, default=0)
        # A line that is called neither basic nor diluted is the diluted one only if there is no other.
        if best >= 2 and any("dilut" in entry.label and entry.has_cents for entry in self._all):
            return []
        return ranked.get(best, [])

    def shares(self) -> list[Entry]:
        """Counts that EPS may have been divided by."""
        return [
            entry
            for entry in self._all
            if entry.value > 0
            and entry.is_count
            and not is_adjusted(entry.label)
            and re.search(r"dilut|weighted|average|used", words := f"{entry.context} {entry.label}")
            and re.search(r"share|units|stock\b|dilut", words)
        ]

    def operating_cash_flow(self) -> Entry | None:
        found = [entry for entry in self._whole if _OPERATING_CASH.fullmatch(entry.label)]
        sold = [entry for entry in self._all if entry.value and "discontinued" in f"{entry.heading} {entry.label}"]
        # With discontinued operations, only a line that comes after theirs is sure to include them.
        if parts := [entry for entry in sold if re.search(r"cash|operating activ", entry.label)]:
            found = [
                entry for entry in found if entry not in sold and self._all.index(entry) > self._all.index(parts[0])
            ]
        # Under IFRS, "cash generated from operations" comes before interest and tax.
        found = [entry for entry in found if "activities" in entry.label] or found
        return found[0] if len({entry.value for entry in found}) == 1 else None

    def payments(self) -> dict[str, Entry]:
        """Capital spending, buybacks and dividends, where a statement of cash flows has one line for each."""
        found = {
            metric: [each for each in self._whole if words.fullmatch(each.label)] for metric, words in _PAID.items()
        }
        single = {metric: entries[0] for metric, entries in found.items() if len(entries) == 1}
        return single | ({"capital_spending": spending} if (spending := self.capital_spending()) else {})

    def capital_spending(self) -> Entry | None:
        return next((entry for entry in self._whole if _SPENDING.fullmatch(entry.label)), None)


def _is_managed(entry: Entry) -> bool:
    """Banks repeat their revenue with tax-exempt interest grossed up."""
    if entry.heading.startswith("managed basis") or re.match("managed (?:net )?revenue", entry.label):
        return True
    return bool(re.search(r"revenues?\b.*\b(?:managed|fte|te|tax(?:able)? equivalent)\b", entry.label))


def _without_parts(lines: Sequence[Line], column: int) -> Iterator[Line]:
    """Drop the segments that stand between a heading and a total of the same name, if they add up to it."""
    parts: list[Line] = []
    for line in lines:
        if line.opens:
            yield from parts
            parts = []
        is_total = bool(line.section) and line.label.removeprefix("total ") == line.section[-1]
        amounts = [part.values.get(column, Decimal()) for part in parts]
        if is_total and _BY_SEGMENT.match(line.label) and len(parts) > 1 and sum(amounts) == line.values.get(column):
            parts = []
            yield line
        else:
            parts.append(line)
    yield from parts


def with_lengths(sheet: Sheet) -> Sheet:
    """Give a length to the columns of a table that dates a run of quarters without saying how long each is.

    Years to date would grow fourfold within the run, so steady revenue is that of quarters.
    """
    dated = {index: column.end for index, column in enumerate(sheet.columns) if column.end and not column.qualified}
    if len(dated) < _FEWEST or any(column.days is not None for column in sheet.columns):
        return sheet
    if not all(abs((later - earlier).days) in QUARTER_DAYS for earlier, later in pairwise(dated.values())):
        return sheet
    if "twelve" in sheet.caption or "year" in " ".join(" ".join(line.section) for line in sheet.lines):
        return sheet
    statements = [Statement(sheet.lines, index) for index in dated]
    revenues = [sum(entry.value for entry in each.revenue()[:1]) for each in statements]
    if not all(each.earned for each in statements) or max(revenues) >= _STEADY * min(revenues):
        return sheet
    return sheet._replace(columns=[each._replace(days=91) if each.end else each for each in sheet.columns])
