"""Headlines from RSS and Atom. They are untrusted."""

import html
import json
import re
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime
from email.utils import parsedate_to_datetime
from pathlib import Path
from urllib.parse import quote

from perdure.plugin import InputError
from perdure.plugin.memory import redact, suspicion
from perdure.plugin.sources import Article
from perdure.plugin.text import one_line, printable, storable

MAX_ITEMS = 10_000
MAX_TAGS = 1_000_000
MAX_SECONDS = 10
_LONGEST = 2000
_ITEM = re.compile(rb"<(?:\w+:)?(?:item|entry)[\s/>]")
_TRACKING = re.compile(r"[?&](?:utm_\w+|\.tsrc|ref)=[^&]*|#.*|^https?://(?:www\.)?")


def articles_in(data: bytes, name: str) -> list[Article]:
    """An undated item is left out, since it could be later than the as-of date."""
    if data.count(b"<") > MAX_TAGS:
        raise InputError(f"{name} is over the limit of {MAX_TAGS:,} tags. Give a feed of recent news only.")
    if len(_ITEM.findall(data.replace(b"\0", b""))) > MAX_ITEMS:  # Without its NULs, UTF-16 is counted too.
        raise InputError(f"{name} is over the limit of {MAX_ITEMS:,} items. Give a feed of recent news only.")
    return list(filter(None, map(_article, _items(data, name))))


def _items(data: bytes, name: str) -> list[dict[str, str]]:
    """feedparser's time grows with the square of some inputs, such as categories, and a process can be stopped."""
    command = [sys.executable, "-P", str(Path(__file__).with_name("feed_process.py"))]
    try:
        done = subprocess.run(command, input=data, capture_output=True, timeout=MAX_SECONDS, check=True)
    except subprocess.TimeoutExpired:
        raise InputError(f"{name} takes over {MAX_SECONDS} seconds to read. Give a feed of recent news only.") from None
    except subprocess.CalledProcessError:
        raise InputError(f"{name} is too damaged or too complex to read. Check it with a feed validator.") from None
    items: list[dict[str, str]] | None = json.loads(done.stdout)
    if items is None:
        raise InputError(f"{name} is not an RSS or Atom feed. Give the feed's own address.")
    return items


def _article(item: dict[str, str]) -> Article | None:
    day, title = _day(item.get("published", "")) or _day(item.get("updated", "")), item.get("title", "")
    if day is None or len(title) > _LONGEST or "\ufffd" in title:
        return None
    title = re.sub(r"</?[a-z][^<>]{0,200}>", "", html.unescape(title))
    return Article(title=title, published=day, url=item.get("link", "").strip()[:_LONGEST])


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
    """feedparser's own dates fill in what is missing: "2025-10" becomes the 1st, which may be before the news."""
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, OverflowError):
            moment = parse(text.strip()[:100])
            return (moment.astimezone(UTC) if moment.tzinfo else moment).date()
    return None
