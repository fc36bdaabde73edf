"""Views in the store: one for each team and company."""

from sqlalchemy import Connection, delete, select

from perdure.equity.edgar.company import Company
from perdure.equity.tables import views
from perdure.equity.view.model import View
from perdure.plugin.store import upsert


def has_any(connection: Connection, team: str) -> bool:
    return connection.scalar(select(views.c.subject).filter_by(team=team).limit(1)) is not None


def get(connection: Connection, team: str, company: Company) -> View | None:
    stored = connection.scalar(select(views.c.view).filter_by(team=team, subject=company.subject))
    return View.model_validate(stored) if stored else None


def listing(connection: Connection, team: str) -> list[View]:
    stored = connection.scalars(select(views.c.view).filter_by(team=team))
    return sorted(map(View.model_validate, stored), key=lambda view: view.ticker)


def save(connection: Connection, team: str, company: Company, view: View) -> None:
    """An empty view is no view."""
    key = {"team": team, "subject": company.subject}
    if view.content:
        upsert(connection, views, key | {"view": view.model_dump(mode="json")})
    else:
        connection.execute(delete(views).filter_by(**key))
