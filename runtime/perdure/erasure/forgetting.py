"""`memory forget`. It works in the store, needs no server, and any step of it can be repeated."""

import secrets
from datetime import datetime
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Row, insert, select, update

from perdure.budget.accounts import Payer
from perdure.core import clock
from perdure.core.errors import NotFoundError
from perdure.core.faults import fault_point
from perdure.engine.services import Services
from perdure.erasure.memories import Remains
from perdure.erasure.sweep import Counts as Counts
from perdure.erasure.sweep import Sweep
from perdure.erasure.target import Target
from perdure.memory import tombstones
from perdure.memory.record import Record
from perdure.memory.service import Memory
from perdure.memory.upkeep_tables import erasures
from perdure.store import notes, rows, runs, teams
from perdure.store.database import allow_pauses
from perdure.store.files import compact
from perdure.store.runs import Run

_SWEEP_PAUSE_SECONDS = 600  # A run's journal is cut between two statements.


class Receipt(Counts):
    """It says how much went, and nothing of what or whose."""

    id: str
    team: str
    begun_at: datetime
    finished_at: datetime | None


def preview(services: Services, target: Target) -> Counts:
    """The erasure's own first pass, rolled back."""
    sweep, lineage = Sweep(target), services.memory(Payer(team=target.team)).backend.lineage(target.team)
    with services.database.write() as connection:
        allow_pauses(connection, _SWEEP_PAUSE_SECONDS)
        sweep.go(connection, lineage)
        connection.rollback()
    named = {name for record in sweep.doomed.values() for name in (record.id, record.key)}
    if missing := [name for name in target.ids if name not in named]:
        raise NotFoundError(
            f"Team {target.team} has no memory {missing[0][:80]!r}, so nothing was erased. "
            "`perdure memory search` shows ids; a private memory needs its --user or --agent."
        )
    return sweep.counts


def forget(services: Services, target: Target) -> Receipt:
    """Erase the target, after any erasure of the team that was interrupted."""
    for earlier, receipt in finish_erasures(services, target.team):
        if earlier == target:
            return receipt
    return _carry_out(services, request(services, target).id, target)


def request(services: Services, target: Target) -> Receipt:
    """Commit to the erasure. A maintenance worker carries it out, unless the caller does first."""
    counts = preview(services, target) if target.ids else Counts()
    row = {"id": secrets.token_hex(6), "team": target.team, "begun_at": clock.now()}
    with services.database.write() as connection:
        connection.execute(insert(erasures), row | {"target": target.model_dump(mode="json"), "counts": {}})
        tombstones.bury(connection, str(row["id"]), target.marks)
    fault_point("erasure:begun")
    return Receipt.model_validate(row | dict(counts) | {"finished_at": None})


def finish_erasures(services: Services, team: str | None = None) -> list[tuple[Target | None, Receipt]]:
    """Finish those that were only requested, or that a crash interrupted."""
    targets = unfinished_erasures(services, team)
    return [(target, _carry_out(services, erasure_id, target)) for erasure_id, target in targets.items()]


def unfinished_erasures(services: Services, team: str | None = None) -> dict[str, Target | None]:
    """One that has only the database's files left to clean no longer has its target."""
    unfinished = select(erasures).where(erasures.c.finished_at.is_(None)).order_by(erasures.c.begun_at)
    with services.database.read() as connection:
        query = unfinished.filter_by(team=team) if team else unfinished
        return dict(
            rows.valid(connection, query, lambda row: (row.id, row.target and Target.model_validate(row.target)))
        )


def delete_strays(services: Services) -> int:
    """Delete what a worker that may not delete has withdrawn, and what one that died wrote during an erasure."""
    with services.database.read() as connection:
        names = teams.names(connection)
    deleted = 0
    for team in names:
        memory = services.memory(Payer(team=team))
        records = memory.backend.of_team(team, torn=True)
        # A run that held the text may write nothing more. What it had stored, and the erasure spared, stays.
        stored = [r if r.status_at(None) == "retracted" else r.model_copy(update={"run_id": None}) for r in records]
        summaries = {record.key for record in records if record.level and record.status_at(None) == "retracted"}
        strays = memory.erased_among(stored) | summaries | {each.key for each in records if each.about in summaries}
        memory.discard(team, strays)
        deleted += len(strays)
    return deleted


