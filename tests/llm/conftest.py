import pytest

from tests.support.providers import PROVIDERS, OpenRouter


@pytest.fixture(params=[*PROVIDERS, OpenRouter])
def provider(request, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "testing")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "testing")
    with request.param() as double:
        yield double
    assert double.refused == []
