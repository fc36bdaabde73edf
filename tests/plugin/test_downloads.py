"""In a download, text stays text and numbers stay numbers."""

import csv
import io
from decimal import Decimal

import pytest
from lxml import html
from markdown_it import MarkdownIt

from perdure.plugin.pages import csv_download, markdown_download
from perdure.plugin.text import markdown_table, markdown_text

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
MARKUP = [
    "<img src=x>",
    "[a](https://b.example)",
    "a | b",
    "**a** `b` ~~c~~",
    "# a",
    "- a",
    "1. a",
    "---",
    "&lt;",
    "\\|",
]


def test_a_spreadsheet_runs_no_text_and_keeps_numbers():
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\uff1d1"]
    others = [-5, Decimal("-1.50"), 1e-7, None, 'a,"b"\n=c;@d\t+e; f', "é"]
    body = csv_download("table", ["=head"], [formulas, others]).body
    assert list(csv.reader(io.StringIO(body.decode("utf-8-sig")))) == [
        ["'=head"],
        [f"'{each}" for each in formulas],
        ["-5", "-1.50", "0.0000001", "", "a,\"b\"\n'=c;'@d\t'+e; f", "é"],
    ]


@pytest.mark.parametrize("text", MARKUP)
def test_markdown_shows_text_as_it_is(text):
    paragraph = html.fromstring(MARKDOWN.render(markdown_text(text)))
    assert (paragraph.tag, len(paragraph), paragraph.text) == ("p", 0, text)
    cells = html.fromstring(MARKDOWN.render(markdown_table(["a", "b"], [[f"{text}\n", -5]]))).findall(".//td")
    assert [(len(cell), cell.text) for cell in cells] == [(0, text), (0, "-5")]


def test_a_name_cannot_leave_its_header():
    headers = markdown_download('../a"\r\nSet-Cookie: é', "").headers
    assert headers["Content-Disposition"] == 'attachment; filename="a-Set-Cookie.md"'
