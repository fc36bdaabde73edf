import pytest

from tests.api.conftest import ask, open_client  # noqa: F401
from tests.safety.shop import Shop


@pytest.fixture
def shop(perdure, model):
    return Shop(perdure, model)
