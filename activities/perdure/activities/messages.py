"""What workflows and activities say to each other. These go into Temporal's history, so they hold no one's text."""

from typing import Literal

from perdure.budget.loops import Trace
from perdure.core.model import Frozen
from perdure.store.runs import Cause, Status

COVERAGE = "coverage"


class RunRef(Frozen):
    run_id: str
    generation: int

    @property
    def workflow_id(self) -> str:
        return f"run/{self.run_id}/{self.generation}"

    def at(self, stage: str) -> "StageRef":
        return StageRef(run_id=self.run_id, generation=self.generation, stage=stage)


class StageRef(RunRef):
    stage: str


class Cursor(Frozen):
    """All that the loop knows. It is journaled with each model call, so a new workflow starts at the last one."""

    turn: int = 1
    trail: tuple[Trace, ...] = ()
    # The loop that the model is to be warned of on this turn.
    nudge: str | None = None
    nudged: bool = False
    repairs: int = 0
    sent_back: bool = False


class TurnRef(Frozen):
    at: StageRef
    cursor: Cursor


class CallRef(Frozen):
    at: StageRef
    turn: int
    call: int


class WantedCall(Frozen):
    digest: str
    # Short and read-only, and so fit to be a local activity.
    local: bool


class Decision(Frozen):
    """What a model's reply amounts to.

    `disputed` is a well-formed answer that the stage's reviewer objects to, and `overtaken` one that was written
    without a signal that has since arrived.
    """

    kind: Literal["calls", "answer", "disputed", "overtaken", "malformed"]
    calls: tuple[WantedCall, ...] = ()


class CallOutcome(Frozen):
    # A digest of the result, or None for a write that succeeded.
    informative: str | None


class Plan(Frozen):
    stages: tuple[str, ...]


class Opening(Frozen):
    # None if the stage already has its answer.
    cursor: Cursor | None


class Found(Frozen):
    unchanged: bool
    # The stages that a model is to play.
    with_model: tuple[str, ...] = ()


class Outcome(Frozen):
    status: Status
    cause: Cause | None = None
    # The reason is the checkpoint that `trouble` names, or else `words`, which are always Perdure's own.
    trouble: str | None = None
    words: str | None = None


class Ending(Frozen):
    run: RunRef
    outcome: Outcome


class Publication(Frozen):
    run: RunRef
    # What kept a model from its part, if anything did.
    setback: Outcome | None


class AgentRef(Frozen):
    team: str
    name: str


class Orders(Frozen):
    """What an agent's workflow is to do now."""

    deleted: bool = False
    is_coverage: bool = False
    # Every run that should have a workflow, whether or not it has one yet.
    runs: tuple[RunRef, ...] = ()
    # The ids of those among them that are backfills.
    backfills: tuple[str, ...] = ()
    screen: bool = False
    poll_seconds: float | None = None
    sleep_seconds: float = 0
