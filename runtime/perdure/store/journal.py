"""The result of every step, written before anything builds on it."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field
from sqlalchemy import Connection, Row, bindparam, delete, select

from perdure.core.clock import now
from perdure.core.model import Frozen
from perdure.store import run_events
from perdure.store.database import insert_new
from perdure.store.prepared import Prepared
from perdure.store.schema import ERASED
from perdure.store.tables import steps

MODEL_CALL = 0  # A turn's tool calls count from 1.
ERASED_RESULT = f"The call ended, and its result was {ERASED}."


class StepKey(Frozen):
    run_id: str
    stage: str
    turn: int
    call: int = MODEL_CALL

    @property
    def label(self) -> str:
        """The step's name within its run."""
        return f"{self.stage}/{self.turn}/{self.call}"

    @classmethod
    def of(cls, run_id: str, label: str) -> "StepKey":
        stage, turn, call = label.rsplit("/", 2)
        return cls(run_id=run_id, stage=stage, turn=int(turn), call=int(call))


class Step(Frozen):
    key: StepKey
    kind: Literal["model", "tool", "delegate"]
    name: str
    request: dict[str, Any]
    result: dict[str, Any]
    finished_at: datetime = Field(default_factory=now)


_STAGE = select(steps).where(steps.c.run_id == bindparam("run_id"), steps.c.stage == bindparam("stage"))
_TURN = _STAGE.where(steps.c.turn == bindparam("turn"))
_TOOL_CALLS = Prepared(
    _STAGE.where(steps.c.call != MODEL_CALL, steps.c.name == bindparam("name")).order_by(steps.c.turn, steps.c.call)
)
_GET = _TURN.where(steps.c.call == bindparam("call"))
_LAST = Prepared(_STAGE.where(steps.c.call == MODEL_CALL).order_by(steps.c.turn.desc()).limit(1))


def get(connection: Connection, key: StepKey) -> Step | None:
    row = connection.execute(_GET, key.model_dump()).first()
    return _step(row) if row else None


def record(connection: Connection, step: Step) -> Step:
    """Journal `step`, and return the result that stands: another attempt's, if that came first."""
    key = step.key
    if not insert_new(connection, steps, key.model_dump() | {name: value for name, value in step if name != "key"}):
        return _step(connection.execute(_GET, key.model_dump()).one())
    attempt = step.request.get("attempt")  # Set if its text was streamed.
    if step.kind == "model":
        run_events.abandon(connection, key.run_id, key.label, but=attempt)
    run_events.append(connection, key.run_id, "step", step=key.label, attempt=attempt)
    return step


def tool_calls(connection: Connection, run_id: str, stage: str, name: str) -> list[Step]:
    """The stage's finished calls of one tool, in order."""
    return [_step(row) for row in _TOOL_CALLS.rows(connection, {"run_id": run_id, "stage": stage, "name": name})]


def of_turn(connection: Connection, key: StepKey) -> dict[int, Step]:
    """The finished steps of `key`'s turn, by call."""
    return {row.call: _step(row) for row in connection.execute(_TURN, key.model_dump())}


def of_function(connection: Connection, run_id: str, stage: str) -> dict[StepKey, Step]:
    """The finished steps of a Python stage, but for its delegates' model calls."""
    query = select(steps).where(steps.c.run_id == run_id, steps.c.call != MODEL_CALL)
    found = map(_step, connection.execute(query.where(steps.c.stage.startswith(f"{stage}/", autoescape=True))))
    return {step.key: step for step in found}


def discard(connection: Connection, key: StepKey) -> None:
    connection.execute(delete(steps).filter_by(**key.model_dump()))
    run_events.forget_step(connection, key.run_id, key.label)


def last_model_call(connection: Connection, run_id: str, stage: str) -> Step | None:
    row = _LAST.first(connection, {"run_id": run_id, "stage": stage})
    return _step(row) if row else None


def of_run(connection: Connection, run_id: str) -> list[Step]:
    query = select(steps).where(steps.c.run_id == run_id).order_by(steps.c.finished_at)
    return [_step(row) for row in connection.execute(query)]


def _step(row: Row[Any]) -> Step:
    key = StepKey(run_id=row.run_id, stage=row.stage, turn=row.turn, call=row.call)
    return Step(
        key=key, kind=row.kind, name=row.name, request=row.request, result=row.result, finished_at=row.finished_at
    )
