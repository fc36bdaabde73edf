"""Runs: what was asked, who is working on it, and how it ended."""

import secrets
from collections.abc import Collection, Iterator, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any, Literal

from pydantic import Field
from sqlalchemy import ColumnElement, Connection, Select, bindparam, func, insert, or_, select, update

from perdure.core import tracing
from perdure.core.clock import now
from perdure.core.errors import InputError, NotFoundError, Pause, ReachedCap
from perdure.core.model import Attached, Frozen
from perdure.core.names import DEFAULT_TEAM, MAIN_BRANCH
from perdure.store import fence, rows, teams
from perdure.store.prepared import Prepared
from perdure.store.schema import begins_with, contains
from perdure.store.tables import approvals, pruned_runs, runs

Status = Literal["running", "completed", "unchanged", "paused", "failed", "cancelled"]
# Why a run paused or failed, which decides what makes it go on.
Cause = Literal[Pause, "input", "unavailable", "error"]

UNFINISHED: tuple[Status, ...] = ("running", "paused", "failed")
# The waits that a stage asks for itself. A change of caps does not end them.
OWN_WAITS: tuple[Cause, ...] = ("question", "timer", "event")


class Stage(Frozen):
    """A stage or a delegate, with the persona version that plays it for the whole run, or else its function."""

    name: str
    persona: str | None = None
    version: int | None = None
    # As `module:name`, with where to look for the module. An application's pipeline knows its own functions.
    function: str | None = None
    folders: tuple[str, ...] = ()
    # For a persona that was called as a tool, those that led to it. It spends under their caps too.
    callers: tuple[str, ...] = ()


class Request(Frozen):
    """What a run was asked. Paths are absolute, so that a process in another folder can resume it."""

    text: str = ""
    as_of: date | None = None
    # An application's own, such as where it reads from.
    options: dict[str, Any] = {}
    # How many agents woke one another to bring this run about.
    depth: int = 0
    backfill: bool = False
    without_model: bool = False
    # The span that the run's own hang from, if traces were being sent when it was created.
    traceparent: str | None = None
    # By stage and tool, a digest of what each closure or bound method held.
    fingerprints: dict[str, str] = {}
    attachments: tuple[Attached, ...] = ()
    # That of its agent's schedule.
    timezone: str | None = None
    # Whether its models' text is stored as it is generated, for a reader who may be in another process.
    stream: bool = False
    # The messages before `text`, from a caller who keeps the conversation itself.
    history: tuple[dict[str, Any], ...] = ()
    # The timer that started it. Its `text` is then a model's note, and no person's word.
    timer: str | None = None
    # From a chat that names no user. Anyone may be speaking, so nothing of it is remembered.
    anonymous: bool = False


