"""Stages, pipelines, personas and tools."""

from perdure.budget.caps import Budget
from perdure.core.cloudevents import Event
from perdure.engine.context import StageContext, Task
from perdure.engine.pipelines import Outcome, Pipeline, Report, Round
from perdure.engine.pipelines import pin as pin_stages
from perdure.engine.results import Result
from perdure.engine.services import Services
from perdure.engine.signatures import Unchanged
from perdure.engine.starting import check_pipeline, start
from perdure.engine.toolsets import Toolset
from perdure.llm.attachments import Attachment
from perdure.personas.persona import MAIN_MODEL, Autonomy, MemoryPolicy, Persona
from perdure.personas.versions import install as install_persona
from perdure.store.runs import Run, ancestors
from perdure.store.setbacks import Setback, setbacks
from perdure.tools.functions import ToolContext, tool

__all__ = [
    "MAIN_MODEL",
    "Attachment",
    "Autonomy",
    "Budget",
    "Event",
    "MemoryPolicy",
    "Outcome",
    "Persona",
    "Pipeline",
    "Report",
    "Result",
    "Round",
    "Run",
    "Services",
    "Setback",
    "StageContext",
    "Task",
    "ToolContext",
    "Toolset",
    "Unchanged",
    "ancestors",
    "check_pipeline",
    "install_persona",
    "pin_stages",
    "setbacks",
    "start",
    "tool",
]
