"""The tools of the saved home's personas. They keep a log of their own, so calls can be counted outside Perdure.

A copy of this module lies beside each home, with its log. Saved runs name these functions: do not rename them.
"""

import os
import threading
from pathlib import Path

from perdure.api import tool


def _log(name, order):
    with Path(__file__).with_name("tools.log").open("a") as log:
        log.write(f"{name} {order}\n")
    if os.environ.get("SHOP_HANG_IN") == f"{name} {order}":
        threading.Event().wait()  # Until the process is killed.


@tool(read_only=True)
def look_up(order: str) -> str:
    """Say where an order is."""
    _log("look_up", order)
    return f"Order {order} is in the warehouse."


# These two declare nothing, as most tools do. The line in the log is their effect.
def send_letter(order: str) -> str:
    """Write to the customer who placed an order."""
    _log("send_letter", order)
    return f"The letter on order {order} is sent."


def refund(order: str) -> str:
    """Pay an order back."""
    _log("refund", order)
    return f"Order {order} is refunded."
