"""Checks a call's arguments against the schema that its server gave, before anything is sent or approved."""

import json
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.validators import validator_for
from pydantic import RootModel, field_validator
from referencing import Registry

from perdure.core.text import one_line

_MOST_PROBLEMS = 5

Arguments = RootModel[dict[str, Any]]


def model_for(schema: dict[str, Any]) -> type[Arguments]:
    """The arguments go on as they came: no default is filled in, and no value is converted."""

    class Checked(Arguments):
        @field_validator("root")
        @classmethod
        def _fits(cls, given: dict[str, Any]) -> dict[str, Any]:
            try:
                json.dumps(given, allow_nan=False, ensure_ascii=False).encode()
            except ValueError:
                raise ValueError("The arguments hold NaN, infinity or half a character, which cannot be sent") from None
            if problems := _problems(given, schema):
                raise ValueError(f"The arguments do not fit the tool's schema: {'; '.join(problems)}")
            return given

    return Checked


def _problems(given: dict[str, Any], schema: dict[str, Any]) -> list[str]:
    try:
        # An empty registry, so that a `$ref` is never fetched from the network.
        validator = validator_for(schema, default=Draft202012Validator)(schema, registry=Registry())
        errors = list(islice(validator.iter_errors(given), _MOST_PROBLEMS))
    except Exception:
        return []  # The schema is broken, or has a pattern that only JavaScript reads. The server is left to judge.
    return [
        (f"`{error.json_path.removeprefix('$.')}`: " if error.path else "") + one_line(error.message, 300)
        for error in errors
    ]
