"""Tables that survive only as a run of words: behind a page's image, as positioned text, or cut into single rows."""

import re
from collections.abc import Sequence

from perdure.equity.release.document import Block, Cell, Grid, lines_of
from perdure.equity.release.headings import MONTH

_MOST_CHARACTERS = 300_000
_LONGEST_LABEL = 220
_FEWEST_ROWS = 2
_MOST_HEADS = 200
_UNITS = r"\([^()]{0,60}(?:thousands|millions|unaudited)[^()]{0,80}\)"
_YEAR = r"(?<![\d,.])20\d\d\b"
_DAY = rf"\b{MONTH}\.? \d\d?\b|\b\d\d?/\d\d?/(?=20)"
_LENGTH = (
    r"\b(?:\d\d?|(?:\w{3,4}ty[ -])?(?:two|three|six|nine|twelve|\w{3,5}teen|forty))[ -](?:months?|weeks?)\b"
    r"|\b(?:(?:first|second|third|fourth) )?quarters?\b|\byears?(?:[ -]to[ -]date)?\b"
)
_FILLER = r"\b(?:at or|as of and|for|the|fiscal|end(?:ed|ing)|(?:percent )?change)\b|%"
_HEAD = re.compile(rf"(?:(?:{_UNITS}|{_DAY}|{_YEAR}|{_LENGTH}|{_FILLER}),? ?){{2,60}}", re.IGNORECASE)
_SHORT_QUARTER = r"\b(?:[1-4]Q|Q[1-4])[ '’]?(?:20)?\d\d\b"
_CHANGE = r"vs\.?|[$%]|[Δ∆]|[Cc]hange|QoQ|YoY|Inc ?/ ?\(Dec\)"
# As slides have it: "4Q21 3Q21 4Q20", perhaps followed by changes and whole years, or "4Q21" and only changes.
_SHORT_HEAD = re.compile(
    rf"(?<!20\d\d )(?<!FY\d\d )(?:(?:{_SHORT_QUARTER} ){{2,12}}|{_SHORT_QUARTER} (?=vs|%|[Δ∆]|QoQ|YoY))"
    rf"(?:(?:{_YEAR}|FY ?\d\d|{_SHORT_QUARTER}|{_CHANGE}) ?){{0,16}}"
)
# Above such a head, these say that every column but the first is a change.
_OVER_CHANGES = re.compile(
    r"(?:O ?/ ?\(U\)|Inc(?:rease)? ?/ ?\(Dec(?:rease)?\)|B ?/ ?\(W\)|[Cc]hange (?:vs\.?|from)) $"
)
_FIGURE = r"\(?-?(?:\d[\d,]{0,18}(?:\.\d{1,4})?|\.\d{1,4})\)?%?|[—–-]{1,2}%?|N/?M"
_RUN = re.compile(rf"(?: \$?(?:{_FIGURE})(?= |$)){{1,40}}")
_SECTION = re.compile(r"(?<=:) |(?<=[a-z)])(?<! and) (?=(?:Basic|Diluted)(?: and [Dd]iluted)?$)")


def unflattened(blocks: Sequence[Block]) -> list[Block]:
    """A row is a label and as many amounts as the head has years. Whatever else there is stays as paragraphs."""
    text = " ".join(line for block in blocks for line in lines_of(block))[:_MOST_CHARACTERS].replace(" | ", " ")
    text = re.sub(r"(?<=[$(]) | (?=(?:\)%?|%)(?: |$))", "", re.sub(r"(?: ?\.){3,}", "", text)).replace("($", "$(")
    text = re.sub(rf"({_SHORT_QUARTER}|QoQ|YoY)%", r"\1 %", text)
    text = re.sub(r"(?<=[\d)%]) (?:n/?m|N/?A)(?= )", " NM", re.sub(r"(?<=[\d)]) (?:bps?|pts?)(?= )", "%", text))
    heads = [(match, columns) for match in _HEAD.finditer(text) if (columns := _columns(match[0]))]
    short = [(match, _short_columns(match)) for match in _SHORT_HEAD.finditer(text)]
    # The years that end such a head are no head of their own.
    if len(short) >= len(heads):
        heads = short
    if len(heads) > _MOST_HEADS:
        return []
    found: list[Block] = []
    done = 0
    for (head, columns), stop in zip(heads, [*(match.start() for match, _ in heads[1:]), len(text)], strict=False):
        body = text[head.end() : stop].rstrip()
        if head.re is _SHORT_HEAD:
            rows, length = _rows(body, len(columns), 0, leading=True)
        else:
            rows, length = _rows(body, len(columns), head[0].lower().count("change"))
        if sum(len(row) > 1 for row in rows) >= _FEWEST_ROWS:
            found += [text[done : head.start()].strip(), *re.findall(_UNITS, head[0], re.IGNORECASE)]
            found.append(Grid([_cells(row) for row in [["", *columns], *rows]]))
            done = head.end() + length
    return [*found, text[done:]] if found else []


