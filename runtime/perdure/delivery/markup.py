"""Markdown rewritten for chat: as Slack's own markup, or as plain text. Neither mentions anyone or disguises a link."""

import html
import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import chain, pairwise

from markdown_it import MarkdownIt
from markdown_it.token import Token

from perdure.core.text import printable

CUT = "[cut]"
# Slack wraps a longer line of a code block, and the columns then no longer line up.
TABLE_WIDTH = 72

_MOST_PARSED = 200_000
_GAP = "\u200b"  # A space of no width.
_MENTION = re.compile(r"(?<![A-Za-z0-9])@(?=\S)|@(?=everyone|here)")
_LINK_OR_TAG = re.compile(r"\](?=\()|<(?=[A-Za-z!@#/])")
_MARKS = {"strong": "*", "em": "_", "s": "~"}

Row = list[list[Token]]


def for_slack(markdown: str, limit: int, trusted: Sequence[str]) -> str:
    """At most `limit` characters of mrkdwn. A link hides behind its label only if it begins with one of `trusted`."""
    return _fitted(markdown, limit, slack=True, trusted=tuple(trusted))


def as_text(markdown: str, limit: int) -> str:
    """At most `limit` characters with no markup, for services of which Perdure knows nothing."""
    return _fitted(markdown, limit, slack=False, trusted=())


def inert(text: str) -> str:
    """Many services read mentions and links even in plain text, and have no escape for them in common."""
    return _LINK_OR_TAG.sub(rf"\g<0>{_GAP}", _MENTION.sub(f"@{_GAP}", text))


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        """A link that the parser refused would be left as raw Markdown. The writer shows it as text instead."""
        return True


def _fitted(markdown: str, limit: int, *, slack: bool, trusted: tuple[str, ...]) -> str:
    """The text is cut before it is marked up, so that whatever opens also closes."""
    parser = _Parser("commonmark", {"html": False, "store_labels": True}).enable(["table", "strikethrough"])
    tokens = parser.parse(markdown[:_MOST_PARSED])

    def written(allowance: int) -> str:
        writer = _Writer(allowance, slack, trusted)
        text = writer.document(tokens)
        return f"{text}\n{CUT}".lstrip() if writer.is_cut or len(markdown) > _MOST_PARSED else text

    if len(whole := written(limit)) <= limit:
        return whole
    return written(max(0, bisect_right(range(limit), limit, key=lambda allowance: len(written(allowance))) - 1))


