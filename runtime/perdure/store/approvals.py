"""Requests for a person's approval or answer. They wait in the store, so no process has to stay up for them."""

from datetime import datetime, timedelta
from typing import Any, Literal

from sqlalchemy import Connection, Row, select, update

from perdure.core.clock import now
from perdure.core.errors import InputError, NotFoundError, PausedError
from perdure.core.keys import digest
from perdure.core.model import Frozen
from perdure.core.text import one_line
from perdure.store import fence, journal, rows, teams
from perdure.store.database import Database, insert_new
from perdure.store.journal import StepKey
from perdure.store.runs import Run, wake
from perdure.store.tables import approvals, runs

Kind = Literal["permission", "unknown_outcome", "fork", "question"]

_REASONS: dict[Kind, str] = {
    "question": "It asks: {detail}\nAnswer with `perdure runs answer {run_id} TEXT`.",
    "permission": "`{action}` needs a person's approval. Run {approve} or {reject}.",
    "fork": "This fork would really call `{action}`, as its original did not. Run {approve} or {reject}.",
    "unknown_outcome": (
        "`{action}` was started and gave no result, so it may or may not have taken effect. Find out, then run "
        "{approve} to call it again with the same key, or {reject} to go on without."
    ),
}


class Approval(Frozen):
    id: str
    team: str
    run_id: str
    kind: Kind = "permission"
    # The tool call that it is about, if it is about one.
    step: str | None = None
    action: str
    detail: str
    # It is `withdrawn` when there is nothing left to decide, as when a call's result comes after all.
    state: Literal["pending", "approved", "rejected", "expired", "withdrawn"] = "pending"
    comment: str | None = None
    created_at: datetime
    expires_at: datetime

    @property
    def question(self) -> str:
        """The action, with what a person must know before approving it."""
        warnings = {"unknown_outcome": " again (it may already have happened)", "fork": " (for real, from a fork)"}
        return self.action + warnings.get(self.kind, "")

    @property
    def refusal(self) -> str | None:
        """Why the action may not go ahead, or None if it may."""
        if self.state == "approved":
            return None
        if self.state == "rejected":
            return f"A person rejected `{self.action}`" + (f": {self.comment}" if self.comment else ".")
        if self.state == "withdrawn":
            return f"The request to approve `{self.action}` was withdrawn."
        return f"Nobody approved `{self.action}` by {self.expires_at:%Y-%m-%d %H:%M} UTC."


def ask(
    database: Database,
    run: Run,
    key: str,
    *,
    action: str,
    detail: str,
    timeout: float,
    kind: Kind = "permission",
    step: StepKey | None = None,
) -> Approval:
    """Ask once for each `key` of a run, and return the decision. Until there is one, raise PausedError."""
    asked = Approval(
        id=digest(run.id, key)[:12],
        team=run.team,
        run_id=run.id,
        kind=kind,
        step=step.label if step else None,
        action=action,
        detail=detail,
        created_at=now(),
        expires_at=now() + timedelta(seconds=timeout),
    )
    with database.write() as connection:
        teams.lock(connection, run.team)
        fence.check(connection)
        if step and journal.get(connection, step):
            return asked.model_copy(update={"state": "withdrawn"})
        insert_new(connection, approvals, asked.model_dump())
        approval = _approval(connection.execute(select(approvals).where(approvals.c.id == asked.id)).one())
    if approval.state == "pending":
        commands = {verb: f"`perdure approvals {verb} {approval.id}`" for verb in ("approve", "reject")}
        reason = _REASONS[kind].format(action=action, detail=one_line(detail, 500), run_id=run.id, **commands)
        raise PausedError(reason, "question" if kind == "question" else "approval", approval.expires_at)
    return approval


def withdraw(connection: Connection, run_id: str, **equal: str) -> int:
    """Stop asking, let the run go on, and count the requests that were waiting."""
    waiting = update(approvals).filter_by(run_id=run_id, state="pending", **equal)
    if count := connection.execute(waiting.values(state="withdrawn")).rowcount:
        wake(connection, id=run_id)
    return count


def were_asked(connection: Connection, run_id: str) -> bool:
    return connection.scalar(select(approvals.c.id).filter_by(run_id=run_id).limit(1)) is not None


def pending(connection: Connection, *, team: str | None = None, run_id: str | None = None) -> list[Approval]:
    query = (
        select(approvals)
        .join(runs, runs.c.id == approvals.c.run_id)
        .where(approvals.c.state == "pending", approvals.c.expires_at > now(), runs.c.status != "cancelled")
    )
    if team:
        query = query.where(approvals.c.team == team)
    if run_id:
        query = query.where(approvals.c.run_id == run_id)
    return rows.valid(connection, query.order_by(approvals.c.created_at), _approval)


def questions(connection: Connection, run_id: str) -> list[Approval]:
    """All that the run has asked, oldest first."""
    query = select(approvals).filter_by(run_id=run_id, kind="question").order_by(approvals.c.created_at)
    return rows.valid(connection, query, _approval)


def open_question(connection: Connection, run_id: str) -> Approval | None:
    """The oldest that waits for an answer."""
    return next((each for each in pending(connection, run_id=run_id) if each.kind == "question"), None)


def decide(
    connection: Connection, approval_id: str, *, approve: bool, comment: str | None, team: str | None
) -> Approval:
    row = connection.execute(select(approvals).where(approvals.c.id == approval_id).with_for_update()).first()
    if row is None or (team and row.team != team):
        raise NotFoundError(f"There is no approval {approval_id!r}. `perdure approvals list` shows those that wait.")
    approval, state = _approval(row), "approved" if approve else "rejected"
    if approval.state in (state, "withdrawn"):
        return approval
    if approve and approval.kind == "question" and not comment:
        raise InputError(
            f"That is a question, so give some text, as with `perdure runs answer {approval.run_id} TEXT`."
        )
    if approval.state != "pending":
        raise InputError(
            f"Approval {approval_id} is already {approval.state}. Fork or repeat the run to be asked again."
        )
    connection.execute(update(approvals).where(approvals.c.id == approval_id).values(state=state, comment=comment))
    wake(connection, id=approval.run_id)
    return approval.model_copy(update={"state": state, "comment": comment})


def answer(connection: Connection, run_id: str, text: str) -> None:
    """Answer the oldest of the run's questions."""
    if (question := open_question(connection, run_id)) is None:
        raise InputError(f"Run {run_id} has no question to answer. `perdure runs show {run_id}` says how it stands.")
    decide(connection, question.id, approve=True, comment=text, team=None)


def _approval(row: Row[Any]) -> Approval:
    expired = row.state == "pending" and row.expires_at <= now()
    return Approval(**{**row._mapping, "state": "expired" if expired else row.state})
