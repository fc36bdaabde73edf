"""Notes and digests as HTML. Whatever markup their text holds stays text."""

import re
from typing import Any

from markupsafe import Markup

from perdure.equity.checkpoints import Trend
from perdure.equity.note.figures import chart_of
from perdure.plugin.text import markdown_html

_NOTE_COMMAND = re.compile(r"<code>perdure notes show ([0-9a-f]+)</code>")
_PAGE = Markup("""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title><style>{style}</style></head>
<body>{body}</body></html>
""")
_STYLE = Markup("""
:root { color-scheme: light dark }
body { font: 16px/1.5 system-ui, sans-serif; max-width: 64rem; margin: 2rem auto; padding: 0 1rem }
table { display: block; overflow-x: auto; border-collapse: collapse; font-size: .85rem; white-space: nowrap }
th, td { padding: .25rem .5rem; border-bottom: 1px solid #8884; text-align: left }
.number { text-align: right; font-variant-numeric: tabular-nums }
blockquote { margin: 1rem 0; padding-left: 1rem; border-left: 3px solid #8888 }
.charts { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(22rem, 100%), 1fr)); gap: 1.5rem }
.charts { margin: 1rem 0; color: #3b78c4 }
""")


def note_html(markdown: str, state: dict[str, Any]) -> Markup:
    """With charts above its figures. `state` is the note's `Draft.state`."""
    charts = Markup().join(chart_of(Trend.model_validate(each)) for each in state.get("trends", ()))
    block = f'<div class="charts">{charts}</div>' if charts else ""
    return Markup(markdown_html(markdown).replace("<h2>Figures</h2>", f"<h2>Figures</h2>{block}", 1))


def link_notes(html: str) -> str:
    """Each command that shows a note becomes the console's link to it."""
    return _NOTE_COMMAND.sub(r'<a href="/notes/\1">note</a>', html)


def page_html(title: str, markdown: str, state: dict[str, Any]) -> str:
    """A note as one file that loads nothing."""
    return str(_PAGE.format(title=title, style=_STYLE, body=note_html(markdown, state)))
