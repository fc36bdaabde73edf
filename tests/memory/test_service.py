"""The conformance suite: every back end must pass each of these."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import permutations

import pytest

from perdure.core.errors import InputError
from perdure.memory.record import Draft, Filter, Overview, Scope
from perdure.memory.transfer import every_record

TEAM = Scope(team_id="desk")
ANN, BOB = Scope(team_id="desk", user_id="ann"), Scope(team_id="desk", user_id="bob")
ALL = Filter(history=True)


def year(number):
    return datetime(number, 1, 1, tzinfo=UTC)


def say(memory, scope, *texts, **fields):
    return memory.add(scope, [Draft(text=text, **fields) for text in texts])


def found(memory, scope, query, **options):
    return [hit.record.text for hit in memory.search(scope, query, **options)]


def listed(memory, scope, filter=None):
    return [record.text for record in memory.list(scope, filter)]


def test_a_write_is_found_at_once_by_meaning_and_by_keyword(memory):
    assert found(memory, TEAM, "anything") == []
    say(
        memory,
        TEAM,
        "The firm laid off a tenth of its staff.",
        "Part XK-4471 ships in May.",
        "Part XK-9020 ships in May.",
    )
    assert found(memory, TEAM, "job cuts", top_k=1) == ["The firm laid off a tenth of its staff."]
    assert found(memory, TEAM, "9020", top_k=1) == ["Part XK-9020 ships in May."]


def test_every_field_and_long_text_come_back_as_written(memory):
    text = "Sales held up. " * 300 + " " * 2500 + "Das Werk in Köln 🏭 was closed by a flood.\0"
    draft = Draft(
        text=text,
        id="a#1",
        ticker="acme",
        tags=("x", "y"),
        source="https://example.com/10-q",
        origin="primary",
        known_at=year(2020) + timedelta(microseconds=1),
        derived_from=("k",),
        data={f"key{n}": None for n in range(50)},
    )
    say(memory, TEAM, "A new chief was named.")
    memory.add(TEAM, [draft])
    record = memory.search(TEAM, "which factory was flooded?")[0].record
    fields = set(Draft.model_fields) - {"key", "is_shared"}
    assert record.model_dump(include=fields) == draft.model_dump(include=fields)
    assert memory.remove(TEAM, keys=[record.key]) == 1
    assert listed(memory, TEAM) == ["A new chief was named."]


def test_one_fact_added_many_times_at_once_is_one_memory(memory):
    with ThreadPoolExecutor(4) as pool:
        keys = {added.keys for added in pool.map(lambda _: say(memory, TEAM, "Debt fell.", thread="t"), range(4))}
    assert len(keys) == 1
    assert say(memory, TEAM, "Debt fell.", thread="t").new == 0
    assert listed(memory, TEAM, ALL) == ["Debt fell."]


def test_private_memories_are_unseen_and_untouched_by_others(memory):
    scout = Scope(team_id="desk", agent_id="scout")
    secret = say(memory, ANN, "Ann is short the stock.").keys
    say(memory, BOB, "Bob is long the stock.")
    say(memory, scout, "Scout doubts the stock.", is_shared=False)
    say(memory, TEAM, "The stock is listed.")

    assert found(memory, TEAM, "stock") == listed(memory, TEAM) == ["The stock is listed."]
    assert set(found(memory, BOB, "stock")) == {"Bob is long the stock.", "The stock is listed."}
    assert listed(memory, scout) == ["Scout doubts the stock.", "The stock is listed."]
    assert found(memory, BOB, "stock", filter=Filter(user_id="ann")) == memory.get(BOB, secret) == []
    assert found(memory, Scope(team_id="other", user_id="ann"), "stock") == []
    assert memory.remove(BOB, keys=secret) == memory.remove(BOB, Filter(user_id="ann")) == 0
    assert memory.remove(BOB, Filter(user_id="bob")) == 1
    assert listed(memory, ANN) == ["Ann is short the stock.", "The stock is listed."]


def test_a_fork_reads_main_and_changes_only_its_own_branch(memory):
    fork = Scope(team_id="desk", branch="what-if")
    say(memory, TEAM, "Rated buy.", subject="rating", ticker="ACME")
    say(memory, fork, "Rated sell.", subject="rating", ticker="ACME")
    assert (found(memory, TEAM, "rating"), found(memory, fork, "rating")) == (["Rated buy."], ["Rated sell."])
    assert memory.remove(fork, Filter(ticker="ACME")) == 1
    assert found(memory, fork, "rating") == ["Rated buy."]


def test_the_newest_fact_is_current_in_any_order_of_arrival(memory):
    facts = {2022: "Target is $100.", 2023: "Target raised to $120.", 2024: "Cut to $80."}
    for number, order in enumerate(permutations(facts)):
        ticker = f"T{number}"
        for when in order:
            say(memory, TEAM, facts[when], subject="price target", ticker=ticker, known_at=year(when))
        assert found(memory, TEAM, "Target is $100.", filter=Filter(ticker=ticker)) == ["Cut to $80."]
    assert found(memory, TEAM, "target", filter=Filter(ticker="T0", known_by=year(2023))) == [facts[2023]]
    assert listed(memory, TEAM, Filter(ticker="T0")) == ["Cut to $80."]
    assert len(found(memory, TEAM, "target", filter=Filter(ticker="T0", history=True))) == 3


def test_a_replacement_outside_the_filter_still_replaces(memory):
    say(memory, TEAM, "Old view.", subject="view", tags=("draft",), known_at=year(2020))
    say(memory, TEAM, "New view.", subject="view", known_at=year(2021))
    assert (
        found(memory, TEAM, "view", filter=Filter(tags=("draft",)))
        == listed(memory, TEAM, Filter(tags=("draft",)))
        == []
    )


def test_buy_hold_buy_is_three_events_and_facts_without_a_subject_all_stand(memory):
    for rating in ("Buy.", "Hold.", "Buy.", "Buy."):
        say(memory, TEAM, rating, subject="rating")
    say(memory, TEAM, "ACME supplies X.", "ACME supplies Y.")
    assert listed(memory, TEAM, ALL)[:-2] == ["Buy.", "Hold.", "Buy."]
    assert set(found(memory, TEAM, "ACME rating")) == {"Buy.", "ACME supplies X.", "ACME supplies Y."}


def test_time_filters_are_exact_and_expiry_is_judged_as_of_them(memory):
    instant = timedelta(microseconds=1)
    say(memory, TEAM, "Closed at $10.", known_at=year(2020) + instant, expires_at=year(2021))
    assert found(memory, TEAM, "close") == found(memory, TEAM, "close", filter=Filter(known_by=year(2020))) == []
    assert found(memory, TEAM, "close", filter=Filter(known_by=year(2021) - instant)) == ["Closed at $10."]
    assert listed(memory, TEAM, Filter(known_from=year(2020) + 2 * instant, history=True)) == []


def test_a_reply_is_found_through_the_question_before_it_though_written_later(memory):
    say(memory, TEAM, "Ann: Lunch was good.", "Bob: The train was late.", "Bob: Blue, mostly.", thread="other")
    say(memory, TEAM, "Ann: Which supplier did you pick for the batteries?", thread="call")
    say(memory, TEAM, "Bob: Voltara, in the end.", thread="call")
    assert "Bob: Voltara, in the end." in found(memory, TEAM, "battery supplier", top_k=2)


def test_more_than_one_batch_and_page_is_written_listed_and_removed(memory):
    assert memory.add(ANN, [Draft(text="Lot received.", id=str(n)) for n in range(501)]).new == 501
    say(memory, BOB, "Lot received.")
    assert [record.id for record in memory.list(ANN)] == [str(n) for n in range(501)]
    assert len({record.key for record in every_record(memory)}) == 502
    assert memory.remove(ANN, Filter(user_id="ann")) == 501
    assert [record.user_id for record in every_record(memory)] == ["bob"]


@pytest.mark.parametrize(
    "call",
    [
        lambda memory: memory.remove(TEAM),
        lambda memory: memory.search(TEAM, " "),
        lambda memory: memory.search(TEAM, "x", top_k=0),
        lambda memory: say(memory, TEAM, "Nobody's secret.", is_shared=False),
    ],
)
def test_calls_that_make_no_sense_are_refused(embedded, call):
    with pytest.raises(InputError):
        call(embedded)


def test_a_subjects_memories_are_its_own_and_an_overview_sees_each_subjects_current_one(memory):
    north, south = (Scope(team_id="desk", agent_id="clerk", subject_id=name) for name in ("north", "south"))
    say(memory, north, "The account is overdue.", subject="status")
    say(memory, south, "The account is settled.", subject="status")
    say(memory, ANN.model_copy(update={"agent_id": "clerk"}), "Ann's account is new.")
    assert found(memory, north, "account") == listed(memory, north) == ["The account is overdue."]
    assert found(memory, north.model_copy(update={"agent_id": "other"}), "account") == []
    assert found(memory, Scope(team_id="desk", agent_id="clerk"), "account") == []
    overview = Overview(team_id="desk", agent_id="clerk")
    assert sorted(found(memory, overview, "account")) == ["The account is overdue.", "The account is settled."]
