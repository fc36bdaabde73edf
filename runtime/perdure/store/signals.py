"""Messages sent to a run while it works. The model reads them at its next turn."""

from sqlalchemy import Connection, bindparam, insert, select

from perdure.core.clock import now
from perdure.store.prepared import Prepared
from perdure.store.tables import signals

_OF_RUN = Prepared(select(signals.c.text).where(signals.c.run_id == bindparam("run_id")).order_by(signals.c.id))


def send(connection: Connection, run_id: str, text: str) -> None:
    connection.execute(insert(signals), {"run_id": run_id, "text": text, "created_at": now()})


def of_run(connection: Connection, run_id: str) -> list[str]:
    return [row.text for row in _OF_RUN.rows(connection, {"run_id": run_id})]
