import json
from datetime import UTC, datetime

import pytest
from cloudevents.core.bindings.http import to_binary_event, to_structured_event
from cloudevents.core.v1.event import CloudEvent

from perdure.core.cloudevents import STRUCTURED, from_http
from perdure.core.errors import InputError

EVENT = {"specversion": "1.0", "id": "1", "source": "/desk", "type": "com.example.alert"}
BINARY = {f"ce-{name}": value for name, value in EVENT.items()}


def structured(**attributes):
    return {"content-type": STRUCTURED}, json.dumps(EVENT | attributes).encode()


@pytest.mark.parametrize("write", [to_binary_event, to_structured_event])
@pytest.mark.parametrize(
    ("declared", "data", "kept"),
    [
        ({"datacontenttype": "application/json"}, {"a": ["é"]}, {"data": {"a": ["é"]}}),
        ({}, {"a": 1}, {"data": {"a": 1}}),
        ({"datacontenttype": "text/plain"}, "12", {"data": "12"}),
        ({"datacontenttype": "image/png"}, b"\xff\x00", {"data_base64": "/wA="}),
        ({}, None, {}),
    ],
)
def test_the_sdks_events_are_read_alike_in_both_modes(write, declared, data, kept):
    attributes = EVENT | declared | {"subject": 'café "50%"', "perduredepth": 2, "perdureuser": "ann", "region": "eu"}
    sent = write(CloudEvent(attributes | {"time": datetime(2025, 10, 28, 9, tzinfo=UTC)}, data))
    event = from_http(sent.headers, sent.body)
    assert event.model_dump(exclude_defaults=True) == attributes | kept | {"time": "2025-10-28T09:00:00Z"}


def test_a_null_is_an_absence_and_nothing_is_made_up():
    assert from_http(*structured(subject=None, time=None)).model_dump(exclude_defaults=True) == EVENT


def test_the_media_type_decides_the_mode():
    headers, body = structured()
    assert from_http(headers | {"ce-id": "2"}, body).id == "1"


@pytest.mark.parametrize(
    ("headers", "body", "said"),
    [
        ({name: value for name, value in BINARY.items() if name != "ce-id"}, b"", "`id` is missing"),
        (BINARY | {"ce-specversion": "0.3"}, b"", "`specversion`"),
        (BINARY | {"ce-time": "yesterday"}, b"", "Write `time` like"),
        (BINARY | {"content-type": "application/json"}, b"{", "not valid JSON"),
        (BINARY, b"[NaN]", "not valid JSON"),
        (BINARY, b'"\\ud800"', "not valid JSON"),
        (BINARY, b"[" * 40 + b"]" * 40, "32 levels"),
        (BINARY, b"[" * 100_000, "32 levels"),
        (*structured(time=5), "Write `time` like"),
        (*structured(data_base64="a"), "`data_base64` in base64"),
        ({"content-type": "text/plain"}, b"hello", "Send one CloudEvent"),
    ],
    ids=range(11),
)
def test_a_bad_event_is_refused_with_its_cause(headers, body, said):
    with pytest.raises(InputError, match=said):
        from_http(headers, body)
