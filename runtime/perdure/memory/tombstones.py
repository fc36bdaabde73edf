"""Marks of what has been erased, which every write checks. A mark is a digest, so it holds no content."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import chain
from typing import Any

from sqlalchemy import Connection, Row, select

from perdure.core.keys import digest
from perdure.memory.backend import batches
from perdure.memory.record import Record
from perdure.memory.upkeep_tables import erasures, memory_uses, tombstones
from perdure.store import fence
from perdure.store.database import Database, insert_new

IN_REQUEST = "request"
"""The `place` for `note_use` when the text is part of the run's own input."""
# The `key` of a use by a run from before uses were recorded, whose input may quote any shared memory with a ticker.
UNTRACED = "untraced"

_PER_STATEMENT = 500


def mark(team: str, kind: str, value: str) -> str:
    return digest(team, kind, value)


def bury(connection: Connection, erasure_id: str, marks: Iterable[str]) -> None:
    insert_new(connection, tombstones, [{"mark": each, "erasure_id": erasure_id} for each in set(marks)])


def marks_of(connection: Connection, erasure_id: str) -> set[str]:
    return set(connection.scalars(select(tombstones.c.mark).filter_by(erasure_id=erasure_id)))


def run_was_erased(connection: Connection, team: str, run_id: str) -> bool:
    return connection.scalar(select(tombstones.c.mark).filter_by(mark=mark(team, "run", run_id)).limit(1)) is not None


def note_use(database: Database, run_id: str, keys: Collection[str], place: str | None = None) -> None:
    """Record that the run is about to be shown these memories, files or notes."""
    if keys:
        with database.write() as connection:
            add_uses(connection, run_id, keys, place)


def add_uses(connection: Connection, run_id: str, keys: Collection[str], place: str | None = None) -> None:
    fence.check(connection)
    insert_new(connection, memory_uses, [{"key": key, "run_id": run_id, "place": place} for key in sorted(set(keys))])


def uses_of(connection: Connection, keys: Collection[str]) -> list[Row[Any]]:
    """Each `run_id` that was shown one of the keys, with that `key` and the `place`."""
    among = (select(memory_uses).where(memory_uses.c.key.in_(batch)) for batch in batches(keys, _PER_STATEMENT))
    return [use for query in among for use in connection.execute(query)]


def used_by(connection: Connection, run_id: str) -> list[str]:
    return list(connection.scalars(select(memory_uses.c.key).filter_by(run_id=run_id)))


def marks_for(record: Record) -> list[str]:
    """What to bury with an erased record."""
    return [mark(record.team_id, "key", record.key), *([_text_mark(record)] if _is_made_by_code(record) else [])]


def barred(database: Database, records: Sequence[Record]) -> set[str]:
    """The keys of those that must not be stored.

    What was said before an erasure ended stays out, even from a backup. What a person says afresh may come in.
    What code derives, it would derive again at its next run, so that stays out for good.
    """
    marks = {record.key: _marks(record) for record in records}
    writers = {record.key: mark(record.team_id, "run", record.run_id) for record in records if record.run_id}
    spans: dict[str, list[Row[Any, Any, Any]]] = defaultdict(list)
    graves = select(tombstones.c.mark, erasures.c.begun_at, erasures.c.finished_at).join(
        erasures, erasures.c.id == tombstones.c.erasure_id
    )
    with database.read() as connection:
        if connection.scalar(select(erasures.c.id).limit(1)) is None:
            return set()
        for batch in batches({*writers.values(), *chain.from_iterable(marks.values())}, _PER_STATEMENT):
            for row in connection.execute(graves.where(tombstones.c.mark.in_(batch))):
                spans[row.mark].append(row)

    def is_barred(record: Record) -> bool:
        ends = (span.finished_at for each in marks[record.key] for span in spans[each])
        # A run that held the text may still be on its way to writing something.
        is_late = any(record.observed_at >= span.begun_at for span in spans[writers.get(record.key, "")])
        is_remade = _is_made_by_code(record) and any(spans[each] for each in marks_for(record))
        return is_late or is_remade or any(end is None or record.observed_at <= end for end in ends)

    return {record.key for record in records if is_barred(record)}


def _marks(record: Record) -> list[str]:
    named = [("user", record.user_id), ("agent", record.agent_id), ("ticker", record.ticker)]
    named += [("subject", record.subject_id)]
    named += [("key", key) for key in (record.about, *record.derived_from)]
    return [*marks_for(record), *(mark(record.team_id, kind, value) for kind, value in named if value)]


def _is_made_by_code(record: Record) -> bool:
    """A summary is not, since it is made again only from what has been spared."""
    is_observation = record.id == record.key and not (record.level or record.about)
    return is_observation and record.agent_id is not None and record.origin in ("primary", "computed")


def _text_mark(record: Record) -> str:
    return mark(record.team_id, "text", record.text)
