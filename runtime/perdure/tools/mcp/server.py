"""A server as a worker's threads use it: started at first need, started again if it dies, and its tools kept."""

import asyncio
import time
from collections.abc import Coroutine, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

import structlog

from perdure.core.errors import NotSentError, SettingsError
from perdure.core.mcp_settings import McpServer
from perdure.core.text import storable
from perdure.core.threads import on_loop
from perdure.llm.messages import ToolSpec
from perdure.tools.functions import Tool, ToolContext
from perdure.tools.mcp import names
from perdure.tools.mcp.entries import Entry

if TYPE_CHECKING:
    from mcp import types

    from perdure.tools.mcp.connection import Connection

T = TypeVar("T")

# Not every server says when its tools change.
RELIST_SECONDS = 300.0
# More than it takes to find a server stuck and to end it.
_REPLACING_SECONDS = 30.0

_log = structlog.get_logger()


@dataclass(frozen=True)
class Offer:
    """One tool of a server. `reference` is `server.tool`."""

    reference: str
    tool: Tool


class Server:
    def __init__(self, name: str, settings: McpServer) -> None:
        self.name, self._settings = name, settings
        self._offers: dict[str, Offer] | None = None
        self._fresh_until = 0.0
        # These are changed only on the event loop.
        self._connections: list[Connection] = []
        self._connecting: asyncio.Task[Connection] | None = None
        self._relisting: asyncio.Task[None] | None = None
        self._is_closed = False

    def offers(self) -> dict[str, Offer]:
        """By the names that a model calls them. Once they are known, a server that is down does not fail this."""
        if self._offers is None:
            import_module("perdure.tools.mcp.connection")  # Here, so that the loop is not held up for a second.
            _wait(self._connected())
        elif time.monotonic() >= self._fresh_until or (self._relisting and not self._relisting.done()):
            _wait(self._relisted())
        assert self._offers is not None
        return self._offers

    def close(self) -> None:
        _wait(self._close())

    async def _close(self) -> None:
        self._is_closed = True
        for connection in self._connections:
            connection.end()
        await asyncio.gather(*(each.lifetime for each in self._connections))

    async def _connected(self) -> "Connection":
        """All who need the server at one time share one attempt, and its failure."""
        if self._connecting is None or self._connecting.done():
            if (current := self._current()) and not current.is_suspect:
                return current
            self._connecting = asyncio.create_task(self._connect())
        return await asyncio.shield(self._connecting)

    def _current(self) -> "Connection | None":
        return next((each for each in self._connections[-1:] if each.is_open), None)

    async def _connect(self) -> "Connection":
        if suspect := self._current():
            if await self._lists_again(suspect):
                suspect.is_suspect = False
                return suspect
            suspect.retire()
        # The last process may hold a port or a lock that the next one needs.
        await asyncio.gather(*(each.lifetime for each in self._connections if each.is_ending))
        try:
            return await self._open(legacy=False)
        except NotSentError:
            # An older server may exit at a first message that it does not know, instead of refusing it.
            if not (self._connections and self._connections[-1].ended_at_once):
                raise
        return await self._open(legacy=True)

    async def _open(self, *, legacy: bool) -> "Connection":
        from perdure.tools.mcp.connection import Connection

        if self._is_closed:
            raise NotSentError("The worker is stopping. `perdure resume` goes on from this step.")
        connection = Connection(Entry(self.name, self._settings), self._expire, legacy=legacy)
        self._connections = [*(each for each in self._connections if not each.lifetime.done()), connection]
        self._fresh_until = time.monotonic() + RELIST_SECONDS
        self._keep(await connection.open(), connection.entry)
        _log.info("MCP server connected", server=self.name)
        return connection

    async def _relisted(self) -> None:
        if self._relisting is None or self._relisting.done():
            self._relisting = asyncio.create_task(self._relist())
        await asyncio.shield(self._relisting)

    async def _relist(self) -> None:
        """A server that is down is left to the next call, which lists its tools as it connects."""
        self._fresh_until = time.monotonic() + RELIST_SECONDS
        if (self._connecting is None or self._connecting.done()) and (current := self._current()):
            await self._lists_again(current)

    async def _lists_again(self, connection: "Connection") -> bool:
        if (listed := await connection.probe()) is None:
            _log.info("MCP server did not list its tools", server=self.name)
            return False
        self._keep(listed, connection.entry)
        return True

    def _expire(self) -> None:
        self._fresh_until = 0.0

    def _keep(self, listed: Sequence["types.Tool"], entry: Entry) -> None:
        # A list that changes between two pages may give a tool twice.
        wanted = {each.name: each for each in listed if each.name not in self._settings.disabled_tools}
        offers = [Offer(f"{self.name}.{name}", self._tool(each, entry)) for name, each in wanted.items()]
        # In a fixed order, since a provider's cache of the prompt depends on it.
        self._offers = {each.tool.spec.name: each for each in sorted(offers, key=lambda each: each.reference)}

    def _tool(self, listed: "types.Tool", entry: Entry) -> Tool:
        from perdure.tools.mcp.arguments import Arguments, model_for

        hints = listed.annotations if self._settings.trust_hints else None
        spec = ToolSpec(
            name=names.model_name(self.name, listed.name),
            description=storable(entry.without_credentials(listed.description or listed.title or listed.name)),
            # Some providers refuse an object that lists no properties.
            parameters={"type": "object", "properties": {}} | entry.without_credentials(listed.input_schema),
        )

        def call(given: Arguments, _context: ToolContext) -> object:
            return _wait(self._call(listed.name, given.root, read_only=tool.read_only))

        tool = Tool(
            spec,
            model_for(listed.input_schema),
            call,
            read_only=bool(hints and hints.read_only_hint),
            idempotent=bool(hints and hints.idempotent_hint),
            # The connection keeps the server's own timeout, and cancels the call. This one is never reached.
            timeout=entry.timeout + entry.startup_timeout + _REPLACING_SECONDS,
        )
        return tool

    async def _call(self, name: str, arguments: dict[str, Any], *, read_only: bool) -> object:
        try:
            connection = await self._connected()
        except SettingsError as error:  # It worked before, so this is an outage, and no answer for the model.
            raise NotSentError(str(error)) from None
        return await connection.call(name, arguments, read_only=read_only)


def _wait(work: Coroutine[Any, Any, T]) -> T:
    return on_loop("mcp", work).result()
