"""Requests for a person's approval or answer. They wait in the store, so no process has to stay up for them."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, Row, func, select, update

from perdure.core.clock import now
from perdure.core.errors import InputError, NotFoundError, PausedError
from perdure.core.keys import digest
from perdure.core.model import Frozen
from perdure.core.text import one_line
from perdure.store import fence, journal, rows, teams
from perdure.store.database import Database, insert_new
from perdure.store.journal import StepKey
from perdure.store.runs import Run, wake
from perdure.store.schema import contains
from perdure.store.tables import approvals, runs

Kind = Literal["permission", "unknown_outcome", "fork", "question"]

_REASONS: dict[Kind, str] = {
    "question": "It asks: {detail}\nAnswer with `perdure runs answer {run_id} TEXT`.",
    "permission": "`{action}` needs a person's approval. Run {approve} or {reject}.",
    "fork": "This fork would really call `{action}`, as its original did not. Run {approve} or {reject}.",
    "unknown_outcome": (
        "`{action}` was started and gave no result, so it may or may not have taken effect. Find out. If it did not, "
        "run {approve} to call it again. If it did, run {reject}, with a `--comment` that tells the model so."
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
    # The name of the token that decided it, or of the account that ran the command.
    decided_by: str | None = None
    decided_at: datetime | None = None

    @property
    def outcome(self) -> str:
        """Its state, in the words that suit its kind."""
        words = {"approved": "answered", "rejected": "declined"} if self.kind == "question" else {}
        return words.get(self.state, self.state)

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
    if count := connection.execute(waiting.values(state="withdrawn", decided_at=now())).rowcount:
        wake(connection, id=run_id)
    return count


def were_asked(connection: Connection, run_id: str) -> bool:
    return connection.scalar(select(approvals.c.id).filter_by(run_id=run_id).limit(1)) is not None


def pending(
    connection: Connection,
    *,
    team: str | None = None,
    run_id: str | None = None,
    kinds: Collection[Kind] | None = None,
    search: str = "",
    offset: int = 0,
    limit: int | None = None,
) -> list[Approval]:
    """Those that wait for a person, from the oldest."""
    query = select(approvals).where(_is_waiting(), *_matching(search)).offset(offset)
    if kinds is not None:
        query = query.where(approvals.c.kind.in_(kinds))
    if team:
        query = query.where(approvals.c.team == team)
    if run_id:
        query = query.where(approvals.c.run_id == run_id)
    return rows.valid(connection, query.order_by(approvals.c.created_at), _approval, limit)


def count_pending(connection: Connection, team: str, search: str = "") -> Counter[Kind]:
    query = select(approvals.c.kind, func.count()).where(approvals.c.team == team, _is_waiting(), *_matching(search))
    return Counter({row[0]: row[1] for row in connection.execute(query.group_by(approvals.c.kind))})


def history(connection: Connection, team: str, *, search: str, offset: int, limit: int) -> list[Approval]:
    """Those that no longer wait, from the latest to be decided."""
    query = select(approvals).where(approvals.c.team == team, ~_is_waiting(), *_matching(search)).offset(offset)
    latest = func.coalesce(approvals.c.decided_at, approvals.c.created_at).desc()
    return list(map(_no_longer_pending, rows.valid(connection, query.order_by(latest), _approval, limit)))


def of_run(connection: Connection, run_id: str) -> list[Approval]:
    """All of the run's, decided or not, from the oldest."""
    query = select(approvals).filter_by(run_id=run_id).order_by(approvals.c.created_at)
    found = rows.valid(connection, query, _approval)
    if connection.scalar(select(runs.c.status).filter_by(id=run_id)) == "cancelled":
        return list(map(_no_longer_pending, found))
    return found


def questions(connection: Connection, run_id: str) -> list[Approval]:
    """All that the run has asked, oldest first."""
    return [each for each in of_run(connection, run_id) if each.kind == "question"]


def open_question(connection: Connection, run_id: str) -> Approval | None:
    """The oldest that waits for an answer."""
    return next((each for each in pending(connection, run_id=run_id) if each.kind == "question"), None)


def decide(
    connection: Connection,
    approval_id: str,
    *,
    approve: bool,
    comment: str | None,
    team: str | None,
    by: str | None = None,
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
    decision = {"state": state, "comment": comment, "decided_by": by, "decided_at": now()}
    connection.execute(update(approvals).where(approvals.c.id == approval_id).values(decision))
    wake(connection, id=approval.run_id)
    return approval.model_copy(update=decision)


def answer(connection: Connection, run_id: str, text: str, by: str | None = None) -> None:
    """Answer the oldest of the run's questions."""
    if (question := open_question(connection, run_id)) is None:
        raise InputError(f"Run {run_id} has no question to answer. `perdure runs show {run_id}` says how it stands.")
    decide(connection, question.id, approve=True, comment=text, team=None, by=by)


def _is_waiting() -> ColumnElement[bool]:
    is_cancelled = select(runs.c.id).where(runs.c.id == approvals.c.run_id, runs.c.status == "cancelled").exists()
    return (approvals.c.state == "pending") & (approvals.c.expires_at > now()) & ~is_cancelled


def _matching(search: str) -> list[ColumnElement[bool]]:
    searched = (approvals.c[name] for name in ("run_id", "action", "detail", "comment", "decided_by"))
    return [contains(search, *searched)] if search else []


def _no_longer_pending(approval: Approval) -> Approval:
    """Cancelling a run leaves its requests as they are stored, with nothing left to decide."""
    return approval.model_copy(update={"state": "withdrawn"}) if approval.state == "pending" else approval


def _approval(row: Row[Any]) -> Approval:
    expired = row.state == "pending" and row.expires_at <= now()
    return Approval(**{**row._mapping, "state": "expired" if expired else row.state})
