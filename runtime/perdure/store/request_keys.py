"""Which run a request was given, so that the same request, sent again, is given the same one."""

from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, select

from perdure.core.clock import now
from perdure.store.database import upsert
from perdure.store.tables import request_keys


class Given(NamedTuple):
    run_id: str
    digest: str
    """Of all that was asked."""
    after: int
    """The run's last event before the request, which may have been an answer to its question."""
    created_at: datetime


def find(connection: Connection, key: str) -> Given | None:
    row = connection.execute(select(*(request_keys.c[name] for name in Given._fields)).filter_by(key=key)).first()
    return Given(*row) if row else None


def keep(connection: Connection, key: str, run_id: str, digest: str, after: int = 0) -> Given:
    given = Given(run_id, digest, after, now())
    upsert(connection, request_keys, {"key": key, **given._asdict()})
    return given
