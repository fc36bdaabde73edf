"""Bearer tokens, each for one team. Only their digests are stored."""

import hashlib
import secrets
from datetime import datetime
from typing import Literal

from sqlalchemy import Connection, delete, insert, select

from perdure.core.clock import now
from perdure.core.errors import InputError, NotFoundError
from perdure.core.model import Frozen
from perdure.core.names import check_name
from perdure.store import teams
from perdure.store.agent_tables import tokens

Role = Literal["read", "operate"]


class Grant(Frozen):
    team: str
    name: str
    role: Role
    created_at: datetime | None = None


_GRANTS = select(*(tokens.c[name] for name in Grant.model_fields))


def create(connection: Connection, team: str, name: str, role: Role) -> str:
    teams.lock(connection, team)
    if any(each.name == name for each in listing(connection, team)):
        raise InputError(f"Team {team} already has a token named {name}. Revoke it, or choose another name.")
    token = f"prd_{secrets.token_urlsafe(32)}"
    grant = Grant(team=team, name=check_name(name, "token"), role=role, created_at=now())
    connection.execute(insert(tokens), {"digest": _digest(token), **grant.model_dump()})
    return token


def revoke(connection: Connection, team: str, name: str) -> None:
    if not connection.execute(delete(tokens).filter_by(team=team, name=name)).rowcount:
        raise NotFoundError(f"Team {team} has no token named {name!r}. `perdure tokens list` shows them.")


def listing(connection: Connection, team: str | None = None) -> list[Grant]:
    query = _GRANTS.order_by(tokens.c.team, tokens.c.name)
    return [Grant(**row._mapping) for row in connection.execute(query.filter_by(team=team) if team else query)]


def grant_of(connection: Connection, token: str) -> Grant | None:
    row = connection.execute(_GRANTS.where(tokens.c.digest == _digest(token))).first()
    return Grant(**row._mapping) if row else None


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
