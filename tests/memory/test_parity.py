"""Seeded: whatever is written and asked, every back end shows each caller exactly what a plain reading allows."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from perdure.memory.record import Draft, Filter, Scope
from tests.support.memories import BACKENDS

# Names that differ only in ways that SQL, LIKE or a careless join would ignore.
TEAMS, USERS, AGENTS = ["a", "A", "a%"], [None, "x", "X", "team"], [None, "x", "user:x"]
TAGS, TICKERS, TYPES = ["q", "Q", "q_", "%"], [None, "AB", "A"], ["episodic", "semantic"]
TIMES = [datetime(2020, 1, 1, tzinfo=UTC) + timedelta(hours=9 * n) for n in range(6)]


def some_scope(draw):
    branch = draw.choice(["main", "main", "fork"])
    return Scope(team_id=draw.choice(TEAMS), user_id=draw.choice(USERS), agent_id=draw.choice(AGENTS), branch=branch)


def some_filter(draw):
    choices = {
        "user_id": USERS,
        "agent_id": AGENTS,
        "ticker": TICKERS,
        "memory_type": TYPES,
        "is_shared": [True, False],
        "tags": [[tag] for tag in TAGS],
        "known_from": TIMES,
        "known_by": TIMES,
    }
    return Filter(**{name: draw.choice(choices[name]) for name in draw.sample(sorted(choices), draw.randint(0, 2))})


def expected(written, caller, filter):
    for writer, draft in written:
        own = writer.user_id == caller.user_id if writer.user_id else writer.agent_id == caller.agent_id
        if (
            writer.team_id == caller.team_id
            and writer.branch in ("main", caller.branch)
            and (draft.is_shared or own)
            and filter.user_id in (None, writer.user_id)
            and filter.agent_id in (None, writer.agent_id)
            and filter.ticker in (None, draft.ticker)
            and filter.memory_type in (None, draft.memory_type)
            and filter.is_shared in (None, draft.is_shared)
            and all(tag in draft.tags for tag in filter.tags)
            and (filter.known_from or TIMES[0]) <= draft.known_at <= (filter.known_by or TIMES[-1])
        ):
            yield writer, draft


@pytest.mark.parametrize("memory", [*BACKENDS, "postgres"], indirect=True)
def test_no_leak_and_no_difference_in_filtering(memory):
    draw, written = random.Random(5), []
    for writer in [some_scope(draw) for _ in range(25)]:
        drafts = [
            Draft(
                text=f"Note {len(written) + n}",
                ticker=draw.choice(TICKERS),
                memory_type=draw.choice(TYPES),
                tags=draw.sample(TAGS, draw.randint(0, 2)),
                known_at=draw.choice(TIMES),
                is_shared=draw.random() < 0.4 or not (writer.user_id or writer.agent_id),
            )
            for n in range(4)
        ]
        memory.add(writer, drafts)
        written += [(writer, draft) for draft in drafts]

    seen = 0
    for turn in range(60):
        caller, filter = some_scope(draw), some_filter(draw)
        allowed = list(expected(written, caller, filter))
        texts = sorted(draft.text for _, draft in allowed)
        assert sorted(record.text for record in memory.list(caller, filter)) == texts
        assert sorted(hit.record.text for hit in memory.search(caller, "note", filter=filter, top_k=100)) == texts
        seen += len(texts)
        if turn % 6 == 0 and filter != Filter():
            doomed = [pair for pair in allowed if pair[0].branch == caller.branch]
            assert memory.remove(caller, filter) == len(doomed)
            written = [pair for pair in written if pair not in doomed]
    assert seen > 100
