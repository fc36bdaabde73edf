"""The bytes of a run's images and PDFs. Its steps and prompts hold only their digests."""

from collections.abc import Collection, Mapping

from sqlalchemy import Connection, Select, and_, insert, literal, select

from perdure.core.errors import RunError
from perdure.store.database import insert_new
from perdure.store.tables import attachments, runs


def save(connection: Connection, run_id: str, by_digest: Mapping[str, bytes]) -> None:
    rows = [{"run_id": run_id, "digest": digest, "data": data} for digest, data in by_digest.items()]
    insert_new(connection, attachments, rows)


def load(connection: Connection, run_id: str, digest: str) -> bytes:
    """One of the run's, or of another run in its thread."""
    data: bytes | None = connection.scalar(select(attachments.c.data).filter_by(run_id=run_id, digest=digest))
    data = data or connection.scalar(_in_thread(run_id, [digest]).with_only_columns(attachments.c.data).limit(1))
    if data is None:
        raise RunError("An attachment of this run has been deleted. Start a new run.")
    return data


def kept_in_thread(connection: Connection, run_id: str, digests: Collection[str]) -> set[str]:
    return set(connection.scalars(_in_thread(run_id, digests))) if digests else set()


def copy(connection: Connection, source: str, target: str) -> None:
    rows = select(literal(target), attachments.c.digest, attachments.c.data).where(attachments.c.run_id == source)
    connection.execute(insert(attachments).from_select(["run_id", "digest", "data"], rows))


def _in_thread(run_id: str, digests: Collection[str]) -> Select[str]:
    own = runs.alias()
    same = and_(runs.c.team == own.c.team, runs.c.thread == own.c.thread, runs.c.user.is_not_distinct_from(own.c.user))
    query = select(attachments.c.digest).select_from(
        own.join(runs, same).join(attachments, attachments.c.run_id == runs.c.id)
    )
    return query.where(own.c.id == run_id, attachments.c.digest.in_(digests))
