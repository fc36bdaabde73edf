import pytest

from tests.safety.shop import Shop


@pytest.fixture
def shop(perdure, model):
    return Shop(perdure, model)
