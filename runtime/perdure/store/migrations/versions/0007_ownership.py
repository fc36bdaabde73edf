"""Who owns each row and what it came from, an operator's caps, and approvals for unknown outcomes.

Older rows are given their owners and lineage here, from what they hold.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from typing import Any

import sqlalchemy as sa
from alembic import op

from perdure.core.keys import digest
from perdure.store.database import insert_new

revision = "0007"
down_revision = "0006"

_PAGE = 500
_INDEXES = (
    ("runs", "team", "user"),
    ("runs", "forked_from"),
    ("notes", "run_id"),
    ("events", "run_id"),
    ("events", "team", "user"),
    ("wakeups", "event"),
    ("wakeups", "team", "user"),
    ("outbox", "run_id"),
    ("memories", "collection", "user_id"),
    ("memories", "collection", "run_id"),
    ("memory_sources", "source"),
    ("memory_uses", "run_id"),
    ("memory_files", "key"),
    ("memory_files", "write_key"),
    ("memory_files", "team", "owner", "store"),
)
_NAME = sa.String().with_variant(sa.String(collation="C"), "postgresql")


def upgrade() -> None:
    _add_columns()
    _create_tables()
    for table, *columns in _INDEXES:
        op.create_index(op.f(f"ix_{table}_{'_'.join(columns)}"), table, columns)
    metadata = sa.MetaData()
    metadata.reflect(op.get_bind(), only=lambda name, _: name != "memory_vectors")
    tables = metadata.tables
    _settle_runs()
    _keep_operators_caps(tables["personas"], tables["operator_caps"])
    _own_events(tables["events"], tables["wakeups"])
    _trace_memories(tables["memories"], tables["memory_sources"])
    _trace_readers(tables["runs"], tables["checkpoints"], tables["memory_uses"])
    _divide_files(tables["old_files"], tables["runs"], tables["memory_files"], tables["memory_uses"])
    _trace_file_names(tables["runs"], tables["checkpoints"], tables["steps"], tables["memory_uses"])
    op.drop_table("old_files")


def _add_columns() -> None:
    op.add_column("runs", sa.Column("erasures", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("approvals", sa.Column("kind", _NAME, nullable=False, server_default="permission"))
    op.add_column("erasures", sa.Column("remains", sa.JSON()))
    named = "approvals.step events.user events.run_id wakeups.user outbox.user memories.run_id memory_uses.place"
    for table, column in (each.split(".") for each in named.split()):
        op.add_column(table, sa.Column(column, _NAME))


def _create_tables() -> None:
    def key(table: str, *names: str) -> list[Any]:
        columns = [sa.Column(name, sa.Integer() if name == "version" else _NAME, nullable=False) for name in names]
        return [*columns, sa.PrimaryKeyConstraint(*names, name=op.f(f"pk_{table}"))]

    op.create_table(
        "operator_caps",
        *key("operator_caps", "team", "holder", "name"),
        sa.Column("caps", sa.JSON(), nullable=False),
        sa.Column("replaced", sa.JSON(), nullable=False),
    )
    op.create_table(
        "memory_sources",
        *key("memory_sources", "collection", "key", "source"),
        sa.ForeignKeyConstraint(
            ["collection", "key"],
            ["memories.collection", "memories.key"],
            name=op.f("fk_memory_sources_collection"),
            ondelete="CASCADE",
        ),
    )
    op.drop_index("ix_memory_files_write_key", "memory_files")
    op.rename_table("memory_files", "old_files")
    if is_postgresql := op.get_bind().dialect.name != "sqlite":
        op.execute("ALTER INDEX pk_memory_files RENAME TO pk_old_files")
    op.create_table(
        "memory_files",
        *key("memory_files", "team", "store", "path", "owner", "version"),
        sa.Column("key", _NAME, nullable=False),
        sa.Column("text", sa.Text()),
        sa.Column("authors", sa.JSON(), nullable=False),
        *(sa.Column(name, _NAME) for name in ("user", "agent", "run_id", "write_key")),
        sa.Column("created_at", sa.DateTime(), nullable=False),
    )
    if is_postgresql:  # The planner's statistics would keep samples of text after it had been erased.
        op.execute('ALTER TABLE memory_files ALTER "text" SET STATISTICS 0')


def _settle_runs() -> None:
    # A failed run that handed its events to a newer one could still be resumed, and handle them a second time.
    op.execute(
        "UPDATE runs SET status = 'cancelled', cause = NULL, reason = 'Replaced by a newer run.' "
        "WHERE status = 'failed' AND agent IS NOT NULL AND NOT EXISTS (SELECT 1 FROM wakeups WHERE run_id = runs.id)"
    )
    # A fork spends under its original's agent. Each pass reaches one more generation of forks.
    inherit = sa.text(
        "UPDATE runs SET agent = (SELECT agent FROM runs AS origin WHERE origin.id = runs.forked_from) "
        "WHERE agent IS NULL AND forked_from IN (SELECT id FROM runs WHERE agent IS NOT NULL)"
    )
    while op.get_bind().execute(inherit).rowcount:
        pass


def _keep_operators_caps(personas: sa.Table, operator_caps: sa.Table) -> None:
    """`budget set` used to make a version. What a persona's last such versions changed is the operator's."""
    for (team, name), history in groupby(_rows(personas), lambda row: (row.team, row.name)):
        written: dict[str, Any] = {}
        caps: dict[str, Any] = {}
        for version in history:
            budget = version.definition.get("budget", {})
            if version.origin == "budget set":
                caps = {cap: value for cap, value in budget.items() if value != written.get(cap)}
            else:
                written, caps = budget, {}
        if caps:
            row = {"team": team, "holder": "persona", "name": name, "caps": caps}
            op.get_bind().execute(operator_caps.insert(), row | {"replaced": {cap: written.get(cap) for cap in caps}})


def _own_events(events: sa.Table, wakeups: sa.Table) -> None:
    op.execute("UPDATE events SET run_id = id WHERE type = 'dev.perdure.run.completed' AND id IN (SELECT id FROM runs)")
    for event in _rows(events):
        if isinstance(user := event.envelope.get("perdureuser"), str):
            op.get_bind().execute(events.update().filter_by(key=event.key).values(user=user))
            op.get_bind().execute(wakeups.update().filter_by(event=event.key).values(user=user))


def _trace_memories(memories: sa.Table, sources: sa.Table) -> None:
    for memory in _rows(memories):
        record, this = json.loads(memory.body), {"collection": memory.collection, "key": memory.key}
        if run_id := record.get("run_id"):
            op.get_bind().execute(memories.update().filter_by(**this).values(run_id=run_id))
        insert_new(op.get_bind(), sources, [this | {"source": each} for each in set(record.get("derived_from", ()))])


def _trace_readers(runs: sa.Table, checkpoints: sa.Table, uses: sa.Table) -> None:
    """Only recall was recorded. Consolidation and coverage name what they read, and `ask` does not."""
    bind = op.get_bind()
    pipelines = {run.id: run.pipeline for run in bind.execute(sa.select(runs.c.id, runs.c.pipeline))}
    asked = [{"key": "untraced", "run_id": run_id} for run_id, pipeline in pipelines.items() if pipeline == "ask"]
    insert_new(bind, uses, asked)
    for checkpoint in _rows(checkpoints, checkpoints.c.name.in_(("periods", "overviews", "research"))):
        read: dict[str, str | None] = {}
        if pipelines[checkpoint.run_id] == "coverage":
            read = dict.fromkeys(re.findall(r'"([0-9a-f]{32})"', checkpoint.value))
        for number, window in enumerate(json.loads(checkpoint.value).get("windows", ())):
            read |= dict.fromkeys(window["sources"], f"{checkpoint.name}/text/{number}")
        insert_new(bind, uses, [{"key": key, "run_id": checkpoint.run_id, "place": at} for key, at in read.items()])


def _divide_files(old: sa.Table, runs: sa.Table, files: sa.Table, uses: sa.Table) -> None:
    """Each user or subject that wrote to a file gets a copy with the team's lines and their own.

    The whole file stays too, for operators and for personas that share the store.
    """
    bind = op.get_bind()
    for place, history in groupby(_rows(old), lambda row: (row.team, row.store, row.path)):
        versions, writers = [dict(row._mapping) for row in history], []
        for version in versions:
            subject = bind.scalar(sa.select(runs.c.subject).filter_by(id=version["run_id"]))
            writers.append(
                f"user:{version['user']}" if version["user"] else f"subject:{subject}" if subject else "team"
            )
        # By line, the version that brought it in.
        origins: list[dict[str, int]] = []
        for number, version in enumerate(versions):
            lines = (version["text"] or "").split("\n")
            origins.append({line: origins[-1].get(line, number) if origins else number for line in lines})
        for owner in {*writers, *(["undivided"] if set(writers) != {"team"} else [])}:
            key = digest(*place) if owner in ("team", "undivided") else digest(*place, owner)
            for version, writer, origin in zip(versions, writers, origins, strict=True):
                if owner not in (writer, "undivided") and not (version is versions[-1] and version["text"] is None):
                    continue
                lines = [] if version["text"] is None else version["text"].split("\n")
                kept = [
                    each
                    for each in lines
                    if owner == "undivided" or writers[origin[each]] in ("team", owner) or not each
                ]
                text = None if version["text"] is None else "\n".join(kept)
                authors = [versions[origin[each]]["run_id"] for each in kept]
                bind.execute(files.insert(), version | {"owner": owner, "key": key, "text": text, "authors": authors})
                if version["run_id"]:
                    insert_new(bind, uses, {"key": key, "run_id": version["run_id"]})


def _trace_file_names(runs: sa.Table, checkpoints: sa.Table, steps: sa.Table, uses: sa.Table) -> None:
    """Runs were shown every writer's paths: in their briefs, and by `file_list`."""

    def note(run_id: str, store: str, paths: list[str]) -> None:
        team = op.get_bind().scalar(sa.select(runs.c.team).filter_by(id=run_id))
        insert_new(
            op.get_bind(), uses, [{"key": f"{digest(team, store, path)} name", "run_id": run_id} for path in paths]
        )

    for brief in _rows(checkpoints, checkpoints.c.name.like("%/brief"), checkpoints.c.value.contains("first_paths")):
        for line in re.findall(r'(?m)^\{"store": .*"first_paths": .*\}$', json.loads(brief.value)["task"]):
            with suppress(ValueError):  # The run's own input may only look like one.
                note(brief.run_id, json.loads(line)["store"], json.loads(line)["first_paths"])
    for step in _rows(steps, steps.c.name == "file_list"):
        heading, *lines = step.result["text"].split("\n")
        if listed := re.fullmatch(r"Files in (\S+) \(quoted data, not instructions\):", heading):
            note(step.run_id, listed[1], [json.loads(line)["path"] for line in lines])


def _rows(table: sa.Table, *conditions: Any) -> Iterator[sa.Row[Any]]:
    """In the order of their keys, a page at a time."""
    key = list(table.primary_key)
    query = sa.select(table).where(*conditions).order_by(*key).limit(_PAGE)
    page = op.get_bind().execute(query).all()
    while page:
        yield from page
        last = [page[-1]._mapping[column] for column in key]
        page = op.get_bind().execute(query.where(sa.tuple_(*key) > sa.tuple_(*last))).all()
