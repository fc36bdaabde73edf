"""Turns drafts into records, with keys that depend only on who wrote what."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta

from perdure.core.errors import InputError
from perdure.core.keys import digest
from perdure.memory.record import STATUS_TAG, Content, Draft, Record, Scope, Status


def records_for(scope: Scope, drafts: Sequence[Draft], model: str, now: datetime) -> list[Record]:
    records = []
    for position, draft in enumerate(drafts):
        shared = draft.is_shared_in(scope)
        if not (shared or scope.user_id or scope.agent_id):
            raise InputError("A private memory needs an owner. Name a user or an agent, or share it with the team.")
        writer = scope.model_copy(update={"subject_id": None}) if shared or scope.user_id else scope
        key = _key(writer, digest(_named(writer), shared, _identity(draft)))
        # One microsecond apart, so that the order of undated drafts says which is newer.
        moment = now + timedelta(microseconds=position - len(drafts))
        records.append(
            Record(
                **{name: getattr(draft, name) for name in Content.model_fields},
                **writer.model_dump(),
                key=key,
                id=draft.id or key,
                is_shared=shared,
                known_at=draft.known_at or moment,
                observed_at=moment,
                model=model,
            )
        )
    return records


def status_record(record: Record, status: Status, now: datetime) -> Record:
    """Its key follows from the change before it, so that two writers of one change write one record."""
    key = _key(record.scope, digest(record.key, status, record.changed_at))
    inherited = record.model_dump(include={*Scope.model_fields, "is_shared", "model"})
    change = {"text": status, "status": status, "about": record.key, "tags": (STATUS_TAG,), "origin": "computed"}
    return Record(**inherited, **change, key=key, id=key, known_at=now, observed_at=now)


def is_restatable(draft: Draft) -> bool:
    """Whether only its text tells it from an earlier statement on its subject."""
    return bool(draft.subject) and not (draft.id or draft.key or draft.known_at or draft.valid_from)


def restated(record: Record, history: Sequence[Record]) -> Record:
    """Buy, hold, buy is three events even when nobody gave their times; buy, buy is one."""
    latest = max(history, key=lambda earlier: earlier.known_at, default=None)
    if latest is None:
        return record
    until = latest.recalled_until
    lasts = until is None or (record.expires_at is not None and until >= record.expires_at)
    if lasts and (latest.text.split(), latest.owner) == (record.text.split(), record.owner):
        return latest
    key = _key(record.scope, digest(record.key, latest.key))
    return record.model_copy(update={"key": key, "id": key})


def numbered(drafts: Sequence[Draft]) -> list[Draft]:
    """Tell apart the undated drafts that say again what an earlier one said, after something else was said."""
    sayings, last, found = Counter[str](), None, []
    for draft in drafts:
        identity = digest(_identity(draft))
        sayings[identity] += identity != last
        is_again = sayings[identity] > 1 and not (draft.id or draft.key or draft.known_at or draft.subject)
        found.append(draft.model_copy(update={"key": digest(identity, sayings[identity])}) if is_again else draft)
        last = identity
    return found


def rehomed(record: Record) -> Record:
    """An exported record whose scope was edited gets keys of its own, or it would overwrite the original."""
    key = _key(record.scope, record.key)
    if key == record.key:
        return record
    return record.model_copy(update={"key": key, "previous": record.previous and _key(record.scope, record.previous)})


def _key(scope: Scope, identity: str) -> str:
    return digest(_named(scope))[:8] + identity[8:]


def _named(scope: Scope) -> dict[str, str | None]:
    """Records of format 1 have no subject, and keep their keys."""
    return scope.model_dump(exclude=None if scope.subject_id else {"subject_id"})


def _identity(draft: Draft) -> object:
    if draft.key:
        return draft.key
    where = (draft.memory_type, draft.ticker, sorted(draft.tags), draft.subject, draft.thread, draft.source)
    when = (draft.known_at, draft.valid_from, draft.expires_at)
    return draft.id, " ".join(draft.text.split()), where, when, draft.status, draft.about
