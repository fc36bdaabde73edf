"""Which line of an income statement is the parent's net income."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from perdure.equity.release.entry import EARNED, Entry

PART = re.compile(r"continuing|discontinued")
_CHANGE = r"\(?(?:in|de)crease\)?"
_NET = re.compile(
    rf"(?:(?:u\.?s\.? )?gaap |consolidated |total |reported )*(?:net {EARNED}(?: ?(?:or )?{EARNED})?"
    rf"|net {_CHANGE}(?: {_CHANGE})? in net assets(?: resulting)? from operations)(?P<rest>.*)"
)
_BARE = re.compile(
    rf"{EARNED}(?: {EARNED})?(?P<rest> (?:attributable|available|applicable) (?:to|for) .*| for the period)"
)
_PLAIN = re.compile(
    r"(?:\(?(?:u\.?s\.? )?gaap(?: basis)?\)?|\(?as reported\)?|for the (?:period|quarter)"
    r"|and (?:total )?comprehensive .*|after (?:income )?tax(?:es)?)?"
)
_OWNERS = re.compile(r"(?:attribut\w+|applicable|available|allocable|allocated)\)? (?:to|for)|^(?:to |for )?common")
_MINORITY = re.compile(r"noncontrolling|\bnci\b|minority (?:interest|share)|prefer.* subsidiar|subsidiar\w+ prefer")
_PARTNERS = re.compile(r"operating partnership|unit ?holders|\bunits\b|partners|joint ventures?|third part|redeemable")
_COMMON = re.compile(r"\b(?:common|ordinary|class [a-d]|limited partners?)\b")
_SENIOR = re.compile(
    r"preferred|preference|participating|unvested|restricted|accretion|deemed|general partner|incentive distribution"
)
_NOT_A_TOTAL = re.compile(r"preferred|participating|margin|percent|general partner|predecessor|before|prior to")
_LIMITED_PARTNERS = re.compile(rf"(?:limited partner|common unitholder)s?'? interests? in net {EARNED}")
_NAMED_TO_COMMON = re.compile(
    rf"(?P<name>(?:[\w.']+ ){{0,4}}[\w.']+) net {EARNED}(?: {EARNED})?"
    r" (?:applicable|available|attributable) to common .*"
)
_NOT_A_NAME = r"\b(?:less|add|plus|basic|diluted|gaap|total|consolidated|reported|operating|cash|tangible|to|of|on)\b"
_UNEXPLAINED = 0.05


class Income(NamedTuple):
    parent: list[Entry]
    """The line that gives the parent's share, or the lines that add up to it."""
    earned: list[Entry]
    """Each total that EPS might be a part of."""


def income_in(lines: Sequence[Entry]) -> Income:
    lines = _without_name(lines)
    plain, owned, minorities = _sorted(lines, _NET)
    if not (plain or owned):
        plain, owned, minorities = _sorted(lines, _BARE)
    # A line that says it is after tax shows that a plain one above it was not.
    plain = [entry for entry in plain if " after " in entry.label] or plain
    # Partners are the owners of a partnership, and a minority in a company that has shareholders too.
    if any(not _PARTNERS.search(entry.label) for entry in owned):
        minorities += [entry for entry in owned if _PARTNERS.search(entry.label) and entry.value]
        owned = [entry for entry in owned if not _PARTNERS.search(entry.label)]
    if plain and not minorities and _is_taken_out(plain[0], owned):
        minorities, owned = owned[:1], owned[1:]
    common = [entry for entry in owned if _COMMON.search(entry.label)]
    parent = [entry for entry in owned if not _COMMON.search(entry.label)]
    has_senior = any(entry.value and _SENIOR.search(entry.label) for entry in lines)
    classes = len({entry.value for entry in common[:2] if "class" in entry.label}) > 1
    last_resort = [] if has_senior or classes else common
    # Older statements deduct minorities on the way to net income.
    deducted = _comes_between(lines, plain, minorities, owned)
    if minorities and not deducted:
        found = parent or _after(lines, minorities) or last_resort
        if not found and plain and common and not classes:
            return Income(_before_preferred(lines, plain[0], common[0]), common + plain)
    else:
        found = (plain or parent) if has_senior else (parent or plain or last_resort)
        gap = abs(common[0].value / plain[0].value - 1) if common and plain and plain[0].value else 0
        # Something that has not been recognised lies between the two totals, and it may be a minority.
        found = [] if gap > _UNEXPLAINED and not (parent or has_senior or classes) else found
    partners = [entry for entry in lines if _LIMITED_PARTNERS.match(entry.label)] if plain or owned else []
    return Income(found[:1], common + parent + plain + found[:1] + partners)


def _without_name(lines: Sequence[Entry]) -> Sequence[Entry]:
    """Read "Alder net income" as the parent's, where the table goes on to Alder's net income to common shares."""
    names = [match["name"] for entry in lines if (match := _NAMED_TO_COMMON.fullmatch(entry.label))]
    if not names or re.search(_NOT_A_NAME, names[0]):
        return lines
    renamed = []
    for entry in lines:
        label = entry.label.removeprefix(f"{names[0]} ")
        if label != entry.label and not _COMMON.search(label):
            label += " attributable to the company"
        renamed.append(entry._replace(label=label))
    return renamed


