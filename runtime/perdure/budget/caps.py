"""Caps as people write them, and the finite defaults that stand where they write none."""

from decimal import Decimal, InvalidOperation
from typing import Annotated, Literal, Self

from pydantic import Field, PlainSerializer, PlainValidator, WithJsonSchema

from perdure.core.model import Frozen

UNLIMITED: Literal["unlimited"] = "unlimited"
LARGEST = Decimal(10) ** 12  # In micro-dollars this still fits a 64-bit column.


def _amount(value: object) -> Decimal | Literal["unlimited"]:
    text = str(value).strip().lower()
    if text == UNLIMITED:
        return UNLIMITED
    try:
        amount = Decimal(text.removeprefix("$"))
    except InvalidOperation:
        raise ValueError("a cap is a plain number such as 2.50 or 10000, or the word `unlimited`") from None
    if not amount.is_finite() or not 0 <= amount <= LARGEST:
        raise ValueError("a cap cannot be negative or over a trillion. Write 0 to allow nothing, or `unlimited`")
    return amount


Cap = Annotated[
    Decimal | float | Literal["unlimited"],
    PlainValidator(_amount),
    PlainSerializer(lambda cap: cap if cap == UNLIMITED else int(cap) if cap == int(cap) else float(cap)),
    WithJsonSchema({"anyOf": [{"type": "number"}, {"const": UNLIMITED}]}),
]


class Budget(Frozen):
    """Caps on what may be spent. One that is left out takes its default. Days and months are in UTC."""

    usd_per_run: Cap | None = Field(default=None, description="Dollars in one run.")
    tokens_per_run: Cap | None = Field(default=None, description="Tokens, in and out, in one run.")
    steps_per_run: Cap | None = Field(default=None, description="Model calls and tool calls in one run.")
    seconds_per_run: Cap | None = Field(default=None, description="Wall time in one run's steps.")
    usd_per_day: Cap | None = Field(default=None, description="Dollars in a day.")
    usd_per_month: Cap | None = Field(default=None, description="Dollars in a month.")
    tokens_per_day: Cap | None = Field(default=None, description="Tokens in a day.")
    tokens_per_month: Cap | None = Field(default=None, description="Tokens in a month.")

    def over(self, defaults: "Budget") -> Self:
        """These caps, with `defaults` where they are silent."""
        return self.model_copy(update={name: cap for name, cap in defaults if getattr(self, name) is None})

    def given(self) -> dict[str, object]:
        return self.model_dump(exclude_none=True)

    def limit(self, name: str) -> Decimal | None:
        cap = getattr(self, name)
        return cap if isinstance(cap, Decimal) else None


RUN_DEFAULTS = Budget(usd_per_run=2, tokens_per_run=10_000_000, steps_per_run=300, seconds_per_run=3600)
PERSONA_DEFAULTS = Budget(usd_per_day=20, usd_per_month=200, tokens_per_day=50_000_000, tokens_per_month=500_000_000)
AGENT_DEFAULTS = Budget(usd_per_day=50, usd_per_month=500, tokens_per_day=100_000_000, tokens_per_month=1_000_000_000)
TEAM_DEFAULTS = Budget(usd_per_day=100, usd_per_month=1000, tokens_per_day=200_000_000, tokens_per_month=2_000_000_000)
