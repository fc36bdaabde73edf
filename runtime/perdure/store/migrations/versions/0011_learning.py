"""What ranking reads of a memory, a collection's change of model, and the messages that learning reads."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

_NAME = sa.String().with_variant(sa.String(collation="C"), "postgresql")


def upgrade() -> None:
    for name in ("title_terms", "first_day", "last_day"):
        op.add_column("memories", sa.Column(name, sa.Integer(), nullable=False, server_default="0"))
    # Left empty, it has each row derived anew when memory is next opened.
    op.add_column("memories", sa.Column("stored_at", sa.BigInteger()))
    op.add_column("memories", sa.Column("next_model", _NAME))
    op.add_column("memories", sa.Column("next_vectors", sa.LargeBinary()))
    op.add_column("memory_stamps", sa.Column("stored_at", sa.BigInteger(), nullable=False, server_default="0"))
    op.create_index("ix_memories_collection_team_id_stored_at", "memories", ["collection", "team_id", "stored_at"])
    for name, columns, condition in (
        ("underived", ["collection"], sa.text("stored_at IS NULL")),
        ("tagged", ["collection", "team_id"], sa.text("tags <> ''")),
    ):
        op.create_index(f"ix_memories_{name}", "memories", columns, sqlite_where=condition, postgresql_where=condition)
    op.create_table(
        "memory_readings",
        sa.Column("team", _NAME, nullable=False),
        sa.Column("key", _NAME, nullable=False),
        sa.Column("due_at", sa.DateTime()),
        sa.PrimaryKeyConstraint("team", "key", name=op.f("pk_memory_readings")),
    )
    op.create_index("ix_memory_readings_due_at", "memory_readings", ["due_at"])
