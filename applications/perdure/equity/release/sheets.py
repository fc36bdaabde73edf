"""Tables as labelled lines of amounts under dated columns."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple, TypeGuard

from perdure.equity.release.captions import LONGEST_TITLE, UNITS, followed_by, is_title
from perdure.equity.release.document import Block, Cell, Grid
from perdure.equity.release.headings import Heading, heading_of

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

_LONGEST_CELL = 2000
_MOST_ROWS = 600
_MOST_CELLS = 60_000
_MOST_COLUMNS = 40
_MOST_HEAD_ROWS = 14
_ALIGNED = 0.9
_MARKS = re.compile(
    r"\[\w\]|\((?:(?:\d\d?|[a-z])(?:, ?\w\d?)*|(?:see )?notes? [\w, ]+)\)|(?<=[a-z]{4})\d\b|[*†$]|\.{2,}|…"
)

Extent = tuple[int, int]


class Amount(NamedTuple):
    value: Decimal
    start: int
    stop: int
    is_rate: bool = False


class Row(NamedTuple):
    words: list[Cell]
    amounts: list[Amount]


def row_of(cells: list[Cell]) -> Row:
    """A row as labels and amounts, however its generator cut up the signs and brackets."""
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


class Line(NamedTuple):
    label: str
    section: tuple[str, ...]
    """The last run of rows without amounts: a heading, or the first part of a long label."""
    opens: bool
    """It is the first line of its section."""
    values: dict[int, Decimal]
    """By column."""
    runs_on: bool = False
    """It begins in lower case, so the row above may be the start of its label."""
    title: str = ""
    """The label as it is printed, without the marks of footnotes."""


class Sheet(NamedTuple):
    caption: str
    columns: list[Heading]
    lines: list[Line]


def sheets_of(blocks: Sequence[Block]) -> list[Sheet]:
    sheets: list[Sheet] = []
    above: list[str] = []
    places: list[int | None] = []
    # Reading only some of the tables would skip the checks of one against another.
    if sum(len(row) for block in blocks if _is_read(block) for row in block.rows) > _MOST_CELLS:
        return []
    for block in blocks:
        rows = (
            [row_of(list(map(_shortened, row))) for row in block.rows if not _is_rule(row)] if _is_read(block) else []
        )
        starts = [each.start for row in rows if row.words for each in row.amounts if each.start > row.words[0].start]
        if not starts:
            texts = [block] if isinstance(block, str) else [" ".join(cell.text for cell in row) for row in block.rows]
            for text in texts:
                above = followed_by(above, text)
            continue
        for part, (head, body) in enumerate(_parts(rows, min(starts))):
            for title in [row.words[0].text for row in head if row.words and is_title(row.words[0].text)][:1]:
                # One table may hold several statements, and each has only the units from the one before.
                above = list(filter(UNITS.search, above)) if part else followed_by(above, title)[:-1]
            extents = _extents(body)
            if not extents or len(extents) > _MOST_COLUMNS:
                continue
            if any(cell.start and cell.stop > extents[0][0] for row in head for cell in row.words):
                inside, columns, places = _columns(head[-_MOST_HEAD_ROWS:], extents, above)
                lines = _lines(_last_labels(head, extents) + body, extents, places)
                if _is_ragged(body, lines):
                    places = []
                    continue
                sheet = Sheet(" | ".join([*above, *inside]).lower(), columns, lines)
                if sheets and _resumes(sheets[-1], sheet):
                    sheets[-1].lines.extend(lines)
                else:
                    sheets.append(sheet)
                above = [*above, *(text for text in inside if UNITS.search(text) and heading_of(text).days is None)]
            elif part and sheets and len(places) == len(extents) and (columns := _retimed(sheets[-1].columns, head)):
                sheets.append(Sheet(sheets[-1].caption, columns, _lines(body, extents, places)))
            elif sheets and len(places) == len(extents) and _continues(above, head):
                lead = [Row([Cell(text, 0, 1)], []) for text in above]
                sheets[-1].lines.extend(_lines(lead + head + body, extents, places))
            else:
                places = []
        above = []
    return sheets


def _is_read(block: Block) -> TypeGuard[Grid]:
    return isinstance(block, Grid) and len(block.rows) <= _MOST_ROWS


def _is_rule(row: list[Cell]) -> bool:
    return all(len(cell.text) > 2 and not cell.text.strip("-=_ ") for cell in row)


def _resumes(first: Sheet, second: Sheet) -> bool:
    """After a page break, a statement may repeat its head and go on to the minorities or to EPS."""
    if first.columns != second.columns or len(first.lines) + len(second.lines) > _MOST_ROWS:
        return False
    if any(re.search(r"\bper\b", " ".join((*line.section, line.label))) for line in first.lines):
        return False
    if re.search("gaap|reconcil|adjusted|segment|cash flow|comprehensive", second.caption):
        return False
    says_so = re.search(r"statement.*\b(?:continued|cont'd)", second.caption)
    return "statement" in first.caption and bool(says_so or "noncontrolling" in second.lines[0].label)


def _retimed(columns: list[Heading], head: list[Row]) -> list[Heading]:
    """Under one row of dates, a section may be "For the quarter" and the next "Year to date"."""
    said = heading_of(" ".join(cell.text for row in head for cell in row.words))
    if said.days is None or said.year or said.quarter or len({column.days for column in columns}) > 1:
        return []
    if said.qualified or not all(column.end for column in columns):
        return []
    return [column._replace(days=said.days, exact=said.exact) for column in columns]


def _shortened(cell: Cell) -> Cell:
    return cell if len(cell.text) <= _LONGEST_CELL else cell._replace(text=cell.text[:_LONGEST_CELL])


def _continues(above: list[str], head: list[Row]) -> bool:
    """A page break may cut a statement in two, and leave the second part without a head."""
    text = " ".join([*above, *(cell.text for row in head for cell in row.words)])
    return len(above) <= 2 and len(text) < 120 and heading_of(text)[:5] == Heading()[:5] and "gaap" not in text.lower()


def _parts(rows: list[Row], first: int) -> Iterator[tuple[list[Row], list[Row]]]:
    """Cut a table wherever it names its periods afresh."""
    head: list[Row] = []
    body: list[Row] = []
    for row in rows:
        if body and not row.amounts and _names_periods(row, first):
            carried: list[Row] = []
            while not body[-1].amounts:
                carried.insert(0, body.pop())
            yield head, body
            head, body = carried, []
        (body if body or row.amounts else head).append(row)
    yield head, body


def _names_periods(row: Row, first: int) -> bool:
    for cell in row.words:
        heading = heading_of(cell.text[:LONGEST_TITLE])
        if (heading.days is not None or heading.year) and (not heading.qualified or (cell.start and cell.stop > first)):
            return True
    return False


def _last_labels(head: list[Row], extents: list[Extent]) -> list[Row]:
    """The heading of the first section, which may share a row with the dates."""
    labels = [
        row.words[0] for row in head[-2:] if row.words and row.words[0].start < extents[0][0] - 1 + (extents[0][0] == 1)
    ]
    return [Row([cell], []) for cell in labels if not UNITS.search(cell.text) and not heading_of(cell.text).year]


def _extents(body: list[Row]) -> list[Extent]:
    """Where the columns of amounts lie. The fullest rows decide, and no stray cell may join two columns."""
    extents: list[Extent] = []
    for row in sorted(body, key=lambda row: -len(row.amounts)):
        for amount in row.amounts:
            if amount.is_rate or not amount.start or (row.words and amount.start < row.words[0].start):
                continue
            touched = [index for index, extent in enumerate(extents) if _overlap(extent, amount)]
            if not touched:
                extents.append((amount.start, amount.stop))
            elif len(touched) == 1:
                start, stop = extents[touched[0]]
                extents[touched[0]] = min(start, amount.start), max(stop, amount.stop)
        if len(extents) > _MOST_COLUMNS:
            break
    return sorted(extents)


def _is_ragged(body: list[Row], lines: list[Line]) -> bool:
    """Where spacers or spans have been lost, the full rows' amounts are not under the same headings."""
    rows = [row for row in body if row.amounts]
    counts = Counter(len(row.amounts) for row in rows)
    width = counts.most_common(1)[0][0]
    under = Counter(
        tuple(line.values)
        for row, line in zip(rows, lines, strict=True)
        if len(row.amounts) == width and not any(each.is_rate for each in row.amounts)
    )
    return width == max(counts) > 1 and max(under.values(), default=0) < _ALIGNED * under.total()


