"""Companies and their notes, in the console and in the JSON API."""

import difflib
from datetime import date

from fastapi import APIRouter, Request, Response

from perdure.equity.note.html import link_notes, note_html
from perdure.plugin import NotFoundError
from perdure.plugin.pages import CurrentCaller, Pages, page
from perdure.plugin.settings import Frozen
from perdure.plugin.store import Headline, Note, notes

api = APIRouter()
console = APIRouter()

PAGES = Pages(
    console=console,
    api=api,
    templates="perdure.equity",
    sections={"Companies": ("/companies", "/notes")},
    link_digest=link_notes,
)


class Comparison(Frozen):
    old: date
    new: date
    diff: list[str]


@api.get("/companies")
def companies(caller: CurrentCaller) -> list[Headline]:
    """Each company's latest note."""
    with caller.services.database.read() as connection:
        return notes.latest_headlines(connection, caller.team)


@api.get("/companies/{ticker}/notes")
def company_notes(caller: CurrentCaller, ticker: str) -> list[Headline]:
    with caller.services.database.read() as connection:
        if found := notes.headlines(connection, caller.team, ticker):
            return found
    raise NotFoundError(f"There is no note on {ticker!r}. `perdure cover TICKER` writes one.")


@api.get("/notes/{note_id}")
def note(caller: CurrentCaller, note_id: str) -> Note:
    with caller.services.database.read() as connection:
        return notes.find(connection, caller.team, note_id)


@api.get("/notes/{note_id}/changes")
def changes(caller: CurrentCaller, note_id: str, since: str) -> Comparison:
    before, after = note(caller, since), note(caller, note_id)
    lines = list(difflib.unified_diff(_prose(before.markdown), _prose(after.markdown), lineterm="", n=0))[2:]
    return Comparison(old=before.known_at, new=after.known_at, diff=[line for line in lines if line[0] != "@"])


@console.get("/companies")
def companies_page(request: Request, caller: CurrentCaller) -> Response:
    return page(request, "companies", companies=companies(caller))


@console.get("/notes/{name}")
def note_page(request: Request, caller: CurrentCaller, name: str, since: str | None = None) -> Response:
    """`name` is a note's id, or a ticker for its latest."""
    shown = note(caller, name)
    return page(
        request,
        "note",
        note=shown,
        body=note_html(shown.markdown, shown.data["state"]),
        others=company_notes(caller, shown.label),
        changes=changes(caller, shown.id, since) if since else None,
    )


def _prose(markdown: str) -> list[str]:
    """What a note says above its table, which moves by a column every quarter and so differs in every line."""
    return [line for line in markdown.partition("\n## Figures")[0].splitlines() if line.strip("> ")]
