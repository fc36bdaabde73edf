"""Connections and transactions."""

import re
import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path

from sqlalchemy import URL, Connection, Executable, Table, create_engine, event, exc, func, make_url, select
from sqlalchemy.dialects import postgresql, sqlite

from perdure.core import extras
from perdure.core.errors import DiskFullError, OutageError, PerdureError, SettingsError, UnavailableError
from perdure.store.migrate import migrate
from perdure.store.prepared import Prepared, Values

CONNECTIONS = 8
# A write-ahead log otherwise stays as large as it has ever been.
_LOG_LIMIT = "journal_size_limit=16000000"
_POSTGRESQL = ("postgres", "postgresql", "postgresql+psycopg")

working_for: ContextVar[str | None] = ContextVar("working_for", default=None)
"""The team in whose line this thread waits for a connection to PostgreSQL."""


class Database:
    """The store, migrated to this release's format. Safe to share between threads and between processes."""

    def __init__(self, location: str | Path, *, connections: int = CONNECTIONS) -> None:
        """Open a SQLite file, or the database that a URL names, with at most `connections` to PostgreSQL."""
        url = _url(location)
        self.is_sqlite = url.drivername not in _POSTGRESQL
        if self.is_sqlite:
            self.name = str(url.database)
            self.engine = create_engine(url, pool_size=8, max_overflow=-1, hide_parameters=True)
            event.listen(self.engine, "connect", _configure_sqlite)
            # SQLite makes a blocked writer sleep and poll; a lock hands over between our own threads at once.
            self._writing = threading.Lock()
            self._writer: Connection | None = None
        else:
            self.name = url.set(drivername="postgresql", query={}).render_as_string(hide_password=True)
            extras.require("postgres", "PostgreSQL")
            from perdure.store.postgres import Connections

            self._postgres = Connections(url, connections, working_for.get)
            self.engine = self._postgres.engine
        try:
            migrate(self)
        except BaseException:
            self.close()
            raise

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A connection on which each statement sees the latest commit. Never wait for another thread inside one."""
        with self._explained(), self.engine.connect() if self.is_sqlite else self._postgres.borrow() as connection:
            yield connection

    @contextmanager
    def write(self, *, urgent: bool = False) -> Iterator[Connection]:
        """A transaction. Never nest one or wait inside one.

        On SQLite it excludes every other writer. On PostgreSQL it excludes none, so take `teams.lock` before deciding
        anything, and it is ended if it idles for a few seconds. `urgent` is for a sign of life, which must not queue
        behind the threads that are waiting for a team.
        """
        with self._explained():
            if not self.is_sqlite:
                with self._postgres.transaction(urgent=urgent) as connection:
                    yield connection
                return
            with self._writing:
                # One connection does all the writing, so its cache of pages is not emptied by each commit.
                connection = self._writer = self._writer or self.engine.connect()
                try:
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                    yield connection
                    connection.commit()
                except BaseException:
                    self._writer = None
                    connection.close()
                    raise

    def close(self) -> None:
        if self.is_sqlite and self._writing.acquire(timeout=1):
            if self._writer:
                self._writer.close()
            self._writer = None
            self._writing.release()
        self.engine.dispose()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except exc.TimeoutError:
            raise OutageError(
                f"Every connection to the store at {self.name} is busy. Check its load, or raise database_connections."
            ) from None
        except exc.DBAPIError as error:
            cause = (str(error.orig).splitlines() or [type(error.orig).__name__])[0]
            message = f"Cannot use the store at {self.name}: {cause}."
            if not self.is_sqlite and (lasting := self._postgres.lasting_failure(error.orig, message)):
                raise lasting from None
            if isinstance(error, exc.IntegrityError | exc.ProgrammingError):
                raise
            raise _failure(message, cause if self.is_sqlite else "") from None


def allow_pauses(connection: Connection, seconds: int) -> None:
    """Let this transaction think, and wait for locks, for that long at a time. It must not hold a team's lock."""
    if connection.dialect.name != "sqlite":
        for limit in ("idle_in_transaction_session_timeout", "lock_timeout"):
            connection.exec_driver_sql(f"SET LOCAL {limit} = {seconds * 1000:d}")


def take_turns(connection: Connection, name: str) -> None:
    """Wait for every other transaction that has called this with `name`, where there is no row to lock."""
    if connection.dialect.name != "sqlite":
        connection.execute(select(func.pg_advisory_xact_lock(func.hashtextextended(f"perdure {name}", 0))))


def insert_new(connection: Connection, table: Table, rows: Values | Sequence[Values]) -> int:
    """Insert the rows whose keys are not there yet, and return how many those were."""
    if not rows:
        return 0
    if isinstance(rows, Mapping):
        return _insert_one(connection.dialect.name, table).run(connection, rows)
    return len(connection.execute(_insert_new(connection.dialect.name, table), rows).all())


def upsert(connection: Connection, table: Table, row: Values) -> None:
    """Insert `row`, or overwrite the columns that it gives in the row with the same primary key."""
    key = [column.name for column in table.primary_key]
    statement = _insert(connection.dialect.name, table)
    changes = {name: statement.excluded[name] for name in row if name not in key}
    if changes:
        connection.execute(statement.on_conflict_do_update(index_elements=key, set_=changes), row)
    else:
        insert_new(connection, table, [row])


def _insert(dialect: str, table: Table) -> sqlite.Insert | postgresql.Insert:
    return sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)


@cache
def _insert_new(dialect: str, table: Table) -> Executable:
    """Building a statement, and the key to its compiled form, takes longer than running it."""
    return _insert(dialect, table).on_conflict_do_nothing().returning(*table.primary_key)


@cache
def _insert_one(dialect: str, table: Table) -> Prepared:
    return Prepared(_insert(dialect, table).on_conflict_do_nothing())


def _url(location: str | Path) -> URL:
    if isinstance(location, Path):
        return URL.create("sqlite", database=str(location))
    with suppress(exc.ArgumentError, ValueError):
        url = make_url(location)
        # A bare @ in a password would make the rest of it the host, which messages repeat.
        if (url.drivername in _POSTGRESQL and "@" not in (url.host or "")) or (
            url.drivername == "sqlite" and url.database
        ):
            return url
    raise SettingsError(
        "The database's URL cannot be used. Write it as postgresql://USER:PASSWORD@HOST:PORT/NAME, with any special "
        "character of the password percent-encoded."
    )


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.isolation_level = None  # `Database.write` begins transactions itself, with the write lock.
    # FULL, because a journal entry lost to a power cut would be a call paid for twice.
    for pragma in ("busy_timeout=30000", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON", _LOG_LIMIT):
        connection.execute(f"PRAGMA {pragma}")


def _failure(message: str, cause: str) -> PerdureError:
    if re.search("no such (table|column)|has no column", cause):
        return SettingsError(
            f"{message} If it is an application's, list the table in its `tables`, or add the column with SQL."
        )
    if "full" in cause or "disk I/O" in cause:
        return DiskFullError(
            f"{message} The disk may be full: free some space, then run `perdure resume`. Nothing stored is lost."
        )
    if "not a database" in cause or "malformed" in cause:
        return UnavailableError(f"{message} The file is damaged: restore a backup, or move it aside to start afresh.")
    return OutageError(f"{message} Check that it is reachable and writable, then run `perdure resume`.")
