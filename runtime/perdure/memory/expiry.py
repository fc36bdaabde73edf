"""Finds the expired memories that can be deleted without changing what is recalled today."""

from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

from perdure.memory import tombstones
from perdure.memory.record import Record
from perdure.memory.service import Memory
from perdure.memory.transfer import every_record
from perdure.store.database import Database


class _Outline(NamedTuple):
    """A record without its text, since every team's are held at once."""

    team: str
    subject: str | None
    sources: tuple[str, ...]
    # When it became true, by which memories on one subject replace one another.
    since: tuple[datetime, datetime]
    is_firm: bool

    @classmethod
    def of(cls, record: Record) -> "_Outline":
        since = (record.valid_from or record.known_at, record.known_at)
        return cls(record.team_id, record.subject_key, record.derived_from, since, record.origin == "correction")


def deletable(memory: Memory, database: Database, before: datetime) -> dict[str, dict[str, list[str]]]:
    """By team, the keys of the memories that expired before `before`, each with those of its status records.

    One stays while another that stays was drawn from it, or would come back if it no longer replaced that one.
    """
    expired: dict[str, _Outline] = {}
    staying: list[_Outline] = []
    statuses = defaultdict(list)
    for record in every_record(memory):
        if record.about:
            statuses[record.about].append(record.key)
        elif record.expires_at and record.expires_at < before and not _may_need_tracing(database, record):
            expired[record.key] = _Outline.of(record)
        elif record.subject or record.derived_from:
            staying.append(_Outline.of(record))
    on_subject = defaultdict(list)
    for key, each in expired.items():
        if each.subject:
            on_subject[each.team, each.subject].append(key)
    while staying:
        kept = staying.pop()
        rivals = (key for key in on_subject.get((kept.team, kept.subject or ""), ()) if key in expired)
        replacing = [key for key in rivals if expired[key].since >= kept.since or expired[key].is_firm]
        staying += [expired.pop(key) for key in (*kept.sources, *replacing) if key in expired]
    doomed: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for key, each in expired.items():
        doomed[each.team][key] = statuses[key]
    return doomed


def _may_need_tracing(database: Database, record: Record) -> bool:
    """If its author asks to be forgotten, this record alone leads to the others' runs that were shown it."""
    if not (record.user_id and record.is_shared):
        return False
    with database.read() as connection:
        return bool(tombstones.uses_of(connection, [record.key]))
