from datetime import date

import pytest

from perdure.core.errors import InputError
from perdure.equity.market import feeds
from perdure.equity.market.feeds import articles_in
from perdure.plugin.sources import Article

DATED = "<pubDate>Tue, 28 Oct 2025 22:00:00 -0400</pubDate>"
LINK = "https://example.com/a?b=1&c=2"


def rss(title, rest=DATED):
    return f"<rss><channel><item><title>{title}</title><link>{LINK}</link>{rest}</item></channel></rss>"


@pytest.mark.parametrize(
    "data",
    [
        rss("AT&T’s caf&eacute;").encode(),
        rss("<![CDATA[<b>AT&T’s</b> café]]>").encode("utf-16"),
        rss("AT&amp;T’s café").encode("cp1252"),
        b'\n<?xml version="1.0" encoding="windows-1252"?>' + rss("AT&#38;T’s café").encode("cp1252"),
        (
            '<feed xmlns="http://www.w3.org/2005/Atom" xml:base="https://example.com/"><entry><title type="xhtml">'
            '<div xmlns="http://www.w3.org/1999/xhtml">AT&amp;T’s <b>café</b></div></title><link rel="self" href="x"/>'
            '<link href="a?b=1&amp;c=2"/><updated>2025-10-29T09:00:00Z</updated></entry></feed>'
        ).encode(),
        (
            '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns="http://purl.org/rss/1.0/" '
            'xmlns:dc="http://purl.org/dc/elements/1.1/"><item><title>AT&amp;T’s café</title>'
            "<link>https://example.com/a?b=1&amp;c=2</link><dc:date>2025-10-29</dc:date></item></rdf:RDF>"
        ).encode(),
    ],
    ids=["not well formed", "UTF-16", "undeclared Windows-1252", "a blank line first", "Atom", "RSS 1.0"],
)
def test_a_feed_is_read_as_publishers_write_it(data):
    assert articles_in(data, "x") == [Article(title="AT&T’s café", published=date(2025, 10, 29), url=LINK)]


@pytest.mark.parametrize("when", ["", "<pubDate>2025-10</pubDate>", "<pubDate>soon</pubDate>"])
def test_an_item_with_no_whole_date_is_left_out(when):
    assert articles_in(rss("News", when).encode(), "x") == []


def test_a_path_or_an_address_is_not_followed(tmp_path, server):
    (tmp_path / "feed.xml").write_text(rss("News"))
    server.documents["/feed"] = rss("News").encode()
    for text in (str(tmp_path / "feed.xml"), f"{server.url}/feed", "", "<html><body>Moved</body></html>"):
        with pytest.raises(InputError, match="not an RSS or Atom feed"):
            articles_in(text.encode(), "x")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_entities_are_not_expanded(tmp_path, encoding):
    (own := tmp_path / "own.txt").write_text("outer")
    declared = f'<!DOCTYPE rss [\n<!ENTITY a "inner">\n<!ENTITY b SYSTEM "{own.as_uri()}">\n]>\n'
    assert [each.title for each in articles_in((declared + rss("&a; &b;")).encode(encoding), "x")] == ["&a; &b;"]


def test_a_feed_that_is_slow_to_read_is_refused(monkeypatch):
    monkeypatch.setattr(feeds, "MAX_SECONDS", 1)
    with pytest.raises(InputError, match="seconds to read"):
        articles_in(rss("News", "".join(f"<category>{n}</category>" for n in range(100_000))).encode(), "x")
