"""What workflows and activities say to each other. These go into Temporal's history, so they hold no one's text."""

from typing import Literal

from perdure.core.model import Frozen
from perdure.engine import pipelines
from perdure.engine.execution import Tries
from perdure.store.runs import Run


class RunRef(Frozen):
    run_id: str
    generation: int
    stages: tuple[str, ...]
    """The names of its activities."""
    backfill: bool = False
    first: int = 0
    tries: Tries = Tries()
    """With `first`, where a workflow that has continued as new takes up the work."""

    @classmethod
    def of(cls, run: Run) -> "RunRef":
        return cls(
            run_id=run.id, generation=run.generation, stages=pipelines.titles(run), backfill=run.request.backfill
        )


class AgentRef(Frozen):
    team: str
    name: str


class Orders(Frozen):
    """What an agent's workflow is to do now."""

    deleted: bool = False
    runs: tuple[RunRef, ...] = ()
    """Every run that should have a workflow, whether or not it has one yet."""
    screen: bool = False
    poll_seconds: float | None = None
    sleep_seconds: float = 0


Task = Literal["erase", "expire", "prune"]


class Chore(Frozen):
    task: Task


def workflow_id(run_id: str, generation: int) -> str:
    return f"run/{run_id}/{generation}"
