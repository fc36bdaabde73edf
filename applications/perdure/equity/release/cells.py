"""A table's rows as labels and amounts, however its generator cut up the signs and brackets."""

import re
from decimal import Decimal
from typing import NamedTuple

from perdure.equity.release.document import Cell

_SYMBOL = r"(?:[A-Z]{0,2}\$|[€£¥]|USD|EUR|RMB|CHF)"
_BEFORE = re.compile(rf"\(?{_SYMBOL}\(?|\(")
_AFTER = re.compile(r"\)?(?:%|pts?\.?|bps?|ppts?|x)\)?|\)", re.IGNORECASE)
_AMOUNT = re.compile(
    rf"(?P<open>\(?){_SYMBOL}?(?P<inner>\(?)(?P<minus>[-−–]?)\+?{_SYMBOL}?"
    r"(?P<digits>(?:[0-9]{1,3}(?:,[0-9]{3}){1,4}|[0-9]{1,15})(?:\.[0-9]{1,5})?|\.[0-9]{1,5})"
    r"\)?(?P<rate>%|pts?\.?|bps?|ppts?|x)?\)?(?:\([a-z0-9]\)|[*†])*"
)
_NIL = re.compile(rf"{_SYMBOL}?[-—–−]+(?P<rate>%?)")
_YEAR = re.compile(r"(?:19[89]|20[0-9])[0-9](?:\(\w\)|\*)*")


class Amount(NamedTuple):
    value: Decimal
    start: int
    stop: int
    is_rate: bool = False


class Row(NamedTuple):
    words: list[Cell]
    amounts: list[Amount]


def row_of(cells: list[Cell]) -> Row:
    row = Row([], [])
    joined = _joined(cells)
    for cell in joined:
        text = cell.text.replace(" ", "")
        # Two lines of one cell are not one number.
        if (match := _AMOUNT.fullmatch(text)) and not re.search(r"\d \d", cell.text):
            value = Decimal(match["digits"].replace(",", ""))
            negative = match["open"] or match["inner"] or match["minus"]
            row.amounts.append(Amount(-value if negative else value, cell.start, cell.stop, bool(match["rate"])))
        elif (match := _NIL.fullmatch(text)) and cell is not joined[0]:
            row.amounts.append(Amount(Decimal(0), cell.start, cell.stop, bool(match["rate"])))
        else:
            row.words.append(cell)
    starts = {amount.start for amount in row.amounts}
    others = [cell.text for cell in joined if cell.start in starts and not _YEAR.fullmatch(cell.text.replace(" ", ""))]
    if not others or (len(others) < len(starts) and all(re.fullmatch(r"\(\d\)", text) for text in others)):
        return Row(cells, [])
    return row


def _joined(cells: list[Cell]) -> list[Cell]:
    joined: list[Cell] = []
    for cell in cells:
        last = joined[-1] if joined else None
        text = cell.text.replace(" ", "")
        if last and _BEFORE.fullmatch(last.text.replace(" ", "")) and not re.match(r"[A-Za-z%]", text):
            joined[-1] = Cell(last.text + cell.text, last.start, cell.stop)
        elif last and _AFTER.fullmatch(text) and not (last.text[-1].isalpha() or _YEAR.fullmatch(last.text)):
            joined[-1] = last._replace(text=last.text + text)
        elif last and text in (")$", "%$"):
            joined[-1] = last._replace(text=last.text + text[0])
        else:
            joined.append(cell)
    return joined
