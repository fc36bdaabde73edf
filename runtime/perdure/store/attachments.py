"""The bytes of a run's images and PDFs. Its steps and prompts hold only their digests."""

from collections.abc import Mapping

from sqlalchemy import Connection, insert, literal, select

from perdure.core.errors import RunError
from perdure.store.database import insert_new
from perdure.store.tables import attachments


def save(connection: Connection, run_id: str, by_digest: Mapping[str, bytes]) -> None:
    rows = [{"run_id": run_id, "digest": digest, "data": data} for digest, data in by_digest.items()]
    insert_new(connection, attachments, rows)


def load(connection: Connection, run_id: str, digest: str) -> bytes:
    data: bytes | None = connection.scalar(select(attachments.c.data).filter_by(run_id=run_id, digest=digest))
    if data is None:
        raise RunError("An attachment of this run has been deleted. Start a new run.")
    return data


def copy(connection: Connection, source: str, target: str) -> None:
    rows = select(literal(target), attachments.c.digest, attachments.c.data).where(attachments.c.run_id == source)
    connection.execute(insert(attachments).from_select(["run_id", "digest", "data"], rows))
