"""Perdure's public Python interface. Every other module may change from release to release."""

from perdure.api._client import Client, RunHandle, connect, run
from perdure.budget.caps import Budget
from perdure.core.errors import InputError, PerdureError, UnavailableError
from perdure.engine.results import Result, RunReport
from perdure.equity.market.items import Article, Close
from perdure.personas.persona import Autonomy, MemoryPolicy, Persona
from perdure.tools.functions import ToolContext, tool

__all__ = [
    "Article",
    "Autonomy",
    "Budget",
    "Client",
    "Close",
    "InputError",
    "MemoryPolicy",
    "PerdureError",
    "Persona",
    "Result",
    "RunHandle",
    "RunReport",
    "ToolContext",
    "UnavailableError",
    "connect",
    "run",
    "tool",
]
