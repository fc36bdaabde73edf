"""However a text is cut, the pieces add up to its answer."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perdure.core.text import storable
from perdure.llm.pieces import Pieces, rejoined
from perdure.llm.thinking import began_in_thought, without_thinking

WORDS = ["<think>", "</think>", "<thinking>", "</thinking>", "<", "<th", "`", " ", "\n", "a", '"', "{", "\0"]
TEXTS = st.lists(st.sampled_from([*WORDS, "\ud83d", "\udcc8"]), max_size=10).map("".join)


def heard(written, *, finish=True, begins_in_thought=False):
    given = []
    pieces = Pieces(given.append, begins_in_thought=begins_in_thought)
    for piece in written:
        pieces.add(piece)
    if finish:
        pieces.finish(storable(without_thinking(rejoined("".join(written)))))
    return given


@settings(derandomize=True)
@given(TEXTS, st.integers(1, 12))
def test_the_pieces_add_up_to_the_answer(text, size):
    written = [text[start : start + size] for start in range(0, len(text), size)]
    given = heard(written, begins_in_thought=began_in_thought(text))
    answer = storable(without_thinking(rejoined(text))).strip()
    if text.lstrip().startswith(("<think>", "<thinking>")) and began_in_thought(f"a{text}"):
        assert "".join(given).strip().endswith(answer)  # A second end, which nothing foretold.
    else:
        assert "".join(given).strip() == answer
    assert all(piece and piece == storable(piece) for piece in given)


@pytest.mark.parametrize(
    ("written", "at_once"),
    [
        (["Sell"], ["Sell"]),
        (["a <", " b <b>"], ["a ", "< b <b>"]),
        (["Sell <thi"], ["Sell "]),
        (["\n", "<thinking>Buy?", "</thinking>", "\n", "Sell"], ["Sell"]),
        (["One <think>or two</think>", "only"], ["One ", "only"]),
        (["Write `<think>", "` first"], ["Write `", "<think>` first"]),
        (['{"tag": "', "<think>a</think>", '"}'], ['{"tag": "']),
    ],
)
def test_only_what_may_be_thinking_is_held_back(written, at_once):
    assert heard(written, finish=False) == at_once


@pytest.mark.parametrize("text", ["\n<think>Buy?</think>Sell.", "<think>`buy`?</think>Sell."])
def test_the_answer_after_an_opening_thought_is_kept(text):
    assert without_thinking(text) == "Sell."


def test_text_that_waited_for_a_tag_which_never_came_is_given_at_the_end():
    assert heard(["Sell", " now."], begins_in_thought=True) == ["Sell now."]
