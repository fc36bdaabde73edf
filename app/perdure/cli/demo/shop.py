"""The clerk's tools."""

from pathlib import Path

from perdure.api import tool

REFUNDS = "refunds.log"


def refund(order: int) -> str:
    """Refund an order."""
    with Path(REFUNDS).open("a", encoding="utf-8") as log:
        log.write(f"order {order} refunded\n")
    return f"Order {order} is refunded."


@tool(read_only=True)
def track(order: int) -> str:
    """Say where an order is."""
    return f"Order {order} was delivered."


@tool(read_only=True)
def count_refunds() -> str:
    """Say how many refunds have been made."""
    return f"Refunds so far: {len(Path(REFUNDS).read_text(encoding='utf-8').splitlines())}."
