import pytest

from perdure.core.errors import InputError, NewerFormatError
from perdure.memory.record import Draft, Filter, Record, Scope, checked


@pytest.mark.parametrize("value", [{"$ne": ""}, ["a"], 7, "", "a\nb", "x" * 201, "\ud800"])
@pytest.mark.parametrize("model", [Scope, Filter])
def test_a_scope_value_that_is_not_a_plain_name_is_refused(model, value):
    with pytest.raises(InputError, match="user_id"):
        checked(model, {"user_id": value}, "The scope")


@pytest.mark.parametrize(
    "fields",
    [{"text": " "}, {"text": "\ud800"}, {"text": "x" * 200_001}, {"tags": ["t"] * 21}, {"data": {"a": "x" * 12_000}}],
)
def test_what_a_back_end_could_not_hold_is_refused_by_name(fields):
    with pytest.raises(InputError, match=next(iter(fields))):
        checked(Draft, {"text": "fine", **fields}, "The draft")


def test_a_record_from_a_newer_release_is_refused():
    with pytest.raises(NewerFormatError):
        Record.load({"format": 99, "something": "new"})
