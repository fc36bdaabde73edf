"""Python stages: their waits, state and delegates. A run's source becomes one of its application's options."""

import json
from contextlib import suppress

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

_PAGE = 500
_NAME = sa.String().with_variant(sa.String(collation="C"), "postgresql")


def upgrade() -> None:
    op.add_column("runs", sa.Column("retries", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("runs", sa.Column("deaths", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("runs", sa.Column("delegates", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("attempts", sa.Column("worker", _NAME))
    op.create_table(
        "waits",
        sa.Column("run_id", _NAME, nullable=False),
        sa.Column("step", _NAME, nullable=False),
        sa.Column("team", _NAME, nullable=False),
        sa.Column("topic", _NAME),
        sa.Column("until", sa.DateTime()),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name=op.f("fk_waits_run_id")),
        sa.PrimaryKeyConstraint("run_id", "step", name=op.f("pk_waits")),
    )
    op.create_index("ix_waits_team_topic_created_at", "waits", ["team", "topic", "created_at"])
    op.create_table(
        "states",
        sa.Column("id", _NAME, nullable=False),
        sa.Column("scope", _NAME, nullable=False),
        sa.Column("team", _NAME, nullable=False),
        sa.Column("agent", _NAME),
        sa.Column("run_id", _NAME, nullable=False),
        sa.Column("entry", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name=op.f("fk_states_run_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_states")),
    )
    op.create_index("ix_states_scope", "states", ["scope"])
    op.create_index("ix_states_run_id", "states", ["run_id"])
    op.execute("UPDATE runs SET retries = generation - 1 WHERE status = 'failed'")
    # Their workflows are of kinds that no longer exist. The next generation's goes on from the store.
    op.execute("UPDATE runs SET generation = generation + 1 WHERE status = 'running'")
    op.execute("""UPDATE runs SET stages = '[{"name": "migration"}]' WHERE pipeline = 'memory migration'""")
    _move_sources()
    _key_watches_by_source()


def _key_watches_by_source() -> None:
    old = sa.text("SELECT team, subject, seen, polled_at FROM watches").columns(seen=sa.JSON, polled_at=sa.DateTime)
    rows = op.get_bind().execute(old).mappings().all()
    op.drop_table("watches")
    watches = op.create_table(
        "watches",
        sa.Column("team", _NAME, nullable=False),
        sa.Column("source", _NAME, nullable=False),
        sa.Column("subject", _NAME, nullable=False),
        sa.Column("seen", sa.JSON(), nullable=False),
        sa.Column("polled_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("team", "source", "subject", name=op.f("pk_watches")),
    )
    op.bulk_insert(watches, [{**row, "source": "perdure/edgar"} for row in rows])


def _move_sources() -> None:
    connection, runs = op.get_bind(), sa.table("runs", sa.column("id"), sa.column("request", sa.JSON()))
    page = sa.select(runs.c.id, sa.cast(runs.c.request, sa.Text)).order_by(runs.c.id).limit(_PAGE)
    last = ""
    while rows := connection.execute(page.where(runs.c.id > last)).all():
        for run_id, text in rows:
            with suppress(ValueError, TypeError, KeyError, AttributeError):  # It was erased, or is invalid.
                request = json.loads(text)
                request["options"] = {"edgar": request.pop("source")}
                connection.execute(sa.update(runs).where(runs.c.id == run_id).values(request=request))
        last = rows[-1].id
