"""Which task queues have a living worker, so that a dead process's runs can be adopted and a living one's cannot."""

import os
import secrets
import socket
import time
from typing import Any

import psutil
from sqlalchemy import Connection, Row, delete, select

from perdure.store.database import insert_new, upsert
from perdure.store.tables import identity, workers

SHARED_QUEUE = "perdure"  # Served by `up` and `worker`. A foreground command has a queue of its own.
MAINTENANCE_QUEUE = "maintenance"  # Whatever deletes memories, so that its workers can have a role of their own.
UNCLAIMED = "unclaimed"  # No worker serves it, so a long-running worker adopts whatever is put on it.
SILENCE_SECONDS = 8


def store_id(connection: Connection) -> str:
    insert_new(connection, identity, {"row": 1, "id": secrets.token_hex(4)})
    return str(connection.scalar(select(identity.c.id)))


def report(connection: Connection, worker_id: str, queue: str) -> None:
    process = {"host": socket.gethostname(), "pid": os.getpid(), "started_at": psutil.Process().create_time()}
    upsert(connection, workers, {"id": worker_id, "queue": queue, "seen_at": time.time(), **process})


def leave(connection: Connection, worker_id: str) -> None:
    forgotten = workers.c.seen_at < time.time() - 86_400
    connection.execute(delete(workers).where((workers.c.id == worker_id) | forgotten))


def living_queues(connection: Connection) -> set[str]:
    return {row.queue for row in connection.execute(select(workers)) if _is_alive(row)}


def known_dead(connection: Connection) -> list[str]:
    """Those of this machine whose process has gone. One that is only silent may yet finish its calls."""
    local = connection.execute(select(workers).filter_by(host=socket.gethostname()))
    return [row.id for row in local if not _is_alive(row)]


def _is_alive(worker: Row[Any]) -> bool:
    if worker.host != socket.gethostname():
        return bool(time.time() - worker.seen_at < SILENCE_SECONDS)
    try:
        process = psutil.Process(worker.pid)
        return abs(process.create_time() - worker.started_at) < 2 and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
