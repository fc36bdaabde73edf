"""Perdure's public Python interface. Applications also have `perdure.plugin`. Every other module may change."""

from perdure.agents.definition import Agent
from perdure.api._client import Client, connect, run
from perdure.api._handle import RunHandle
from perdure.budget.caps import Budget
from perdure.core.cloudevents import Event
from perdure.core.errors import InputError, PerdureError, StepError, UnavailableError
from perdure.engine.context import StageContext
from perdure.engine.following import RunEvent
from perdure.engine.results import Result, RunReport
from perdure.engine.signatures import Unchanged
from perdure.llm.attachments import Attachment
from perdure.personas.persona import Autonomy, MemoryPolicy, Persona
from perdure.plugin.sources import Article, Close
from perdure.tools.functions import ToolContext, tool

__all__ = [
    "Agent",
    "Article",
    "Attachment",
    "Autonomy",
    "Budget",
    "Client",
    "Close",
    "Event",
    "InputError",
    "MemoryPolicy",
    "PerdureError",
    "Persona",
    "Result",
    "RunEvent",
    "RunHandle",
    "RunReport",
    "StageContext",
    "StepError",
    "ToolContext",
    "UnavailableError",
    "Unchanged",
    "connect",
    "run",
    "tool",
]
