"""A scripted model behind a loopback server that speaks chat completions and Converse, and counts what it is sent.

It proves wiring and accounting, and says nothing about quality.
"""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

OUTPUT_TOKENS = 1000
# With this price, every reply costs ten cents, which is also its worst case.
TEN_CENTS = {"input_per_mtok": 0, "output_per_mtok": 100}


@dataclass
class Say:
    text: str = ""
    calls: list = field(default_factory=list)  # of (name, arguments)
    stop: str | None = None
    output_tokens: int = OUTPUT_TOKENS
    thinking: str = ""  # Only a `Provider` sends it.


@dataclass
class Refuse:
    status: int
    message: str = "refused"
    headers: dict = field(default_factory=dict)


@dataclass
class Raw:
    body: bytes
    claimed_length: int | None = None


class Trickle:
    """White space until `release`, as a gateway sends to keep a connection alive."""


@dataclass
class Asked:
    path: str
    headers: dict
    body: dict

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def text(self):
        return json.dumps(self.body, ensure_ascii=False)

    @property
    def turn(self):
        """Counted from the prompt, so a repeated request has the same number. True until a run first summarises."""
        return 1 + sum(message["role"] == "assistant" for message in self.messages)


def call(name, **arguments):
    return Say(calls=[(name, arguments)])


class ScriptedModel:
    """`script` takes an Asked and returns text, or a Say, Refuse, Raw or Trickle. It may wait for `release`."""

    def __init__(self, script=lambda asked: "Done."):
        self.script = script
        self.requests = []
        self.release = threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def llm(self, **keys):
        declared = {"_type": "openai", "model_name": "scripted", "base_url": f"{self.url}/v1"}
        return declared | {"max_tokens": OUTPUT_TOKENS, **keys}

    def settings(self, **keys):
        return {"llms": {"main": self.llm(**keys)}, "prices": {"main": TEN_CENTS}}

    def answer(self, asked):
        said = self.script(asked)
        said = Say(said) if isinstance(said, str) else said
        if not isinstance(said, Say):
            return said
        shape = converse_reply if asked.path.endswith("/converse") else completion
        return shape(said, len(json.dumps(asked.body)) // 4, len(self.requests))

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.release.set()
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, client_address):
        with suppress(ConnectionError):  # The tests kill its clients.
            raise


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        model = self.server.model
        sent = self.rfile.read(length := int(self.headers["Content-Length"]))
        if len(sent) < length:
            return
        asked = Asked(self.path, {name.lower(): value for name, value in self.headers.items()}, json.loads(sent))
        model.requests.append(asked)
        said = model.answer(asked)
        if isinstance(said, Trickle):
            self._send(200, b"", {}, 1_000_000)
            while not model.release.wait(0.05):
                self.wfile.write(b" ")
        elif isinstance(said, Raw):
            self.close_connection = True
            self._send(200, said.body, {}, said.claimed_length)
        elif isinstance(said, Refuse):
            error = {"message": said.message, "error": {"code": said.status, "message": said.message}}
            self._send(said.status, json.dumps(error).encode(), said.headers)
        else:
            self._send(200, json.dumps(said).encode(), {})

    def _send(self, status, body, headers, length=None):
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": length or len(body),
            **headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def completion(said, input_tokens, number):
    calls = [
        {
            "id": f"call-{number}-{index}",
            "type": "function",
            "function": {"name": name, "arguments": given if isinstance(given, str) else json.dumps(given)},
        }
        for index, (name, given) in enumerate(said.calls)
    ]
    message = {"role": "assistant", "content": said.text or None, **({"tool_calls": calls} if calls else {})}
    total = input_tokens + said.output_tokens
    return {
        "id": f"reply-{number}",
        "object": "chat.completion",
        "created": 0,
        "model": "scripted",
        "choices": [
            {"index": 0, "message": message, "finish_reason": said.stop or ("tool_calls" if calls else "stop")}
        ],
        "usage": {"prompt_tokens": input_tokens, "completion_tokens": said.output_tokens, "total_tokens": total},
    }


def converse_reply(said, input_tokens, number):
    uses = [
        {"toolUse": {"toolUseId": f"use-{number}-{index}", "name": name, "input": given}}
        for index, (name, given) in enumerate(said.calls)
    ]
    total = input_tokens + said.output_tokens
    return {
        "output": {"message": {"role": "assistant", "content": [{"text": said.text}] * bool(said.text) + uses}},
        "stopReason": said.stop or ("tool_use" if uses else "end_turn"),
        "usage": {"inputTokens": input_tokens, "outputTokens": said.output_tokens, "totalTokens": total},
        "metrics": {"latencyMs": 1},
    }
