"""Which line of an income statement is the whole of revenue."""

import re
from collections.abc import Sequence
from decimal import Decimal
from itertools import pairwise, takewhile

from perdure.equity.release.entry import EARNED, Entry, is_adjusted

_SALES = re.compile(
    r"(?:gaap |consolidated )?(?:total )?(?:consolidated |company )?(?:net )?(?:operating )?"
    r"(?:revenues?|sales|sales and (?:other |service )?(?:operating )?revenues?|sales to customers)"
    r"(?: \(?net\)?| \(?(?:gaap|(?:as )?reported)\)?| \(?net of interest expense\)?"
    r"| from operations| and other(?: income| revenues?)?)?"
)
_GROSS = re.compile(r"gross revenues?")
_BOTTOM = re.compile(rf"^net {EARNED}(?! on| from)")
_COSTS = re.compile(
    r"\bcosts?\b|expenses?\b|gross (?:profit|margin)|benefits|losses and|operating income|selling|research|marketing$"
    r"|administrative|depreciation|salaries|compensation|payroll|income tax|pre ?tax|^purchased"
    rf"|{_BOTTOM.pattern}"
)
_OF_A_BANK = re.compile(r"noninterest|(?:loan|lease|credit) loss|deposits")
_OF_SALES = re.compile(r"revenue|\bsales\b|^(?:rental|lease) income|^net shipments$|^(?:total )?investment income$")
_NOT_SALES = re.compile(r"gain|loss|deferred|unearned|percent|%|\bper\b|growth|^(?:total )?other|gross|tax|\bsame\b")
_ALLOWANCE = re.compile(r"allowance|discount|rebate|returns|promotion|incentives|excise")
_OVERHEAD = re.compile(r"expense|salaries|compensation")
_RESULT = re.compile(rf"{_BOTTOM.pattern}|before .*tax|^pre ?tax")
_MOST_PARTS = 60


def revenue_in(entries: Sequence[Entry], interest: Entry | None, fees: Entry | None) -> list[Entry]:
    """The lines that add up to revenue: one, or for a bank that prints no total, net interest income and fees."""
    if interest and any(_OF_A_BANK.search(f"{entry.heading} {entry.label}") for entry in entries):
        return _of_a_bank(entries, interest, fees)
    # A builder may give the whole first, and then each business's part under its own heading.
    if len(entries) > 1 and _is_total(first := entries[0]) and _SALES.fullmatch(first.label) and entries[1].line.opens:
        parts = [entry.value for entry in entries[1:] if entry.line.opens and _SALES.fullmatch(entry.label)]
        if len(parts) > 1 and sum(parts) == first.value:
            return [first]
    end = next((index for index in range(1, len(entries)) if _ends_revenue(entries, index)), len(entries))
    # Some kinds of revenue sound like costs. If they add up with the others, they are not.
    listed = takewhile(lambda entry: entry.value >= 0 or not _COSTS.search(entry.label), entries)
    if (summed := _summed(list(listed))) and _SALES.match(summed.heading):
        end = max(end, entries.index(summed) + 1)
    total = _total(entries[:end])
    rest = list(takewhile(lambda entry: not _BOTTOM.search(entry.label), entries[end:]))
    if end == 1 and _GROSS.fullmatch(entries[0].label) and not any(map(_is_sales, rest)):
        total = entries[0]
    total = _of_every_business(_restated(total, rest), rest) if total else _late_total(entries[:end], rest)
    return [total] if total else _untotalled(entries[:end], rest)


def _of_a_bank(entries: Sequence[Entry], interest: Entry, fees: Entry | None) -> list[Entry]:
    named = [entry for entry in entries if _SALES.fullmatch(entry.label)]
    # An adjustment that is taken out on the way to earnings was in the interest above it.
    for entry, after in pairwise(takewhile(lambda e: not _BOTTOM.search(e.label), entries[entries.index(interest) :])):
        if "equivalent adjustment" in entry.label and "net interest" not in after.label:
            return []
    if not fees:
        return [entry for entry in named if "net" in entry.label][:1] or _tied_fees(entries, interest)
    printed = [entry for entry in named if abs(entry.value - interest.value - fees.value) <= 2][:1]
    # Gains are sometimes set apart from the fees, and then the sum would fall short.
    beside = [after for entry, after in pairwise(entries) if entry.line is fees.line and not after.line.opens]
    if fees.line.label not in ("", "total") and not fees.label.startswith("total"):
        beside += [before for before, entry in pairwise(entries) if entry.line is fees.line]
    apart = any(entry.value and re.search("gain|loss.*securit|securit.*loss", entry.label) for entry in beside)
    return printed or (_tied_fees(entries, interest) if apart else [interest, fees])


