"""YAML that people write, validated by pydantic, with errors that give the file, the line and a suggestion."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from perdure.core.errors import InputError
from perdure.core.files import read_text
from perdure.core.text import suggest

MAX_BYTES = 1_000_000
MAX_DEPTH = 30
MAX_VALUES = 100_000  # Counted with aliases expanded, since a few lines of them can stand for billions.
_MOST_PROBLEMS = 20
_LONGEST_NUMBER = 100
_NUMBERS = ("tag:yaml.org,2002:int", "tag:yaml.org,2002:float")
# What a paste from a web page or a chat leaves behind, and an editor does not show.
_PASTED = (
    (r"^ *```", "Delete the lines of backticks around the text."),
    (r"^ *\t", "Indent with spaces, not tabs."),
    (r"(?:^ *-?|:)\xa0", "Replace the non-breaking spaces near this line with ordinary ones."),
)
_ADVICE = (
    "Line the key up with its neighbours, and check that the key which it belongs under is not commented out. "
    "Indent with spaces, close every bracket and quote, and put quotes around text that holds `:`, `#` or `*`."
)

M = TypeVar("M", bound=BaseModel)
Location = Sequence[str | int]


@dataclass(frozen=True)
class Document:
    path: Path
    node: yaml.Node
    data: dict[str, Any]

    def where(self, location: Location = ()) -> str:
        """`file:line` of the deepest part of `location` that the document has."""
        node, line = self.node, self.node.start_mark.line
        for part in location:
            for name, marked, child in _children(node):
                if name == part:
                    node, line = child, marked.start_mark.line
                    break
        return f"{self.path}:{line + 1}"

    def validate(self, model: type[M]) -> M:
        try:
            return model.model_validate(self.data)
        except ValidationError as error:
            found = error.errors()
            problems = [f"{self.where(each['loc'])}: {explain(each, model)}" for each in found[:_MOST_PROBLEMS]]
            more = [f"And {len(found) - _MOST_PROBLEMS:,} more."] * (len(found) > _MOST_PROBLEMS)
            raise InputError("\n".join(problems + more)) from None


class _Loader(yaml.SafeLoader):
    """Stops at the limits as it reads, and gives a line for every value that cannot be built."""

    def __init__(self, path: Path, text: str) -> None:
        super().__init__(text)
        self._path = path
        self._depth = self._values = 0

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        self._values += 1
        if self._depth > MAX_DEPTH or self._values > MAX_VALUES:
            raise _too_large(self._path)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            if isinstance(node, yaml.ScalarNode):
                node.value = node.value.encode("utf-16", "surrogatepass").decode("utf-16")  # JSON's escaped pairs.
                if node.tag in _NUMBERS and len(node.value) > _LONGEST_NUMBER:
                    raise ValueError
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError, TypeError, OverflowError):
            raise InputError(
                f"{self._path}:{node.start_mark.line + 1}: this is not a valid {node.tag.rpartition(':')[2][:40]} "
                "value. Correct it, or put it in single quotes if it is text."
            ) from None


def read_documents(path: Path) -> list[Document]:
    """Every document of a file. Empty ones are skipped."""
    text = textwrap.dedent(read_text(path, max_bytes=MAX_BYTES, windows_1252=True))
    try:
        return list(_parse(path, text))
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = mark.line if mark else 0
        near = "\n".join(text.split("\n")[max(line - 1, 0) : line + 1])
        advice = next((advice for form, advice in _PASTED if re.search(form, near, re.MULTILINE)), _ADVICE)
        raise InputError(f"{path}:{line + 1}: this is not valid YAML ({str(error.problem)[:200]}). {advice}") from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise InputError(f"{path}: this is not valid YAML ({str(error).splitlines()[0]}). Check the file.") from None


def explain(problem: ErrorDetails, model: type[BaseModel]) -> str:
    """One of pydantic's complaints in plain words. It never repeats the value, which may be a secret."""
    location = problem["loc"]
    name = ".".join(str(part)[:80] for part in location if "[" not in str(part))
    if problem["type"] == "extra_forbidden":
        return f"`{name}` is not a known key. {suggest(str(location[-1])[:80], _keys_at(model, location[:-1]))}"
    if problem["type"] == "missing":
        return f"`{name}` is missing. Add it."
    message = problem["msg"].removeprefix("Value error, ").rstrip(".")
    message += "" if message.endswith("?") else "."
    return f"`{name}`: {message}" if name else message


def explain_all(error: ValidationError, model: type[BaseModel]) -> str:
    """A validation error as sentences that name each key and its remedy."""
    return " ".join(explain(problem, model) for problem in error.errors())


def _parse(path: Path, text: str) -> Iterator[Document]:
    loader, count = _Loader(path, text), 0
    while loader.check_node():
        node = loader.get_node()
        assert node is not None
        count = _check_shape(path, node, count)
        data = loader.construct_document(node)
        if data is None:
            continue
        if not isinstance(data, dict):
            raise InputError(f"{path}:{node.start_mark.line + 1}: expected lines of `key: value`. Check the file.")
        yield Document(path, node, data)


def _children(node: yaml.Node) -> list[tuple[str | int, yaml.Node, yaml.Node]]:
    if isinstance(node, yaml.MappingNode):
        return [(key.value if isinstance(key, yaml.ScalarNode) else id(key), key, value) for key, value in node.value]
    if isinstance(node, yaml.SequenceNode):
        return [(index, item, item) for index, item in enumerate(node.value)]
    return []


def _check_shape(path: Path, root: yaml.Node, count: int) -> int:
    """Add the document's values to the `count` of those before it."""
    waiting = [(root, 0)]
    while waiting:
        node, depth = waiting.pop()
        count += 1
        if depth > MAX_DEPTH or count > MAX_VALUES:
            raise _too_large(path)
        seen: set[str | int] = set()
        for name, marked, child in _children(node):
            if name in seen:
                raise InputError(
                    f"{path}:{marked.start_mark.line + 1}: `{str(name)[:80]}` is given twice. "
                    "Keep one, or put a line of `---` between two definitions. If it belongs under another key, "
                    "indent it, and check that the line with that key is not commented out."
                )
            seen.add(name)
            waiting += [(child, depth + 1)] if marked is child else [(marked, depth + 1), (child, depth + 1)]
    return count


def _too_large(path: Path) -> InputError:
    return InputError(f"{path}: over the limit of {MAX_DEPTH} levels or {MAX_VALUES:,} values. Simplify it.")


def _keys_at(model: type[BaseModel], location: Location) -> set[str]:
    models = [model]
    for part in location:
        fields = [each.model_fields[part] for each in models if isinstance(part, str) and part in each.model_fields]
        models = [found for field in fields for found in _models_in(field.annotation)] or models
    return {field.alias or name for each in models for name, field in each.model_fields.items()}


def _models_in(annotation: object) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
