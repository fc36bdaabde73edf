"""A round is one tick's pass over every subject. It closes with a digest."""

from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Select, func, or_, select, update

from perdure.core.clock import now
from perdure.core.model import Frozen
from perdure.store import rows
from perdure.store.agent_tables import rounds, wakeups
from perdure.store.database import insert_new
from perdure.store.tables import runs


class Round(Frozen):
    id: str
    team: str
    agent: str
    tick: datetime
    deadline: datetime
    closed_at: datetime | None = None
    digest: str | None = None


def begin(connection: Connection, new: Round) -> None:
    insert_new(connection, rounds, new.model_dump())


def still_open(connection: Connection, team: str, agent: str) -> list[Round]:
    return _all(connection, select(rounds).filter_by(team=team, agent=agent, closed_at=None).order_by(rounds.c.tick))


def last_closed(connection: Connection, team: str, agent: str) -> Round | None:
    closed = select(rounds).filter_by(team=team, agent=agent).where(rounds.c.closed_at.is_not(None))
    return next(iter(_all(connection, closed.order_by(rounds.c.closed_at.desc()).limit(1))), None)


def is_over(connection: Connection, open_round: Round) -> bool:
    unfinished = or_(wakeups.c.state.in_(("screening", "pending")), runs.c.status == "running")
    joined = wakeups.outerjoin(runs, runs.c.id == wakeups.c.run_id)
    query = select(func.count()).select_from(joined).where(wakeups.c.round == open_round.id, unfinished)
    return open_round.deadline <= now() or not connection.scalar(query)


def close(connection: Connection, round_id: str, digest: str) -> None:
    connection.execute(update(rounds).filter_by(id=round_id).values(closed_at=now(), digest=digest))


def _all(connection: Connection, query: Select[Any]) -> list[Round]:
    return rows.valid(connection, query, lambda row: Round(**row._mapping))
