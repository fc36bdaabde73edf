"""The pytest plug-in. Every pytest run loads it, so Perdure itself is imported only when a test asks for it."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import pytest

from perdure.testing.script import ScriptedModel
from perdure.testing.temporary import temporary_home

if TYPE_CHECKING:
    from perdure.testing.home import Clock, Home


@pytest.fixture
def perdure_settings() -> dict[str, Any]:
    """Override it to give the home keys of `perdure.yaml`, such as `mcp_servers`."""
    return {}


@pytest.fixture
def perdure_home(tmp_path_factory: pytest.TempPathFactory, perdure_settings: dict[str, Any]) -> Iterator["Home"]:
    """An empty home. For the length of the test, `run` and `connect` use it too."""
    with temporary_home(tmp_path_factory.mktemp("perdure"), **perdure_settings) as home:
        yield home


@pytest.fixture
def scripted_model(perdure_home: "Home") -> ScriptedModel:
    """The home's model."""
    return perdure_home.model


@pytest.fixture
def perdure_clock(perdure_home: "Home") -> "Clock":
    """The home's clock, which skips sleeps and can be advanced."""
    return perdure_home.clock


@pytest.fixture
def crash_at(perdure_home: "Home") -> Callable[..., None]:
    """`crash_at("refund")` kills the home's worker at that step."""
    return perdure_home.crash_at
