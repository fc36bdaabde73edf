"""The prompts of failed calls, the cap that paused a run, who decided an approval, and when a run began to wait."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"

_NAME = sa.String().with_variant(sa.String(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "failed_prompts",
        sa.Column("run_id", _NAME, nullable=False),
        sa.Column("stage", _NAME, nullable=False),
        sa.Column("turn", sa.Integer(), nullable=False),
        sa.Column("call", sa.Integer(), nullable=False),
        sa.Column("model", _NAME, nullable=False),
        sa.Column("prompt", sa.LargeBinary(), nullable=False),
        sa.Column("failed_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name=op.f("fk_failed_prompts_run_id")),
        sa.PrimaryKeyConstraint("run_id", "stage", "turn", "call", name=op.f("pk_failed_prompts")),
    )
    op.add_column("runs", sa.Column("paused_by", sa.JSON()))
    op.add_column("run_events", sa.Column("created_at", sa.DateTime()))
    op.add_column("approvals", sa.Column("decided_by", _NAME))
    op.add_column("approvals", sa.Column("decided_at", sa.DateTime()))
    op.create_index(op.f("ix_threads_team_updated_at"), "threads", ["team", "updated_at"])
    unmeasured = sa.text("state IN ('held', 'unknown', 'unmeasured')")
    op.create_index(
        "ix_attempts_at_worst_case",
        "attempts",
        ["team", "day"],
        sqlite_where=unmeasured,
        postgresql_where=unmeasured,
    )
