"""A program that reads a feed from standard input with feedparser, and prints its items as JSON, or null.

It imports nothing of Perdure, so that it starts quickly.
"""

import codecs
import io
import json
import re
import sys

import feedparser
from feedparser.encodings import convert_to_utf8

MAX_MEMORY = 512 * 2**20

_ROOT = re.compile(rb"<(?:\w+:)?(?:rss|feed|RDF)[\s/>]")
_REFERENCE = re.compile(rb"&#(?:[xX]([0-9a-fA-F]+)|([0-9]+));")
_BARE_AMPERSAND = re.compile(rb"&(?!\w+;|#[0-9]+;|#[xX][0-9a-fA-F]+;)")


def items_in(data: bytes) -> list[dict[str, str]] | None:
    headers = {}
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # feedparser tries UTF-8 before it heeds the mark.
        data, headers = data.decode("utf-16", "replace").encode(), {"content-type": "text/xml; charset=utf-8"}
    text = convert_to_utf8(headers, data.lstrip(), {})
    if not (root := _ROOT.search(text)):
        return None
    # feedparser expands the entities that a DOCTYPE declares, so it gets nothing from before the root.
    text = text[root.start() :]
    text = _REFERENCE.sub(_valid, _BARE_AMPERSAND.sub(b"&amp;", text))  # It would read "AT&T" as "AT&T;".
    # Given bare bytes, it would first try them as the name of a file.
    feed = feedparser.parse(io.BytesIO(text), sanitize_html=False, resolve_relative_uris=False)
    return [
        {key: entry[key] for key in ("title", "link", "published", "updated") if isinstance(dict.get(entry, key), str)}
        for entry in feed.entries
    ]


def _valid(reference: re.Match[bytes]) -> bytes:
    """feedparser gives up on the whole feed at one reference to a character that does not exist."""
    digits = reference[1] or reference[2]
    code = int(digits, 16 if reference[1] else 10) if len(digits) < 10 else -1
    return reference[0] if 0 < code < 0xD800 or 0xDFFF < code <= sys.maxunicode else "\ufffd".encode()


if __name__ == "__main__":
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY, MAX_MEMORY))
    json.dump(items_in(sys.stdin.buffer.read()), sys.stdout)
