"""The subjects on which a pipeline's work has stopped."""

from typing import Literal

from sqlalchemy import Connection, func, select

from perdure.core.model import Frozen
from perdure.core.names import MAIN_BRANCH
from perdure.store.tables import runs


class Setback(Frozen):
    """A run that failed or is paused, and so leaves its subject's work undone."""

    subject: str
    run_id: str
    status: Literal["failed", "paused"]
    reason: str | None


def setbacks(connection: Connection, team: str, pipeline: str) -> list[Setback]:
    """For each subject its last run that failed or is paused, unless a run on it has succeeded since."""
    own = select(runs.c.subject).filter_by(team=team, pipeline=pipeline, branch=MAIN_BRANCH)
    stopped = own.where(runs.c.status.in_(("failed", "paused")), runs.c.subject.is_not(None))
    details = (runs.c.id.label("run_id"), runs.c.status, runs.c.reason, runs.c.created_at)
    last = {row.subject: row for row in connection.execute(stopped.add_columns(*details).order_by(runs.c.created_at))}
    if not last:
        return []
    earliest = min(row.created_at for row in last.values())
    since = own.where(runs.c.status.in_(("completed", "unchanged")), runs.c.created_at > earliest)
    since = since.where(runs.c.subject.in_(stopped.correlate(None)))
    for subject, at in connection.execute(since.add_columns(func.max(runs.c.created_at)).group_by(runs.c.subject)):
        if subject in last and at > last[subject].created_at:
            del last[subject]
    return [Setback.model_validate(dict(row._mapping), extra="ignore") for row in last.values()]