def receipts(services: Services, team: str) -> list[Receipt]:
    with services.database.read() as connection:
        found = connection.execute(select(erasures).filter_by(team=team).order_by(erasures.c.begun_at)).all()
    return list(map(_receipt, found))


def _carry_out(services: Services, erasure_id: str, target: Target | None) -> Receipt:
    this = update(erasures).filter_by(id=erasure_id, finished_at=None)
    if target:
        memory = services.memory(Payer(team=target.team))
        _erase(services, memory, erasure_id, target)
        memory.embedder.forget_all()
        with services.database.write() as connection:
            connection.execute(this.values(target=None, remains=None))
    compact(services.database)
    fault_point("erasure:compacted")
    with services.database.write() as connection:
        connection.execute(this.values(finished_at=(target and target.said_by) or clock.now()))
        row = connection.execute(select(erasures).filter_by(id=erasure_id)).one()
    return _receipt(row)


def _erase(services: Services, memory: Memory, erasure_id: str, target: Target) -> None:
    """Until the memories are gone a run can still write one, so it passes again until a pass finds nothing new."""
    sweep, size = Sweep(target), None
    earlier_runs, earlier_records = _marked(services, memory, erasure_id, target)
    while size != (size := sweep.size):
        lineage = memory.backend.lineage(target.team)
        with services.database.write() as connection:
            allow_pauses(connection, _SWEEP_PAUSE_SECONDS)
            row = connection.execute(select(erasures).filter_by(id=erasure_id).with_for_update()).one()
            if not row.target:
                return  # Another process has finished it, so what is there now may have been said afresh.
            sweep.go(connection, lineage, runs_too=earlier_runs, records_too=earlier_records)
            remains = Remains.model_validate(row.remains or {}).then(sweep.remains)
            # An earlier attempt may have counted what is no longer there to count.
            counts = {name: max(count, row.counts.get(name, 0)) for name, count in sweep.counts}
            progress = {"remains": remains.model_dump(mode="json"), "counts": counts}
            connection.execute(update(erasures).filter_by(id=erasure_id).values(progress))
            _bury(connection, erasure_id, sweep)
            _rewrite_note_files(sweep, services.settings.home)
            fault_point("erasure:buried")
        fault_point("erasure:scrubbed")
        remains.carry_out(memory, target.team)
        fault_point("erasure:deleted")


def _marked(services: Services, memory: Memory, erasure_id: str, target: Target) -> tuple[list[Run], list[Record]]:
    """What the erasure took before a backup was restored, which its tombstones alone now say."""
    with services.database.read() as connection:
        marks = tombstones.marks_of(connection, erasure_id) - set(target.marks)
        if not marks or connection.scalar(select(erasures.c.remains).filter_by(id=erasure_id)):
            return [], []
        every_run = runs.listing(connection, team=target.team)

    def is_marked(kind: str, value: str) -> bool:
        return tombstones.mark(target.team, kind, value) in marks

    records = memory.backend.of_team(target.team, torn=True)
    return (
        [run for run in every_run if is_marked("run", run.id)],
        [record for record in records if is_marked("key", record.key) and not is_marked("followed", record.key)],
    )


def _bury(connection: Connection, erasure_id: str, sweep: Sweep) -> None:
    team = sweep.target.team
    marks = [mark for record in sweep.doomed.values() for mark in tombstones.marks_for(record)]
    marks += [tombstones.mark(team, "run", run_id) for run_id in sweep.own_runs]
    # These lose only part of what they say, which a repetition must work out again.
    partial = [key for key, record in sweep.doomed.items() if record.level or key in sweep.replacements]
    tombstones.bury(connection, erasure_id, marks + [tombstones.mark(team, "followed", key) for key in partial])


def _rewrite_note_files(sweep: Sweep, home: Path) -> None:
    for note, left in sweep.changed_notes.values():
        if left is None:
            notes.path_of(note, home).unlink(missing_ok=True)
        elif notes.path_of(note, home).exists():
            notes.export(left, home)


def _receipt(row: Row[Any]) -> Receipt:
    return Receipt(id=row.id, team=row.team, begun_at=row.begun_at, finished_at=row.finished_at, **row.counts)
