"""A persona's versions. They are only ever added."""

import difflib
from datetime import datetime
from typing import Any, Literal

import yaml
from sqlalchemy import Connection, Row, Text, bindparam, cast, insert, select

from perdure.budget import operator_caps
from perdure.budget.caps import Budget
from perdure.core.clock import now
from perdure.core.errors import NewerFormatError, NotFoundError
from perdure.core.model import Frozen
from perdure.core.names import DEFAULT_TEAM
from perdure.core.text import suggest
from perdure.personas.persona import FORMAT, Persona
from perdure.store import runs, teams
from perdure.store.prepared import Prepared
from perdure.store.tables import personas

BORROWED = f"team {DEFAULT_TEAM}"
BUILT_IN = "built in"

_ALL = select(personas).where(personas.c.team == bindparam("team"), personas.c.name == bindparam("name"))
_NEWEST = _ALL.order_by(personas.c.version.desc()).limit(1)
_LATEST = Prepared(_NEWEST)
_LATEST_TEXT = Prepared(
    _NEWEST.with_only_columns(
        cast(personas.c.definition, Text), personas.c.origin, operator_caps.ANY_NAMED.label("any")
    )
)
_ONE = _ALL.where(personas.c.version == bindparam("version"))


class Version(Frozen):
    version: int
    persona: Persona
    # What made it: a file, the Python API, a rollback.
    origin: str
    created_at: datetime


class Change(Frozen):
    kind: Literal["persona", "agent"]
    name: str
    action: Literal["created", "updated", "unchanged"]
    version: int
    diff: str = ""
    # Those that `perdure budget set` holds at another value than the definition's.
    operator_caps: dict[str, Any] = {}


def save(connection: Connection, team: str, persona: Persona, origin: str) -> Change:
    """Add a version, unless the latest says the same."""
    teams.lock(connection, team)
    last = latest(connection, team, persona.name)
    if last and last.persona.definition() == persona.definition():
        return Change(kind="persona", name=persona.name, action="unchanged", version=last.version)
    version = last.version + 1 if last else 1
    row = {"team": team, "name": persona.name, "version": version, "definition": persona.definition()}
    connection.execute(insert(personas), row | {"origin": origin, "created_at": now()})
    if team == DEFAULT_TEAM:
        borrowers = select(personas.c.team).filter_by(name=persona.name, origin=BORROWED).distinct()
        for borrower in connection.scalars(borrowers).all():
            borrow(connection, borrower, persona.name)
    if last is None:
        return Change(kind="persona", name=persona.name, action="created", version=version)
    if last.persona.budget != persona.budget:
        runs.wake(connection, team=team)
    changes = diff(last.persona.definition(), persona.definition())
    return Change(kind="persona", name=persona.name, action="updated", version=version, diff=changes)


def save_with_delegates(connection: Connection, team: str, persona: Persona) -> Change:
    """For a persona from Python, whose tools may hold others whole."""
    for each in persona.delegates:
        save(connection, team, each, "Python")
    return save(connection, team, persona, "Python")


def install(connection: Connection, team: str, persona: Persona) -> Persona:
    """Give the team a built-in persona, unless it has applied its own of that name. Returns the one that it has."""
    last = latest(connection, team, persona.name)
    if last and (last.origin != BUILT_IN or last.persona.definition() == persona.definition()):
        return last.persona
    save(connection, team, persona, BUILT_IN)
    return persona


def borrow(connection: Connection, team: str, name: str) -> None:
    """A team with no persona of this name follows the default team's. Its memory and its spend are still its own."""
    if team != DEFAULT_TEAM and (lent := latest(connection, DEFAULT_TEAM, name)):
        own = latest(connection, team, name)
        if own is None or own.origin == BORROWED:
            save(connection, team, lent.persona, BORROWED)


def latest(connection: Connection, team: str, name: str) -> Version | None:
    row = _LATEST.first(connection, {"team": team, "name": name})
    return _version(row) if row else None


def get(connection: Connection, team: str, name: str, version: int | None = None) -> Version:
    key = {"team": team, "name": name}
    can_exist = version is not None and 0 < version < 2**31  # A database refuses to compare a larger number.
    if can_exist and (row := connection.execute(_ONE, key | {"version": version}).first()):
        return _version(row)
    last = latest(connection, team, name)
    if last is None:
        raise NotFoundError(
            f"Team {team} has no persona `{name}`. {suggest(name, names(connection, team))} "
            "`perdure apply FILE` adds one."
        )
    if version is not None:
        raise NotFoundError(f"`{name}` has no version {version}. Choose from 1 to {last.version}.")
    return last


def budget_of(connection: Connection, team: str, name: str) -> Budget:
    """Caps are the one thing that a run does not pin: raising or cutting one applies to runs in flight."""
    found = _LATEST_TEXT.first(connection, {"team": team, "name": name})
    definition, origin, may_be_set = found or ("{}", None, True)
    budget = operator_caps.budget_in(definition)
    if not may_be_set:
        return budget
    for whose in [DEFAULT_TEAM, team] if origin == BORROWED else [team]:
        budget = operator_caps.over(connection, whose, "persona", name, budget)
    return budget


def names(connection: Connection, team: str) -> list[str]:
    return list(connection.scalars(select(personas.c.name).filter_by(team=team).distinct().order_by(personas.c.name)))


def history(connection: Connection, team: str, name: str) -> list[Version]:
    get(connection, team, name)
    return [
        _version(row) for row in connection.execute(_ALL.order_by(personas.c.version), {"team": team, "name": name})
    ]


def rollback(connection: Connection, team: str, name: str, version: int | None) -> Change:
    """Make an earlier version (by default the one before this) the latest, as a new version."""
    target = get(connection, team, name, get(connection, team, name).version - 1 if version is None else version)
    return save(connection, team, target.persona, f"rollback to {target.version}")


def as_yaml(definition: dict[str, Any]) -> str:
    return yaml.safe_dump(definition, sort_keys=False, allow_unicode=True, width=100)


def diff(before: dict[str, Any], after: dict[str, Any]) -> str:
    lines = difflib.unified_diff(as_yaml(before).splitlines(), as_yaml(after).splitlines(), lineterm="")
    return "\n".join(list(lines)[2:])


def _version(row: Row[Any]) -> Version:
    if row.definition["format"] > FORMAT:
        raise NewerFormatError(f"Version {row.version} of the persona {row.name}", row.definition["format"], FORMAT)
    persona = Persona.model_validate(row.definition)
    return Version(version=row.version, persona=persona, origin=row.origin, created_at=row.created_at)
