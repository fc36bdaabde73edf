"""A process that lasts until a signal stops it: a worker, the HTTP API, or both."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

from starlette.types import ASGIApp
from temporalio.service import RPCError

from perdure.core.errors import InputError, UnavailableError
from perdure.core.listening import Address, listen, serving, url_of
from perdure.core.threads import blocking
from perdure.engine.services import Services
from perdure.server.access import check_secrets, has_credentials, is_loopback
from perdure.store.migrate import stored_revision
from perdure.worker.duty import Duty
from perdure.worker.runner import Worker
from perdure.worker.service import serve_queues

if TYPE_CHECKING:
    from perdure.server.reloading import Reloader

PROBE_SECONDS = 2


class _Readiness:
    def __init__(self, services: Services) -> None:
        self._services = services
        self.phase: str | None = "starting"
        self.worker: Worker | None = None

    async def obstacle(self) -> str | None:
        if self.phase:
            return self.phase
        try:
            await asyncio.wait_for(blocking(lambda: stored_revision(self._services.database)), PROBE_SECONDS)
        except (UnavailableError, TimeoutError):
            return "the store does not answer"
        try:
            if self.worker:
                await asyncio.wait_for(self.worker.ping(), PROBE_SECONDS)
        except (RPCError, TimeoutError):
            return "Temporal does not answer"
        return None


async def up(
    services: Services,
    announce: Callable[[str], None],
    *,
    api: Address | None = None,
    duty: Duty | None = None,
    monitor: Address | None = None,
    reloader: "Reloader | None" = None,
) -> None:
    if api:
        check_secrets(services)
    if api and not is_loopback(api.host) and not has_credentials(services):
        raise InputError(
            f"{api.host} can be reached from other machines, so it needs authentication. "
            "Set PERDURE_API_TOKEN, or run `perdure tokens create NAME`."
        )
    stop, nudged, loop, readiness = asyncio.Event(), asyncio.Event(), asyncio.get_running_loop(), _Readiness(services)
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, lambda *_: loop.call_soon_threadsafe(stop.set))
    # They stop in reverse: the API first, and the monitor only when the worker has drained.
    async with AsyncExitStack() as stack:
        listener = stack.enter_context((reloader.listen if reloader else listen)(api)) if api else None
        parts: list[asyncio.Task[Any]] = []
        if monitor:
            from perdure.server.monitor import monitor_app

            probed = stack.enter_context(listen(monitor))
            await stack.enter_async_context(serving(monitor_app(services.database, readiness.obstacle), probed))
            announce(f"Health and metrics are at {url_of(probed)}.")
        if duty:
            readiness.worker, working = await stack.enter_async_context(serve_queues(services, nudged, duty))
            parts.append(working)
        if api and listener:
            app = await blocking(partial(_api, services, api.host, nudged, duty))
            parts.append(await stack.enter_async_context(serving(app, listener)))
            stack.callback(services.readers.dismiss)
        if reloader:
            parts.append(asyncio.create_task(reloader.watch()))
        readiness.phase = None
        announce(f"Perdure is up at {url_of(listener)}. Ctrl-C stops it." if listener else "The worker is up.")
        ended, _ = await asyncio.wait([*parts, asyncio.create_task(stop.wait())], return_when=asyncio.FIRST_COMPLETED)
        readiness.phase = "stopping"
        announce("Stopping: calls in flight are being let finish. The next worker goes on from here.")
        for part in ended:
            part.result()
        if reloader:
            parts[-1].cancel()
    if reloader and stop.is_set():
        reloader.wants_restart = False


def _api(services: Services, host: str, nudged: asyncio.Event, duty: Duty | None) -> ASGIApp:
    """It takes most of a second to import, and after a crash the interrupted runs come first."""
    from perdure.server.app import create_app

    return create_app(services, host, nudged, duty=duty)
