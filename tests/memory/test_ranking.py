from datetime import UTC, datetime, timedelta

import pytest

from perdure.core import clock
from perdure.core.errors import OutageError
from perdure.llm.messages import estimate_tokens
from perdure.memory.embedding import Embedder
from perdure.memory.record import Draft, Filter, Scope, Weights
from tests.support.memories import on_each_store

TEAM = Scope()


def best(memory, query, **options):
    return [hit.record.text for hit in memory.search(TEAM, query, **options)]


def test_a_filing_outranks_a_models_reading_of_it_unless_the_weights_say_otherwise(embedded):
    filed, read = "Gross margin was 46.2% in the quarter.", "Gross margin was about 46% in the quarter."
    embedded.add(TEAM, [Draft(text=filed, origin="primary"), Draft(text=read, origin="model", importance=0.6)])
    assert best(embedded, "gross margin") == [filed, read]
    assert best(embedded, "gross margin", weights=Weights(authority=0, importance=20)) == [read, filed]


def test_recency_is_weighted_and_a_score_is_the_sum_of_its_parts(embedded):
    old = Draft(text="Inventory rose.", known_at=clock.now() - timedelta(days=900))
    embedded.add(TEAM, [old, Draft(text="Stock on hand grew.")])
    assert best(embedded, "inventory rose")[0] == old.text
    hit = embedded.search(TEAM, "inventory rose", weights=Weights(recency=20))[0]
    assert hit.record.text == "Stock on hand grew."
    assert hit.score == pytest.approx(sum(hit.parts.values()))


@pytest.mark.parametrize("when", ["in March 2023", "on 9 March, 2023", "on March 9th", "in 2023-03"])
def test_a_date_in_the_query_prefers_what_was_known_then(embedded, when):
    sites = {1: "Oslo", 3: "Lima", 8: "Pune"}
    drafts = [Draft(text=f"We toured {site}.", known_at=datetime(2023, n, 10, tzinfo=UTC)) for n, site in sites.items()]
    embedded.add(TEAM, drafts)
    assert best(embedded, f"Where did we tour {when}?")[0] == "We toured Lima."


def test_a_question_about_a_person_prefers_what_that_person_said(embedded):
    lines = [
        "Ann: Hi.",
        "Bob: Hi.",
        "Bob: Ann, my dog is a poodle.",
        "Ann: My dog is a beagle.",
        "Ann: Bye.",
        "Bob: Bye.",
    ]
    embedded.add(TEAM, [Draft(text=line, thread="chat") for line in lines])
    assert best(embedded, "What dog does Ann have?")[0] == "Ann: My dog is a beagle."


def test_only_the_same_text_is_thinned(embedded):
    claim = "In its call with analysts on the results for the year the company said that it will {} stores in the north"
    texts = [claim.format(part) for part in ("open 5", "open  5", "open -5", "open 6", "not open 5", "shut 5")]
    embedded.add(TEAM, [Draft(text=text, id=text) for text in texts])
    assert len(best(embedded, "new stores", top_k=10)) == 5
    assert len(best(embedded, "new stores", top_k=10, filter=Filter(history=True))) == 6


def test_results_are_packed_whole_into_the_token_budget(embedded):
    texts = ["Dividend policy. " * 40, "The dividend was raised.", "Buybacks went on."]
    embedded.add(TEAM, [Draft(text=text) for text in texts])
    packed = best(embedded, "dividend policy", max_tokens=20)
    assert packed == texts[1:]
    assert sum(map(estimate_tokens, packed)) <= 20


def test_a_restatement_replaces_and_a_tie_in_time_shows_both_sides(embedded):
    first, later = datetime(2020, 1, 1, tzinfo=UTC), datetime(2021, 1, 1, tzinfo=UTC)
    embedded.add(
        TEAM,
        [
            Draft(text="Revenue was 9.", subject="revenue", valid_from=first, known_at=later),
            Draft(text="Revenue was 10.", subject="revenue", valid_from=first, known_at=first),
            Draft(text="Ann is chief.", subject="chief", known_at=first),
            Draft(text="Bob is chief.", subject="Chief", known_at=first),
        ],
    )
    assert set(best(embedded, "revenue and chief")) == {"Revenue was 9.", "Ann is chief.", "Bob is chief."}


@on_each_store
def test_a_word_is_found_inside_a_sentence_of_a_script_without_spaces(memory):
    said = {
        "서울": "나는 서울에서 일합니다",
        "고양이": "우리 집에는 고양이가 두 마리 있어요",
        "กาแฟ": "ฉันชอบดื่มกาแฟทุกเช้า",
        "เชียงใหม่": "เขาย้ายไปอยู่เชียงใหม่เมื่อปีที่แล้ว",
        "東京": "私は東京に住んでいます",
        "会议": "明天的会议改到下午",
    }
    memory.add(TEAM, [Draft(text=text) for text in said.values()])
    assert {word: best(memory, word)[0] for word in said} == said


@on_each_store
def test_the_end_of_a_long_text_is_found_under_its_title(memory):
    filler, end = "The board met and went through the usual business. " * 80, "A flood closed the main plant."
    memory.add(
        TEAM, [Draft(text=f"{name} annual report\n{filler}{end}", id=name) for name in ("Acme", "Birchco", "Cedar")]
    )
    memory.add(TEAM, [Draft(text=f"Birchco staff handbook\n{filler}", id="handbook")])
    assert memory.search(TEAM, "Was Birchco hit by a natural disaster?")[0].record.id == "Birchco"


@on_each_store
def test_with_the_embedder_down_keywords_answer_or_the_search_fails(memory, monkeypatch):
    def down(*_):
        raise OutageError("Down.")

    memory.add(TEAM, [Draft(text="Debt fell."), Draft(text="Sales rose.")])
    monkeypatch.setattr(Embedder, "embed_query", down)
    assert best(memory, "How much debt is left?") == ["Debt fell."]
    with pytest.raises(OutageError):
        best(memory, "borrowings")


def test_rows_read_after_a_write_rank_as_if_all_were_read_afresh(opener):
    def scores(memory):
        return {
            hit.record.text: round(hit.score, 4) for hit in memory.search(TEAM, "What dog does Ann have?", top_k=20)
        }

    reader, writer = opener(), opener()
    for number, said in enumerate(["Hi.", "Any pets?", "A beagle.", "How old?", "Two, last week.", "Nice dog."]):
        assert len(scores(reader)) <= number
        writer.add(TEAM, [Draft(text=f"{('Ann', 'Bob')[number % 2]}: {said}", thread="chat")])
    assert scores(reader) == scores(opener()) != {}
