"""What a restore must not undo: money that was spent, erasures that were made, caps, revoked tokens, and a halt."""

import json
import sqlite3
from typing import Any

from perdure.core.model import Frozen
from perdure.erasure.target import Target
from perdure.memory.tombstones import mark

# Where each kind of name that an erasure can be given is found in a store.
_NAMES = {
    "user": "SELECT user FROM runs UNION SELECT user_id FROM memories UNION SELECT user FROM events "
    "UNION SELECT substr(owner, 6) FROM memory_files",
    "agent": "SELECT agent FROM runs UNION SELECT agent_id FROM memories UNION SELECT name FROM personas",
    "subject": "SELECT subject FROM runs UNION SELECT subject FROM events",
    "ticker": "SELECT upper(subject) FROM runs UNION SELECT ticker FROM memories UNION SELECT label FROM notes",
}
_MOST = ", ".join(f"{name} = max({name}, excluded.{name})" for name in ("micros", "tokens", "steps"))
# A call that was in flight at the backup has since had its cost settled.
_SETTLED = """DO UPDATE SET (state, micros, input_tokens, output_tokens, lease_until)
    = (excluded.state, excluded.micros, excluded.input_tokens, excluded.output_tokens, 0) WHERE state = 'held'"""


class Carried(Frozen):
    attempts: int
    # They are begun again in the restored store, and `finish_erasures` carries them out.
    erasures: int


def carry_forward(live: sqlite3.Connection, restored: sqlite3.Connection) -> Carried:
    """`live` may be of an earlier format, or hold nothing yet, so it is read by the columns that it has."""
    with restored:
        _copy(live, restored, "totals", f"DO UPDATE SET {_MOST}")
        _copy(live, restored, "halts")
        _copy(live, restored, "operator_caps", "DO UPDATE SET (caps, replaced) = (excluded.caps, excluded.replaced)")
        _carry_teams(live, restored)
        # The text of an error may belong to a run that is no longer there for an erasure to find.
        attempts = _copy(live, restored, "attempts", _SETTLED, error=None, lease_until=0)
        finished = {found for (found,) in restored.execute("SELECT id FROM erasures WHERE finished_at IS NOT NULL")}
        _copy(live, restored, "erasures")
        _copy(live, restored, "tombstones")
        later = [
            row
            for row in restored.execute("SELECT id, team, target, finished_at FROM erasures")
            if row[0] not in finished
        ]
        for erasure_id, team, given, finished_at in later:
            target = json.loads(given or "null") or _target_of(restored, erasure_id, team).model_dump(mode="json")
            target["said_by"] = target.get("said_by") or finished_at
            restored.execute(
                "UPDATE erasures SET target = ?, remains = NULL, finished_at = NULL WHERE id = ?",
                (json.dumps(target), erasure_id),
            )
    return Carried(attempts=attempts, erasures=len(later))


def _carry_teams(live: sqlite3.Connection, restored: sqlite3.Connection) -> None:
    """Caps and revocations, for the teams that the live store has from the same beginning as the backup."""
    tables = {name for (name,) in live.execute("SELECT name FROM sqlite_master")}
    if not {"teams", "tokens"} <= tables:
        return
    valid = json.dumps([digest for (digest,) in live.execute("SELECT digest FROM tokens")])
    for caps, team, created_at in live.execute("SELECT caps, id, created_at FROM teams"):
        if restored.execute(
            "UPDATE teams SET caps = ? WHERE id = ? AND created_at = ?", (caps, team, created_at)
        ).rowcount:
            restored.execute(
                "DELETE FROM tokens WHERE team = ? AND digest NOT IN (SELECT value FROM json_each(?))", (team, valid)
            )
    _copy(live, restored, "tokens")


def _copy(
    live: sqlite3.Connection, restored: sqlite3.Connection, table: str, on_conflict: str = "DO NOTHING", **fixed: Any
) -> int:
    columns = "SELECT name FROM pragma_table_info(?)"
    names = [row[0] for row in live.execute(columns, (table,)) if row in restored.execute(columns, (table,)).fetchall()]
    if not names:
        return 0
    listed, places = ", ".join(f'"{name}"' for name in names), ", ".join(f":{name}" for name in names)
    rows = (dict(zip(names, row, strict=True)) | fixed for row in live.execute(f"SELECT {listed} FROM {table}"))
    statement = f"INSERT INTO {table} ({listed}) VALUES ({places}) ON CONFLICT {on_conflict}"
    return restored.executemany(statement, rows).rowcount


def _target_of(restored: sqlite3.Connection, erasure_id: str, team: str) -> Target:
    """A finished erasure keeps only digests, but the name that it was given is in the backup, if it matters there."""
    marks = {found for (found,) in restored.execute("SELECT mark FROM tombstones WHERE erasure_id = ?", (erasure_id,))}
    for kind, query in _NAMES.items():
        for (name,) in restored.execute(query).fetchall():
            if name and mark(team, kind, name) in marks:
                return Target(team=team, **{kind: name})
    # This names no memory, which leaves the memories and runs that the erasure marked.
    return Target(team=team, ids=(f"erasure {erasure_id}",))