def _tied_fees(entries: Sequence[Entry], interest: Entry) -> list[Entry]:
    """Whatever a bank lists between its provision and its expenses, if the lines then lead to its earnings."""
    below = [entry for entry in entries[entries.index(interest) + 1 :][:_MOST_PARTS] if "after" not in entry.label]
    provisions = list(takewhile(lambda entry: re.search("provision|(?:loan|credit) loss", entry.label), below))
    rest = below[len(provisions) :]
    fees = list(takewhile(lambda entry: not _OVERHEAD.search(f"{entry.heading} {entry.label}"), rest))
    skipped = len(fees)
    if len(fees) > 2 and fees[-1].value == sum(entry.value for entry in fees[:-1]):
        fees = fees[-1:]
    left = interest.value - sum(entry.value for entry in provisions) + sum(entry.value for entry in fees)
    costs = list(takewhile(lambda entry: not _RESULT.search(entry.label), rest[skipped:]))
    result = rest[skipped + len(costs) :][:1]
    spent = [entry.value for entry in costs if entry.label.startswith("total")] or [entry.value for entry in costs]
    return [interest, *fees] if fees and result and left - sum(spent) == result[0].value else []


def _ends_revenue(entries: Sequence[Entry], index: int) -> bool:
    entry, later = entries[index], entries[index + 1 :]
    if entry.line.opens and _COSTS.search(entry.heading) and not _SALES.match(entry.heading):
        return True
    if _is_total(entry) or _SALES.fullmatch(entry.label) or not _COSTS.search(entry.label):
        return False
    # A landlord's recovered expenses, or the interest that a broker pays, come before the total.
    rest = (each for each in later if each.line.section == entry.line.section)
    within = _SALES.match(entry.heading) and any(map(_is_total, rest))
    return not (within or (entry.label.endswith("interest expense") and later and _SALES.fullmatch(later[0].label)))


def _is_total(entry: Entry) -> bool:
    return entry.label.startswith("total") and bool(_SALES.match(entry.label)) and "marketing" not in entry.label


def _is_sales(entry: Entry) -> bool:
    label = re.sub(r"(?<=\w )\(?(?:net of|less|includ).*", "", entry.label)
    return bool(_OF_SALES.search(label)) and not (
        _NOT_SALES.search(label) or _COSTS.search(label) or is_adjusted(label)
    )


def _restated(first: Entry, rest: Sequence[Entry]) -> Entry:
    """Reimbursed costs may be added to sales, or allowances taken from them, in the next few lines."""
    for index, entry in enumerate(rest[:4]):
        if index and _SALES.fullmatch(entry.label):
            between = rest[:index]
            amount = sum(abs(each.value) for each in between)
            added = _is_total(entry) and entry.value == first.value + amount
            allowed = entry.value == first.value - amount and all(_ALLOWANCE.search(each.label) for each in between)
            return entry if added or (allowed and "net" in entry.label) else first
    return first


def _of_every_business(first: Entry, rest: Sequence[Entry]) -> Entry | None:
    """A builder or a manufacturer may give its finance arm's revenue further down, with no total above."""
    is_plain = not first.label or _SALES.fullmatch(first.label)
    if is_plain and (not first.heading or _OF_SALES.search(first.heading)):
        return first
    others = [
        entry
        for entry in rest
        if entry.value > 0
        and (entry.line.opens or not is_plain)
        and not (_COSTS.search(entry.heading) or entry.heading.startswith("other") or entry.is_per_share)
        and (_is_sales(entry) or (entry.line.opens and entry.label.endswith("fees")))
    ]
    if not others:
        return first
    *parts, last = others
    adds_up = abs(first.value + sum(entry.value for entry in parts) - last.value) <= 2
    return (
        last if _SALES.fullmatch(last.label) and (adds_up or (_is_total(last) and last.value > first.value)) else None
    )