def _overlap(extent: Extent, cell: Cell | Amount) -> bool:
    return cell.start < extent[1] and extent[0] < cell.stop


def _columns(
    head: list[Row], extents: list[Extent], above: list[str]
) -> tuple[list[str], list[Heading], list[int | None]]:
    """The caption within the table, the columns, and the column of each extent."""
    caption: list[str] = []
    stacks: list[list[Cell]] = [[] for _ in extents]
    rows = []
    for row in head:
        cells = []
        for cell in row.words:
            wide = len(extents) > 1 and all(_overlap(extent, cell) for extent in extents)
            beside = not cell.start or (cell.stop <= extents[0][0] and not heading_of(cell.text).year)
            if wide or beside or UNITS.search(cell.text):
                caption.append(cell.text)
            if not (wide or beside) and not (UNITS.search(cell.text) and heading_of(cell.text)[:5] == Heading()[:5]):
                cells.append(cell)
        rows.append(cells)
    for cells in rows:
        for stack, placed in zip(stacks, _placed(cells, extents, rows), strict=True):
            stack += placed
    # A page's head may carry the date of the release, which is not that of the period.
    dated = [text for text in above if re.search(r"\bend(?:ed|ing)|months|weeks|quarter|year", text, re.IGNORECASE)]
    shared = [heading_of(" | ".join(texts)) for texts in (caption, dated)]
    if not any(re.search(r"\bend(?:ed|ing)", text, re.IGNORECASE) for text in dated):
        shared[1] = shared[1]._replace(month_day=None)
    # A column that names no length takes the caption's, unless its neighbours name theirs.
    own = {tuple(stack): heading_of(" ".join(cell.text for cell in stack)) for stack in stacks if stack}
    if any(heading.days is not None for heading in own.values()):
        shared = [heading._replace(days=None) for heading in shared]
    keys = list(own)
    columns = [_completed(heading, shared) for heading in own.values()]
    return caption, columns, [keys.index(tuple(stack)) if stack else None for stack in stacks]


