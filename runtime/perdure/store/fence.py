"""Keeps work that read a run before an erasure from writing the erased text back.

An erasure counts itself in the row of each run that it changes. Work notes the count when it reads the run, and each of
its writes checks that the count is the same.
"""

from contextvars import ContextVar
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select

from perdure.core.errors import UnavailableError
from perdure.store.prepared import Prepared
from perdure.store.tables import runs

_seen: ContextVar["Seen | None"] = ContextVar("erasures_seen", default=None)
ERASURES = select(runs.c.erasures).where(runs.c.id == bindparam("id")).with_for_update(key_share=True)
_ERASURES = Prepared(ERASURES)
_DRIVER = Prepared(ERASURES.add_columns(runs.c.generation, runs.c.status))


class ErasedError(UnavailableError):
    """The work is to begin again from what the store now holds."""

    extra_attempts = 10

    def __init__(self) -> None:
        super().__init__("Text of this run was erased while a step was using it. Resume the run.", retry_after=0)


class Seen(NamedTuple):
    run_id: str
    generation: int
    erasures: int


def note(run_id: str, generation: int, erasures: int) -> None:
    """For the rest of this unit of work, and the threads that it starts."""
    _seen.set(Seen(run_id, generation, erasures))


def seen() -> Seen | None:
    return _seen.get()


def is_broken(connection: Connection) -> bool:
    """In a transaction, a false answer holds until its end."""
    noted = _seen.get()
    return noted is not None and _ERASURES.rows(connection, {"id": noted.run_id}) != [(noted.erasures,)]


def still_drives(connection: Connection, noted: Seen) -> bool:
    """Whether the run has not been erased from, ended or taken over since."""
    return _DRIVER.rows(connection, {"id": noted.run_id}) == [(noted.erasures, noted.generation, "running")]


def check(connection: Connection) -> None:
    if is_broken(connection):
        raise ErasedError