def _untotalled(top: Sequence[Entry], rest: Sequence[Entry]) -> list[Entry]:
    """Kinds of revenue with no total, if their sum less the total of costs is the next line."""
    whole = sum(entry.value for entry in top)
    if len(top) < 2 or not all(entry.label and _SALES.fullmatch(entry.heading) for entry in top):
        return []
    totals = ((costs, left) for costs, left in pairwise(rest) if re.match("total|$", costs.label))
    return list(top) if any(whole - abs(costs.value) == left.value for costs, left in totals) else []


def _late_total(top: Sequence[Entry], rest: Sequence[Entry]) -> Entry | None:
    """A line that says it is the total, after one that was taken for the first of the costs."""
    for entry in rest:
        if _is_total(entry) and _SALES.fullmatch(entry.label) and "net" not in entry.label:
            return entry if all(entry.value >= each.value for each in top if _is_sales(each)) else None
        if re.search(r"^total.*(?:costs|expenses)|^operating (?:income|loss|profit)", entry.label):
            break
    return None


def _total(top: Sequence[Entry]) -> Entry | None:
    named = [
        entry
        for entry in top
        if entry.value and _SALES.fullmatch(entry.heading if entry.label in ("", "total") else entry.label)
    ]
    summed = _summed(top)
    if summed and not any(entry.label not in ("", "total") and _is_total(entry) for entry in named):
        after = top[top.index(summed) + 1 :]
        if not any(entry.value and (entry in named or _is_sales(entry)) for entry in after):
            return summed
    if not named:
        given = [entry for entry in top if entry.value]
        if len(given) != 1 or _COSTS.search(given[0].heading):
            return None
        is_other = _NOT_SALES.search(given[0].label) or _COSTS.search(given[0].label)
        is_listed = _SALES.fullmatch(given[0].heading) and len(top) == 1 and not is_other
        return given[0] if is_listed or _is_sales(given[0]) else None
    last = named[-1]
    if "and other income" in last.label:
        return next((entry for entry in reversed(named[:-1]) if entry.label.startswith("total")), last)
    before, after = top[: top.index(last)], [entry for entry in top[top.index(last) + 1 :] if entry.value]
    if last.label.startswith("total") or not last.label:
        wider = [
            each for each in after if each.value > last.value and re.match("total.*(?:revenue|sales)|$", each.label)
        ]
        return None if any("other income" not in each.label for each in wider) else last
    # Without the word "total", it may be one kind of revenue among several.
    listed = _SALES.fullmatch(last.heading)
    if any(listed or re.search(r"revenue|sales|fees|(?<!other )income$|^total|^$", each.label) for each in after):
        return None
    parts = [each.value for each in before if listed or re.search("revenue|sales", each.label)]
    return (
        last
        if "net" in last.label or (last.value >= max(parts, default=0) and _sums(last, before, bool(listed)))
        else None
    )


def _summed(top: Sequence[Entry]) -> Entry | None:
    """The last line that is the sum of all above it, subtotals aside, and that is called revenue or nothing."""
    found, is_revenue = None, False
    open_: list[Decimal] = []
    for entry in top[:_MOST_PARTS]:
        is_revenue = is_revenue or any(map(_OF_SALES.search, (entry.label, *entry.line.section)))
        is_bare = entry.label in ("", "total")
        may_sum = is_bare or entry.label.startswith(("total", "subtotal")) or _is_sales(entry)
        rounding = Decimal(1).scaleb(int(entry.value.as_tuple().exponent)) * (abs(entry.value) > 100)
        starts = [at for at in range(len(open_)) if may_sum and abs(sum(open_[at:]) - entry.value) <= rounding]
        if starts:
            del open_[starts[0] :]
            if not open_ and (_is_sales(entry) or _is_total(entry) or (is_bare and is_revenue)):
                found = entry
        open_.append(entry.value)
    return found


def _sums(last: Entry, before: Sequence[Entry], listed: bool) -> bool:
    parts = [entry.value for entry in before if entry.line.section == last.line.section]
    return not (listed and parts) or abs(sum(parts) - last.value) <= 2
