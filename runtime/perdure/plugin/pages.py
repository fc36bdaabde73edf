"""An application's pages in the console, and its routes in the JSON API."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple

from fastapi import APIRouter, Depends, Request, Response

from perdure.engine.services import Services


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


def page(request: Request, template: str, **values: Any) -> Response:
    """Render `TEMPLATE.html`. Values are escaped unless they are `Markup`."""
    rendered: Response = request.app.state.render(request, template, **values)
    return rendered
