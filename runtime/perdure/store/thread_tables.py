"""The tables of conversations: threads, their messages, and the timers that runs set."""

from sqlalchemy import JSON, Column, ForeignKey, Index, Integer, String, Table, Text

from perdure.store.schema import Instant, holds, metadata

threads = Table(
    "threads",
    metadata,
    Column("id", String, primary_key=True),
    Column("team", String, nullable=False),
    Column("user", String),
    Column("name", String, nullable=False),
    Column("length", Integer, nullable=False),  # The number of its latest message.
    Column("holder", String),  # The run whose turn it is, for as long as that is running.
    Column("created_at", Instant, nullable=False),
    Column("updated_at", Instant, nullable=False),
    Index(None, "team", "user", "updated_at"),
    Index(None, "team", "updated_at"),
    info=holds(user="user"),
)

messages = Table(
    "messages",
    metadata,
    Column("thread", String, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("run_id", String, ForeignKey("runs.id"), nullable=False, index=True),
    Column("key", String, nullable=False),  # Unique in its run.
    Column("role", String, nullable=False),
    Column("created_at", Instant, nullable=False),
    Column("details", JSON, nullable=False),
    Column("text", Text, nullable=False),
    info=holds(run="run_id", text=("text", "details")),
)

# What a model wrote of a thread's messages, from the first to the one numbered `through`.
thread_summaries = Table(
    "thread_summaries",
    metadata,
    Column("thread", String, primary_key=True),
    Column("through", Integer, primary_key=True),
    Column("run_id", String, ForeignKey("runs.id"), nullable=False, index=True),
    Column("text", Text, nullable=False),
    info=holds(run="run_id", text=("text",)),
)

timers = Table(
    "timers",
    metadata,
    Column("id", String, primary_key=True),
    Column("team", String, nullable=False),
    Column("scope", String, nullable=False),
    Column("run_id", String, ForeignKey("runs.id"), nullable=False, index=True),  # The run that set it.
    Column("stage", String, nullable=False),
    Column("state", String, nullable=False),
    Column("started", String),  # The run that it started.
    Column("due_at", Instant, nullable=False),
    Column("created_at", Instant, nullable=False),
    Column("note", Text, nullable=False),
    Index(None, "state", "due_at"),
    Index(None, "scope", "due_at"),
    info=holds(run="run_id", text=("note",)),
)
