"""Empties the outbox."""

from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial

import structlog

from perdure.agents import incidents, registry
from perdure.core.errors import NewerFormatError, PerdureError
from perdure.core.faults import fault_point
from perdure.core.keys import digest
from perdure.core.threads import blocking, in_thread
from perdure.delivery import outbox
from perdure.delivery.outbox import Message
from perdure.delivery.sending import send
from perdure.delivery.targets import require_extras
from perdure.personas import versions
from perdure.store import rows, teams
from perdure.store.database import Database

AT_ONCE = 16
# About two minutes of tries.
ATTEMPTS_BEFORE_ALERT = 7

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
        if error is None or message.attempts + 1 >= ATTEMPTS_BEFORE_ALERT:
            note_outcome(self._database, message, error)


def note_outcome(database: Database, message: Message, error: str | None) -> None:
    """An agent's other targets are told of one that keeps failing, and of its return."""
    kind = type(message.target).__name__.lower()
    target = f"{kind} {digest(message.target.model_dump())[:6]}"
    with database.read() as connection:
        known = incidents.of_agent(connection, message.team, message.agent, kind="delivery failing", subject=target)
    if not (error or known):
        return
    with database.write() as connection:
        teams.lock(connection, message.team)
        if (stored := registry.find(connection, message.team, message.agent)) is None:
            return
        if error is None:
            incidents.resolve(connection, stored, known[0], f"Its {kind} works again.")
        elif message.target in stored.targets:
            body = f"{error}\n\nEach message is tried for about a day. `perdure agents show {stored.name}` lists them."
            incidents.report(
                connection, stored, "delivery failing", target, f"{stored.name} cannot deliver to its {kind}", body
            )


def check_targets(database: Database) -> None:
    """Raise SettingsError if a stored agent or persona delivers by an extra that this machine lacks."""
    with database.read() as connection:
        for stored in registry.listing(connection):
            require_extras(stored.targets, f"the agent {stored.name}")
        for team in teams.names(connection):
            for name in versions.names(connection, team):
                with suppress(NewerFormatError, *rows.INVALID):  # One that cannot be read stops only its own runs.
                    require_extras(versions.get(connection, team, name).persona.deliver, f"the persona {name}")
