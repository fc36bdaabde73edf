"""Empties the outbox."""

from concurrent.futures import Future, wait
from functools import partial

import structlog

from perdure.core.errors import PerdureError
from perdure.core.faults import fault_point
from perdure.core.threads import blocking, in_thread
from perdure.delivery import outbox
from perdure.delivery.outbox import Message
from perdure.delivery.sending import send
from perdure.store.database import Database

AT_ONCE = 16

_log = structlog.get_logger()


class Deliverer:
    """Each message has a thread, so that a receiver which hangs delays no other."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._sending: list[Future[None]] = []

    async def deliver(self) -> None:
        self._sending = [each for each in self._sending if not each.done()]
        for message in await blocking(self._claim):
            self._sending.append(in_thread(partial(self._send, message)))

    async def finish(self, seconds: float) -> None:
        await blocking(lambda: wait(self._sending, seconds))

    def _claim(self) -> list[Message]:
        with self._database.read() as connection:
            due = outbox.due(connection, AT_ONCE - len(self._sending))
        if not due:
            return []
        with self._database.write() as connection:
            return [message for message in due if outbox.claim(connection, message)]

    def _send(self, message: Message) -> None:
        error = None
        try:
            send(message)
        except Exception as failure:
            error = str(failure) if isinstance(failure, PerdureError) else f"Unexpected {type(failure).__name__}."
            _log.warning("could not deliver", agent=message.agent, run_id=message.run_id, error=error)
        fault_point("outbox:sent")
        with self._database.write() as connection:
            outbox.record(connection, message, error)
