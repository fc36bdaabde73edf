"""Threads: each is one user's conversation, or the team's if it has no user. Its messages are only ever added to."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple

from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from perdure.core.clock import now
from perdure.core.errors import NotFoundError
from perdure.core.keys import digest
from perdure.core.model import Frozen
from perdure.core.names import MAIN_BRANCH
from perdure.store import runs
from perdure.store.database import insert_new
from perdure.store.prepared import Prepared
from perdure.store.runs import Run
from perdure.store.schema import contains
from perdure.store.tables import runs as run_rows
from perdure.store.thread_tables import messages, thread_summaries, threads

# A `timer` is the note that a run left itself. It opens an exchange, as a `user` does.
Role = Literal["user", "timer", "assistant", "tool"]

INPUT, OUTPUT = "input", "output"
"""The keys of a run's first and last messages."""


class Thread(Frozen):
    name: str
    user: str | None
    messages: int
    """The number of its latest message."""
    created_at: datetime
    updated_at: datetime


class Entry(NamedTuple):
    """A message as it is stored. `details` are the other fields of a prompt's message."""

    key: str
    role: Role
    text: str
    details: dict[str, Any] = {}
    number: int = 0
    run_id: str = ""
    created_at: datetime | None = None


class Summary(NamedTuple):
    through: int = 0
    text: str = ""


_THREADS = select(
    threads.c.name, threads.c.user, threads.c.length.label("messages"), threads.c.created_at, threads.c.updated_at
)
_HOLDER = Prepared(select(threads.c.holder).where(threads.c.id == bindparam("id")))
_KEYS = Prepared(select(messages.c.key, messages.c.number).where(messages.c.run_id == bindparam("run")))
_RUNNING = Prepared(
    select(run_rows.c.id, run_rows.c.user, run_rows.c.branch)
    .filter_by(team=bindparam("team"), thread=bindparam("thread"), status="running")
    .order_by(run_rows.c.created_at, run_rows.c.id)
)
_ENTRIES = select(
    *(
        func.substr(messages.c.text, 1, bindparam("width")).label(name) if name == "text" else messages.c[name]
        for name in Entry._fields
    )
).where(
    messages.c.thread == bindparam("thread"),
    messages.c.number > bindparam("after"),
    messages.c.number < bindparam("before"),
)
_OLDEST = Prepared(_ENTRIES.order_by(messages.c.number).limit(bindparam("most")))
_NEWEST = Prepared(_ENTRIES.order_by(messages.c.number.desc()).limit(bindparam("most")))
_ENDLESS = 2**31 - 1


def id_of(team: str, user: str | None, name: str | None) -> str:
    return digest(team, user, name)


def of_run(run: Run) -> str:
    return id_of(run.team, run.user, run.thread)


def get(connection: Connection, team: str, user: str | None, name: str) -> Thread:
    row = connection.execute(_THREADS.where(threads.c.id == id_of(team, user, name))).first()
    if row is None:
        whose = f"of the user {user[:80]!r}" if user else "that has no user"
        raise NotFoundError(f"There is no thread {name[:80]!r} {whose}. `perdure threads list` shows whose each is.")
    return Thread(**row._mapping)


def listing(
    connection: Connection,
    team: str,
    user: str | None,
    *,
    before: datetime | None,
    limit: int,
    search: str = "",
    offset: int = 0,
) -> list[Thread]:
    """The most lately used first. With no `user`, everyone's."""
    query = _THREADS.where(threads.c.team == team).order_by(threads.c.updated_at.desc()).offset(offset).limit(limit)
    if search:
        query = query.where(contains(search, threads.c.name, threads.c.user))
    if user is not None:
        query = query.where(threads.c.user == user)
    if before:
        query = query.where(threads.c.updated_at < before)
    return [Thread(**row._mapping) for row in connection.execute(query)]


def holder(connection: Connection, run: Run) -> str | None:
    row = _HOLDER.first(connection, {"id": of_run(run)})
    return row.holder if row else None


