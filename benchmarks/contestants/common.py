"""What every contestant shares. Each is a process that reads `JOB COUNT`, does that many at once, and answers."""

import asyncio
import json
import os
import sys
import uuid
from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any

import openai

MODEL_URL = os.environ["BENCH_MODEL"]
TEMPORAL = os.environ["BENCH_TEMPORAL"]
QUEUE = os.environ["BENCH_QUEUE"]

Messages = list[dict[str, Any]]
Job = Callable[[str], Awaitable[Any]]

_NUMBER = {"type": "object", "properties": {"number": {"type": "integer"}}, "required": ["number"]}
_LOOKUP = {
    "type": "function",
    "function": {"name": "lookup", "description": "Look a number up.", "parameters": _NUMBER},
}


@cache
def _client() -> openai.OpenAI:
    return openai.OpenAI(base_url=MODEL_URL, api_key="none", max_retries=0)


def opening(name: str) -> Messages:
    return [{"role": "system", "content": "Look."}, {"role": "user", "content": name}]


def ask(messages: Messages) -> dict[str, Any]:
    """One call to the model, which may ask for `lookup`."""
    reply = _client().chat.completions.create(model="scripted", messages=messages, tools=[_LOOKUP])
    return reply.choices[0].message.model_dump(exclude_none=True)


def lookup(number: int) -> str:
    """Look a number up."""
    return f"entry {number}"


def call_tool(call: dict[str, Any]) -> dict[str, Any]:
    return {"role": "tool", "tool_call_id": call["id"], "content": lookup(**json.loads(call["function"]["arguments"]))}


async def obey(**jobs: Job) -> None:
    """A job's results are printed as JSON, after the word `answer`."""
    print("answer null", flush=True)
    while line := await asyncio.to_thread(sys.stdin.readline):
        job, count = line.split()
        results = await asyncio.gather(*(jobs[job](uuid.uuid4().hex) for _ in range(int(count))))
        print("answer", json.dumps(results, default=str), flush=True)
