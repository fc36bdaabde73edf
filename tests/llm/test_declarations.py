import pytest
from nat.llm.aws_bedrock_llm import AWSBedrockModelConfig
from nat.llm.nim_llm import NIMModelConfig
from nat.llm.openai_llm import OpenAIModelConfig

from perdure.core.errors import SettingsError
from perdure.llm.declarations import declared


@pytest.mark.parametrize("kind", [OpenAIModelConfig, NIMModelConfig, AWSBedrockModelConfig])
def test_every_key_of_nats_is_accepted(kind):
    entry = kind(model_name="m").model_dump(mode="json") | {"_type": kind.full_type}
    found = declared("main", {"main": entry})
    assert (found.kind, found.model_name, found.region_name) == (kind.static_type(), "m", None)


def test_a_misspelt_key_is_named():
    with pytest.raises(SettingsError, match=r"llms.main.*max_token.*Did you mean `max_tokens`"):
        declared("main", {"main": {"_type": "openai", "model": "m", "max_token": 5}})
