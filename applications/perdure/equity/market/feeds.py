"""Headlines from RSS and Atom. They are untrusted."""

import html
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime
from email.utils import parsedate_to_datetime
from urllib.parse import quote

from lxml import etree

from perdure.plugin import InputError
from perdure.plugin.memory import redact, suspicion
from perdure.plugin.sources import Article
from perdure.plugin.text import one_line, printable, storable

MAX_ITEMS = 10_000
MAX_TAGS = 1_000_000
_LONGEST = 2000
_DATES = ("published", "pubDate", "date", "updated")
_TRACKING = re.compile(r"[?&](?:utm_\w+|\.tsrc|ref)=[^&]*|#.*|^https?://(?:www\.)?")


def articles_in(data: bytes, name: str) -> list[Article]:
    """An undated item is left out, since it could be later than the as-of date."""
    if data.count(b"<") > MAX_TAGS:
        raise InputError(f"{name} is over the limit of {MAX_TAGS:,} tags. Give a feed of recent news only.")
    parser = etree.XMLParser(resolve_entities=False, no_network=True, recover=True)
    root = None
    # In recovering, libxml2 lets through halves of surrogate pairs, which fail only once they are read.
    with suppress(etree.XMLSyntaxError, UnicodeDecodeError):
        parsed = etree.fromstring(data.lstrip(), parser)
        root = parsed if parsed is not None and str(parsed.tag).rpartition("}")[2] in ("rss", "feed", "RDF") else None
    if root is None:
        raise InputError(f"{name} is not an RSS or Atom feed. Give the feed's own address.")
    found = []
    for count, item in enumerate(root.iter("{*}item", "{*}entry")):
        if count == MAX_ITEMS:
            raise InputError(f"{name} is over the limit of {MAX_ITEMS:,} items. Give a feed of recent news only.")
        with suppress(UnicodeDecodeError):
            found.append(_article(item))
    return list(filter(None, found))


def _article(item: etree._Element) -> Article | None:
    day = next(filter(None, (_day(item.findtext(f"{{*}}{tag}") or "") for tag in _DATES)), None)
    if day is None or len(title := item.findtext("{*}title") or "") > _LONGEST:
        return None
    links = (each for each in item.findall("{*}link") if each.get("rel", "alternate") == "alternate")
    url = next((each.get("href") or each.text or "" for each in links), "")
    title = re.sub(r"</?[a-z][^<>]{0,200}>", "", html.unescape(title))
    return Article(title=title, published=day, url=url.strip()[:_LONGEST])


def screened(articles: Iterable[Article]) -> list[Article]:
    """Newest first, each story once, and none that reads as instructions."""
    seen: set[str] = set()
    kept = []
    for article in sorted(articles, key=lambda each: (each.published, each.title, each.url)):
        title, url = one_line(redact(printable(storable(article.title))), 160), storable(article.url)
        is_link = re.match(r"https?://", url) and len(url) < 1000 and redact(url) == url
        keys = {" ".join(re.findall(r"\w+", title.casefold())), _TRACKING.sub("", url).rstrip("/")} - {""}
        if title and seen.isdisjoint(keys) and not suspicion(title):
            safe = quote(url, safe=":/?&=%#+,;@") if is_link else ""
            kept.append(Article(title=title, published=article.published, url=safe))
        seen |= keys
    return kept[::-1]


def _day(text: str) -> date | None:
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, OverflowError):
            moment = parse(text.strip()[:100])
            return (moment.astimezone(UTC) if moment.tzinfo else moment).date()
    return None
