import pytest

from tests.support.providers import Anthropic, Azure, Bedrock, Chat, Gemini, Nim, OpenRouter, Responses

# These two speak chat completions through the same code as `Chat`.
VARIANTS = [pytest.param(kind, marks=pytest.mark.slow) for kind in (Nim, Azure)]


@pytest.fixture(params=[Chat, *VARIANTS, OpenRouter, Responses, Anthropic, Gemini, Bedrock])
def provider(request, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "testing")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "testing")
    with request.param() as double:
        yield double
    assert double.refused == []
