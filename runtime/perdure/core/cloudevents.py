"""CloudEvents 1.0, over HTTP in structured and in binary mode. The SDK has the bindings, and the limits are here."""

import base64
import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NoReturn, cast

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import to_jsonable_python

from perdure.core.errors import InputError
from perdure.core.names import LABEL_RULE, is_label
from perdure.core.yamlfile import explain_all

MAX_BYTES = 256 * 1024
MAX_DEPTH = 32
STRUCTURED = "application/cloudevents+json"

Attribute = Annotated[str, Field(pattern=r"^[^\x00-\x1f]+$", max_length=500)]


def _user(name: str) -> str:
    if not is_label(name):
        raise ValueError(f"a user is named by {LABEL_RULE}")
    return name


class Event(BaseModel):
    """A CloudEvent. Attributes that are not named here are kept as they came."""

    model_config = ConfigDict(frozen=True, extra="allow")

    specversion: Literal["1.0"]
    id: Attribute
    source: Attribute
    type: Attribute
    subject: Annotated[Attribute, Field(max_length=200)] | None = None
    data: Any = None
    perduredepth: int = Field(default=0, ge=0, le=1_000_000)
    """How many agents' runs lie behind it. Perdure sets it on what it sends, so loops through others end too."""
    perdureuser: Annotated[str, AfterValidator(_user)] | None = None
    """Whom it is for. The run that it starts reads and adds to that user's memory, and is erased with them."""


def event_of(attributes: object) -> Event:
    try:
        return Event.model_validate(attributes)
    except ValidationError as error:
        raise InputError(f"This is not a CloudEvent. {explain_all(error, Event)}") from None


def from_http(headers: Mapping[str, str], body: bytes) -> Event:
    """`headers` have lower-case names."""
    from cloudevents.core.bindings.http import HTTPMessage, from_binary, from_structured
    from cloudevents.core.formats.json import JSONFormat

    media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
    # The SDK would choose binary mode at any ce- header, though the specification lets the media type decide.
    if media_type == STRUCTURED or (media_type == "application/json" and "ce-specversion" not in headers):
        given = parse_data(body)
        event_of(given)  # The SDK takes the shape for granted, and fails on a null, which stands for an absence.
        read, body = from_structured, json.dumps({k: v for k, v in given.items() if v is not None}).encode()
    elif any(name.startswith("ce-") for name in headers):
        read = from_binary
        if body and media_type.endswith("json"):  # The SDK would take JSON that is not valid for text.
            headers, body = {**headers, "content-type": media_type}, json.dumps(parse_data(body)).encode()
    else:
        raise InputError(
            f"Send one CloudEvent: as {STRUCTURED}, or with ce-specversion, ce-id, ce-source and ce-type headers."
        )
    try:
        return cast(Event, read(HTTPMessage(dict(headers), body), JSONFormat(), cast(Any, _event)))
    except RecursionError:
        raise _too_deep() from None
    except (ValueError, TypeError, AttributeError, OverflowError):
        raise InputError(
            "This is not a CloudEvent. Write `time` like 2025-10-28T09:00:00Z and `data_base64` in base64, "
            "or leave them out."
        ) from None


def _event(attributes: dict[str, Any], data: object) -> Event:
    """In place of the SDK's own class, which makes up a missing id. A repeat would then pass for a new event."""
    if isinstance(data, bytes):
        attributes["data_base64"] = base64.b64encode(data).decode()
    elif data is not None:
        attributes["data"] = _storable(data)
    if "time" in attributes:
        attributes["time"] = to_jsonable_python(attributes["time"])
    return event_of(attributes)


def to_structured(attributes: dict[str, Any], data: dict[str, Any]) -> bytes:
    """The body of a request whose media type is STRUCTURED."""
    from cloudevents.core.bindings.http import to_structured_event
    from cloudevents.core.v1.event import CloudEvent

    return to_structured_event(CloudEvent(attributes, data)).body


def parse_data(body: bytes) -> Any:
    if len(body) > MAX_BYTES:
        raise InputError(f"An event is limited to {MAX_BYTES:,} bytes. Send a reference to the rest.")
    try:
        return _storable(json.loads(body, parse_constant=_refuse))
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        raise _not_json(error) from None


def _storable(value: Any) -> Any:
    try:
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()  # Half a surrogate pair cannot be stored.
    except ValueError as error:
        raise _not_json(error) from None
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [each for parent in level if isinstance(parent, dict | list) for each in _children(parent)]
    if level:
        raise _too_deep()
    return value


def _children(parent: dict[str, Any] | list[Any]) -> list[Any]:
    return list(parent.values()) if isinstance(parent, dict) else parent


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a number")


def _not_json(error: ValueError) -> InputError:
    return InputError(f"The event is not valid JSON: {str(error)[:200]}. Correct it and send it again.")


def _too_deep() -> InputError:
    return InputError(f"An event may be nested {MAX_DEPTH} levels deep. Flatten it.")
