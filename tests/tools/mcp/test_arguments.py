import pytest
from pydantic import ValidationError

from perdure.tools.mcp.arguments import model_for


@pytest.mark.parametrize("value", [float("nan"), "\ud83d"])
def test_what_cannot_be_sent_is_refused(value):
    with pytest.raises(ValidationError, match="cannot be sent"):
        model_for({"type": "object"}).model_validate({"a": value})


@pytest.mark.parametrize("broken", [{"pattern": r"\p{L}"}, {"$ref": "#/nowhere"}, {"type": "text"}])
def test_a_schema_that_cannot_be_applied_leaves_the_server_to_judge(broken):
    assert model_for({"properties": {"a": broken}}).model_validate({"a": "1"}).root == {"a": "1"}