def _placed(cells: list[Cell], extents: list[Extent], rows: list[list[Cell]]) -> list[list[Cell]]:
    """The cells of one head row that stand over each extent. Some generators centre a head without spanning it."""
    over = [[cell for cell in cells if _overlap(extent, cell)] for extent in extents]
    headings = [heading_of(cell.text) for cell in cells]
    adrift = [cell for cell, heading in zip(cells, headings, strict=True) if heading.year and [cell] not in over]
    # With a date over no amounts and amounts under no date, the dates that do stand over some are there by chance.
    if adrift and not over[0] and any(over) and (len(cells) != len(extents) or any(e.qualified for e in headings)):
        return [[] for _ in extents]
    if all(len(each) == 1 for each in over) or not cells or len(extents) % len(cells):
        return over
    if any(heading.qualified for heading in headings):
        return over
    size = len(extents) // len(cells)
    others = (heading_of(cell.text) for row in rows if row is not cells for cell in row)
    lengths = all(each.days is not None for each in headings) and all(each.days is None for each in others)
    days = all(each.month_day and not each.year for each in headings)
    even = [[cells[index // size]] for index in range(len(extents))]
    agrees = all(not found or wanted[0] in found for found, wanted in zip(over, even, strict=True))
    return even if (agrees and (lengths or days)) or (size == 1 and (days or all(e.year for e in headings))) else over


def _completed(heading: Heading, shared: list[Heading]) -> Heading:
    for other in shared:
        if heading.days is None and other.days is not None:
            heading = heading._replace(days=other.days, exact=other.exact)
        if heading.month_day is None and heading.quarter is None:
            heading = heading._replace(month_day=other.month_day, quarter=other.quarter)
    year = heading.year or shared[0].year or (shared[1].year if shared[1].month_day else None)
    return heading._replace(year=year) if heading.month_day or heading.quarter else heading


def _lines(body: list[Row], extents: list[Extent], places: list[int | None]) -> list[Line]:
    lines: list[Line] = []
    section: tuple[str, ...] = ()
    opens = is_unfinished = False
    for row in body:
        text = " ".join(cell.text for cell in row.words if cell.start < extents[0][0])
        label = _label(text)
        if not row.amounts:
            if label:
                section, opens = ((*section[-2:], label) if opens else (label,)), True
                is_unfinished = not text.endswith(":")
            continue
        values: dict[int, Decimal] = {}
        for amount in row.amounts:
            touched = [place for extent, place in zip(extents, places, strict=True) if _overlap(extent, amount)]
            if not amount.is_rate and len(set(touched)) == 1 and touched[0] is not None:
                values.setdefault(touched[0], amount.value)
        runs_on = opens and is_unfinished and bool(re.match(r"[a-z]{2,}\b", text) or _ends_a_name(section[-1], label))
        title = re.sub(r"(?: ?(?:\(\w\)|[*†:$]|\.{2,}))+$", "", text[:LONGEST_TITLE])
        lines.append(Line(label, section, opens, values, runs_on, title))
        opens = False
    return lines


def _ends_a_name(first: str, second: str) -> bool:
    """As in "Net income attributable to Alder" over "Realty Trust"."""
    own = r"income|earnings|loss|basic|dilut|continu|operations|\bper\b|class|total|noncontrolling"
    return bool(re.search(r"(?:attributable|applicable|available) to \w", first)) and not re.search(own, second)


def _label(text: str) -> str:
    text = text[:LONGEST_TITLE].lower().replace("’", "'").replace("&", "and")
    text = _MARKS.sub(" ", text)
    text = re.sub(r"non[ ‑–-]+(?=controlling|interest|operating)", "non", text)
    return " ".join(re.sub(r"[—–‑/,:;-]", " ", text).split()).strip(" .")
