"""Teams. One comes into being when it is first used."""

from typing import Any

from sqlalchemy import Connection, bindparam, select, update

from perdure.core.clock import now
from perdure.core.model import Frozen
from perdure.core.names import check_name
from perdure.store.database import insert_new
from perdure.store.prepared import Prepared
from perdure.store.tables import teams

_GET = select(teams.c.id, teams.c.caps).where(teams.c.id == bindparam("team"))
_LOCK = Prepared(_GET.with_for_update(key_share=True))


class Team(Frozen):
    id: str
    caps: dict[str, Any] = {}


def get(connection: Connection, team: str) -> Team:
    row = connection.execute(_GET, {"team": team}).first()
    return Team(**row._mapping) if row else Team(id=team)


def lock(connection: Connection, team: str) -> Team:
    """Make this the only transaction that decides anything for the team, until it ends."""
    if row := _LOCK.first(connection, {"team": team}):
        return Team(**row._asdict())
    insert_new(connection, teams, {**Team(id=check_name(team, "team")).model_dump(), "created_at": now()})
    return lock(connection, team)


def names(connection: Connection) -> list[str]:
    return list(connection.scalars(select(teams.c.id).order_by(teams.c.id)))


def set_caps(connection: Connection, team: str, caps: dict[str, Any]) -> None:
    lock(connection, team)
    connection.execute(update(teams).where(teams.c.id == team).values(caps=caps))
