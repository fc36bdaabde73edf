"""Companies and their notes, in the console and in the JSON API."""

from collections.abc import Sequence
from typing import Literal

from fastapi import APIRouter, Request, Response

from perdure.equity.figures.parts import PartFigure
from perdure.equity.note.comparison import Comparison, compare, figures_in
from perdure.equity.note.console_tables import with_fitted_tables
from perdure.equity.note.exports import FIGURE_COLUMNS, SEGMENT_COLUMNS, rows_of
from perdure.equity.note.html import link_notes, note_html
from perdure.equity.note.segment_charts import segment_charts
from perdure.equity.standing import Standing, standings
from perdure.plugin import NotFoundError
from perdure.plugin.pages import CurrentCaller, CurrentListing, Listing, Pages, csv_download, markdown_download, page
from perdure.plugin.store import Headline, Note, notes
from perdure.plugin.text import markdown_table

Format = Literal["csv", "md"]
Shown = Literal["", "attention", "new"]

api = APIRouter()
console = APIRouter()

PAGES = Pages(
    console=console,
    api=api,
    templates="perdure.equity",
    sections={"Companies": ("/companies", "/notes")},
    link_digest=link_notes,
)


@api.get("/companies")
def companies(caller: CurrentCaller) -> list[Headline]:
    """Each company's latest note."""
    with caller.services.database.read() as connection:
        found = notes.headlines_of(connection, notes.latest_ids(connection, caller.team))
    return sorted(found.values(), key=lambda each: each.label)


@api.get("/companies/{ticker}/notes")
def company_notes(caller: CurrentCaller, ticker: str) -> list[Headline]:
    """A company's notes, the newest first."""
    with caller.services.database.read() as connection:
        if found := notes.headlines(connection, caller.team, ticker):
            return found
    raise NotFoundError(f"There is no note on {ticker!r}. `perdure cover TICKER` writes one.")


@api.get("/notes/{note_id}")
def note(caller: CurrentCaller, note_id: str) -> Note:
    """A note by its id, or a ticker's latest."""
    with caller.services.database.read() as connection:
        return notes.find(connection, caller.team, note_id)


@api.get("/notes/{note_id}/changes")
def changes(caller: CurrentCaller, note_id: str, since: str) -> Comparison:
    """From the older of two notes on a company to the newer, whichever is named first."""
    return compare(note(caller, since), note(caller, note_id))


@api.get("/companies/export")
@console.get("/companies/export")
def export_companies(
    caller: CurrentCaller, listing: CurrentListing, show: Shown = "", format: Format = "csv"
) -> Response:
    """Each company's latest note in a row, with what needs attention. All pages of the list are in it."""
    header = ("ticker", "name", "as_of", "headline", "new_results", "preliminary", "attention", "note_id")
    chosen = _chosen(_matching(standings(caller.services, caller.team), listing), show)
    headlines = _headlines(caller, chosen)
    return _download("companies", format, header, [_row(each, headlines) for each in chosen])


@api.get("/notes/{note_id}/markdown")
@console.get("/notes/{note_id}/markdown")
def export_note(caller: CurrentCaller, note_id: str) -> Response:
    """The note as a Markdown file."""
    found = note(caller, note_id)
    return markdown_download(f"{found.label}-{found.known_at}", found.markdown)


@api.get("/notes/{note_id}/figures")
@console.get("/notes/{note_id}/figures")
def export_figures(caller: CurrentCaller, note_id: str, format: Format = "csv") -> Response:
    """Those of the note's latest period, in whole units, each with its source."""
    found = note(caller, note_id)
    rows = rows_of(figures_in(found), FIGURE_COLUMNS)
    return _download(f"{found.label}-{found.known_at}-figures", format, FIGURE_COLUMNS, rows)


@api.get("/notes/{note_id}/segments")
@console.get("/notes/{note_id}/segments")
def export_segments(caller: CurrentCaller, note_id: str, format: Format = "csv") -> Response:
    """Its segments, product lines and markets. A row that `is_nested` overlaps others of its cut."""
    found = note(caller, note_id)
    parts = map(PartFigure.model_validate, found.data.get("state", {}).get("segments", ()))
    rows = rows_of(parts, SEGMENT_COLUMNS)
    return _download(f"{found.label}-{found.known_at}-segments", format, SEGMENT_COLUMNS, rows)


@console.get("/companies")
def companies_page(request: Request, caller: CurrentCaller, listing: CurrentListing, show: Shown = "") -> Response:
    everything = standings(caller.services, caller.team)
    matching = _matching(everything, listing)
    titles: dict[Shown, str] = {"": "All", "attention": "Needs attention", "new": "New results"}
    tabs = {each: f"{title} ({len(_chosen(matching, each)):,})" for each, title in titles.items()}
    paged = listing.page_of(_chosen(matching, show))
    headlines = _headlines(caller, paged.rows)
    return page(
        request, "companies", companies=paged, headlines=headlines, tabs=tabs, show=show, has_any=bool(everything)
    )


@console.get("/notes/{name}")
def note_page(
    request: Request, caller: CurrentCaller, listing: CurrentListing, name: str, since: str | None = None
) -> Response:
    """`name` is a note's id, or a ticker for its latest. With `since`, the page compares the two notes."""
    if since:
        return page(request, "comparison", comparison=changes(caller, name, since))
    shown = note(caller, name)
    state, history = shown.data.get("state", {}), company_notes(caller, shown.label)
    return page(
        request,
        "note",
        note=shown,
        latest=history[0],
        body=with_fitted_tables(note_html(shown.markdown, state)),
        charts=list(segment_charts(state)),
        has_segments=bool(state.get("segments")),
        others=listing.page_of([each for each in history if listing.matches(each.headline, str(each.known_at))]),
    )


def _matching(listed: list[Standing], listing: Listing) -> list[Standing]:
    return [each for each in listed if listing.matches(each.ticker, each.summary.name)]


def _chosen(listed: list[Standing], show: Shown) -> list[Standing]:
    if show == "attention":
        return [each for each in listed if each.needs_attention]
    if show == "new":
        return [each for each in listed if each.has_new_results]
    return listed


def _headlines(caller: CurrentCaller, listed: Sequence[Standing]) -> dict[str, str]:
    """By the note's id."""
    with caller.services.database.read() as connection:
        found = notes.headlines_of(connection, [each.note.id for each in listed if each.note])
    return {note_id: each.headline for note_id, each in found.items()}


def _row(standing: Standing, headlines: dict[str, str]) -> tuple[object, ...]:
    summary, latest = standing.summary, standing.note
    attention = [each.text for each in summary.concerns]
    if standing.setback:
        attention.insert(0, f"Coverage {standing.setback.status}")
    as_of, headline, note_id = (latest.as_of, headlines.get(latest.id), latest.id) if latest else (None, None, None)
    marks = (str(standing.has_new_results), str(summary.is_preliminary))
    return standing.ticker, summary.name, as_of, headline, *marks, ". ".join(attention), note_id


def _download(name: str, format: Format, header: Sequence[str], rows: Sequence[Sequence[object]]) -> Response:
    if format == "csv":
        return csv_download(name, header, rows)
    return markdown_download(name, markdown_table(header, rows))
