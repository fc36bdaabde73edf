"""The long-running worker: until it is stopped, it does runs, wakes agents, delivers their messages and keeps house."""

import asyncio
import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

import structlog

from perdure.core.errors import PerdureError
from perdure.core.threads import blocking
from perdure.engine.services import Services
from perdure.store.workers import MAINTENANCE_QUEUE, SHARED_QUEUE
from perdure.worker.delivery import Deliverer, check_targets
from perdure.worker.dispatcher import Dispatcher, every
from perdure.worker.duty import Duty
from perdure.worker.health import watch_health
from perdure.worker.maintenance import MaintenanceScheduler
from perdure.worker.runner import Worker, start_worker

DELIVERY_SECONDS = 0.5
# How long runs that were interrupted have the process to themselves, before it goes on to load the HTTP API.
HEAD_START_SECONDS = 0.5

_QUEUES = {"runs": [SHARED_QUEUE], "maintenance": [MAINTENANCE_QUEUE], "all": [SHARED_QUEUE, MAINTENANCE_QUEUE]}

_log = structlog.get_logger()


class Service(NamedTuple):
    worker: Worker
    # Ends only if the worker fails.
    working: "asyncio.Task[object]"


@asynccontextmanager
async def serve_queues(services: Services, nudged: asyncio.Event, duty: Duty = "all") -> AsyncIterator[Service]:
    """Setting `nudged` has the store looked at without delay."""
    queues = _QUEUES[duty]
    await blocking(lambda: check_targets(services.database))
    warming = asyncio.create_task(blocking(lambda: _warm(services) if SHARED_QUEUE in queues else None))
    deliverer = Deliverer(services.database)
    async with start_worker(services, *queues) as worker:
        dispatcher = Dispatcher(worker, nudged)
        duties = [watch_health(services)]
        if MAINTENANCE_QUEUE in queues:
            duties.append(MaintenanceScheduler(worker).run())
        if SHARED_QUEUE in queues:
            duties += [dispatcher.run(), every(DELIVERY_SECONDS, deliverer.deliver)]
        working: asyncio.Task[object] = asyncio.create_task(worker.guarded(asyncio.gather(*duties)))
        try:
            await warming
            if dispatcher.has_resumed:
                await asyncio.sleep(HEAD_START_SECONDS)
            yield Service(worker, working)
        finally:
            services.ledger.stop()
            working.cancel()
            await asyncio.gather(working, deliverer.finish(services.settings.drain_seconds), return_exceptions=True)


def _warm(services: Services) -> None:
    """So that the first event does not wait for an SDK to load, and a model that cannot be used is known of at once."""
    gc.disable()  # What the imports make lasts as long as the process, so collecting among it only takes time.
    try:
        for name in services.settings.llms:
            try:
                services.model(name)
            except PerdureError as error:
                _log.warning("runs that use this model will fail", model=name, error=str(error))
    finally:
        gc.freeze()
        gc.enable()
