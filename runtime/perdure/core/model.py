"""The base of everything that crosses a boundary."""

from pydantic import BaseModel, ConfigDict


class Frozen(BaseModel):
    """An immutable value that refuses keys it does not know."""

    # Deferred building keeps the cost of importing a module apart from the cost of using it.
    # Errors leave out what was given, which may hold a secret.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, hide_input_in_errors=True)