def line(connection: Connection, run: Run) -> list[str]:
    """The running runs of that run's thread: the one whose turn it is, then the others from the oldest."""
    found = _RUNNING.rows(connection, {"team": run.team, "thread": run.thread})
    held_by = holder(connection, run)
    own = [each.id for each in found if (each.user, each.branch) == (run.user, MAIN_BRANCH)]
    return sorted(own, key=lambda each: each != held_by)


def hold(connection: Connection, run: Run) -> None:
    """Give the run its thread's turn. The caller has the team's lock."""
    times = {"created_at": now(), "updated_at": now()}
    row = {"id": of_run(run), "team": run.team, "user": run.user, "name": run.thread, "length": 0, **times}
    if not insert_new(connection, threads, row | {"holder": run.id}):
        connection.execute(update(threads).filter_by(id=of_run(run)).values(holder=run.id))


def numbers(connection: Connection, run_id: str) -> dict[str, int]:
    """The number of each message that the run has added, by its key."""
    return dict(_KEYS.rows(connection, {"run": run_id}))


def position(connection: Connection, run: Run) -> int:
    """The number of the run's first message. A fork has its original's, and 0 if that has none."""
    original = [run, *runs.ancestors(connection, run)][-1]
    return numbers(connection, original.id).get(INPUT, 0)


def append(connection: Connection, run: Run, entries: Sequence[Entry]) -> None:
    """Add those that the run has not added before. The caller has the team's lock."""
    known, thread = numbers(connection, run.id), of_run(run)
    if not (new := [each for each in entries if each.key not in known]):
        return
    longer = update(threads).filter_by(id=thread).values(length=threads.c.length + len(new), updated_at=now())
    length = connection.execute(longer.returning(threads.c.length)).scalar_one()
    common = {"thread": thread, "run_id": run.id, "created_at": now()}
    numbered = enumerate(new, length - len(new) + 1)
    connection.execute(insert(messages), [each._asdict() | common | {"number": number} for number, each in numbered])


def entries(
    connection: Connection,
    thread: str,
    *,
    after: int = 0,
    before: int | None = None,
    most: int = _ENDLESS,
    newest: bool = False,
    width: int = _ENDLESS,
) -> list[Entry]:
    """In order, the oldest `most` between two numbers, or the `newest`. Each text is cut at `width` characters."""
    given = {"thread": thread, "after": after, "before": _ENDLESS if before is None else before}
    rows = (_NEWEST if newest else _OLDEST).rows(connection, given | {"most": most, "width": width})
    return sorted((Entry(*row) for row in rows), key=lambda each: each.number)


def entries_of_run(connection: Connection, run_id: str) -> list[Entry]:
    query = select(*(messages.c[name] for name in Entry._fields)).filter_by(run_id=run_id)
    return [Entry(*row) for row in connection.execute(query.order_by(messages.c.number))]


def summary(connection: Connection, thread: str, before: int = _ENDLESS) -> Summary:
    """The fullest of those that end before that number."""
    query = select(thread_summaries.c.through, thread_summaries.c.text).filter_by(thread=thread)
    query = query.where(thread_summaries.c.through < before).order_by(thread_summaries.c.through.desc())
    return Summary(*(connection.execute(query.limit(1)).first() or ()))


def save_summary(connection: Connection, run: Run, made: Summary) -> None:
    insert_new(connection, thread_summaries, {"thread": of_run(run), "run_id": run.id, **made._asdict()})


def drop_summaries(connection: Connection, thread: str, since: int) -> None:
    """Delete those that cover the message with that number. Later runs write them anew from what is left."""
    connection.execute(delete(thread_summaries).filter_by(thread=thread).where(thread_summaries.c.through >= since))


def delete_if_empty(connection: Connection, thread: str) -> None:
    has_messages = select(messages.c.number).filter_by(thread=thread).exists()
    connection.execute(delete(threads).filter_by(id=thread).where(~has_messages))