class _Writer:
    """Writes a document once, and stops when it has used `allowance` characters of the document's text."""

    def __init__(self, allowance: int, slack: bool, trusted: tuple[str, ...]) -> None:
        self._left, self._slack, self._trusted = allowance, slack, trusted
        self._spelled_out: set[str] = set()
        self.is_cut = False

    def document(self, tokens: Sequence[Token]) -> str:
        lines: list[str] = []
        rows: list[Row] = []
        numbers: list[int | None] = []  # For each open list, its next number. None stands for bullets.
        quotes, marker = 0, ""
        for index, token in enumerate(tokens):
            if self.is_cut:
                break
            text = ""
            if token.level == 0 and token.nesting >= 0 and lines and lines[-1]:
                lines.append("")
            match token.type:
                case "blockquote_open" | "blockquote_close":
                    quotes += token.nesting
                case "bullet_list_open":
                    numbers.append(None)
                case "ordered_list_open":
                    numbers.append(int(token.attrs.get("start", 1)))
                case "bullet_list_close" | "ordered_list_close":
                    numbers.pop()
                case "list_item_open" if (number := numbers[-1]) is not None:
                    marker, numbers[-1] = f"{number}. ", number + 1
                case "list_item_open":
                    marker = "• "
                case "tr_open":
                    rows.append([])
                case "inline" if rows:
                    rows[-1].append(token.children or [])
                case "inline":
                    text = self._inline(token.children or [], bold=tokens[index - 1].type == "heading_open")
                case "table_close":
                    text, rows = self._table(rows), []
                case "fence" | "code_block":
                    text = self._code(self._take(token.content.rstrip("\n")))
                case "hr":
                    text = self._take("———")
            if self._slack and text.startswith("```"):
                lines += [marker + text]  # An indent or a quote mark on each line would become part of the code.
                marker = ""
                continue
            for line in text.splitlines():
                indent = "    " * (len(numbers) - bool(marker))
                lines.append("> " * bool(quotes) + indent + marker + line)
                marker = ""
        return "\n".join(lines).rstrip()

    def _take(self, text: str) -> str:
        """As much as the allowance leaves, in whole words: half of a figure or an address would be another one."""
        if self.is_cut:
            return ""
        if len(text) > self._left:
            self.is_cut = True
            part = text[: self._left + 1]
            end = max(part.rfind(" "), part.rfind("\n"), 0)
            # Chinese and Japanese have no spaces to cut at.
            return text[: end if self._left - end < 500 else self._left].rstrip()
        self._left -= len(text)
        return text

    def _escaped(self, text: str) -> str:
        if not self._slack:
            return inert(printable(text))
        return inert(html.escape(printable(text), quote=False)).replace("``", f"`{_GAP}`{_GAP}")

    def _code(self, text: str) -> str:
        return f"```\n{self._escaped(text)}\n```" if self._slack and text else self._escaped(text)

    def _inline(self, tokens: Sequence[Token], *, bold: bool = False) -> str:
        # What is open, outermost first: the mark that will close each, and its text so far.
        marks, texts, href, reference = ["*" * (bold and self._slack)], [""], "", None
        for index, token in enumerate(tokens):
            if token.nesting == 1:
                mark = _MARKS.get(token.tag, "") if self._slack and not href else ""
                marks.append("" if mark in marks else mark)
                texts.append("")
                if token.type == "link_open":
                    href, reference = str(token.attrs["href"]), token.meta.get("label")
            elif token.type == "link_close":
                marks.pop()
                label = texts.pop()
                if label == reference and label.isdecimal():
                    label = f"[{label}]"  # A citation, which would look like a figure without them.
                texts[-1] += self._link("" if token.markup == "autolink" else label, href)
                href = ""
            elif token.nesting == -1:
                mark, text = marks.pop(), texts.pop()
                # Slack reads no mark that touches a letter outside it.
                following = "".join(each.content[:1] for each in tokens[index + 1 : index + 2])
                before = _GAP * bool(mark and texts[-1][-1:].isalnum())
                texts[-1] += before + _marked(text, mark) + _GAP * bool(mark and following.isalnum())
            elif token.type == "image":
                texts[-1] += self._link(self._escaped(self._take(token.content)), str(token.attrs["src"]))
            elif token.type in ("softbreak", "hardbreak"):
                texts[-1] += self._take(" " if href else "\n")
            elif token.type == "code_inline" and self._slack and not href and "`" not in token.content:
                texts[-1] += _marked(self._escaped(self._take(token.content)), "`")
            else:
                texts[-1] += self._escaped(self._take(token.content))
        # Pieces that were harmless apart can spell a mention or a link once they are joined.
        return _marked(texts[0], marks[0]) if self._slack else inert(texts[0].replace(_GAP, ""))

    def _link(self, label: str, href: str) -> str:
        """An address that is not trusted is written out, the first time that it is linked to."""
        # `https://good.example@bad.example` leads to the second host.
        address = self._escaped(href.replace("@", "%40"))
        if self.is_cut or not href or (label and href in self._spelled_out):
            return label
        if href.startswith(self._trusted):
            return f"<{address}|{' '.join(label.split())}>" if label else f"<{address}>"
        if label in ("", address):
            return address
        self._spelled_out.add(href)
        return f"{label} ({address})"

    def _table(self, rows: list[Row]) -> str:
        """Columns for Slack, where they fit, or else a line for each row. The cells' links follow, each once."""
        cells = [["".join(token.content for token in cell) for cell in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        if self._slack and widths[0] + 2 + max(widths[1:], default=0) <= TABLE_WIDTH:
            table = self._code("\n".join(self._whole_lines(_columns(cells, widths))).rstrip())
        else:
            table = self._escaped("\n".join(filter(None, map(self._take, _rows(cells)))))
        labels: dict[str, str] = {}
        for cell in chain.from_iterable(rows):
            for token, inside in pairwise(cell):
                if token.type == "link_open":
                    reference = token.meta.get("label", "")
                    labels.setdefault(
                        str(token.attrs["href"]), f"[{reference}]" if reference.isdecimal() else inside.content
                    )
        links = [self._link(self._escaped(self._take(label)), href) for href, label in labels.items()]
        return f"{table}\nSources: {', '.join(filter(None, links))}" if any(links) else table

    def _whole_lines(self, lines: list[str]) -> list[str]:
        return [line for line in map(self._take, lines) if not self.is_cut]


def _marked(text: str, mark: str) -> str:
    """Slack's marks end with the line, and must touch the text inside them."""
    return re.sub(r"\S(?:.*\S)?", lambda found: f"{mark}{found[0]}{mark}", text) if mark else text


def _rows(cells: list[list[str]]) -> list[str]:
    """Each value follows the name of its column."""
    heads, *body = cells
    if not body:
        return ["; ".join(heads)]
    lines = [f"{heads[0]}:"] if heads[0] else []
    for first, *rest in body:
        values = "; ".join(
            f"{head}: {cell}" if head else cell for head, cell in zip(heads[1:], rest, strict=True) if cell
        )
        lines.append(f"• {first} — {values}" if values else f"• {first}")
    return lines


def _columns(cells: list[list[str]], widths: list[int]) -> list[str]:
    """A table too wide for one block goes on below, with its first column again. Figures align on the right."""
    bands: list[list[int]] = [[0]]
    for column in range(1, len(widths)):
        if sum(widths[each] + 2 for each in bands[-1]) + widths[column] > TABLE_WIDTH:
            bands.append([0])
        bands[-1].append(column)
    figures = {column for column in range(1, len(widths)) if any(re.search(r"\d", row[column]) for row in cells[1:])}
    lines = []
    for band in bands:
        for row in cells:
            padded = (
                row[each].rjust(widths[each]) if each in figures else row[each].ljust(widths[each]) for each in band
            )
            lines.append("  ".join(padded).rstrip())
        lines.append("")
    return lines[:-1]
