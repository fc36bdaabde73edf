"""How much a team remembers. Counts only, so private memories are included."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime

from perdure.core.model import Frozen
from perdure.llm.messages import estimate_tokens
from perdure.memory.record import Record


class Stats(Frozen):
    memories: int
    tokens: int
    active_tokens: int
    by_status: dict[str, int]
    active_by_type: dict[str, int]
    active_by_level: dict[int, int]


def stats_of(records: Iterable[Record], now: datetime) -> Stats:
    """A memory that a newer one has replaced counts as active: it still leads a search to its replacement."""
    memories = [record for record in records if not record.about]
    statuses = ["expired" if each.expires_at and each.expires_at <= now else each.status_at(None) for each in memories]
    active = [record for record, status in zip(memories, statuses, strict=True) if status == "active"]
    return Stats(
        memories=len(memories),
        tokens=sum(estimate_tokens(record.text) for record in memories),
        active_tokens=sum(estimate_tokens(record.text) for record in active),
        by_status=Counter(sorted(statuses)),
        active_by_type=Counter(sorted(record.memory_type for record in active)),
        active_by_level=Counter(sorted(record.level for record in active)),
    )
