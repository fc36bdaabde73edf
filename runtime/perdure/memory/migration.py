"""The steps of a move between back ends or models. Each can be repeated, and resumed from its cursor."""

from collections.abc import Sequence

from perdure.core.model import Frozen
from perdure.memory.record import Record
from perdure.memory.service import Memory, counterparts


class Step(Frozen):
    cursor: str | None
    """Where to go on from, or None when every record has been seen."""
    seen: int
    changed: int = 0
    faults: tuple[str, ...] = ()
    """The keys of records that the target lacks or holds differently."""


def backfill(source: Memory, target: Memory, cursor: str | None = None, size: int = 250) -> Step:
    """Copy one page of the source, embedding it with the target's model."""
    records, following = source.backend.page(cursor, size)
    copied = target.restore(records)
    # While this page was in hand, a record may have been erased or have changed its status.
    kept, copies = counterparts(source, records), counterparts(target, records)
    for record in records:
        if record.key not in kept:
            target.discard(record.team_id, [record.key])
        elif record.key in copies and not _same(kept[record.key], copies[record.key]):
            target.discard(record.team_id, [record.key])
            target.restore([kept[record.key]])
    return Step(cursor=following, seen=len(records), changed=copied)


def verify(source: Memory, target: Memory, cursor: str | None = None, size: int = 250) -> Step:
    """Compare one page of the source with the target, field by field."""
    records, following = source.backend.page(cursor, size)
    # A second look, since a write reaches the source a moment before it reaches the target.
    suspects = counterparts(source, _differing(records, target)).values()
    faults = tuple(record.key for record in _differing(list(suspects), target))
    return Step(cursor=following, seen=len(records), faults=faults)


def _differing(records: Sequence[Record], target: Memory) -> list[Record]:
    copies = counterparts(target, records)
    return [record for record in records if not _same(record, copies.get(record.key))]


def _same(record: Record, copy: Record | None) -> bool:
    return copy is not None and copy == record.model_copy(update={"model": copy.model})
