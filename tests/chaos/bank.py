"""A tool that declares nothing, so it must never be started twice without a person's approval."""

import os

import httpx

from perdure.api import ToolContext


def pay(context: ToolContext) -> str:
    """Pay the subject."""
    payment = {"run_id": context.run_id, "key": context.key, "pid": os.getpid()}
    return httpx.post(os.environ["CHAOS_BANK"], json=payment, timeout=60, verify=False).text
