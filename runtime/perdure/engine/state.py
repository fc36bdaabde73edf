"""`context.state`: what a pipeline's or an agent's runs on one subject leave for the next."""

import json
from copy import deepcopy
from typing import Any

from sqlalchemy import Connection, delete, select

from perdure.core.errors import RunError
from perdure.core.keys import digest
from perdure.core.model import Frozen
from perdure.core.names import MAIN_BRANCH
from perdure.engine.signatures import MAX_CHARACTERS
from perdure.memory import tombstones
from perdure.store import checkpoints
from perdure.store.database import Database, upsert
from perdure.store.runs import Run
from perdure.store.tables import states

SNAPSHOT = "state"
"""The checkpoint that keeps the state as the run first read it, so that every try at a stage goes the same way."""

MOST_KEYS = 10_000


class Snapshot(Frozen):
    value: dict[str, Any]


class Changes(Frozen):
    """Only what a run changed is saved, so two runs at once lose nothing unless they set the same key."""

    set: dict[str, Any] = {}
    deleted: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.set or self.deleted)

    @classmethod
    def between(cls, before: dict[str, Any], after: dict[str, Any]) -> "Changes":
        """Refuses a value that would come back as something else, since it would then never compare equal."""
        if len(after) > MOST_KEYS:
            raise RunError(f"`context.state` is over the limit of {MOST_KEYS:,} keys. Keep less in it.")
        for key, value in after.items():
            try:
                text = json.dumps({key: value}, allow_nan=False)
                is_json = json.loads(text) == {key: value}
            except (TypeError, ValueError, RecursionError):
                text, is_json = "", False
            if not is_json or len(text) > MAX_CHARACTERS:
                raise RunError(
                    f"`context.state[{repr(key)[:80]}]` cannot be saved. Use text for every key, and text, numbers, "
                    f"lists and dicts of up to {MAX_CHARACTERS:,} characters. Then resume the run."
                )
        changed = {key: value for key, value in after.items() if key not in before or not _same(before[key], value)}
        return cls(set=changed, deleted=tuple(key for key in before if key not in after))

    def applied_to(self, before: dict[str, Any]) -> dict[str, Any]:
        return deepcopy({key: value for key, value in before.items() if key not in self.deleted} | self.set)


def load(database: Database, run: Run) -> dict[str, Any]:
    """The state as the run found it. A run as of an earlier day finds none."""

    def read() -> Snapshot:
        if run.looks_back:
            return Snapshot(value={})
        own = select(states.c.id, states.c.entry).filter_by(scope=_scope(run)).order_by(states.c.id)
        with database.read() as connection:
            ids = [row.id for row in connection.execute(own.with_only_columns(states.c.id))]
        tombstones.note_use(database, run.id, ids)  # First, so that an erasure either finds the run or has cut them.
        with database.read() as connection:
            return Snapshot(value={row.entry["key"]: row.entry["value"] for row in connection.execute(own)})

    return checkpoints.once(database, run.id, SNAPSHOT, Snapshot, read).value


def save(connection: Connection, run: Run, changes: Changes) -> None:
    """A fork, and a run as of an earlier day, leave the state alone."""
    if run.branch != MAIN_BRANCH or run.looks_back:
        return
    scope = _scope(run)
    for key in changes.deleted:
        connection.execute(delete(states).filter_by(id=digest(scope, key)))
    for key, value in changes.set.items():
        row = {"id": digest(scope, key), "scope": scope, "team": run.team, "agent": run.agent, "run_id": run.id}
        upsert(connection, states, row | {"entry": {"key": key, "value": value}})


def _scope(run: Run) -> str:
    return digest(run.team, run.agent, None if run.agent else run.pipeline, run.subject, run.user)


def _same(one: object, other: object) -> bool:
    """In Python, 1 equals True."""
    return json.dumps(one) == json.dumps(other)
