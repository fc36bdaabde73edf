"""One line of a table, in one column. Labels come lower-cased, without punctuation other than brackets."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from perdure.equity.release.sheets import Line

EARNED = r"\(?(?:income|earnings|loss(?:es)?|profit)\)?"
PER_SHARE = re.compile(r"\bper (?:\w+ ){0,5}(?:share|unit)|\beps\b")
COUNT = re.compile(r"weighted|average|number of|denominator|\bshares\b|share count")
_ADJUSTED = re.compile(
    r"non ?gaap|adjust|pro ?forma|exclud|\bcore\b|underlying|comparable|normali[sz]ed|organic|constant currency"
    r"|\b[an]?ffo\b|funds from|ebitda|\bfte\b|tax(?:able)? equivalent|managed|segment|impact|effect of|before special"
)
_OWNER = re.compile(
    r"(?<=attributable to ).*?(?=\b(?:per|from|before|basic|diluted|exclud\w+|as adjusted|non ?gaap)\b|$)"
)
_UNFINISHED = re.compile(r"\b(?:to|attributable|applicable|available|by|in|from|of|per|before|for|noncontrolling)\)?$")
_UNBEGUN = re.compile(
    r"attributable|applicable|available|to |per |activities|operating activ|(?:interests?|inc|corporation)$"
)


class Entry(NamedTuple):
    line: Line
    value: Decimal
    label: str
    """With its first part, where a long label runs over two rows."""
    context: str
    """The headings that it stands under."""

    @property
    def heading(self) -> str:
        return self.line.section[-1] if self.line.section else ""

    @property
    def has_cents(self) -> bool:
        return _has_cents(self.value)

    @property
    def is_count(self) -> bool:
        if COUNT.search(self.label):
            return not re.match(rf"(?:basic |diluted |and )*(?:net )?{EARNED}", self.label)
        return bool(COUNT.search(self.context)) and not PER_SHARE.search(self.label) and not self.has_cents

    @property
    def is_per_share(self) -> bool:
        if self.is_count:
            return False
        if PER_SHARE.search(self.label):
            return True
        of_shares = re.search(r"\bshares\b", self.context) and not re.match(rf"(?:net )?{EARNED}", self.context)
        under = PER_SHARE.search(self.context) or re.search("dilut|basic", f"{self.context} {self.label}")
        return bool(under) and self.has_cents and not of_shares

    def at(self, column: int | None) -> Decimal | None:
        """A column's value. Where every amount of a line called a loss is printed bare, they are all losses."""
        value = self.line.values.get(column) if column is not None else None
        words = self.label if re.search(EARNED, self.label) else f"{self.context} {self.label}"
        losing = re.search(r"\bloss\b|used (?:in|by|for) operating", words)
        gaining = re.search(r"income|earnings|profit|provided|generated|from operating|revenue|sales", words)
        unsigned = losing and not gaining and _are_bare(list(self.line.values.values()))
        return -value if value is not None and unsigned else value


def _has_cents(value: Decimal) -> bool:
    return int(value.as_tuple().exponent) <= -2


def _are_bare(values: list[Decimal]) -> bool:
    """None is negative, other than a change from one column to another or a percentage after it."""
    if min(values[:2]) < 0:
        return False
    return min(values) >= 0 or (len(values) > 2 and abs(values[2]) == abs(values[0] - values[1]))


def without_owner(words: str) -> str:
    """A company may have "Core" or "Price" in its name."""
    return _OWNER.sub("", words)


def is_adjusted(words: str) -> bool:
    return bool(_ADJUSTED.search(without_owner(words)))


def entries_of(lines: Sequence[Line], column: int) -> list[Entry]:
    entries: list[Entry] = []
    section: tuple[str, ...] = ()
    outer = context = above = ""
    for index, line in enumerate(lines):
        if line.opens:
            above = f"{lines[index - 1].label} " if index and line.section == ("attributable to",) else ""
        runs_on = line.opens and (line.runs_on or _UNFINISHED.search(line.section[-1]) or _UNBEGUN.match(line.label))
        if runs_on and len(line.section) == 1 and entries and _is_next_per_share(line, column, entries[-1]):
            section = line.section
        elif line.opens or line.section != section:
            section = line.section
            named = [index for index, text in enumerate(section) if PER_SHARE.search(text) or COUNT.search(text)]
            context = " ".join(section[max(named[0] - 1, 0) :] if named else section)
            if named:
                outer = _undiluted(context)
            elif re.match(r"basic|dilut|assuming|continuing|discont", context):
                # As a heading, "Diluted" belongs under the last one that said of what.
                context = f"{outer} {context}"
        lists_owners = (
            line.section and line.section[-1].endswith("attributable to") and not re.search(EARNED, line.label)
        )
        label = f"{above}{line.section[-1]} {line.label}" if runs_on or lists_owners else line.label
        if column in line.values:
            entries.append(Entry(line, line.values[column], label, context))
        # In "Earnings per share: Basic", the heading of the next line shares a row with this one.
        if "basic" in line.label and (PER_SHARE.search(line.label) or COUNT.search(line.label)):
            context = _undiluted(line.label) if not is_adjusted(context) else context
    return entries


def _is_next_per_share(line: Line, column: int, last: Entry) -> bool:
    """The first row of a long label is not a new heading."""
    cents = _has_cents(line.values.get(column, Decimal()))
    return cents and last.is_per_share and not PER_SHARE.search(f"{line.section[0]} {line.label}")


def _undiluted(words: str) -> str:
    return re.sub(r"\b(?:basic|diluted)\b ?", "", words)
