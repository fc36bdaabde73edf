"""The pages on the Python API, from its signatures and docstrings."""

import pkgutil
import re
from functools import cache

import griffe
from pydantic import BaseModel

from tests.docs.markdown import ROOT, table

LAYERS = ("app", "applications", "workflows", "activities", "runtime")
API = """\
# Python API

Import from `perdure.api`, and in tests from `perdure.testing`. An application also has the [plug-in API](plugin.md).
Every other module may change.
"""
PLUGIN = """\
# Plug-in API

[Write an application](../how-to/applications.md) shows how these fit together. A name that `perdure.api` also has is
described [there](python.md).
"""
# Users are given these, and never import them.
GIVEN = {
    "perdure.api": ["engine.context.StageMemory", "engine.context.Recalled"],
    "perdure.testing": ["testing.home.Home", "testing.home.Clock"],
}
# Their fields are the keys of a YAML file.
KEYS = {"Persona": "persona", "MemoryPolicy": "memory", "Autonomy": "autonomy", "Agent": "agent", "Budget": "budget"}
PLUGIN_MODULES = ("runs", "agents", "commands", "pages", "settings", "store", "memory", "text", "sources", "demo")


@cache
def package():
    return griffe.load("perdure", search_paths=[ROOT / each for each in LAYERS], allow_inspection=False)


def find(path):
    found = package()[path.removeprefix("perdure.")]
    return found.final_target if found.is_alias else found


def exported(module):
    """The names in `__all__`, or else those that the module defines and describes."""
    found = find(module)
    own = {name: each for name, each in found.members.items() if not each.is_alias and each.is_public}
    names = found.exports or [name for name, each in own.items() if each.docstring]
    return {str(name): find(f"{module}.{name}") for name in names}


def described(member):
    return member.docstring.value if member.docstring else ""


def signature(name, function):
    words, is_keyword_only = [], False
    for each in (each for each in function.parameters if each.name not in ("self", "cls")):
        stars = {"var_positional": "*", "var_keyword": "**"}.get(each.kind.name, "")
        if each.kind.name == "keyword_only" and not is_keyword_only:
            words.append("*")
        is_keyword_only = bool(stars) or each.kind.name == "keyword_only"
        default = f" = {_value(each.default, function)}" if each.default is not None and not stars else ""
        words.append(f"{stars}{each.name}: {each.annotation}{default}")
    return _plain(f"{name}({', '.join(words)}) -> {function.returns}")


def method(name, function, *, is_async=False):
    is_async = is_async or ("async" in function.labels and not str(function.returns).startswith("Async"))
    return f"**`{'await ' * is_async}{signature(name, function)}`**\n\n{described(function)}".strip()


def class_parts(name, kind):
    """A method or a property with no docstring is for Perdure's own use, and is left out."""
    if name in KEYS:
        return [described(kind), f"It takes [these keys](definitions.md#{KEYS[name]})."]
    if name in ("Settings", "Services", "Memory", "Database", "Run", "Record"):  # Too much of these is internal.
        return [described(kind)]
    actual = pkgutil.resolve_name(kind.path)
    fields = actual.model_fields if issubclass(actual, BaseModel) else {}
    members = {name: each for name, each in kind.members.items() if name[0] != "_" and name != "model_config"}
    rows = [
        (f"`{name}`", f"`{_plain(str(each.annotation))}`" * bool(each.annotation), _meaning(each, fields.get(name)))
        for name, each in members.items()
        if each.is_attribute and (each.docstring or (each.annotation and "property" not in each.labels))
    ]
    methods = [method(name, each) for name, each in members.items() if each.is_function and each.docstring]
    return [described(kind), table(["Attribute", "Type", "Meaning"], rows) * bool(rows), *methods, *group_parts(kind)]


def groups_of(kind):
    """The client's attributes such as `client.runs`, with their classes."""
    values = {name: str(each.value) for name, each in kind.attributes.items() if name[0] != "_"}
    calls = {name: re.match(r"(_groups\.\w+)\(", value) for name, value in values.items()}
    return {name: find(f"api.{call[1]}") for name, call in calls.items() if call}


def group_parts(kind):
    for group, members in groups_of(kind).items():
        yield f"#### client.{group}"
        for name, member in members.members.items():
            if member.is_attribute:
                operation = getattr(pkgutil.resolve_name(members.path), name)._operation
                member = find(f"{operation.__module__}.{operation.__qualname__}")
            yield method(name, member, is_async=True)


def module_parts(module, leaving_out=()):
    members = exported(module) | {path.rpartition(".")[2]: find(path) for path in GIVEN.get(module, ())}
    parts = [f"## {module}"]
    if repeated := [f"`{name}`" for name, member in members.items() if member in leaving_out]:
        parts.append(f"It also has {', '.join(repeated)} from `perdure.api`.")
    for name, member in members.items():
        if member in leaving_out:
            continue
        assert member.docstring, f"`{module}.{name}` is public. Give it a docstring."
        parts.append(f"### {name}")
        if member.is_class:
            parts += class_parts(name, member)
        elif member.is_function:
            parts.append(method(name, member))
        else:
            parts.append(described(member))
    return [each for each in parts if each]


def api_page():
    return [API, *module_parts("perdure.api"), *module_parts("perdure.testing")]


def plugin_page():
    in_api = list(exported("perdure.api").values())
    modules = ["perdure.plugin", *(f"perdure.plugin.{name}" for name in PLUGIN_MODULES)]
    return [PLUGIN, *(part for module in modules for part in module_parts(module, in_api))]


def _meaning(attribute, field):
    return described(attribute) or (field and field.description) or ""


def _value(default, function):
    """A constant's value, in place of its name."""
    return repr(pkgutil.resolve_name(f"{function.module.path}:{default}")) if str(default).isupper() else default


def _plain(annotation):
    """Without the constraints that validate an argument."""
    return re.sub(r"Annotated\[([^,]+), [^\]]*\]", r"\1", annotation).replace("builtins.", "")
