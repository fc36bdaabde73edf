"""Every workflow and activity that a worker hosts, by task queue."""

from collections.abc import Callable
from typing import Any

from perdure.activities.agents import Agents
from perdure.activities.coverage import Commentary, Coverage
from perdure.activities.hosting import Activities
from perdure.activities.lifecycle import Lifecycle
from perdure.activities.maintenance import Consolidation, Migration
from perdure.activities.maintenance_messages import CONSOLIDATION, MIGRATION
from perdure.activities.messages import COVERAGE
from perdure.activities.stages import Stages
from perdure.activities.tool_steps import ToolSteps
from perdure.activities.upkeep import Chores
from perdure.control import answering
from perdure.engine.services import Services
from perdure.store.workers import MAINTENANCE_QUEUE
from perdure.workflows.agent import AgentWorkflow
from perdure.workflows.coverage import CoverageWorkflow
from perdure.workflows.maintenance import ConsolidationWorkflow, MigrationWorkflow
from perdure.workflows.pipeline import PipelineWorkflow
from perdure.workflows.upkeep import UpkeepWorkflow

# By the name of the pipeline that each carries out. Any other pipeline is a list of personas.
BUILT_IN_PIPELINES: dict[str, Any] = {
    COVERAGE: CoverageWorkflow,
    CONSOLIDATION: ConsolidationWorkflow,
    MIGRATION: MigrationWorkflow,
}


def workflows(queue: str) -> list[type]:
    if queue == MAINTENANCE_QUEUE:
        return [UpkeepWorkflow]
    return [AgentWorkflow, PipelineWorkflow, *BUILT_IN_PIPELINES.values()]


def workflow_of(pipeline: str) -> Any:
    return BUILT_IN_PIPELINES.get(pipeline, PipelineWorkflow).run


def activities(services: Services, queue: str) -> list[Callable[..., Any]]:
    if queue == MAINTENANCE_QUEUE:
        return Chores(services).definitions()
    groups: list[Activities] = [
        Lifecycle(services),
        Stages(services, {COVERAGE: Commentary(services), answering.PERSONA: answering.Answering(services)}),
        ToolSteps(services),
        Coverage(services),
        Agents(services),
        Consolidation(services),
        Migration(services),
    ]
    return [definition for group in groups for definition in group.definitions()]
