"""The result of every step, written before Temporal hears of it."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field
from sqlalchemy import Connection, Row, bindparam, literal, select

from perdure.core.clock import now
from perdure.core.model import Frozen
from perdure.store.database import insert_new
from perdure.store.tables import steps

MODEL_CALL = 0  # A turn's tool calls count from 1.


class StepKey(Frozen):
    run_id: str
    stage: str
    turn: int
    call: int = MODEL_CALL

    @property
    def label(self) -> str:
        """The step's name within its run."""
        return f"{self.stage}/{self.turn}/{self.call}"


class Step(Frozen):
    key: StepKey
    kind: Literal["model", "tool"]
    name: str
    request: dict[str, Any]
    result: dict[str, Any]
    finished_at: datetime = Field(default_factory=now)


_STAGE = select(steps).where(steps.c.run_id == bindparam("run_id"), steps.c.stage == bindparam("stage"))
_TURN = _STAGE.where(steps.c.turn == bindparam("turn"))
_SINCE = _STAGE.where(steps.c.turn.between(bindparam("turn"), bindparam("turn") + 1)).order_by(
    steps.c.turn, steps.c.call
)
_RESULTS = _TURN.with_only_columns(steps.c.call, steps.c.result, steps.c.finished_at).where(
    steps.c.call.in_((literal(MODEL_CALL), bindparam("call")))
)
_TOOL_CALLS = _STAGE.where(steps.c.call != MODEL_CALL, steps.c.name == bindparam("name")).order_by(
    steps.c.turn, steps.c.call
)
_GET = _TURN.where(steps.c.call == bindparam("call"))
_LAST = _STAGE.where(steps.c.call == MODEL_CALL).order_by(steps.c.turn.desc()).limit(1)


def get(connection: Connection, key: StepKey) -> Step | None:
    row = connection.execute(_GET, key.model_dump()).first()
    return _step(row) if row else None


def record(connection: Connection, step: Step) -> Step:
    """Journal `step`, and return the result that stands: another attempt's, if that came first."""
    if insert_new(connection, steps, step.key.model_dump() | {name: value for name, value in step if name != "key"}):
        return step
    return _step(connection.execute(_GET, step.key.model_dump()).one())


def results(connection: Connection, key: StepKey) -> dict[int, Row[Any]]:
    """By call, `result` and `finished_at` of the model call of `key`'s turn and of `key`. Prompts are not read."""
    return {row.call: row for row in connection.execute(_RESULTS, key.model_dump())}


def tool_calls(connection: Connection, run_id: str, stage: str, name: str) -> list[Step]:
    """The stage's finished calls of one tool, in order."""
    return [_step(row) for row in connection.execute(_TOOL_CALLS, {"run_id": run_id, "stage": stage, "name": name})]


def since(connection: Connection, run_id: str, stage: str, turn: int) -> list[Step]:
    """The steps of that turn and the next, each model call before its tool calls."""
    return [_step(row) for row in connection.execute(_SINCE, {"run_id": run_id, "stage": stage, "turn": turn})]


def last_model_call(connection: Connection, run_id: str, stage: str) -> Step | None:
    row = connection.execute(_LAST, {"run_id": run_id, "stage": stage}).first()
    return _step(row) if row else None


def of_run(connection: Connection, run_id: str) -> list[Step]:
    query = select(steps).where(steps.c.run_id == run_id).order_by(steps.c.finished_at)
    return [_step(row) for row in connection.execute(query)]


def _step(row: Row[Any]) -> Step:
    key = StepKey(run_id=row.run_id, stage=row.stage, turn=row.turn, call=row.call)
    return Step(
        key=key, kind=row.kind, name=row.name, request=row.request, result=row.result, finished_at=row.finished_at
    )
