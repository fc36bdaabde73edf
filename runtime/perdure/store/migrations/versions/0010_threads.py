"""Threads and their messages, timers, runs' events, and tokens that are bound to a user."""

import hashlib
import json
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

_NAME = sa.String().with_variant(sa.String(collation="C"), "postgresql")


def upgrade() -> None:
    threads = _create(
        "threads",
        ["id"],
        id=_NAME,
        team=_NAME,
        user=[_NAME],
        name=_NAME,
        length=sa.Integer(),
        holder=[_NAME],
        created_at=sa.DateTime(),
        updated_at=sa.DateTime(),
    )
    messages = _create(
        "messages",
        ["thread", "number"],
        thread=_NAME,
        number=sa.Integer(),
        run_id=_NAME,
        key=_NAME,
        role=_NAME,
        created_at=sa.DateTime(),
        details=sa.JSON(),
        text=sa.Text(),
    )
    _create("thread_summaries", ["thread", "through"], thread=_NAME, through=sa.Integer(), run_id=_NAME, text=sa.Text())
    _create(
        "timers",
        ["id"],
        id=_NAME,
        team=_NAME,
        scope=_NAME,
        run_id=_NAME,
        stage=_NAME,
        state=_NAME,
        started=[_NAME],
        due_at=sa.DateTime(),
        created_at=sa.DateTime(),
        note=sa.Text(),
    )
    _create(
        "run_events",
        ["run_id", "number"],
        run_id=_NAME,
        number=sa.Integer(),
        type=_NAME,
        step=[_NAME],
        attempt=[_NAME],
        text=[sa.Text()],
    )
    _create(
        "request_keys", ["key"], key=_NAME, run_id=_NAME, digest=_NAME, after=sa.Integer(), created_at=sa.DateTime()
    )
    _create("applied_paths", ["team", "path"], team=_NAME, path=_NAME)
    op.drop_index(op.f("ix_runs_team_thread"), "runs")
    for table, *columns in (
        ("runs", "team", "thread", "status"),
        ("threads", "team", "user", "updated_at"),
        ("messages", "run_id"),
        ("thread_summaries", "run_id"),
        ("timers", "run_id"),
        ("timers", "state", "due_at"),
        ("timers", "scope", "due_at"),
        ("request_keys", "run_id"),
    ):
        op.create_index(op.f(f"ix_{table}_{'_'.join(columns)}"), table, columns)
    op.add_column("attempts", sa.Column("callers", sa.JSON(), nullable=True))
    op.add_column("tokens", sa.Column("user", _NAME, nullable=True))
    op.add_column("tokens", sa.Column("personas", sa.JSON(), nullable=False, server_default="[]"))
    op.execute(
        "INSERT INTO run_events (run_id, number, type, step) "
        "SELECT run_id, row_number() OVER (PARTITION BY run_id ORDER BY finished_at), 'step', "
        "stage || '/' || turn || '/' || call FROM steps"
    )
    for thread, said in _earlier_threads():
        op.get_bind().execute(threads.insert(), thread)
        op.get_bind().execute(messages.insert(), said)


def _create(table: str, key: list[str], /, **types: Any) -> sa.Table:
    """A type in a list may be null. `run_id` refers to a run."""
    columns = [
        sa.Column(name, kind[0] if isinstance(kind, list) else kind, nullable=isinstance(kind, list))
        for name, kind in types.items()
    ]
    constraints: list[Any] = [sa.PrimaryKeyConstraint(*key, name=op.f(f"pk_{table}"))]
    if "run_id" in types:
        constraints.append(sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name=op.f(f"fk_{table}_run_id")))
    return op.create_table(table, *columns, *constraints)


def _earlier_threads() -> Iterator[tuple[dict[str, Any], list[dict[str, Any]]]]:
    """A thread used to be the inputs and outputs of its completed runs. An erased run has no output."""
    query = sa.text(
        'SELECT id, team, "user", thread, request, output, created_at, updated_at FROM runs '
        "WHERE thread IS NOT NULL AND branch = 'main' AND status = 'completed' "
        'ORDER BY team, "user", thread, created_at'
    ).columns(request=sa.JSON, output=sa.JSON, created_at=sa.DateTime, updated_at=sa.DateTime)
    found = [run for run in op.get_bind().execute(query) if run.output is not None]
    for (team, user, name), own in groupby(found, lambda run: (run.team, run.user, run.thread)):
        thread = hashlib.sha256(json.dumps([team, user, name], separators=(",", ":")).encode()).hexdigest()[:32]
        said: list[dict[str, Any]] = []
        for run in own:
            answer = run.output if isinstance(run.output, str) else json.dumps(run.output, ensure_ascii=False)
            for key, role, text, at in (
                ("input", "user", run.request.get("text", ""), run.created_at),
                ("output", "assistant", answer, run.updated_at),
            ):
                place = {"thread": thread, "number": len(said) + 1, "run_id": run.id, "key": key}
                said.append(place | {"role": role, "text": text, "details": {}, "created_at": at})
        times = {"created_at": said[0]["created_at"], "updated_at": said[-1]["created_at"]}
        yield {"id": thread, "team": team, "user": user, "name": name, "length": len(said), **times}, said