class Run(Frozen):
    """A run as it is stored, with its `id`, `team`, `subject`, `status` and `request`."""

    id: str = Field(default_factory=lambda: secrets.token_hex(6))
    team: str = DEFAULT_TEAM
    pipeline: str
    stages: tuple[Stage, ...]
    delegates: tuple[Stage, ...] = ()
    subject: str | None = None
    request: Request
    # Equal for two runs that were asked the same thing, so that asking again can finish the first.
    request_key: str = ""
    user: str | None = None
    thread: str | None = None
    agent: str | None = None
    branch: str = MAIN_BRANCH
    forked_from: str | None = None
    status: Status = "running"
    cause: Cause | None = None
    reason: str | None = None
    output: Any = None
    caps: dict[str, Any] = {}
    queue: str
    # Counts the workflows that have driven this run: resuming starts a new one.
    generation: int = 1
    # Counts the times that it has been tried again after failing.
    retries: int = 0
    # Counts the workers that died in a stage's own code, since it last got as far as a step.
    deaths: int = 0
    # Counts the erasures that have changed its text.
    erasures: int = 0
    seconds: float = 0
    timed_until: float = 0
    # When a paused run is worth trying again.
    wake_at: datetime | None = None
    # The cap that last paused it. It means something only while its `cause` is `budget`.
    paused_by: ReachedCap | None = None
    created_at: datetime = Field(default_factory=now)
    updated_at: datetime = Field(default_factory=now)

    @property
    def woken_by(self) -> str | None:
        """The agent that started it. A fork spends under its original's agent, and is otherwise not that agent's."""
        return self.agent if self.branch == MAIN_BRANCH else None

    @property
    def is_in_thread(self) -> bool:
        """A fork reads its original's thread, and adds nothing to it."""
        return self.thread is not None and self.branch == MAIN_BRANCH

    @property
    def is_resuming(self) -> bool:
        """Whether it has paused or failed, and a worker is about to take it up."""
        return self.status in ("paused", "failed") and self.wake_at is not None and self.wake_at <= now()

    @property
    def looks_back(self) -> bool:
        """Whether it is as of a day before its own."""
        return self.request.as_of is not None and self.request.as_of < self.created_at.date()

    def stage(self, name: str) -> Stage:
        return next(stage for stage in (*self.stages, *self.delegates) if stage.name == name)

    @property
    def personas(self) -> dict[str, int]:
        """The version of each persona that has a part in it."""
        pinned = (*self.stages, *self.delegates)
        return {each.persona: each.version for each in pinned if each.persona and each.version}


_BY_ID = select(runs).where(runs.c.id == bindparam("id"))
_GET = Prepared(_BY_ID)
_LOCK_ROW = select(runs.c.id).where(runs.c.id == bindparam("run")).with_for_update(key_share=True)
_LOCK = Prepared(_BY_ID.with_for_update(key_share=True))
_CREATE = Prepared(insert(runs))
_THIS = update(runs).where(runs.c.id == bindparam("this"))
_CHANGE = Prepared(_THIS)
_CHANGE_IF = Prepared(_THIS.where(runs.c.generation == bindparam("driver"), runs.c.status == bindparam("was")))
_WAITING = select(runs).where(runs.c.status.in_(("paused", "failed")), runs.c.wake_at.is_not(None))
_SEARCHED = (
    *(runs.c[name] for name in ("id", "pipeline", "subject", "agent", "user", "thread", "reason")),
    runs.c.request["text"].as_string(),
)


def create(connection: Connection, run: Run) -> Run:
    teams.lock(connection, run.team)
    with tracing.span("run", run_id=run.id, team=run.team, agent=run.agent, pipeline=run.pipeline):
        run = run.model_copy(update={"request": run.request.model_copy(update={"traceparent": tracing.traceparent()})})
    _CREATE.run(connection, run.model_dump() | _as_json(run))
    return run


def get(connection: Connection, run_id: str) -> Run:
    try:
        row = _GET.first(connection, {"id": run_id})
        if row is None:
            raise _not_found(run_id)
        return Run(**row._asdict())
    except rows.INVALID:
        raise InputError(f"The row of run {run_id} is invalid. Correct it in the table `runs`, or delete it.") from None


def lock(connection: Connection, run_id: str) -> Run:
    """The run, which nothing else can change until this transaction ends. Waking one does not take the team's lock."""
    return Run(**_LOCK.first(connection, {"id": run_id})._asdict())


def lock_row(connection: Connection, run_id: str) -> None:
    """As `lock`, without reading the run."""
    connection.execute(_LOCK_ROW, {"run": run_id})


def find(connection: Connection, prefix: str, team: str | None = None) -> Run:
    """The run whose id begins with `prefix`."""
    query = select(runs).where(begins_with(runs.c.id, prefix)).limit(2)
    if team:
        # Given the bare column, SQLite would read all of the team's runs instead of going by the id.
        query = query.where(runs.c.team.concat("") == team)
    found = _all(connection, query) if prefix else []
    if not found:
        raise _not_found(prefix)
    if len(found) > 1:
        raise InputError(f"Several runs begin with {prefix!r}. Give more of the id.")
    return found[0]


