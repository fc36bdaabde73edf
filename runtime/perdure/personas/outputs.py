"""Typed answers: JSON that must fit a persona's schema."""

import json
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from pydantic import BaseModel, ValidationError
from referencing import Registry
from referencing.exceptions import Unresolvable

from perdure.core.errors import RunError
from perdure.core.text import one_line
from perdure.core.yamlfile import explain_all
from perdure.llm.json_tools import parse_json


def check_schema(schema: object) -> dict[str, Any]:
    if not isinstance(schema, dict):
        raise ValueError(
            "give a JSON Schema, such as `{type: object, properties: {...}}`, "
            "or in Python one pydantic model, which may hold a list"
        )
    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"this is not a JSON Schema: {error.message}") from None
    return schema


def parse_output(text: str, schema: dict[str, Any]) -> Any:
    """Raises ValueError, in words that tell the model what to mend."""
    try:
        value = parse_json(text)
    except ValueError as error:
        raise ValueError(f"That is not JSON ({error}).") from None
    try:
        # An empty registry, so that a `$ref` is never fetched from the network.
        problem = best_match(Draft202012Validator(schema, registry=Registry()).iter_errors(value))
    except Unresolvable as error:
        raise RunError(f"The persona's `output` refers to {error.ref}, which it does not define. Define it.") from None
    if problem:
        raise ValueError(f"That JSON does not fit the schema at {problem.json_path}: {one_line(problem.message, 300)}.")
    return value


def has_validators(model: type[BaseModel]) -> bool:
    """Whether any function takes part in validating it, at any depth."""
    waiting: list[object] = [model.__pydantic_core_schema__]
    while waiting:
        if isinstance(each := waiting.pop(), dict):
            if str(each.get("type")).startswith("function-") or each.get("post_init"):
                return True
            waiting += [value for key, value in each.items() if key not in ("serialization", "default")]
        elif isinstance(each, list | tuple):
            waiting += each
    return False


def objection(model: type[BaseModel], value: Any) -> str | None:
    """What the model's own validators have against an answer that fits its schema."""
    try:
        model.model_validate_json(json.dumps(value))
    except ValidationError as error:
        return f"{explain_all(error, model)} Answer again, with the JSON alone."
    except Exception as error:
        raise RunError(
            f"A validator of `{model.__name__}` raised {type(error).__name__}: {error}. Mend it, or have it raise "
            "ValueError to send the answer back. Then resume the run."
        ) from None
    return None
