"""Sockets, and an HTTP server on one for the length of a block."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import NamedTuple

import uvicorn
from starlette.types import ASGIApp

from perdure.core.errors import InputError

LOOPBACK = "127.0.0.1"


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        host, _, port = text.strip().rpartition(":")
        if not (port.isascii() and port.isdecimal() and len(port) <= 5 and int(port) <= 65_535):
            raise InputError(f"{text!r} is not an address. Write PORT or HOST:PORT, such as 0.0.0.0:9464.")
        return cls(host.strip("[]") or LOOPBACK, int(port))


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # uvicorn would raise the signal again as it ends, and kill the worker before it has drained.


def listen(address: Address) -> socket.socket:
    try:
        listener = socket.create_server(address, family=socket.AF_INET6 if ":" in address.host else socket.AF_INET)
    except OSError as error:
        cause = str(error.strerror).split(" (")[0]
        remedy = "If Perdure is already running there, use that one. Otherwise choose another port."
        raise InputError(f"Cannot listen on {address.host}:{address.port}: {cause}. {remedy}") from None
    # Connections inherit this. Without it, each reply on a kept-alive connection waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@asynccontextmanager
async def serving(app: ASGIApp, listener: socket.socket) -> AsyncIterator["asyncio.Task[None]"]:
    """Yields a task that ends only if the server fails."""
    server = _Server(
        uvicorn.Config(app, log_config=None, log_level="error", lifespan="off", timeout_graceful_shutdown=8)
    )
    task = asyncio.create_task(server.serve([listener]))
    try:
        yield task
    finally:
        server.should_exit = True
        await asyncio.wait([task], timeout=5)
        # A reader who reads nothing would have its request cancelled, which uvicorn logs with a traceback.
        for connection in list(server.server_state.connections):
            connection.transport.abort()
        await task
