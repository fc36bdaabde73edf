"""Charges the paid embeddings of a NAT workflow to its team, in the store that `perdure` uses."""

from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import structlog

from perdure.budget.prices import Tariff
from perdure.core.errors import SettingsError
from perdure.core.settings import Settings

if TYPE_CHECKING:
    from perdure.engine.services import Services

T = TypeVar("T")

_log = structlog.get_logger()


class TeamMeter:
    """It opens the store at the first paid request, so a workflow with a local embedder needs none."""

    def __init__(self, settings: Settings, team: str, embedders: Mapping[str, Mapping[str, Any]]) -> None:
        self._settings = settings
        self._team = team
        self._embedders = embedders

    def __call__(self, model: str, max_tokens: int, send: Callable[[], tuple[T, int]]) -> T:
        from perdure.budget.accounts import Payer

        return self._services.meter(Payer(team=self._team), self._tariff)(model, max_tokens, send)

    def close(self) -> None:
        if "_services" in vars(self):
            self._services.close()

    @cached_property
    def _services(self) -> "Services":
        from perdure.engine.services import Services

        return Services(self._settings)

    def _tariff(self, model: str) -> Tariff:
        """NAT's settings have no place for a price, so a model with none is counted in tokens alone."""
        from perdure.engine.services import embedding_tariff

        try:
            return embedding_tariff(self._settings, self._embedders, model)
        except SettingsError as error:
            _log.warning("embeddings are counted at no cost", cause=str(error))
            return Tariff(lambda _usage: Decimal(0))
