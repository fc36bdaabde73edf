"""A client's operations, grouped as the commands are. Each has the signature and the meaning of the server's."""

import json
import uuid
from collections.abc import Callable, Coroutine
from functools import partial, update_wrapper
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from perdure.agents.events import Receipt
from perdure.api._backends import Backend
from perdure.core.cloudevents import Event, event_of, parse_data
from perdure.core.errors import InputError
from perdure.operations.agents import AgentOperations, EventOperations
from perdure.operations.budget import BudgetOperations
from perdure.operations.definitions import PersonaOperations
from perdure.operations.memory import MemoryOperations
from perdure.operations.runs import ApprovalOperations, RunOperations
from perdure.operations.threads import ThreadOperations, TimerOperations
from perdure.operations.tokens import TokenOperations

P = ParamSpec("P")
T = TypeVar("T")


class _Group:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend


class _Method(Generic[P, T]):
    """An operation, as an async method of a group."""

    def __init__(self, operation: Callable[Concatenate[Any, P], T]) -> None:
        self._operation = operation
        self.__doc__ = operation.__doc__

    def __get__(self, group: _Group, _kind: object = None) -> Callable[P, Coroutine[Any, Any, T]]:
        if group is None:
            return self
        return update_wrapper(partial(group._backend.call, self._operation), self._operation)


class Runs(_Group):
    """`client.start` and `client.get` give a handle on one."""

    list = _Method(RunOperations.list)
    show = _Method(RunOperations.show)


class Approvals(_Group):
    list = _Method(ApprovalOperations.list)
    decide = _Method(ApprovalOperations.decide)


class Threads(_Group):
    list = _Method(ThreadOperations.list)
    show = _Method(ThreadOperations.show)
    erase = _Method(ThreadOperations.erase)


class Timers(_Group):
    list = _Method(TimerOperations.list)
    cancel = _Method(TimerOperations.cancel)


class Personas(_Group):
    list = _Method(PersonaOperations.list)
    history = _Method(PersonaOperations.history)
    rollback = _Method(PersonaOperations.rollback)


class Agents(_Group):
    list = _Method(AgentOperations.list)
    show = _Method(AgentOperations.show)
    digests = _Method(AgentOperations.digests)
    pause = _Method(AgentOperations.pause)
    unpause = _Method(AgentOperations.unpause)
    trigger = _Method(AgentOperations.trigger)
    backfill = _Method(AgentOperations.backfill)
    delete = _Method(AgentOperations.delete)


class Events(_Group):
    list = _Method(EventOperations.list)

    async def send(
        self,
        type: str,
        *,
        subject: str | None = None,
        user: str | None = None,
        data: Any = None,
        id: str | None = None,
        source: str = "perdure/client",
    ) -> Receipt:
        """Store an event, and wake what it matches. The same `source` and `id` never wake twice."""
        event = event_from(type, subject=subject, user=user, data=data, id=id, source=source)
        receipt: Receipt = await self._backend.call(EventOperations.send, event)
        return receipt


def event_from(type: str, *, user: str | None = None, id: str | None = None, **given: Any) -> Event:
    attributes = {"specversion": "1.0", "id": id or uuid.uuid4().hex, "source": "perdure/client", "type": type}
    try:
        written = json.dumps(attributes | {"perdureuser": user} | given)
    except (TypeError, ValueError, RecursionError):
        raise InputError("An event's `data` must be JSON. Give text, numbers, lists and dicts.") from None
    return event_of(parse_data(written.encode()))


class Caps(_Group):
    show = _Method(BudgetOperations.show)
    set = _Method(BudgetOperations.set)
    unset = _Method(BudgetOperations.unset)
    release = _Method(BudgetOperations.release)
    halt = _Method(BudgetOperations.halt)
    lift = _Method(BudgetOperations.lift)


class Memories(_Group):
    search = _Method(MemoryOperations.search)
    write = _Method(MemoryOperations.write)
    correct = _Method(MemoryOperations.correct)
    forget = _Method(MemoryOperations.forget)
    receipts = _Method(MemoryOperations.receipts)
    import_ = _Method(MemoryOperations.import_)
    export = _Method(MemoryOperations.export)
    stats = _Method(MemoryOperations.stats)
    consolidate = _Method(MemoryOperations.consolidate)
    quarantined = _Method(MemoryOperations.quarantined)
    release = _Method(MemoryOperations.release)
    files = _Method(MemoryOperations.files)


class Tokens(_Group):
    create = _Method(TokenOperations.create)
    list = _Method(TokenOperations.list)
    revoke = _Method(TokenOperations.revoke)
