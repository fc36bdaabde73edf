"""The tables of runs, of what they produce and of what they spend."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    ColumnElement,
    Date,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    String,
    Table,
    Text,
    text,
)

from perdure.store.schema import ERASED, Counter, Expiry, Instant, Packed, holds, metadata

_UNCHANGED = text("status = 'unchanged'")
# Of an attempt: no provider has reported its usage. SQLite uses its index only for a query with these very words.
AT_WORST_CASE = text("state IN ('held', 'unknown', 'unmeasured')")

# One row, made at first need. It keeps apart the workflows of stores that share a Temporal namespace.
identity = Table(
    "identity",
    metadata,
    Column("row", Integer, primary_key=True, autoincrement=False),
    Column("id", String, nullable=False),
    info=holds(),
)

teams = Table(
    "teams",
    metadata,
    Column("id", String, primary_key=True),
    Column("caps", JSON, nullable=False),
    Column("created_at", Instant, nullable=False),
    info=holds(),
)

halts = Table(
    "halts",
    metadata,
    Column("team", String, primary_key=True),
    Column("created_at", Instant, nullable=False),
    info=holds(),
)

runs = Table(
    "runs",
    metadata,
    Column("id", String, primary_key=True),
    Column("team", String, ForeignKey("teams.id"), nullable=False),
    Column("pipeline", String, nullable=False),
    Column("stages", JSON, nullable=False),
    Column("subject", String),
    Column("request", JSON, nullable=False),
    Column("request_key", String, nullable=False),
    Column("user", String),
    Column("thread", String),
    Column("agent", String),
    Column("branch", String, nullable=False),
    Column("forked_from", String),
    Column("status", String, nullable=False),
    Column("cause", String),
    Column("reason", Text),
    Column("output", JSON),
    Column("caps", JSON, nullable=False),
    Column("queue", String, nullable=False),
    Column("generation", Integer, nullable=False),
    Column("retries", Integer, nullable=False, server_default="0"),
    Column("deaths", Integer, nullable=False, server_default="0"),
    Column("delegates", JSON, nullable=False, server_default="[]"),
    Column("erasures", Integer, nullable=False, server_default="0"),
    Column("seconds", Double, nullable=False),
    Column("timed_until", Double, nullable=False),
    Column("wake_at", Instant),
    Column("created_at", Instant, nullable=False),
    Column("updated_at", Instant, nullable=False),
    Column("paused_by", JSON(none_as_null=True)),
    Index(None, "team", "created_at"),
    Index(None, "team", "request_key"),
    Index(None, "team", "thread", "status"),
    Index(None, "team", "agent", "created_at"),
    Index(None, "status", "agent"),
    Index(None, "team", "status", "created_at"),
    Index(None, "team", "user"),
    Index(None, "forked_from"),
    Index(
        "ix_runs_unchanged",
        "team",
        "agent",
        "subject",
        "created_at",
        sqlite_where=_UNCHANGED,
        postgresql_where=_UNCHANGED,
    ),
    info=holds(
        run="id",
        text=("request", "output", "reason"),
        emptied={
            "request": {"text": ERASED},
            "output": None,
            "reason": "Its text was erased by `perdure memory forget`.",
        },
        names={"user": None, "thread": None, "subject": None},
    ),
)

# What the prompts of a persona's version begin with. The `shared` of a checkpoint or a step may name one.
prefixes = Table(
    "prefixes",
    metadata,
    Column("digest", String, primary_key=True),
    Column("value", Packed, nullable=False),
    info=holds(),
)

checkpoints = Table(
    "checkpoints",
    metadata,
    Column("run_id", String, ForeignKey("runs.id"), primary_key=True),
    Column("name", String, primary_key=True),
    Column("format", Integer, nullable=False),
    Column("value", Packed, nullable=False),
    Column("created_at", Instant, nullable=False),
    Column("shared", JSON(none_as_null=True)),  # What `value` leaves out, as `sharing` wrote it.
    info=holds(run="run_id", text=("value",), lives="with journal"),
)

steps = Table(
    "steps",
    metadata,
    Column("run_id", String, ForeignKey("runs.id"), primary_key=True),
    Column("stage", String, primary_key=True),
    Column("turn", Integer, primary_key=True),
    Column("call", Integer, primary_key=True),
    Column("kind", String, nullable=False),
    Column("name", String, nullable=False),
    Column("request", Packed, nullable=False),
    Column("result", Packed, nullable=False),
    Column("finished_at", Instant, nullable=False),
    Column("shared", JSON(none_as_null=True)),  # What `request` leaves out, as `sharing` wrote it.
    info=holds(run="run_id", text=("request", "result"), lives="with journal"),
)

# The prompt of a model call that has failed, until an attempt at it succeeds.
failed_prompts = Table(
    "failed_prompts",
    metadata,
    Column("run_id", String, ForeignKey("runs.id"), primary_key=True),
    Column("stage", String, primary_key=True),
    Column("turn", Integer, primary_key=True),
    Column("call", Integer, primary_key=True),
    Column("model", String, nullable=False),
    Column("prompt", Packed, nullable=False),
    Column("failed_at", Instant, nullable=False),
    info=holds(run="run_id", text=("prompt",), lives="with journal"),
)

# What a reader of a run is told, in the order that it was committed. A step's own text stays in the journal.
run_events = Table(
    "run_events",
    metadata,
    Column("run_id", String, ForeignKey("runs.id"), primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("type", String, nullable=False),
    Column("step", String),  # For a wait, its cause.
    Column("attempt", String),
    Column("text", Text),
    Column("created_at", Instant),  # Only a wait has one.
    info=holds(
        run="run_id",
        text=("text",),
        emptied={"text": None},
        lives="with run",
        # The pieces of a streamed reply serve only a reader who reconnects.
        expires=Expiry(days=1, only=lambda table: table.c.type == "text"),
    ),
)

# The run that a request started or answered, by a digest that the same request would have again.
request_keys = Table(
    "request_keys",
    metadata,
    Column("key", String, primary_key=True),
    Column("run_id", String, ForeignKey("runs.id"), nullable=False, index=True),
    Column("digest", String, nullable=False),
    Column("after", Integer, nullable=False),  # The run's last event before the request.
    Column("created_at", Instant, nullable=False),
    info=holds(run="run_id"),
)

# The images and PDFs that a run was given, or that its tools returned.
attachments = Table(
    "attachments",
    metadata,
    Column("run_id", String, ForeignKey("runs.id"), primary_key=True),
    Column("digest", String, primary_key=True),
    Column("data", LargeBinary, nullable=False),
    info=holds(run="run_id", lives="with journal"),
)

# The most tokens that a model has lately billed beyond what a request allowed it.
overruns = Table(
    "overruns",
    metadata,
    Column("model", String, primary_key=True),
    Column("input_tokens", BigInteger, nullable=False),
    Column("output_tokens", BigInteger, nullable=False),
    Column("seen_at", Instant, nullable=False),
    info=holds(),
)

# What a run's steps are waiting for. A row outlives its `topic`, since it also keeps the wait's deadline.
waits = Table(
    "waits",
    metadata,
    Column("run_id", String, ForeignKey("runs.id"), primary_key=True),
    Column("step", String, primary_key=True),
    Column("team", String, nullable=False),
    Column("topic", String),
    Column("until", Instant),
    Column("created_at", Instant, nullable=False),
    Index(None, "team", "topic", "created_at"),
    info=holds(run="run_id"),
)

# One key of `context.state`, as the run that last changed it left it.
states = Table(
    "states",
    metadata,
    Column("id", String, primary_key=True),
    Column("scope", String, nullable=False, index=True),
    Column("team", String, nullable=False),
    Column("agent", String),
    Column("run_id", String, ForeignKey("runs.id"), nullable=False, index=True),
    Column("entry", JSON, nullable=False),
    info=holds(run="run_id", text=("entry",)),
)

# Finished runs whose steps and checkpoints have been deleted for their age.
pruned_runs = Table(
    "pruned_runs",
    metadata,
    Column("run_id", String, ForeignKey("runs.id"), primary_key=True),
    Column("pruned_at", Instant, nullable=False),
    info=holds(run="run_id", lives="with run"),
)

signals = Table(
    "signals",
    metadata,
    Column("id", Counter, primary_key=True),
    Column("run_id", String, ForeignKey("runs.id"), nullable=False, index=True),
    Column("text", Text, nullable=False),
    Column("created_at", Instant, nullable=False),
    info=holds(run="run_id", text=("text",)),
)

approvals = Table(
    "approvals",
    metadata,
    Column("id", String, primary_key=True),
    Column("team", String, nullable=False),
    Column("run_id", String, ForeignKey("runs.id"), nullable=False, index=True),
    Column("kind", String, nullable=False, server_default="permission"),
    Column("step", String),
    Column("action", String, nullable=False),
    Column("detail", Text, nullable=False),
    Column("state", String, nullable=False, index=True),
    Column("comment", Text),
    Column("created_at", Instant, nullable=False),
    Column("expires_at", Instant, nullable=False),
    Column("decided_by", String),
    Column("decided_at", Instant),
    info=holds(run="run_id", text=("detail", "comment")),
)

notes = Table(
    "notes",
    metadata,
    Column("id", String, primary_key=True),
    Column("team", String, nullable=False),
    Column("run_id", String, ForeignKey("runs.id"), nullable=False, index=True),
    Column("branch", String, nullable=False),
    Column("subject", String, nullable=False),
    Column("label", String, nullable=False),
    Column("known_at", Date, nullable=False),
    Column("fingerprint", String, nullable=False),
    Column("title", Text, nullable=False),
    Column("headline", Text, nullable=False),
    Column("weight", Double, nullable=False),
    Column("markdown", Text, nullable=False),
    Column("data", JSON, nullable=False),
    Column("created_at", Instant, nullable=False),
    Index(None, "team", "branch", "subject", "known_at", "created_at", "id"),
    Index(None, "team", "label"),
    Index(None, "team", "created_at"),
    info=holds(run="run_id", text=("title", "headline", "markdown", "data")),
)

personas = Table(
    "personas",
    metadata,
    Column("team", String, ForeignKey("teams.id"), primary_key=True),
    Column("name", String, primary_key=True),
    Column("version", Integer, primary_key=True),
    Column("definition", JSON, nullable=False),
    Column("origin", String, nullable=False),
    Column("created_at", Instant, nullable=False),
    info=holds(),
)

# The files and folders that have been applied, which `perdure up --reload` watches.
applied_paths = Table(
    "applied_paths",
    metadata,
    Column("team", String, primary_key=True),
    Column("path", String, primary_key=True),
    info=holds(),
)

# Set by `perdure budget set` over what a persona's or an agent's definition says.
operator_caps = Table(
    "operator_caps",
    metadata,
    Column("team", String, primary_key=True),
    Column("holder", String, primary_key=True),
    Column("name", String, primary_key=True),
    Column("caps", JSON, nullable=False),
    Column("replaced", JSON, nullable=False),  # What the definition said of those caps at the time.
    info=holds(),
)


def _records_no_spend(table: Table) -> ColumnElement[bool]:
    """Those that record no spend, and no call whose outcome is in doubt."""
    is_journaled = (table.c.kind == "tool") & (table.c.state == "settled")
    return (table.c.micros == 0) & (is_journaled | table.c.state.in_(("released", "refused", "unsent")))


attempts = Table(
    "attempts",
    metadata,
    Column("id", String, primary_key=True),
    Column("team", String, nullable=False),
    Column("run_id", String),
    Column("step", String),
    Column("kind", String, nullable=False),
    Column("name", String, nullable=False),
    Column("persona", String),
    Column("agent", String),
    Column("subject", String),
    Column("day", Date, nullable=False),
    Column("state", String, nullable=False),
    Column("worker", String),
    Column("lease_until", Double, nullable=False),
    Column("micros", BigInteger, nullable=False),
    Column("input_tokens", BigInteger, nullable=False),
    Column("output_tokens", BigInteger, nullable=False),
    Column("error", Text),
    Column("created_at", Instant, nullable=False),
    Column("callers", JSON(none_as_null=True)),
    Index(None, "run_id", "step"),
    Index(None, "lease_until"),
    Index(None, "team", "day"),
    Index("ix_attempts_at_worst_case", "team", "day", sqlite_where=AT_WORST_CASE, postgresql_where=AT_WORST_CASE),
    info=holds(
        run="run_id",
        text=("error",),
        emptied={"error": None},
        names={"subject": None},
        lives="with run",
        expires=Expiry("created_at", only=_records_no_spend),
    ),
)

totals = Table(
    "totals",
    metadata,
    Column("team", String, primary_key=True),
    Column("account", String, primary_key=True),
    Column("micros", BigInteger, nullable=False),
    Column("tokens", BigInteger, nullable=False),
    Column("steps", Counter, nullable=False),
    info=holds(),
)

workers = Table(
    "workers",
    metadata,
    Column("id", String, primary_key=True),
    Column("queue", String, nullable=False),
    Column("host", String, nullable=False),
    Column("pid", Integer, nullable=False),
    Column("started_at", Double, nullable=False),
    Column("seen_at", Double, nullable=False),
    info=holds(),
)

rate_limits = Table(
    "rate_limits",
    metadata,
    Column("name", String, primary_key=True),
    Column("next_at", Double, nullable=False),
    Column("blocked_until", Double, nullable=False),
    info=holds(),
)
