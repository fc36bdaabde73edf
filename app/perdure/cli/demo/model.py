"""The demo's stand-in for a model: a chat-completions server on loopback that follows a script and keeps a log."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

REFUND = "Refund order 17."
SEARCH = "Track every order until you find the lost parcel."
REMEMBER = "Remember that I want refunds as store credit."
RECALL = "How do I want refunds?"
REPORT = "Report on refunds."

_PREFERENCE = "Wants refunds as store credit."
_CHARACTERS_PER_TOKEN = 4


class Request(NamedTuple):
    task: str
    turn: int
    is_answered: bool


class StandIn(ThreadingHTTPServer):
    """It leaves one request unanswered, the first that follows the refund, and sets `is_stalled` when that comes."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.log: list[Request] = []
        self.is_stalled = threading.Event()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/v1"


class _Handler(BaseHTTPRequestHandler):
    server: StandIn

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        messages = json.loads(body)["messages"]
        asked = next(each["content"] for each in reversed(messages) if each["role"] == "user")
        task = next(filter(asked.startswith, (REFUND, SEARCH, REMEMBER, RECALL, REPORT)))
        turn = 1 + sum(each["role"] == "tool" for each in messages)
        stalls = (task, turn) == (REFUND, 2) and not self.server.is_stalled.is_set()
        self.server.log.append(Request(task, turn, is_answered=not stalls))
        if stalls:
            self.server.is_stalled.set()
            self.rfile.read()  # Until the caller is gone.
            return
        self._send(_reply(task, turn, messages), len(body))

    def _send(self, message: dict[str, Any], prompt_size: int) -> None:
        sent, written = prompt_size // _CHARACTERS_PER_TOKEN, len(json.dumps(message)) // _CHARACTERS_PER_TOKEN
        reason = "tool_calls" if "tool_calls" in message else "stop"
        completion = {
            "id": f"chatcmpl-{len(self.server.log)}",
            "object": "chat.completion",
            "created": 0,
            "model": "script",
            "choices": [{"index": 0, "finish_reason": reason, "message": {"role": "assistant", **message}}],
            "usage": {"prompt_tokens": sent, "completion_tokens": written, "total_tokens": sent + written},
        }
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(completion).encode())

    def log_message(self, format: str, *args: Any) -> None:
        """`StandIn.log` is kept instead."""


def _reply(task: str, turn: int, messages: list[dict[str, Any]]) -> dict[str, Any]:
    if task == SEARCH:
        return _call(turn, "track", order=100 + turn)
    if task == RECALL:
        is_recalled = any(_PREFERENCE in each["content"] for each in messages)
        return {"content": f'My notes say: "{_PREFERENCE}"' if is_recalled else "I have no note of that."}
    if turn > 1:
        return {"content": "Noted." if task == REMEMBER else messages[-1]["content"]}
    if task == REFUND:
        return _call(turn, "refund", order=17)
    if task == REMEMBER:
        return _call(turn, "memory_write", text=_PREFERENCE)
    return _call(turn, "count_refunds")


def _call(turn: int, name: str, **arguments: object) -> dict[str, Any]:
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"content": None, "tool_calls": [{"id": f"call_{turn}", "type": "function", "function": function}]}
