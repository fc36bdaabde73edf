"""Templates, which escape everything that they are not explicitly given as markup."""

import json
import re
import secrets
from decimal import ROUND_UP, Context, Decimal
from functools import partial
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from perdure.core import applications
from perdure.core.keys import digest
from perdure.core.money import show_dollars
from perdure.core.text import markdown_html, one_line
from perdure.memory.screening import redact
from perdure.personas.versions import as_yaml
from perdure.server.console import times
from perdure.server.console.charts import lay_out
from perdure.server.guards import CSRF_COOKIE, set_cookie


def _pretty(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)


def _plain(number: Decimal) -> str:
    return f"{number.normalize():,f}"


def _roomy(needs: Decimal) -> str:
    """A limit to offer to a run whose next step needs this one: twice as much, rounded up to two digits."""
    return f"{Context(prec=2, rounding=ROUND_UP).multiply(needs, 2):f}"


def _with_code(message: str) -> Markup:
    """Perdure's messages put commands and names between backticks."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(message))))


def _digest(markdown: str) -> Markup:
    html = markdown_html(markdown).replace("<table>", '<table tabindex="0">')  # So that a keyboard can scroll it.
    for added in _ADDED:
        html = added.link_digest(html) if added.link_digest else html
    return Markup(html)


_ADDED = applications.provided("pages")
_SECTIONS = {
    "Today": ("/",),
    "Inbox": ("/inbox", "/approvals"),
    **{title: addresses for added in _ADDED for title, addresses in added.sections.items()},
    **{title: (f"/{title.lower()}",) for title in ("Agents", "Runs", "Chat", "Spend", "Personas", "Memory")},
}
_PACKAGES = [__package__, *(added.templates for added in _ADDED if added.templates)]

_templates = Environment(
    loader=ChoiceLoader(list(map(PackageLoader, _PACKAGES))),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    auto_reload=False,
)
_templates.globals |= {
    "sections": _SECTIONS,
    "lay_out": lay_out,
    "time_span": times.TimeSpan.of,
    "show_dollars": show_dollars,
    "new_key": secrets.token_hex,
}
_templates.filters |= {
    "when": times.when,
    "clock": times.clock,
    "redacted": redact,
    "with_code": _with_code,
    "plain": _plain,
    "roomy": _roomy,
    "element_id": lambda name: f"e{digest(name)[:12]}",
    "pretty": _pretty,
    "dollars": show_dollars,
    "line": one_line,
    "markdown": lambda text: Markup(markdown_html(text)),
    "digest": _digest,
    "yaml": as_yaml,
    "number": "{:,.0f}".format,
}


def _link(request: Request, path: str | None = None, **changes: object) -> str:
    """This address, or `path`, with the query changed. An empty value is left out, and so is the page's number."""
    query = {**request.query_params, "page": None, **changes}
    given = urlencode({name: value for name, value in query.items() if value not in (None, "")})
    return f"{path or quote(request.scope['path'])}?{given}".removesuffix("?")


def page(request: Request, template: str, *, status_code: int = 200, **values: Any) -> HTMLResponse:
    csrf, grant = request.cookies.get(CSRF_COOKIE) or secrets.token_urlsafe(24), getattr(request.state, "grant", None)
    shared = {"csrf": csrf, "grant": grant, "operates": grant and grant.has("operate"), "path": request.url.path}
    shared |= {"parameters": request.query_params, "link": partial(_link, request)}
    response = HTMLResponse(_templates.get_template(f"{template}.html").render(shared | values), status_code)
    set_cookie(request, response, CSRF_COOKIE, csrf)
    return response
