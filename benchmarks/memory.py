"""How memory's costs grow, with the real local models, on generated statements in threads of twenty."""

import random
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from perdure.budget.accounts import Payer
from perdure.control.maintenance import what_is_due
from perdure.core.settings import load_settings
from perdure.engine.services import Services
from perdure.memory.consolidation.planning import Policy
from perdure.memory.record import Draft, Scope
from perdure.memory.service import Memory

SEARCHED, EVERYTHING_ON, CONSOLIDATED, SEARCHES = (4000, 40_000), 10_000, (150, 1500), 60
_WHO = ["I", "We", "My sister", "The team", "Our supplier", "The landlord", "Dana", "The client"]
_DID = ["ordered", "moved", "cancelled", "paid for", "asked about", "replaced", "reviewed", "booked", "lost", "likes"]
_WHAT = ["the flight", "a laptop", "the lease", "the invoice", "a bicycle", "the report", "a table", "the insurance"]
_WHERE = ["in Lisbon", "for the office", "last week", "with the new card", "before the audit", "at the airport"]
chance = random.Random(0)


def _statement() -> str:
    """Two sentences. There are only 3,840 first ones, and the second follows from the first."""
    parts = [chance.choice(each) for each in (_WHO, _DID, _WHAT, _WHERE)]
    return f"{' '.join(parts)}. That was the last that anyone heard of {parts[2]} for quite a while."


def _seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def _searches(memory: Memory, *, after_write: bool) -> list[float]:
    times = []
    for _ in range(SEARCHES):
        # Its number keeps the query out of the embedding cache.
        query = (
            f"Who {chance.choice(_DID)} {chance.choice(_WHAT)} {chance.choice(_WHERE)}, order {chance.random():.4f}?"
        )
        if after_write:
            memory.add(Scope(), [Draft(text=f"{_statement()} {chance.random()}")])
        times.append(_seconds(partial(memory.search, Scope(), query)))
    return times


def _planning(services: Services, size: int) -> float:
    """One routine sentence with changing figures, all within a month, which is the worst case."""
    team, start = f"team-{size}", datetime(2024, 1, 1, tzinfo=UTC)
    said = (
        f"The price closed at {chance.uniform(99, 101):.2f} on a volume of {chance.randint(90, 110)}."
        for _ in range(size)
    )
    drafts = [
        Draft(text=text, id=str(n), known_at=start + timedelta(days=30 * n / size)) for n, text in enumerate(said)
    ]
    services.memory(Payer()).add(Scope(team_id=team), drafts)
    plan = partial(what_is_due, services, team, Policy(imported=True, use_model=False))
    assert plan().memories == size
    return statistics.median(_seconds(plan) for _ in range(7))


def measure() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as home, closing(Services(load_settings(home=Path(home)))) as services:
        memory, stored, figures = services.memory(Payer()), 0, {}
        for size in sorted((*SEARCHED, EVERYTHING_ON)):
            memory.add(Scope(), [Draft(text=_statement(), id=str(n), thread=str(n // 20)) for n in range(stored, size)])
            stored = size
            assert len(memory.search(Scope(), "Who ordered a laptop?")) == 5
            if size == EVERYTHING_ON:
                figures["search_10000_p95_ms"] = (
                    1000 * statistics.quantiles(_searches(memory, after_write=False), n=20)[-1]
                )
            else:
                figures[f"search_after_write_{size}_ms"] = 1000 * statistics.median(_searches(memory, after_write=True))
        figures |= {f"consolidation_{size}_ms": 1000 * _planning(services, size) for size in CONSOLIDATED}
    for name, (small, large) in (("search_after_write", SEARCHED), ("consolidation", CONSOLIDATED)):
        figures[f"{name}_growth"] = figures[f"{name}_{large}_ms"] / figures[f"{name}_{small}_ms"]
    return figures
