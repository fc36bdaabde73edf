"""What tokens cost: by the settings, or else by the published list in genai-prices."""

from collections.abc import Callable
from decimal import Decimal
from functools import partial

from perdure.core.errors import SettingsError
from perdure.core.model import Frozen
from perdure.core.money import MICROS, Price, to_micros
from perdure.llm.messages import Usage


class Cost(Frozen):
    micros: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


class Tariff:
    def __init__(self, dollars: Callable[[Usage], Decimal]) -> None:
        self._dollars = dollars

    def cost(self, usage: Usage) -> Cost:
        micros = to_micros(self._dollars(usage))
        return Cost(micros=micros, input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)

    def worst(self, most: Usage) -> Cost:
        """Writing to a provider's cache can cost more than plain input, so the bound assumes the dearer."""
        written = most.model_copy(update={"cache_write_tokens": most.input_tokens})
        return max(self.cost(most), self.cost(written), key=lambda cost: cost.micros)


def tariff(
    name: str, model_name: str, given: Price | None, *, provider_id: str | None = None, provider_url: str | None = None
) -> Tariff:
    if given:
        return Tariff(partial(_at, given))

    import genai_prices

    def published(usage: Usage) -> Decimal:
        counted = genai_prices.Usage(**{key: count for key, count in usage if count})
        if provider_url:
            return genai_prices.calc_price(counted, model_name, provider_api_url=provider_url).total_price
        return genai_prices.calc_price(counted, model_name, provider_id=provider_id).total_price

    try:
        is_priced = published(Usage(input_tokens=1000, output_tokens=1000)) > 0
    except LookupError:
        is_priced = False
    if not is_priced:
        raise SettingsError(
            f"No price is known for `{name}` ({model_name}) at that endpoint, so no budget could hold it. Add "
            f"`prices: {{{name}: {{input_per_mtok: 3.00, output_per_mtok: 15.00}}}}` to perdure.yaml, with its real "
            "prices in dollars. Zero is allowed."
        )
    return Tariff(published)


def _at(price: Price, usage: Usage) -> Decimal:
    read, written = price.cache_read_per_mtok, price.cache_write_per_mtok
    return (
        (usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens) * price.input_per_mtok
        + usage.cache_read_tokens * (price.input_per_mtok if read is None else read)
        + usage.cache_write_tokens * (price.input_per_mtok * Decimal("1.25") if written is None else written)
        + usage.output_tokens * price.output_per_mtok
    ) / MICROS
