"""The SDK's two transports, with what it does not report: a server's death, its standard error, and HTTP statuses."""

import asyncio
import os
import shutil
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TextIO

import anyio
import httpx2
from mcp.client.stdio import StdioServerParameters, get_default_environment, stdio_client
from mcp.client.streamable_http import streamable_http_client

from perdure.core.errors import SettingsError
from perdure.core.text import one_line
from perdure.core.threads import in_thread
from perdure.tools.mcp.entries import Entry

CONNECT_SECONDS = 10.0
MAX_EVENT_BYTES = 64 * 1024 * 1024
_KEPT_BYTES = 32 * 1024
_SHOWN_LINES = 6
_MOST_NOTED = 200

Streams = tuple[Any, Any]

_responses: ContextVar[list[httpx2.Response] | None] = ContextVar("mcp_responses", default=None)


class StandardError:
    """The end of what a server wrote there. The rest is dropped, so that the server never blocks on it."""

    def __init__(self, entry: Entry) -> None:
        self._entry = entry
        self._kept = b""
        self._reading: Future[None] | None = None

    def open(self) -> TextIO:
        reader, writer = os.pipe()
        self._reading = in_thread(lambda: self._read(reader))
        return os.fdopen(writer, "w")

    async def last_lines(self) -> str:
        """Indented lines to end a message with, or nothing. Call it once the server is ending."""
        if self._reading:
            await asyncio.wait([asyncio.wrap_future(self._reading)], timeout=1)
        kept = self._kept
        # A line that was cut may begin in the middle of a secret.
        whole = kept.partition(b"\n")[2] if len(kept) == _KEPT_BYTES else kept
        lines = self._entry.without_settings(whole.decode(errors="replace")).splitlines()
        shown = [f"\n  {one_line(line, 300)}" for line in lines if line.strip()][-_SHOWN_LINES:]
        return f" Its standard error ends:{''.join(shown)}" if shown else ""

    def _read(self, reader: int) -> None:
        while chunk := os.read(reader, _KEPT_BYTES):
            self._kept = (self._kept + chunk)[-_KEPT_BYTES:]
        os.close(reader)


@asynccontextmanager
async def over_stdio(entry: Entry, errors: StandardError, on_end: Callable[[], None]) -> AsyncIterator[Streams]:
    """`on_end` is called when the server's output ends, whether or not a call is waiting."""
    parameters = _parameters(entry)
    relay, relayed = anyio.create_memory_object_stream[Any]()

    async def pass_on(messages: Any) -> None:
        with relay, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            async for message in messages:
                await relay.send(message)
            on_end()

    with errors.open() as errlog:
        async with stdio_client(parameters, errlog) as (read, write), anyio.create_task_group() as tasks:
            errlog.close()
            tasks.start_soon(pass_on, read)
            yield relayed, write
            tasks.cancel_scope.cancel()


@asynccontextmanager
async def over_http(entry: Entry) -> AsyncIterator[Streams]:
    # A connection is never used twice. On an idle one that the server has closed, a request fails just as it does
    # when the server dies in the call, and a person would have to decide about a call that nobody received.
    client = httpx2.AsyncClient(
        headers=entry.headers,
        timeout=httpx2.Timeout(None, connect=min(CONNECT_SECONDS, entry.timeout / 2)),
        limits=httpx2.Limits(max_connections=None, max_keepalive_connections=0),
        event_hooks={"response": [_note]},
    )
    transport = streamable_http_client(
        entry.url, http_client=client, max_sse_event_size=MAX_EVENT_BYTES, keep_open_on_network_error=True
    )
    async with client, transport as streams:
        yield streams


@contextmanager
def noting_responses() -> Iterator[list[httpx2.Response]]:
    """The first HTTP responses to the messages that this task sends. The SDK posts each in its sender's context."""
    responses: list[httpx2.Response] = []
    token = _responses.set(responses)
    try:
        yield responses
    finally:
        _responses.reset(token)


def never_connected(error: BaseException) -> bool:
    unconnected = httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError
    return isinstance(error.__cause__, unconnected)


async def _note(response: httpx2.Response) -> None:
    responses = _responses.get()
    if responses is not None and len(responses) < _MOST_NOTED and response.request.method == "POST":
        responses.append(response)


def _parameters(entry: Entry) -> StdioServerParameters:
    if not entry.cwd.is_dir():
        raise SettingsError(f"`{entry.key}.cwd` is not a folder. Create it, or name another.")
    if sys.platform == "win32":  # There the SDK puts the server in a job, which ends with this process.
        return StdioServerParameters(command=entry.command, args=entry.args, env=entry.env, cwd=entry.cwd)
    env = get_default_environment() | entry.env
    program = shutil.which(
        entry.cwd / entry.command if os.sep in entry.command else entry.command, path=env.get("PATH")
    )
    if program is None:
        remedy = "Put its arguments in `args`" if " " in entry.command else "Install it, or give its whole path"
        raise SettingsError(
            f"The MCP server `{entry.name}` cannot be started: its command `{entry.written_command}` is not a program "
            f"that can be found. {remedy} in `{entry.key}`."
        )
    guard = ["-I", "-S", str(Path(__file__).with_name("guard.py")), "=".join(env)]
    return StdioServerParameters(
        command=sys.executable, args=[*guard, str(program), *entry.args], env=env, cwd=entry.cwd
    )
