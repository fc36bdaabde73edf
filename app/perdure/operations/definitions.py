"""Applies personas and agents, and shows personas' versions."""

import builtins
from datetime import datetime
from typing import Annotated, Any

from pydantic import Field, ValidationError

from perdure.agents import registry
from perdure.agents.definition import Agent, agent_type
from perdure.control import applying
from perdure.core.errors import InputError
from perdure.core.keys import digest
from perdure.core.model import Frozen
from perdure.core.yamlfile import explain_all
from perdure.operations.base import Operations, operation
from perdure.personas import versions
from perdure.personas.persona import Persona
from perdure.personas.versions import Change, Version
from perdure.store.workers import UNCLAIMED

# Of an agent's other keys, any may be an application's, and name a path or an address.
_HARMLESS = (Agent.model_fields.keys() | Persona.model_fields.keys()) - {"import_paths", "output_class", "deliver"}


class PersonaVersion(Frozen):
    version: int
    origin: str
    created_at: datetime
    definition: dict[str, Any]
    # Against the version before.
    diff: str


class PersonaOperations(Operations):
    @operation("POST", "/apply")
    def apply(
        self, definitions: Annotated[builtins.list[dict[str, Any]], Field(max_length=1000)]
    ) -> builtins.list[Change]:
        """Create or update personas and agents. Naming new code, paths, addresses or secrets needs an admin."""
        given = list(map(_parsed, definitions))
        for each in given:
            if added := _reach(each) - _reach(self._applied(each)):
                self._caller.require("admin", f"change the `{min(added)[0]}` of {each.name}, which reaches the host")
        return applying.apply_objects(self._services, given, self._team, imports=self._caller.queue != UNCLAIMED)

    @operation("GET", "/personas")
    def list(self) -> builtins.list[Version]:
        """Each at its latest version."""
        with self._database.read() as connection:
            return [versions.get(connection, self._team, name) for name in versions.names(connection, self._team)]

    @operation("GET", "/personas/{name}")
    def history(self, name: str) -> builtins.list[PersonaVersion]:
        """Its versions, newest first."""
        with self._database.read() as connection:
            every = versions.history(connection, self._team, name)
        written = [each.persona.definition() for each in every]
        return [
            PersonaVersion(**each.model_dump(exclude={"persona"}), definition=own, diff=versions.diff(before, own))
            for each, before, own in zip(every, [written[0], *written], written, strict=False)
        ][::-1]

    @operation("POST", "/personas/{name}/rollback")
    def rollback(self, name: str, version: int | None = None) -> Change:
        """Make an earlier version, by default the one before, the latest again."""
        with self._database.write() as connection:
            before = versions.get(connection, self._team, name).persona
            change = versions.rollback(connection, self._team, name, version)
            if _reach(versions.get(connection, self._team, name).persona) - _reach(before):
                self._caller.require("admin", f"bring back code or targets that {name} no longer has")
        return change

    def _applied(self, given: Persona | Agent) -> Persona | Agent | None:
        with self._database.read() as connection:
            if isinstance(given, Agent):
                return stored.agent if (stored := registry.find(connection, self._team, given.name)) else None
            found = versions.latest(connection, self._team, given.name)
        return found.persona if found and found.origin != versions.BORROWED else None


def _parsed(definition: dict[str, Any]) -> Persona | Agent:
    kinds: dict[str, type[Persona | Agent]] = {"persona": Persona, "agent": agent_type()}
    if (kind := kinds.get(str(definition.get("kind")))) is None:
        raise InputError("A definition's `kind` is `persona` or `agent`.")
    try:
        return kind.model_validate(definition)
    except ValidationError as error:
        raise InputError(f"In `{str(definition.get('name'))[:80]}`, {explain_all(error, kind)}") from None


def _reach(definition: Persona | Agent | None) -> set[tuple[str, str]]:
    """Each key by which it has a worker load code, read a path, or send to an address, with a digest of the value."""
    written = definition.definition() if definition else {}
    found = {(key, digest(value)) for key, value in written.items() if key not in _HARMLESS}
    found |= {(key, each) for key in ("tools", "pipeline") for each in written.get(key, ()) if ":" in each}
    polled = (each for each in written.get("triggers", ()) if not {"cron", "event"} & each.keys())
    return found | {("triggers", digest(each)) for each in polled}
