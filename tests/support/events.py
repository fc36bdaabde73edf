"""A reader of server-sent events that knows nothing of Perdure."""

import json
from typing import NamedTuple

import httpx


class Sent(NamedTuple):
    id: int
    type: str
    data: dict


def read_events(http: httpx.Client, run_id, after=None):
    headers = {} if after is None else {"Last-Event-ID": str(after)}
    with http.stream("GET", f"/v1/runs/{run_id}/events", headers=headers) as response:
        response.raise_for_status()
        fields = {}
        for line in response.iter_lines():
            name, _, value = line.partition(": ")
            fields[name] = value
            if not line and "data" in fields:
                yield Sent(int(fields["id"]), fields["event"], json.loads(fields.pop("data")))


def text_of(events):
    """What a reader is left with, once it has discarded the attempts that were abandoned."""
    abandoned = {each.data["attempt"] for each in events if each.type == "abandoned"}
    return "".join(
        each.data["text"] for each in events if each.type == "text" and each.data["attempt"] not in abandoned
    )