def listing(
    connection: Connection,
    *,
    statuses: Sequence[Status] = (),
    before: datetime | None = None,
    search: str = "",
    offset: int = 0,
    limit: int | None = None,
    ordered: bool = True,
    **equal: str | None,
) -> list[Run]:
    """Newest first. `equal` names columns; one given as None is not filtered on.

    To sort, SQLite would rather read all of a team's runs than use a narrower index. Where that matters, turn it off.
    """
    query = select(runs).filter_by(**_given(equal))
    if before:
        query = query.where(runs.c.created_at < before)
    if search:
        query = query.where(contains(search, *_SEARCHED))
    if offset:
        query = query.offset(offset)
    if statuses:
        query = query.where(runs.c.status.in_(statuses))
    return _all(connection, query.order_by(runs.c.created_at.desc()) if ordered else query, limit)


def change(connection: Connection, run_id: str, **values: Any) -> None:
    _CHANGE.run(connection, {"this": run_id, "updated_at": now(), **values})


def set_output(connection: Connection, run_id: str, output: Any) -> None:
    fence.check(connection)
    change(connection, run_id, output=output)


def change_if(connection: Connection, run: Run, **values: Any) -> bool:
    """Change the run unless it has been ended or resumed since it was read."""
    same = {"this": run.id, "driver": run.generation, "was": run.status}
    return _CHANGE_IF.run(connection, {**same, "updated_at": now(), **values}) == 1


def note_delay(connection: Connection, run_id: str, reason: str) -> None:
    """Say why a run that is still running is slow."""
    fence.check(connection)
    connection.execute(update(runs).filter_by(id=run_id, status="running").values(reason=reason))


def in_thread(connection: Connection, team: str, user: str | None, thread: str) -> list[Run]:
    """With their forks, oldest first."""
    found = _all(connection, select(runs).filter_by(team=team, thread=thread, user=user))
    return sorted(found, key=lambda each: each.created_at)


def open_in_thread(connection: Connection, team: str, user: str | None, thread: str) -> list[Run]:
    """The thread's unfinished runs and its latest run, without forks, oldest first."""
    own = select(runs.c.id, runs.c.status, runs.c.created_at).filter_by(
        team=team, thread=thread, user=user, branch=MAIN_BRANCH
    )
    every = sorted(connection.execute(own), key=lambda row: row.created_at)
    return [get(connection, row.id) for row in every if row.status in UNFINISHED or row is every[-1]]


def count_erasure(connection: Connection, run_id: str) -> Run:
    """Make whatever is working on the run read it again before it writes any text. The run is then locked."""
    connection.execute(update(runs).filter_by(id=run_id).values(erasures=runs.c.erasures + 1))
    return get(connection, run_id)


def take_over(connection: Connection, run: Run, queue: str) -> Run | None:
    """Move the run to `queue` as a new generation. None if another process got there first."""
    values = {"status": "running", "cause": None, "reason": None, "queue": queue, "generation": run.generation + 1}
    retries = run.retries + (run.status == "failed")
    return get(connection, run.id) if change_if(connection, run, wake_at=None, retries=retries, **values) else None


def wake(connection: Connection, *conditions: ColumnElement[bool], **equal: str | None) -> None:
    """Have the matching runs tried again now. Running ones are marked too, in case they are about to pause."""
    waiting = update(runs).where(runs.c.status.in_(("running", "paused")), *conditions).filter_by(**_given(equal))
    if "id" not in equal:
        waiting = waiting.where(runs.c.cause.is_(None) | runs.c.cause.not_in(OWN_WAITS))
    connection.execute(waiting.values(wake_at=now()))


