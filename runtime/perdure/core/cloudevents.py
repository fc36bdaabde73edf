"""CloudEvents 1.0, as they arrive over HTTP in structured and in binary mode."""

import base64
import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NoReturn
from urllib.parse import unquote

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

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
    """Attributes that are not named here are kept as they came."""

    model_config = ConfigDict(frozen=True, extra="allow")

    specversion: Literal["1.0"]
    id: Attribute
    source: Attribute
    type: Attribute
    subject: Annotated[Attribute, Field(max_length=200)] | None = None
    data: Any = None
    # How many agents' runs lie behind this event. Perdure sets it on what it sends, so loops through others end too.
    perduredepth: int = Field(default=0, ge=0, le=1_000_000)
    # Whom it is for. The run that it starts reads and adds to that user's memory, and is erased with them.
    perdureuser: Annotated[str, AfterValidator(_user)] | None = None


def event_of(attributes: object) -> Event:
    try:
        return Event.model_validate(attributes)
    except ValidationError as error:
        raise InputError(f"This is not a CloudEvent. {explain_all(error, Event)}") from None


def from_http(headers: Mapping[str, str], body: bytes) -> Event:
    """`headers` have lower-case names."""
    media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type == STRUCTURED or (media_type == "application/json" and "ce-specversion" not in headers):
        return event_of(parse_data(body))
    attributes: dict[str, Any] = {name[3:]: unquote(value) for name, value in headers.items() if name.startswith("ce-")}
    if not attributes:
        raise InputError(
            f"Send one CloudEvent: as {STRUCTURED}, or with ce-specversion, ce-id, ce-source and ce-type headers."
        )
    if body and media_type.endswith("json"):
        attributes["data"] = parse_data(body)
    elif body:
        try:
            attributes["data"] = body.decode()
        except UnicodeDecodeError:
            attributes["data_base64"] = base64.b64encode(body).decode()
    return event_of(attributes)


def parse_data(body: bytes) -> Any:
    if len(body) > MAX_BYTES:
        raise InputError(f"An event is limited to {MAX_BYTES:,} bytes. Send a reference to the rest.")
    try:
        value = json.loads(body, parse_constant=_refuse)
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()  # Half a surrogate pair cannot be stored.
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        raise InputError(f"The event is not valid JSON: {str(error)[:200]}. Correct it and send it again.") from None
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


def _too_deep() -> InputError:
    return InputError(f"An event may be nested {MAX_DEPTH} levels deep. Flatten it.")
