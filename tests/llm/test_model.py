from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perdure.budget.prices import tariff
from perdure.core.errors import SettingsError
from perdure.llm.breaker import FAILURES_TO_OPEN, FIRST_REST_SECONDS, Breaker
from perdure.llm.declarations import declared
from perdure.llm.messages import Message, Prompt, Usage
from perdure.llm.model import Model

MODEL = Model("main", declared("main", {"main": {"_type": "nim", "model": "m", "max_tokens": 7}}))


@given(st.text())
def test_the_worst_case_covers_a_tokenizer_that_makes_a_token_of_every_byte(text):
    call = MODEL.prepare(Prompt(messages=(Message(role="user", text=text),)))
    assert call.worst.input_tokens > len(text.encode())
    assert call.worst.output_tokens == 7


def test_a_breaker_opens_rests_for_longer_each_time_and_closes_on_success():
    clock = [0.0]
    breaker = Breaker(lambda: clock[0])
    for _ in range(FAILURES_TO_OPEN):
        assert not breaker.is_open
        breaker.failed()
    assert breaker.is_open
    clock[0] += FIRST_REST_SECONDS
    assert not breaker.is_open
    breaker.failed()
    clock[0] += FIRST_REST_SECONDS
    assert breaker.is_open
    breaker.succeeded()
    assert not breaker.is_open


def test_a_published_price_applies_only_at_its_providers_address():
    usage = Usage(input_tokens=1_000_000)
    assert tariff("main", "gpt-4o-mini", None, provider_url="https://api.openai.com/v1").cost(usage).micros > 0
    with pytest.raises(SettingsError, match="No price is known"):
        tariff("main", "gpt-4o-mini", None, provider_url="http://127.0.0.1:8000/v1")


def test_the_worst_case_assumes_the_dearer_rate_of_writing_to_a_cache():
    prices = tariff("main", "us.anthropic.claude-sonnet-4-5-20250929-v1:0", None, provider_id="aws")
    usage = Usage(input_tokens=1000, output_tokens=10)
    assert Decimal(prices.worst(usage).micros) > prices.cost(usage).micros
