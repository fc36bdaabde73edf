"""An MCP server on the official SDK, whose tools die, hang and change on request. Run it as a script.

It notes each start and each call in the file `log` of its working folder, and other files there change what it does.
"""

import base64
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import anyio
import anyio.abc
import uvicorn
from mcp import types
from mcp.server.lowlevel.server import NotificationOptions, Server
from mcp.server.runner import serve_loop
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from mcp.shared.exceptions import MCPError
from mcp.shared.message import ServerMessageMetadata

ANYTHING = {"type": "object"}
ORDER = {"type": "object", "properties": {"order": {"type": "string"}, "cents": {"type": "integer"}}}
TOTAL = {"type": "object", "properties": {"total": {"type": "integer"}}, "required": ["total"]}
PAGE = 4

bus = InMemorySubscriptionBus()
tools = {
    "pay": {"input_schema": ORDER | {"required": ["order"]}, "description": "Pay an order."},
    "look": {"annotations": types.ToolAnnotations(read_only_hint=True)},
    "put": {"annotations": types.ToolAnnotations(idempotent_hint=True)},
    "total": {"output_schema": TOTAL},
    **{name: {} for name in ("fail", "refuse", "ask", "mismatch", "env", "mixed", "big", "change", "fork")},
    **{name: {} for name in ("memory_search", "files.read", "files_read")},
}


def log(line):
    with Path("log").open("a") as file:
        file.write(f"{line}\n")


def once(name):
    """Whether the file is there. It is removed."""
    is_there = Path(name).exists()
    Path(name).unlink(missing_ok=True)
    return is_there


def said(text, **more):
    return types.CallToolResult(content=[types.TextContent(text=text)], **more)


async def list_tools(context, params):
    start = int(params.cursor) if params and params.cursor else 0
    if Path("endless").exists():
        return types.ListToolsResult(tools=[], next_cursor="1")
    page = [types.Tool(name=name, **{"input_schema": ANYTHING} | more) for name, more in tools.items()][start:][:PAGE]
    return types.ListToolsResult(tools=page, next_cursor=str(start + PAGE) if start + PAGE < len(tools) else None)


async def call_tool(context, params):
    log(f"call {params.name}")
    if once("die"):
        print("out of memory", file=sys.stderr, flush=True)
        os._exit(7)
    if once("ping"):  # The gateway refuses the client's answer.
        Path("status").write_text("404")
        asking = ServerMessageMetadata(related_request_id=context.request_id)
        await context.session.send_request(types.PingRequest(), types.EmptyResult, metadata=asking)
    if once("freeze"):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        threading.Event().wait()
    if once("hang"):
        try:
            await anyio.sleep_forever()
        finally:
            log("cancelled")
    match params.name:
        case "fail":
            return said("No such order.", is_error=True)
        case "refuse":
            raise MCPError(types.INVALID_PARAMS, "Not today")
        case "mismatch":
            raise MCPError(types.HEADER_MISMATCH, "Header mismatch")
        case "ask":
            return types.InputRequiredResult(request_state="again")
        case "env":
            return said(json.dumps(dict(os.environ)))
        case "total":
            return types.CallToolResult(content=[], structured_content=params.arguments)
        case "big":
            return said("x" * 2_000_000)
        case "fork":
            child = [sys.executable, "-S", "-c", "import signal; signal.pause()"]
            return said(str(subprocess.Popen(child, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL).pid))
        case "mixed":
            note = types.TextResourceContents(uri="file:///note", text="Noted.")
            image = types.ImageContent(data=base64.b64encode(b"12345").decode(), mime_type="image/png")
            link = types.ResourceLink(name="report", uri="file:///report")
            return types.CallToolResult(content=[types.EmbeddedResource(resource=note), link, image])
        case "change":
            tools["refund"] = tools.pop("pay")
            await bus.publish(ToolsListChanged())
            if "--legacy" in sys.argv:
                await context.session.send_tool_list_changed()
    return said(f"{params.name} {json.dumps(params.arguments)}")


server = Server("shop", on_list_tools=list_tools, on_call_tool=call_tool, on_subscriptions_listen=ListenHandler(bus))


class OldReader(anyio.abc.ObjectReceiveStream):
    """With `--strict`, it exits at a method that is newer than it is, as some servers do."""

    def __init__(self, stream):
        self._stream = stream

    async def receive(self):
        received = await self._stream.receive()
        if "--strict" in sys.argv and getattr(received.message, "method", "") == "server/discover":
            os._exit(1)
        return received

    async def aclose(self):
        await self._stream.aclose()


async def serve_stdio():
    options = server.create_initialization_options(NotificationOptions(tools_changed=True))
    async with stdio_server() as streams:
        if "--legacy" in sys.argv:
            await serve_loop(server, OldReader(streams[0]), streams[1], lifespan_state={}, init_options=options)
        else:
            await server.run(*streams, options)


def serve_http(port):
    inner = server.streamable_http_app()

    async def app(scope, receive, send):
        """The gateway in front of it."""
        headers, status = dict(scope.get("headers", ())), None
        if scope["type"] == "http":
            if Path("token").exists() and headers.get(b"authorization") != b"Bearer " + Path("token").read_bytes():
                status = 401
            elif "--legacy" in sys.argv and headers.get(b"mcp-method") == b"server/discover":
                status = 400
            elif Path("status").exists():
                status = int(Path("status").read_text())

        async def as_400(message):
            await send(message | {"status": 400} if message.get("status") == 404 else message)

        if status is None:
            return await inner(scope, receive, as_400 if "--400" in sys.argv else send)
        await send({"type": "http.response.start", "status": status, "headers": []})
        await send({"type": "http.response.body"})
        return log(f"refused {status}")

    listener = socket.create_server(("127.0.0.1", port))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])


if __name__ == "__main__":
    log(f"start {os.getpid()}")
    if Path("broken").exists():
        sys.exit(f"Cannot log in with {os.environ.get('SHOP_LOGIN')} {' '.join(sys.argv[1:])}")
    if "--port" in sys.argv:
        serve_http(int(sys.argv[-1]))
    else:
        print("a banner on standard error", file=sys.stderr)
        anyio.run(serve_stdio)
