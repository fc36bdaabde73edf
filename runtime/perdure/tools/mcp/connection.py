"""One session with a server. It tells apart a call that failed, one that was never received, and one that was lost."""

import asyncio
import contextvars
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from typing import Any

import anyio
import anyio.abc
import httpx2
from mcp import Client, types
from mcp.shared.exceptions import ConnectionClosedError, MCPError

from perdure.core.errors import DeniedError, NotSentError, PerdureError, SettingsError, UnavailableError
from perdure.core.text import one_line
from perdure.tools.mcp import results, transports
from perdure.tools.mcp.entries import Entry
from perdure.tools.mcp.results import ToolError

MOST_PAGES = 100
MOST_TOOLS = 2000
PROBE_SECONDS = 5.0
_FAREWELL_SECONDS = 6
_REMEDY = "Check it with `perdure doctor`."
# The SDK gives these codes to a reply that it cannot read, which says nothing of what the server did.
_UNREADABLE = (types.PARSE_ERROR, types.INVALID_REQUEST, types.REQUEST_TIMEOUT)
# Its code for a stream that broke is one that servers use for their own errors too, so the words must tell.
_BROKEN_STREAM = ("Connection closed", "SSE stream")


class Connection:
    """Use it on one event loop. Once it has ended, make another."""

    def __init__(self, entry: Entry, on_change: Callable[[], None], *, legacy: bool = False) -> None:
        """`on_change` is called when there is reason to list the tools again.

        With `legacy` it begins with `initialize`, and does not first ask whether the server has a newer protocol.
        """
        self.entry, self._on_change, self._legacy = entry, on_change, legacy
        self.ended_at_once = False
        """The process ended before the session had begun."""
        self.is_suspect = False
        """A call has run out of time, so the server may be stuck."""
        self._subject = f"The MCP server `{entry.name}`"
        self._errors = transports.StandardError(entry)
        self._opened: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self._ending, self._scope = asyncio.Event(), anyio.CancelScope()
        self._calls, self._is_retired = 0, False
        self._greetings: list[httpx2.Response] = []
        # The SDK must be entered and left by one task, and that one outlives the run which first needed it.
        self.lifetime = asyncio.create_task(self._hold(), context=contextvars.Context())

    @property
    def is_open(self) -> bool:
        return not (self._is_retired or self._ending.is_set())

    @property
    def is_ending(self) -> bool:
        return self._ending.is_set()

    async def open(self) -> list[types.Tool]:
        """Wait for the server, and give its tools. Raises SettingsError if trying again cannot help."""
        with transports.noting_responses() as responses:
            try:
                async with asyncio.timeout(self.entry.startup_timeout):
                    await asyncio.shield(self._opened)
                    return await self._list_tools()
            except Exception as error:
                self.end()
                await self.lifetime
                raise await self._why_not_open(_first(error), responses or self._greetings) from None

    def retire(self) -> None:
        """End it once the calls that are in flight have."""
        self._is_retired = True
        if not self._calls:
            self.end()

    def end(self) -> None:
        self._ending.set()
        self._scope.deadline = min(
            self._scope.deadline, anyio.current_time() + (_FAREWELL_SECONDS if self._opened.done() else 0)
        )

    async def probe(self) -> list[types.Tool] | None:
        """Its tools, or None if it does not list them promptly."""
        with suppress(Exception):
            async with asyncio.timeout(min(PROBE_SECONDS, self.entry.timeout)):
                return await self._list_tools()
        return None

    async def call(self, name: str, arguments: dict[str, Any], *, read_only: bool) -> object:
        """Send one request. Raises ToolError, NotSentError, or UnavailableError if the outcome is unknown."""
        if not self.is_open:
            raise NotSentError(f"{self._subject} ended before the call was sent. {_REMEDY}")
        session = self._opened.result().session
        self._calls += 1
        try:
            with transports.noting_responses() as responses, anyio.fail_after(self.entry.timeout):
                # `Client.call_tool` would send it again if the server asked for input or disliked a header.
                result = await session.call_tool(name, arguments, allow_input_required=True)
        except TimeoutError:
            self.is_suspect = True
            late = f"{self._subject} did not answer in {self.entry.timeout:g} s."
            if read_only:
                raise ToolError(late) from None
            raise UnavailableError(f"{late} If it needs longer, raise `{self.entry.key}.timeout`.") from None
        except Exception as error:
            raise await self._why_no_result(error, responses) from None
        finally:
            self._calls -= 1
            if self._is_retired:
                self.retire()
        if not isinstance(result, types.CallToolResult):
            raise ToolError(
                "The server wants further input for this call, which Perdure cannot give. It is unfinished."
            )
        warning = None
        try:
            if not result.is_error:
                await session.validate_tool_result(name, result)
        except Exception:  # The tool has run, and a model that was told of a failure would run it again.
            warning = "The call was made, but its result does not fit the tool's output schema:"
        return results.value_of(result, self.entry, warning)

    async def _list_tools(self) -> list[types.Tool]:
        client, tools, cursor = self._opened.result(), list[types.Tool](), None
        for _ in range(MOST_PAGES):
            try:
                page = await client.list_tools(cursor=cursor)
            except MCPError as error:
                if error.code == types.METHOD_NOT_FOUND and client.server_capabilities.tools is None:
                    return []
                raise
            tools += page.tools
            if len(tools) > MOST_TOOLS:
                break
            if not (cursor := page.next_cursor):
                return tools
        raise SettingsError(
            f"{self._subject} lists more than {MOST_TOOLS:,} tools or {MOST_PAGES} pages. Have it offer fewer, or "
            "mend its paging."
        )

    async def _hold(self) -> None:
        entry = self.entry
        transport = (
            transports.over_http(entry) if entry.url else transports.over_stdio(entry, self._errors, self._ending.set)
        )
        client = Client(
            transport,
            client_info=types.Implementation(name="perdure", version=version("perdure")),
            message_handler=self._on_message,
            validate_tool_results=False,
            cache=None,
            mode="legacy" if self._legacy else "auto",
        )
        failure: Exception = ConnectionClosedError(code=types.CONNECTION_CLOSED, message="Connection closed")
        try:
            with transports.noting_responses() as self._greetings, self._scope:
                async with client, anyio.create_task_group() as tasks:
                    await tasks.start(self._listen, client)
                    self._opened.set_result(client)
                    await self._ending.wait()
                    tasks.cancel_scope.cancel()
        except Exception as error:
            failure = error
        finally:
            self._ending.set()
            if not self._opened.done():
                self._opened.set_exception(failure)
                self._opened.exception()  # Nobody may be waiting any more, and asyncio would log it whole.

    async def _listen(self, client: Client, *, task_status: anyio.abc.TaskStatus[None]) -> None:
        """Since the protocol of 2026, a server tells of changes only to a client that has subscribed."""
        tools, has_started = client.server_capabilities.tools, False
        if tools and tools.list_changed:
            with suppress(Exception), anyio.move_on_after(self.entry.startup_timeout / 10) as patience:
                async with client.listen(tools_list_changed=True) as changes:
                    patience.deadline, has_started = float("inf"), True
                    task_status.started()
                    async for _ in changes:
                        self._on_change()
        if not has_started:
            task_status.started()

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._on_change()

    async def _why_not_open(self, error: BaseException, responses: list[httpx2.Response]) -> PerdureError:
        key, subject = self.entry.key, self._subject
        if isinstance(error, PerdureError):
            return error
        if isinstance(error, TimeoutError):
            return NotSentError(
                f"{subject} was not ready in {self.entry.startup_timeout:g} s. Check that it speaks MCP, or raise "
                f"`{key}.startup_timeout`.{await self._errors.last_lines()}"
            )
        if not self.entry.url:
            self.ended_at_once = isinstance(error, ConnectionClosedError)
            how = "it ended" if self.ended_at_once else self._words(error)
            return NotSentError(
                f"{subject} did not start: {how}. Check the `command`, `args` and `env` of `{key}`."
                f"{await self._errors.last_lines()}"
            )
        if not responses or isinstance(error, ConnectionClosedError):
            return self._unreachable(error)
        if (status := responses[-1].status_code) in (401, 403):
            return DeniedError(self._denial(status))
        if status == 429 or status >= 500:
            return self._busy(responses[-1])
        return SettingsError(
            f"{subject} does not answer as MCP over streamable HTTP does (HTTP {status}: {self._words(error)}). "
            f"Check `{key}.url`, which often ends in /mcp."
        )

    async def _why_no_result(self, error: Exception, responses: list[httpx2.Response]) -> PerdureError:
        # Only the first response is the call's own. What fails later, such as resuming its reply or answering the
        # server's ping, fails after the call was received.
        own = next((each for each in responses if not each.is_redirect), None)
        if own is None and transports.never_connected(error):
            self.retire()
            return self._unreachable(error)
        status = own.status_code if own else 200
        if status in (401, 403):
            return NotSentError(self._denial(status))
        if own and status == 429:
            return self._busy(own)
        # The protocol has 404 for a session that is gone. Many servers answer 400, and then refuse everything.
        if status == 404 or (status == 400 and await self.probe() is None):
            self.retire()
            return NotSentError(f"{self._subject} no longer has this session or address. {_REMEDY}", retry_after=0)
        if isinstance(error, MCPError) and (400 <= status < 500 or (status == 200 and _is_the_servers_word(error))):
            self._on_change()
            return ToolError(f"The server refused the call: {self._words(error)}.")
        how = f"HTTP {status}" if status >= 300 else self._words(error)
        last_lines = await self._errors.last_lines() if self.is_ending else ""
        return UnavailableError(f"{self._subject} gave no result for a call ({how}). {_REMEDY}{last_lines}")

    def _unreachable(self, error: BaseException) -> NotSentError:
        return NotSentError(
            f"{self._subject} cannot be reached ({self._words(error.__cause__ or error)}). Check that it is running, "
            f"and `{self.entry.key}.url`."
        )

    def _busy(self, response: httpx2.Response) -> NotSentError:
        wait = response.headers.get("retry-after", "")
        return NotSentError(
            f"{self._subject} is busy or down (HTTP {response.status_code}). Try again later.",
            retry_after=float(wait) if wait.isdecimal() else None,
        )

    def _denial(self, status: int) -> str:
        return f"{self._subject} refuses access (HTTP {status}). Give it a valid token in `{self.entry.key}.headers`."

    def _words(self, error: BaseException) -> str:
        if isinstance(error, ValueError):  # pydantic's complaints quote the reply, cut at any point.
            return "its reply is not valid MCP"
        return one_line(self.entry.without_settings(str(error)), 500).rstrip(".") or type(error).__name__


def _is_the_servers_word(error: MCPError) -> bool:
    is_broken = error.code == types.CONNECTION_CLOSED and error.message.startswith(_BROKEN_STREAM)
    return not (isinstance(error, ConnectionClosedError) or is_broken or error.code in _UNREADABLE)


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
