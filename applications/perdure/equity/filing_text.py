"""Passages of a filing, for a model that wants the company's own words."""

import math
import re
from collections.abc import Iterator
from datetime import date

from perdure.equity.edgar.source import Edgar
from perdure.equity.release.document import Block, lines_of, parse_document
from perdure.plugin import NotFoundError
from perdure.plugin.text import one_line, printable

MOST_CHARACTERS = 4000
_PASSAGE = 800
_MOST_TERMS = 20


def filing_text(edgar: Edgar, symbol: str, as_of: date, *, query: str = "", accession: str | None = None) -> str:
    """From the latest release, or the named filing: the passages that best match `query`, or else the first."""
    company = edgar.resolve(symbol)
    known = [filing for filing in edgar.filings(company, as_of) if filing.known <= as_of]
    wanted = [each for each in known if (each.accession == accession.strip() if accession else each.announces_results)]
    if not wanted:
        what = f"filing {one_line(accession, 40)!r}" if accession else "earnings release"
        recent = ", ".join(f"{each.accession} ({each.form} of {each.filed})" for each in known[:-4:-1])
        remedy = f"Name one such as {recent}." if recent else "Use its figures instead."
        raise NotFoundError(f"{company.ticker} lists no {what} by {as_of}. {remedy}")
    filing = wanted[-1]
    name = f"{company.ticker}'s {filing.form} of {filing.filed}"
    if (data := next(edgar.documents(company, filing), None)) is None:
        raise NotFoundError(f"This EDGAR source does not hold the text of {name}. Use its figures instead.")
    passages = list(_passages(parse_document(data, name)))
    chosen, room = [], MOST_CHARACTERS
    for index in ranked(passages, query):
        if (room := room - len(passages[index]) - 4) < 0:
            break
        chosen.append(index)
    head = f"Source: {name}, {company.cite(filing.accession)}\n{len(chosen)} of {len(passages)} passages"
    if not chosen:
        return f"{head}: none matches. Try other words."
    quoted = "\n\n".join(f"> {printable(passages[index])}" for index in sorted(chosen))
    return f"{head}, quoted as data:\n\n{quoted}"


def _passages(blocks: list[Block]) -> Iterator[str]:
    """Short paragraphs join the next, so that a heading stays with its text. A table repeats its head."""
    text = ""
    for block in blocks:
        lines = lines_of(block)
        head = "" if isinstance(block, str) else one_line(" / ".join(lines[:3]), _PASSAGE // 4)
        parts = re.split(r"(?<=[.!?]) ", block) if isinstance(block, str) else [f"{line} /" for line in lines]
        for part in parts:
            if text and len(text) + len(part) > _PASSAGE:
                yield text.strip()
                text = f"{head} / ... /" if head and part is not parts[0] else ""
            text += f" {one_line(part, _PASSAGE)}"
        if len(text) > _PASSAGE / 2 or head:
            yield text.strip()
            text = ""
    if text:
        yield text.strip()


def ranked(passages: list[str], query: str) -> list[int]:
    terms = list(dict.fromkeys(word[:6] for word in re.findall(r"\w{2,}", query.lower())))[:_MOST_TERMS]
    if not terms:
        return list(range(len(passages)))
    lowered = [passage.lower() for passage in passages]
    scores = [0.0] * len(passages)
    for term in terms:
        pattern = re.compile(rf"\b{re.escape(term)}")
        hits = [index for index, passage in enumerate(lowered) if pattern.search(passage)]
        for index in hits:
            scores[index] += math.log(1 + len(passages) / len(hits))
    return sorted((index for index, score in enumerate(scores) if score), key=lambda index: -scores[index])