def may_be_held_by(caps: Collection[str], name: str) -> ColumnElement[bool]:
    """False of a run that is paused by another cap than these, which are those of the holder with that name."""
    holder, holders_name, cap = (runs.c.paused_by[place].as_string() for place in range(3))
    is_one = cap.in_(caps) & ((holder == "run") | (holders_name == name))  # Any holder may set a run's caps.
    return or_(runs.c.status != "paused", runs.c.paused_by.is_(None), is_one)


def count(connection: Connection, status: Status, **equal: str | None) -> int:
    query = select(func.count()).select_from(runs).filter_by(status=status, **equal)
    return connection.execute(query).scalar_one()


def paused_by_caps(connection: Connection, team: str) -> list[tuple[str, ReachedCap]]:
    """Each run that a cap has paused, with that cap, from the newest."""
    query = select(runs.c.id, runs.c.paused_by).filter_by(team=team, status="paused", cause="budget")
    found = connection.execute(query.where(runs.c.paused_by.is_not(None)).order_by(runs.c.created_at.desc()))
    return [
        (run_id, ReachedCap(holder, name, cap, Decimal(limit), Decimal(needs)))
        for run_id, (holder, name, cap, limit, needs) in found
    ]


def running_by_queue(connection: Connection) -> dict[tuple[str, str], int]:
    """How many runs are running, by team and queue."""
    query = select(runs.c.team, runs.c.queue, func.count()).filter_by(status="running")
    counts = connection.execute(query.group_by(runs.c.team, runs.c.queue).order_by(runs.c.team, runs.c.queue))
    return {(team, queue): count for team, queue, count in counts}


def longest_running(connection: Connection, team: str, queue: str, limit: int) -> list[Run]:
    query = select(runs).filter_by(team=team, status="running", queue=queue)
    return _all(connection, query.order_by(runs.c.created_at), limit)


def due_to_wake(connection: Connection) -> list[Run]:
    return _all(connection, _WAITING.where(runs.c.wake_at <= now()).order_by(runs.c.created_at))


def waiting_on(connection: Connection, team: str, agent: str, subject: str | None, user: str | None) -> list[Run]:
    """An agent's runs for one subject and user that are to be tried again."""
    return _all(connection, _WAITING.filter_by(team=team, agent=agent, subject=subject, user=user, branch=MAIN_BRANCH))


def parked_subjects(connection: Connection, team: str, agent: str) -> set[str]:
    """Those on which a run of the agent's sleeps, or waits for an event, an answer, or word of a call's outcome."""
    doubts = select(approvals.c.id).where(approvals.c.run_id == runs.c.id)
    is_parked = runs.c.cause.in_(OWN_WAITS) | doubts.filter_by(kind="unknown_outcome", state="pending").exists()
    query = select(runs.c.subject).filter_by(team=team, agent=agent, status="paused", branch=MAIN_BRANCH)
    return {subject or "" for subject in connection.scalars(query.where(is_parked))}


def ancestors(connection: Connection, run: Run) -> Iterator[Run]:
    """The run that this one is a fork of, the run that that one is a fork of, and so on."""
    while run.forked_from:
        run = get(connection, run.forked_from)
        yield run


def _not_found(run_id: str) -> NotFoundError:
    return NotFoundError(
        f"There is no run {run_id!r}. `perdure runs list` shows their ids. An agent's older unchanged runs are deleted."
    )


def _as_json(run: Run) -> dict[str, Any]:
    return run.model_dump(mode="json", include={"stages", "delegates", "request"}, exclude_defaults=True)


def _given(equal: dict[str, str | None]) -> dict[str, str]:
    return {name: value for name, value in equal.items() if value is not None}


def _all(connection: Connection, query: Select[Any], limit: int | None = None) -> list[Run]:
    return rows.valid(connection, query, lambda row: Run(**row._mapping), limit)


def pruned_at(connection: Connection, run_id: str) -> datetime | None:
    found: datetime | None = connection.scalar(select(pruned_runs.c.pruned_at).filter_by(run_id=run_id))
    return found
