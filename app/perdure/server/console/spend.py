"""Spend over time, its exports, and the caps that bound it."""

from datetime import date, timedelta
from decimal import Decimal
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response

from perdure.budget import reports
from perdure.budget.accounts import Holder
from perdure.budget.caps import Budget
from perdure.budget.reports import Grouping
from perdure.core.clock import today
from perdure.core.errors import InputError
from perdure.core.exports import markdown_table, markdown_text
from perdure.memory.record import checked
from perdure.plugin.pages import CurrentListing, csv_download, markdown_download
from perdure.server.console.forms import Text, see
from perdure.server.console.rendering import page
from perdure.server.guards import PageTeam

router = APIRouter()

Period = Literal["7-days", "30-days", "this-month", "last-month"]

_COLUMNS = ("model_calls", "tokens", "spent_usd", "reserved_usd", "unconfirmed_usd")


@router.get("/spend")
def spend(
    request: Request, team: PageTeam, listing: CurrentListing, by: Grouping = "persona", period: Period = "30-days"
) -> Response:
    since, until = _dates(period)
    daily = team.budget.daily([since + timedelta(days=number) for number in range((until - since).days + 1)])
    groups = team.budget.spend(by, since, until, search=listing.search, offset=listing.offset, limit=listing.limit)
    return page(
        request,
        "spend",
        budget=team.budget.show(None),
        by=by,
        period=period,
        days={f"{day:%b} {day.day}": spent for day, spent in daily.items()},
        total=reports.total(daily.values()),
        groups=listing.page_from(list(groups.items())),
    )


@router.get("/spend/export")
def export(
    team: PageTeam,
    listing: CurrentListing,
    format: Literal["csv", "markdown"] = "csv",
    by: Grouping = "persona",
    period: Period = "30-days",
) -> Response:
    """Every row that the page's filters match, and not only one page of them."""
    since, until = _dates(period)
    groups = team.budget.spend(by, since, until, search=listing.search)
    rows = [(name, *(getattr(spent, column) for column in _COLUMNS)) for name, spent in groups.items()]
    name, header = f"spend-by-{by}-{since}-to-{until}", (by, *_COLUMNS)
    if format == "csv":
        return csv_download(name, header, rows)
    title = f"Spend of team {team.caller.grant.team} by {by}, {since} to {until} (UTC)"
    if listing.search:
        title += f", matching {listing.search}"
    return markdown_download(name, f"# {markdown_text(title)}\n\n{markdown_table(header, rows)}")


@router.get("/spend/caps")
def caps(request: Request, team: PageTeam, listing: CurrentListing) -> Response:
    budget = team.budget.show(None)
    found = [each for each in budget.caps if listing.matches(f"{each.holder} {each.name} {each.cap}")]
    found.sort(key=lambda each: not each.warning)
    return page(request, "caps", budget=budget, caps=listing.page_of(found))


@router.post("/spend/caps")
def set_cap(
    team: PageTeam,
    holder: Annotated[Holder, Form()],
    name: Text,
    cap: Text,
    limit: Text,
    needs: Annotated[Decimal, Form(ge=0)] = Decimal(0),
    back: Text = "",
) -> Response:
    """Runs that it has paused are then tried again. A form that is meant to let them go on says what that `needs`."""
    caps = checked(Budget, {cap: limit}, "The cap")
    if (given := caps.limit(cap)) is not None and given < needs:
        raise InputError(f"The run would stay paused, so nothing was changed. Give a limit of at least {needs}.")
    whose: dict[str, str] = {} if holder == "team" else {holder: name}
    team.budget.set(caps, **whose)
    return see("/spend", back)


@router.post("/spend/{action}")
def steer(team: PageTeam, action: Literal["halt", "lift", "release"], back: Text = "") -> Response:
    getattr(team.budget, action)()
    return see("/spend", back)


def _dates(period: Period) -> tuple[date, date]:
    """Its first and last day, in UTC as caps are."""
    until = today()
    if period == "last-month":
        until = until.replace(day=1) - timedelta(days=1)
    if period.endswith("month"):
        return until.replace(day=1), until
    return until - timedelta(days=int(period.removesuffix("-days")) - 1), until
