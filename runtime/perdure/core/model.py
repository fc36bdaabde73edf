"""The base of everything that crosses a boundary, and the types of field that definitions share."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Discriminator, Field


class Frozen(BaseModel):
    """An immutable value that refuses keys it does not know."""

    # Deferred building keeps the cost of importing a module apart from the cost of using it.
    # Errors leave out what was given, which may hold a secret.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, hide_input_in_errors=True)


class Attached(Frozen):
    """Stands for an image or a PDF, whose bytes are stored once for the run."""

    digest: str
    media_type: str
    tokens: int
    """The most that a provider counts for it."""


def _as_list(value: object) -> object:
    if isinstance(value, list | tuple) and any(isinstance(each, bool) for each in value):
        raise ValueError("YAML reads a bare ON, OFF, YES or NO as true or false. Put it in quotes")
    return [value] if isinstance(value, str) else value


Line = Annotated[str, Field(pattern=r"^[^\x00-\x1f]{1,200}$", coerce_numbers_to_str=True)]
Lines = Annotated[tuple[Line, ...], BeforeValidator(_as_list)]


def by_key(what: str, *keys: str) -> Discriminator:
    """Tells the members of a union apart by which of `keys` a value has. Each is tagged `[key]`."""

    def tag(value: Any) -> str | None:
        given = value if isinstance(value, dict) else getattr(value, "__dict__", {})
        return next((f"[{key}]" for key in keys if key in given), None)

    return Discriminator(
        tag, custom_error_type=what, custom_error_message=f"a {what} has one of the keys {', '.join(keys)}"
    )