def _cells(texts: list[str]) -> list[Cell]:
    return [Cell(text, index, index + 1) for index, text in enumerate(texts) if text]


def _columns(head: str) -> list[str]:
    """Lengths, days and years each come in the columns' order. A new length begins where the first date recurs."""
    head = re.sub(_UNITS, " ", head.lower())
    years, days, lengths = (re.findall(pattern, head) for pattern in (_YEAR, _DAY, _LENGTH))
    days = [day if day.endswith("/") else f"{day}, " for day in days]
    dates = [day + year for day, year in zip(days, years, strict=True)] if len(days) == len(years) else years
    groups = [dates[: index + 1].count(dates[0]) - 1 for index in range(len(dates))]
    if len(dates) < 2:
        return []
    if len(days) not in (0, len(years)):
        if len(days) not in (1, groups[-1] + 1):
            return []
        dates = [days[group % len(days)] + year for group, year in zip(groups, years, strict=True)]
    if len(lengths) == len(dates):
        groups = list(range(len(dates)))
    if max(len(lengths), 1) != groups[-1] + 1:
        return []
    return [f"{lengths[group]} ended {day}" if lengths else day for group, day in zip(groups, dates, strict=True)]


def _short_columns(head: re.Match[str]) -> list[str]:
    """The quarters that open a head. One that is named again heads a change."""
    quarters = list(dict.fromkeys(re.findall(_SHORT_QUARTER, re.split(_CHANGE, head[0])[0])))
    if not _OVER_CHANGES.search(head.string[max(head.start() - 30, 0) : head.start()]):
        return quarters
    # Where a quarter is named twice, the words are over its second column.
    return quarters if len(re.findall(_SHORT_QUARTER, head[0])) > len(quarters) else quarters[:1]


def _rows(text: str, width: int, changes: int, *, leading: bool = False) -> tuple[list[list[str]], int]:
    """The rows, and how much of the text they take. With `leading`, amounts beyond the columns are passed over."""
    rows: list[list[str]] = []
    done = 0
    for run in _RUN.finditer(text):
        label, figures = text[done : run.start()].strip(), run[0].split()
        if len(label) > _LONGEST_LABEL:
            break
        if changes and not width % changes and len(figures) == width + changes:
            # Each pair of periods has its change after it, and only the first row need say that it is a rate.
            del figures[width // changes :: width // changes + 1]
        amounts = [each for each in figures if not each.endswith(("%", "M"))]
        # A footnote's mark or a dash may end the label, or stand within it.
        if len(amounts) == width + 1 and re.fullmatch(r"\(\d\)", amounts[0]):
            del amounts[0]
        if leading:
            # A footnote's number may end the label, and would put every amount in the next column.
            is_shifted = re.fullmatch(r"\(?\d\)?", figures[0]) or amounts[:width] != figures[:width]
            amounts = [] if is_shifted else amounts[:width]
        if len(figures) == 1 < width:
            continue
        *sections, label = _SECTION.split(label)
        rows += [[section] for section in sections]
        if len(amounts) == width:
            rows.append([label, *amounts])
        elif len(amounts) == 2 * width:
            # The second is a total with no label.
            rows += [[label, *amounts[:width]], ["", *amounts[width:]]]
        elif amounts and re.search("controlling|minority|preferred|discontinued", label, re.IGNORECASE):
            # What follows cannot be understood without it.
            break
        done = run.end()
    return rows, done
