"""Money is counted in whole micro-dollars, and shown in dollars."""

from decimal import ROUND_CEILING, Decimal
from typing import Annotated

from pydantic import Field, PlainSerializer

from perdure.core.model import Frozen

MICROS = 1_000_000

Dollars = Annotated[Decimal, PlainSerializer(float, when_used="json")]


class Price(Frozen):
    """Dollars for a million tokens."""

    input_per_mtok: Decimal = Field(ge=0)
    output_per_mtok: Decimal = Field(default=Decimal(0), ge=0)
    cache_read_per_mtok: Decimal | None = Field(default=None, ge=0)
    """Default: as input."""
    cache_write_per_mtok: Decimal | None = Field(default=None, ge=0)
    """Default: 1.25 times input, which is what the providers that count such tokens charge."""


def to_micros(dollars: Decimal) -> int:
    """Round up, so that no sum of calls is ever counted as less than it cost."""
    return int((dollars * MICROS).to_integral_value(ROUND_CEILING))


def to_dollars(micros: int) -> Decimal:
    return Decimal(micros) / MICROS


def show_dollars(dollars: Decimal) -> str:
    """Cents, with more places only where they are not zero."""
    whole, _, fraction = f"{dollars:,.6f}".partition(".")
    return f"${whole}.{fraction.rstrip('0').ljust(2, '0')}"
