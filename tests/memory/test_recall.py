"""What is true now, on every back end."""

from perdure.memory import corrections, selection
from perdure.memory.record import Draft, Filter, Retention
from tests.memory.test_service import ALL, TEAM, found, listed, say, year
from tests.support.memories import on_each_store


def by_text(memory, query, **options):
    return {hit.record.text: hit for hit in memory.search(TEAM, query, **options)}


def test_a_restatement_makes_conclusions_stale_from_its_own_date(memory):
    figure = say(memory, TEAM, "Revenue was $10m.", subject="revenue", known_at=year(2020)).keys
    view = say(memory, TEAM, "Growth is strong.", derived_from=figure, known_at=year(2021)).keys
    say(memory, TEAM, "So the shares are cheap.", derived_from=view, known_at=year(2021))
    say(memory, TEAM, "Revenue was $7m.", subject="revenue", known_at=year(2022))
    stale = {text: hit.stale for text, hit in by_text(memory, "revenue growth").items()}
    assert stale == {"Revenue was $7m.": False, "Growth is strong.": True, "So the shares are cheap.": True}
    assert not by_text(memory, "growth", filter=Filter(known_by=year(2021)))["Growth is strong."].stale


def test_a_conflict_that_time_does_not_settle_shows_both_sides(memory):
    say(memory, TEAM, "The plant has 300 staff.", "Headcount is 450.", subject="staff", known_at=year(2020))
    [hit] = memory.search(TEAM, "plant staff", top_k=1)
    assert {hit.record.text, *(each.text for each in hit.conflicts)} == {
        "The plant has 300 staff.",
        "Headcount is 450.",
    }


@on_each_store
def test_a_model_may_dispute_a_filing_but_not_replace_it(memory):
    say(memory, TEAM, "Debt is $5m.", subject="debt", origin="primary", known_at=year(2020))
    say(memory, TEAM, "Debt is nil.", subject="debt", origin="model", known_at=year(2021))
    assert [each.text for each in by_text(memory, "debt")["Debt is $5m."].conflicts] == ["Debt is nil."]


def test_a_correction_outranks_a_model_and_lasts(memory):
    [rating] = say(memory, TEAM, "Rated buy.", subject="rating", origin="model").keys
    say(memory, TEAM, "The chief is Ann Lee.", id="chief", origin="model")
    corrections.correct(memory, TEAM, rating, "Rated hold.")
    corrections.correct(memory, TEAM, "chief", "The chief is Bo Park.")
    say(memory, TEAM, "Rated strong buy.", subject="rating", origin="model")
    assert (
        set(found(memory, TEAM, "rating chief"))
        == set(listed(memory, TEAM))
        == {"Rated hold.", "The chief is Bo Park."}
    )


def test_a_status_takes_effect_from_its_time_and_can_be_undone(memory):
    keys = say(memory, TEAM, "A flood closed the plant. " * 60, known_at=year(2020)).keys
    memory.set_status(memory.get(TEAM, keys), "archived")
    assert found(memory, TEAM, "flood") == []
    assert len(found(memory, TEAM, "flood", filter=Filter(known_by=year(2021)))) == 1
    assert len(found(memory, TEAM, "flood", filter=ALL)) == 1
    memory.set_status(memory.get(TEAM, keys), "active")
    assert len(found(memory, TEAM, "flood")) == 1
    assert (memory.remove(TEAM, keys=keys), listed(memory, TEAM, ALL)) == (1, [])


@on_each_store
def test_the_same_text_is_a_duplicate_only_while_it_is_the_newest_on_its_matter(memory):
    def is_new(text):
        return memory.add(TEAM, selection.as_news(memory, TEAM, [Draft(text=text)])).new == 1

    said = ["I drink tea.", "I drink tea.", "The invoice is overdue.", "I drink tea.", "Coffee only, from now on."]
    assert list(map(is_new, [*said, "I drink tea.", "I drink tea."])) == [True, False, True, False, True, True, False]


def test_trivia_scores_nothing_and_a_price_expires():
    scores = [selection.importance(text) for text in ("Sure, thanks!", "It rained.", "The board cut guidance by 5%.")]
    assert 0 == scores[0] < scores[1] < scores[2]
    assert selection.expiry(Retention(), "fact", "ACME closed at $10.20.", year(2020)) == year(2020).replace(day=6)
    for lasting in ("Revenue was $10m.", "The house closed at $500,000.", "ACME closed at $10 on 3 May 2019."):
        assert selection.expiry(Retention(), "fact", lasting, year(2020)) is None
