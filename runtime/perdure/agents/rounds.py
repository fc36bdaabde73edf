"""A round is one tick's pass over every subject. It closes with a digest."""

from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import Connection, Select, func, or_, select, update

from perdure.agents import wakeups as wakeup_queue
from perdure.agents.registry import StoredAgent
from perdure.agents.wakeups import Wakeup
from perdure.core.clock import now
from perdure.core.model import Frozen
from perdure.delivery import outbox
from perdure.engine.pipelines import Outcome, Round
from perdure.store import rows
from perdure.store.agent_tables import rounds, wakeups
from perdure.store.database import insert_new
from perdure.store.runs import get as get_run
from perdure.store.tables import runs


class StoredRound(Frozen):
    id: str
    team: str
    agent: str
    tick: datetime
    deadline: datetime
    closed_at: datetime | None = None
    digest: str | None = None


def begin(connection: Connection, new: StoredRound) -> None:
    insert_new(connection, rounds, new.model_dump())


def still_open(connection: Connection, team: str, agent: str) -> list[StoredRound]:
    return _all(connection, select(rounds).filter_by(team=team, agent=agent, closed_at=None).order_by(rounds.c.tick))


def last_closed(connection: Connection, team: str, agent: str) -> StoredRound | None:
    closed = select(rounds).filter_by(team=team, agent=agent).where(rounds.c.closed_at.is_not(None))
    return next(iter(_all(connection, closed.order_by(rounds.c.closed_at.desc()).limit(1))), None)


def is_over(connection: Connection, open_round: StoredRound) -> bool:
    unfinished = or_(wakeups.c.state.in_(("screening", "pending")), runs.c.status == "running")
    joined = wakeups.outerjoin(runs, runs.c.id == wakeups.c.run_id)
    query = select(func.count()).select_from(joined).where(wakeups.c.round == open_round.id, unfinished)
    return open_round.deadline <= now() or not connection.scalar(query)


def close(connection: Connection, stored: StoredAgent, ended: StoredRound) -> None:
    """Have the agent's pipeline write the digest, and post it."""
    markdown, pipeline = None, stored.agent.named_pipeline
    if pipeline and pipeline.digest:  # The agent may have been given another since the round began.
        previous = last_closed(connection, ended.team, ended.agent)
        zone = ZoneInfo(next((each.timezone for each in stored.agent.schedules), "UTC"))
        woken = sorted(wakeup_queue.listing(connection, round=ended.id), key=lambda each: each.subject)
        whole = Round(
            agent=ended.agent,
            tick=ended.tick.astimezone(zone),
            previous_closed_at=previous and previous.closed_at,
            outcomes=tuple(_outcome(connection, each) for each in woken),
        )
        report = pipeline.digest(connection, whole)
        outbox.post(connection, stored, "digest", ended.id, report.title, markdown := report.body)
    connection.execute(update(rounds).filter_by(id=ended.id).values(closed_at=now(), digest=markdown or ""))


def _outcome(connection: Connection, wakeup: Wakeup) -> Outcome:
    if wakeup.state == "quiet":
        return Outcome(subject=wakeup.subject, status="quiet", output=wakeup.detail)
    if wakeup.run_id is None:
        return Outcome(subject=wakeup.subject, status="waiting", reason="Not reached by the digest's deadline.")
    run = get_run(connection, wakeup.run_id)
    return Outcome(subject=wakeup.subject, status=run.status, reason=run.reason, output=run.output)


def _all(connection: Connection, query: Select[Any]) -> list[StoredRound]:
    return rows.valid(connection, query, lambda row: StoredRound(**row._mapping))
