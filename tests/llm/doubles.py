"""What the tests of the model layer share: each provider's double, and a way to send it one request."""

import pytest

from perdure.llm.declarations import declared
from perdure.llm.messages import Message, Prompt, ToolSpec
from perdure.llm.model import Model
from tests.support.providers import OpenRouter

LOOK = ToolSpec(
    name="look", description="Look.", parameters={"type": "object", "properties": {"n": {"type": "string"}}}
)
PROMPT = Prompt(messages=(Message(role="system", text="Answer."), Message(role="user", text="Go.")), tools=(LOOK,))


def only(*kinds):
    return pytest.mark.parametrize("provider", kinds, indirect=True)


def connect(provider, **keys):
    keys["verify_ssl"] = False  # No double has TLS, and loading the certificates would take most of a test's time.
    if isinstance(provider, OpenRouter):  # Perdure tells it by its address, so the client is pointed here afterwards.
        model = Model("main", declared("main", {"main": provider.llm(base_url="https://openrouter.ai/api/v1", **keys)}))
        model.endpoint.model.client.base_url = provider.url
        assert str(model.endpoint.model.client.base_url).startswith("http://127.0.0.1:")
        return model
    return Model("main", declared("main", {"main": provider.llm(**keys)}))


def send(model, on_text=None, prompt=PROMPT):
    return model.send(model.prepare(prompt), on_text=on_text)
