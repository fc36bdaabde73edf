"""An application's pages in the console, and its routes in the JSON API."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Generic, NamedTuple, TypeVar

from fastapi import APIRouter, Depends, Query, Request, Response

from perdure.core.exports import csv_text
from perdure.engine.services import Services

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Pages:
    """The server lets only a caller with a role through to either router: `read` for a GET, and otherwise `operate`."""

    console: APIRouter | None = None
    """Any other method than GET must come from `parts.form`, which carries a token against cross-site requests."""
    api: APIRouter | None = None
    """Served under /v1."""
    templates: str | None = None
    """The package whose folder `templates` holds Jinja templates. They can extend `base.html`."""
    sections: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The titles to add to the console's menu, each with its address and then any others that belong to it."""
    link_digest: Callable[[str], str] | None = None
    """Given a digest as HTML, returns it with links to these pages."""


class Caller(NamedTuple):
    """Whose request it is. Read and change only that team's data."""

    team: str
    services: Services


def _caller(request: Request) -> Caller:
    return Caller(request.state.grant.team, request.app.state.services)


CurrentCaller = Annotated[Caller, Depends(_caller)]
"""Annotates a route's parameter that is to get the `Caller`."""


def page(request: Request, template: str, **values: Any) -> Response:
    """Render `TEMPLATE.html`. Values are escaped unless they are `Markup`."""
    rendered: Response = request.app.state.render(request, template, **values)
    return rendered


@dataclass(frozen=True)
class Paged(Generic[T]):
    """One page of a list. The macro `pages` of `parts.html` links to the pages before and after it."""

    rows: Sequence[T]
    number: int
    has_more: bool


@dataclass(frozen=True)
class Listing:
    """What the address of a list asks for: `?q=` from the macro `search`, and `?page=` from the macro `pages`."""

    search: str = ""
    number: int = 1
    size: int = 50

    @property
    def offset(self) -> int:
        """How many rows come before this page."""
        return (self.number - 1) * self.size

    @property
    def limit(self) -> int:
        """How many rows to fetch: one more than a page, which tells whether another page follows."""
        return self.size + 1

    def matches(self, *texts: str | None) -> bool:
        """Whether any of `texts` contains what is searched for, in any case. With no search, all match."""
        return not self.search or any(self.search.casefold() in text.casefold() for text in texts if text)

    def page_from(self, fetched: Sequence[T]) -> Paged[T]:
        """The page, from rows that were fetched with `offset` and `limit`."""
        return Paged(fetched[: self.size], self.number, has_more=len(fetched) > self.size)

    def page_of(self, everything: Sequence[T]) -> Paged[T]:
        """The page, cut from the whole list."""
        return self.page_from(everything[self.offset : self.offset + self.limit])


def _listing(q: Annotated[str, Query(max_length=200)] = "", page: Annotated[int, Query(ge=1, le=10**6)] = 1) -> Listing:
    return Listing(q.strip(), page)


CurrentListing = Annotated[Listing, Depends(_listing)]
"""Annotates a route's parameter that is to get the `Listing` from `?q=` and `?page=`."""


def csv_download(name: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> Response:
    """The file `NAME.csv`, in which no text can run as a formula. Give numbers as `int`, `float` or `Decimal`."""
    # Without the byte order mark, Excel reads UTF-8 as the machine's own encoding.
    return _download(name, "csv", csv_text(header, rows).encode("utf-8-sig"), "text/csv")


def markdown_download(name: str, markdown: str) -> Response:
    """The file `NAME.md`. Escape others' text in it with `markdown_text` or `markdown_table` of `plugin.text`."""
    return _download(name, "md", markdown.encode(), "text/markdown")


def _download(name: str, extension: str, content: bytes, media_type: str) -> Response:
    stem = re.sub(r"[^A-Za-z0-9._-]+", "-", name)[:100].strip(".-") or "download"
    disposition = f'attachment; filename="{stem}.{extension}"'
    return Response(content, media_type=media_type, headers={"Content-Disposition": disposition})
