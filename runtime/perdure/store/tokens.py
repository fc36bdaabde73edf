"""Bearer tokens, each for one team or for one of its users. Only their digests are stored."""

import hashlib
import secrets
from datetime import datetime
from typing import Literal, get_args

from sqlalchemy import Connection, delete, insert, select

from perdure.core.clock import now
from perdure.core.errors import InputError, NotFoundError
from perdure.core.model import Frozen
from perdure.core.names import LABEL_RULE, check_name, is_label
from perdure.store import teams
from perdure.store.agent_tables import tokens

Role = Literal["read", "operate", "admin"]
"""Each may do what those before it may. Only `admin` may have the workers load code, read paths or use secrets."""


class Grant(Frozen):
    team: str
    name: str
    role: Role
    user: str | None = None
    """If set, it reaches that user's runs, threads and timers, and nothing else."""
    personas: tuple[str, ...] = ()
    """Those that it may start. Empty for all."""
    created_at: datetime | None = None

    def has(self, role: Role) -> bool:
        return get_args(Role).index(self.role) >= get_args(Role).index(role)


_GRANTS = select(*(tokens.c[name] for name in Grant.model_fields))


def create(connection: Connection, grant: Grant) -> str:
    team, name = grant.team, check_name(grant.name, "token")
    if grant.user is not None and not is_label(grant.user):
        raise InputError(f"A user is named by {LABEL_RULE}.")
    if grant.user is not None and grant.role == "admin":
        raise InputError("A token that is bound to a user cannot be an admin's. Give it the role `operate`.")
    if grant.personas and grant.user is None:
        raise InputError("Only a token that is bound to a user can be held to some personas. Name the user too.")
    teams.lock(connection, team)
    if connection.execute(_GRANTS.filter_by(team=team, name=name)).first():
        raise InputError(f"Team {team} already has a token named {name}. Revoke it, or choose another name.")
    token = f"prd_{secrets.token_urlsafe(32)}"
    connection.execute(insert(tokens), {"digest": _digest(token), **grant.model_dump(), "created_at": now()})
    return token


def exist(connection: Connection) -> bool:
    return connection.execute(_GRANTS.limit(1)).first() is not None


def revoke(connection: Connection, team: str, name: str) -> Grant:
    gone = delete(tokens).filter_by(team=team, name=name).returning(*_GRANTS.selected_columns)
    if (row := connection.execute(gone).first()) is None:
        raise NotFoundError(f"Team {team} has no token named {name!r}. `perdure tokens list` shows them.")
    return Grant(**row._mapping)


def listing(connection: Connection, team: str | None = None) -> list[Grant]:
    query = _GRANTS.order_by(tokens.c.team, tokens.c.name)
    return [Grant(**row._mapping) for row in connection.execute(query.filter_by(team=team) if team else query)]


def grant_of(connection: Connection, token: str) -> Grant | None:
    row = connection.execute(_GRANTS.where(tokens.c.digest == _digest(token))).first()
    return Grant(**row._mapping) if row else None


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
