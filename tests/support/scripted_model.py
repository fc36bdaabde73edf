"""A scripted model behind a loopback server that speaks chat completions and Converse, and counts what it is sent.

It streams when it is asked to. It proves wiring and accounting, and says nothing about quality.
"""

import json
import struct
import threading
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler

from tests.support.loopback import Loopback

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
    # In place of `text`. Each is sent as soon as it is yielded, and ConnectionError drops the connection.
    pieces: Iterable[str] | None = None


@dataclass
class Refuse:
    status: int
    message: str = "refused"
    headers: dict = field(default_factory=dict)


@dataclass
class Raw:
    body: bytes
    claimed_length: int | None = None


@dataclass
class Stream:
    frames: Iterable[bytes]
    content_type: str = "text/event-stream"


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
    def streamed(self):
        return bool(self.body.get("stream")) or self.path.endswith("/converse-stream") or ":stream" in self.path

    @property
    def turn(self):
        """Counted from the prompt, so a repeated request has the same number. True until a run first summarises."""
        return 1 + sum(message["role"] == "assistant" for message in self.messages)


def call(name, **arguments):
    return Say(calls=[(name, arguments)])


class ScriptedModel(Loopback):
    """`script` takes an Asked and returns text, or a Say, Refuse, Raw, Stream or Trickle. It may wait for `release`."""

    def __init__(self, script=lambda asked: "Done."):
        self.script = script
        self.requests = []
        self.streams = True  # Otherwise it ignores a request to stream.
        self.release = threading.Event()

    def handler(self):
        return _Handler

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
        number = len(self.requests)
        if not (asked.streamed and self.streams):
            whole = said if said.pieces is None else replace(said, text="".join(said.pieces))
            return self.write(whole, asked, number)
        if said.pieces is None:
            events = self.events(self.write(said, asked, number), cut(said.text), asked)
        else:
            # The text is not known yet. The reply is written with a stand-in, whose place the pieces take.
            events = self.events(self.write(replace(said, text="..."), asked, number), said.pieces, asked)
        if "/converse" in asked.path:
            return Stream(map(aws_frame, events), "application/vnd.amazon.eventstream")
        return Stream(map(server_sent, events))

    def write(self, said, asked, number):
        """The whole reply."""
        shape = converse_reply if "/converse" in asked.path else completion
        return shape(said, len(json.dumps(asked.body)) // 4, number)

    def events(self, reply, pieces, asked):
        """The whole reply as a stream's events, with `pieces` for its text."""
        if "/converse" in asked.path:
            return converse_events(reply, pieces)
        return completion_chunks(reply, pieces, asked.body.get("stream_options", {}).get("include_usage"))

    def __exit__(self, *_):
        self.release.set()
        super().__exit__()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        model = self.server.service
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
        elif isinstance(said, Stream):
            self._stream(said)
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

    def _stream(self, stream):
        self.send_response(200)
        self.send_header("Content-Type", stream.content_type)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for frame in stream.frames:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(frame), frame))
        self.wfile.write(b"0\r\n\r\n")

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


def cut(text):
    """Into four pieces, or fewer if it is too short."""
    size = -(-len(text) // 4) or 1
    return [text[start : start + size] for start in range(0, len(text), size)]


def server_sent(event):
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def aws_frame(event):
    ((name, payload),) = event.items()
    kind = "exception" if name.endswith("Exception") else "event"
    named = {":message-type": kind, f":{kind}-type": name, ":content-type": "application/json"}
    string = 7  # The code of a header's type.
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", string, len(value)) + value.encode()
        for key, value in named.items()
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + body
    return frame + struct.pack(">I", zlib.crc32(frame))


def completion_chunks(reply, pieces, with_usage):
    (choice,) = reply["choices"]
    message = choice["message"]
    head = {key: reply[key] for key in ("id", "created", "model")} | {"object": "chat.completion.chunk"}

    def chunk(finish_reason=None, **delta):
        return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}

    yield chunk(role="assistant", content="")
    for piece in cut(message.get("reasoning_content", "")):
        yield chunk(reasoning_content=piece)
    for entry in message.get("reasoning_details", ()):
        for piece in cut(entry["text"]):
            yield chunk(reasoning_details=[entry | {"text": piece, "signature": None}])
        yield chunk(reasoning_details=[entry | {"text": ""}])
    for piece in pieces:
        yield chunk(refusal=piece) if "refusal" in message else chunk(content=piece)
    for index, made in enumerate(message.get("tool_calls", ())):
        yield chunk(tool_calls=[made | {"index": index, "function": made["function"] | {"arguments": ""}}])
        for piece in cut(made["function"]["arguments"]):
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}])
    yield chunk(choice["finish_reason"])
    if with_usage:
        yield head | {"choices": [], "usage": reply["usage"]}
    yield "[DONE]"


def converse_events(reply, pieces):
    yield {"messageStart": {"role": "assistant"}}
    for index, block in enumerate(reply["output"]["message"]["content"]):
        place = {"contentBlockIndex": index}
        if use := block.get("toolUse"):
            start = {"toolUse": {"toolUseId": use["toolUseId"], "name": use["name"]}}
            yield {"contentBlockStart": place | {"start": start}}
            deltas = [{"toolUse": {"input": piece}} for piece in cut(json.dumps(use["input"], separators=(",", ":")))]
        elif "reasoningContent" in block:
            thought = block["reasoningContent"]["reasoningText"]
            deltas = [{"reasoningContent": {"text": piece}} for piece in cut(thought["text"])]
            deltas.append({"reasoningContent": {"signature": thought["signature"]}})
        else:
            deltas = ({"text": piece} for piece in pieces)
        for delta in deltas:
            yield {"contentBlockDelta": place | {"delta": delta}}
        yield {"contentBlockStop": place}
    yield {"messageStop": {"stopReason": reply["stopReason"]}}
    yield {"metadata": {"usage": reply["usage"], "metrics": reply["metrics"]}}