def _is_taken_out(whole: Entry, owned: list[Entry]) -> bool:
    """Whatever it is called, a lesser share that leaves the next line is a minority's."""
    if len(owned) < 2 or _COMMON.search(owned[0].label) or _SENIOR.search(owned[0].label):
        return False
    share, left = (entry.value for entry in owned[:2])
    is_lesser = abs(share) < abs(left) or owned[0].label.startswith("less")
    return is_lesser and 0 < abs(share) == abs(whole.value - left)


def _comes_between(lines: Sequence[Entry], plain: list[Entry], earlier: list[Entry], later: list[Entry]) -> bool:
    above = set(map(id, lines[: lines.index(plain[0])] if plain else []))
    return above.issuperset(map(id, earlier)) and above.isdisjoint(map(id, later))


def _sorted(lines: Sequence[Entry], pattern: re.Pattern[str]) -> tuple[list[Entry], list[Entry], list[Entry]]:
    """Totals that name no owner, those that do, and the minorities' shares."""
    plain: list[Entry] = []
    owned: list[Entry] = []
    minorities: list[Entry] = []
    has_preferred = any(map(is_preferred_dividend, lines))
    is_listed = False
    for entry in lines:
        label, match = entry.label, pattern.fullmatch(entry.label)
        rest = re.sub(r"before preferred (?:\w+ )?dividends$", "", match["rest"]).strip() if match else None
        # Minorities may be listed by kind, under a heading.
        is_listed = bool(_MINORITY.search(entry.heading)) if entry.line.opens else is_listed
        is_listed = is_listed and not re.search(f"{EARNED}|total|dividend", label)
        if is_listed or (_MINORITY.search(label) and not re.search(r"includ|before|after", label)):
            minorities += [entry] if entry.value and "comprehensive" not in label + entry.heading else []
        elif rest is None or PART.search(label) or _NOT_A_TOTAL.search(rest):
            continue
        elif _OWNERS.search(rest) and not _MINORITY.search(rest):
            owned.append(entry)
        elif _PLAIN.fullmatch(rest):
            (owned if _is_under_parent(entry, has_preferred) else plain).append(entry)
    return plain, owned, minorities


def _is_under_parent(entry: Entry, has_preferred: bool) -> bool:
    """As under "Amounts attributable to the company"."""
    if not entry.heading.startswith("amounts attributable to") or _MINORITY.search(entry.heading):
        return False
    return not (_COMMON.search(entry.heading) and has_preferred)


def _after(lines: Sequence[Entry], minorities: list[Entry]) -> list[Entry]:
    """Whatever it is called, the parent's share is the line that the minorities' leaves."""
    first = last = min(map(lines.index, minorities))
    while last + 1 < len(lines) and lines[last + 1] in minorities:
        last += 1
    if not first or last + 1 == len(lines) or PART.search(lines[last + 1].label):
        return []
    whole, left = lines[first - 1], lines[last + 1]
    # The owners' shares may be listed first, and their sum last.
    if _OWNERS.search(whole.label) and not _MINORITY.search(whole.label) and not _OWNERS.search(left.label):
        return []
    if _COMMON.search(left.label) and any(is_preferred_dividend(entry) for entry in lines[max(first - 3, 0) : first]):
        return []
    taken = abs(sum((entry.value for entry in lines[first : last + 1]), Decimal()))
    explained = abs(abs(whole.value - left.value) - taken) <= abs(whole.value) / 500
    is_total = re.search(EARNED, left.label) and not re.search("before|tax", left.label)
    return [left] if is_total and (explained or _PLAIN.fullmatch(_NET.sub(r"\g<rest>", left.label))) else []


def is_preferred_dividend(entry: Entry) -> bool:
    return bool(entry.value and re.search("preferred.*dividend|dividend.*preferred", entry.label))


def _before_preferred(lines: Sequence[Entry], whole: Entry, common: Entry) -> list[Entry]:
    """With no subtotal between minorities and preferred dividends, the dividends are added back if all ties."""
    between = [entry for entry in lines[lines.index(whole) + 1 : lines.index(common)] if entry.value]
    senior = [entry for entry in between if not _MINORITY.search(entry.label)]
    # A partnership's preferred units may themselves be a minority.
    if not all(_SENIOR.search(e.label) and not re.search("unit|partner|loss", e.label) for e in senior):
        return []
    taken = abs(sum(entry.value for entry in between if entry not in senior))
    parent = common.value + sum(abs(entry.value) for entry in senior)
    if not taken or abs(whole.value - parent) != taken:
        return []
    return [common, *map(_unsigned, senior)]


def _unsigned(entry: Entry) -> Entry:
    line = entry.line._replace(values={column: abs(value) for column, value in entry.line.values.items()})
    return Entry(line, abs(entry.value), entry.label, "")
