"""The facts that a report tags in its own HTML, each with its place on the page."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from lxml import etree

from perdure.equity.edgar.documents import DamagedDocumentError, fault_of
from perdure.equity.edgar.replies import YEARS
from perdure.plugin import InputError
from perdure.plugin.text import decode

Element = etree._Element

MAX_BYTES = 50 * 2**20
MAX_TAGS = 2_000_000
MAX_DEPTH = 250
_LARGEST = 1e21
_DIGITS = re.compile(r"\d{1,20}(?:\.\d{0,12})?|\.\d{1,12}")
_STANDARD = ("us-gaap", "ifrs-full")


class Context(NamedTuple):
    start: date | None
    end: date
    members: tuple[tuple[str, str], ...]
    """Each axis with its member, without their prefixes. A fact about the whole company has none."""


class Tagged(NamedTuple):
    concept: str
    """With its prefix only if it is the company's own."""
    context: Context
    value: int | float
    unit: str
    precision: float
    """What it is rounded to."""
    element: Element
    order: int


class Inline(NamedTuple):
    root: Element
    facts: list[Tagged]
    cover: dict[str, str]
    """The text of the cover page's facts, such as `DocumentType`."""
    period_end: date | None


def parse_inline(data: bytes, name: str) -> Inline:
    """Raises InputError for what is too large, cut short or not HTML. A report from before 2019 has no facts."""
    if len(data) > MAX_BYTES or data.count(b"<") > MAX_TAGS:
        raise InputError(
            f"{name} is over the limit of {MAX_BYTES:,} bytes or {MAX_TAGS:,} tags. Give the report's main document."
        )
    if data.startswith((b"%PDF", b"PK\x03\x04")):
        raise InputError(f"{name} is a PDF or an archive. Give the report's main document, as HTML.")
    if fault := fault_of(data):
        raise DamagedDocumentError(name, fault)
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True)
    root = etree.HTML(decode(data, name, windows_1252=True).encode(errors="replace"), parser)
    # The parser stops at its own limits, and would leave half a report.
    if root is None or any(error.level_name == "FATAL" for error in parser.error_log):
        raise InputError(f"{name} is not HTML, or is nested over {MAX_DEPTH} deep. Check that it is the right file.")
    contexts, units = _resources(root)
    cover, end = {}, None
    for element in root.iter("ix:nonnumeric"):
        prefix, _, concept = element.get("name", "").partition(":")
        if prefix == "dei" and concept not in cover:
            cover[concept] = " ".join(_text(element).split())
            if concept == "DocumentType" and (context := contexts.get(element.get("contextref", ""))):
                end = context.end
    return Inline(root, list(_facts(root, contexts, units)), cover, end)


def _resources(root: Element) -> tuple[dict[str, Context], dict[str, str]]:
    contexts, units = {}, {}
    for element in (each for resources in root.iter("ix:resources") for each in resources):
        kind, key = _local(str(element.tag)), element.get("id", "")
        if kind == "context":
            with suppress(ValueError, KeyError):
                contexts[key] = _context(element)
        elif kind == "unit":
            measures = (each for each in element.iter() if _local(str(each.tag)) == "measure")
            units[key] = "/".join(_local(_text(each).strip()) for each in measures)
    return contexts, units


def _context(element: Element) -> Context:
    days, members = {}, []
    for child in element.iter():
        kind = _local(str(child.tag))
        if kind in ("startdate", "enddate", "instant"):
            days[kind] = date.fromisoformat(_text(child).strip()[:10])
        elif kind in ("explicitmember", "typedmember"):
            members.append((_local(child.get("dimension", "")), _local(_text(child).strip())))
    if any(day.year not in YEARS for day in days.values()):
        raise ValueError("not a day of any accounts")
    return Context(days.get("startdate"), days.get("instant") or days["enddate"], tuple(sorted(members)))


def _facts(root: Element, contexts: dict[str, Context], units: dict[str, str]) -> Iterator[Tagged]:
    for order, element in enumerate(root.iter("ix:nonfraction")):
        context, unit = contexts.get(element.get("contextref", "")), units.get(element.get("unitref", ""))
        value = _value(element)
        if context and unit and value is not None:
            name = element.get("name", "")
            decimals = element.get("decimals", "")
            precision = 10.0 ** -int(decimals) if re.fullmatch(r"-?\d\d?", decimals, re.ASCII) else 0
            concept = _local(name) if name.partition(":")[0] in _STANDARD else name
            yield Tagged(concept, context, value, unit, precision, element, order)


def _value(element: Element) -> int | float | None:
    """None for a nil fact, and for a number in words other than nothing."""
    form, text = _local(element.get("format", "")).replace("-", ""), "".join(_text(element).split())
    if form in ("fixedzero", "zerodash", "numdash") or (form == "numwordsen" and text.lower() in ("no", "none", "nil")):
        return 0
    if form == "numcommadecimal":
        text = text.replace(".", "").replace(",", ".")
    text, scale = text.replace(",", ""), element.get("scale", "0")
    if not (_DIGITS.fullmatch(text) and re.fullmatch(r"-?\d\d?", scale, re.ASCII)):
        return None
    value = Decimal(text).scaleb(int(scale)) * (-1 if element.get("sign") == "-" else 1)
    if abs(value) >= _LARGEST:
        return None
    return int(value) if value == int(value) else float(value)


def _text(element: Element) -> str:
    return "".join(map(str, element.itertext())) if len(element) else element.text or ""


def _local(name: str) -> str:
    return name.rpartition(":")[2]
