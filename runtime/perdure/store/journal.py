"""The result of every step, written before anything builds on it."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, Literal, NamedTuple

from pydantic import Field, InstanceOf
from sqlalchemy import Connection, bindparam, delete, select

from perdure.core.clock import now
from perdure.core.model import Frozen
from perdure.store import run_events, sharing
from perdure.store.database import insert_new
from perdure.store.prepared import Prepared
from perdure.store.schema import ERASED
from perdure.store.sharing import Base
from perdure.store.tables import failed_prompts, steps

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
    # What its request is to be stored as a difference from. A step that has been journaled has none.
    base: InstanceOf[Base] | None = Field(default=None, exclude=True, repr=False)

    def as_base(self) -> Base:
        """For a later model call that is never deleted apart from this one."""
        return Base(self.request, self.key.label)


class Outcome(NamedTuple):
    """A step without its request, which may take many rows to put together."""

    kind: str
    name: str
    result: dict[str, Any]


_STAGE = select(steps).where(steps.c.run_id == bindparam("run_id"), steps.c.stage == bindparam("stage"))
_TURN = _STAGE.where(steps.c.turn == bindparam("turn"))
_TOOL_CALLS = Prepared(
    _STAGE.where(steps.c.call != MODEL_CALL, steps.c.name == bindparam("name")).order_by(steps.c.turn, steps.c.call)
)
_GET = Prepared(_TURN.where(steps.c.call == bindparam("call")))
_LAST = Prepared(_STAGE.where(steps.c.call == MODEL_CALL).order_by(steps.c.turn.desc()).limit(1))
_FORGET_FAILURE = Prepared(delete(failed_prompts).filter_by(**{name: bindparam(name) for name in StepKey.model_fields}))


def get(connection: Connection, key: StepKey) -> Step | None:
    return next(iter(_steps(connection, _GET.rows(connection, key.model_dump()))), None)


def outcome(connection: Connection, key: StepKey) -> Outcome | None:
    row = _GET.first(connection, key.model_dump())
    return Outcome(row.kind, row.name, row.result) if row else None


def record(connection: Connection, step: Step) -> Step:
    """Journal `step`, and return the result that stands: another attempt's, if that came first."""
    key = step.key
    own, shared = sharing.split(connection, step.request, step.base)
    row = {"kind": step.kind, "name": step.name, "result": step.result, "finished_at": step.finished_at}
    if not insert_new(connection, steps, key.model_dump() | row | {"request": own, "shared": shared}):
        return _steps(connection, _GET.rows(connection, key.model_dump()))[0]
    attempt = step.request.get("attempt")  # Set if its text was streamed.
    if step.kind == "model":
        run_events.abandon(connection, key.run_id, key.label, but=attempt)
        _FORGET_FAILURE.run(connection, key.model_dump())
    run_events.append(connection, key.run_id, "step", step=key.label, attempt=attempt)
    return step.model_copy(update={"base": None})


def tool_calls(connection: Connection, run_id: str, stage: str, name: str) -> list[Step]:
    """The stage's finished calls of one tool, in order."""
    return _steps(connection, _TOOL_CALLS.rows(connection, {"run_id": run_id, "stage": stage, "name": name}))


def of_turn(connection: Connection, key: StepKey) -> dict[int, Step]:
    """The finished tool calls of `key`'s turn, by number."""
    rows = connection.execute(_TURN.where(steps.c.call != MODEL_CALL), key.model_dump())
    return {step.key.call: step for step in _steps(connection, rows)}


def of_function(connection: Connection, run_id: str, stage: str) -> dict[StepKey, Step]:
    """The finished steps of a Python stage, but for its delegates' model calls."""
    query = select(steps).where(steps.c.run_id == run_id, steps.c.call != MODEL_CALL)
    found = _steps(connection, connection.execute(query.where(steps.c.stage.startswith(f"{stage}/", autoescape=True))))
    return {step.key: step for step in found}


def discard(connection: Connection, key: StepKey) -> None:
    connection.execute(delete(steps).filter_by(**key.model_dump()))
    run_events.forget_step(connection, key.run_id, key.label)


def last_model_call(connection: Connection, run_id: str, stage: str) -> Step | None:
    return next(iter(_steps(connection, _LAST.rows(connection, {"run_id": run_id, "stage": stage}))), None)


def of_run(connection: Connection, run_id: str) -> list[Step]:
    query = select(steps).where(steps.c.run_id == run_id).order_by(steps.c.finished_at)
    return _steps(connection, connection.execute(query))


def outline(connection: Connection, run_id: str) -> list[Step]:
    """As `of_run`, but a model call has no request, since putting those together is most of the work."""
    rows = connection.execute(select(steps).where(steps.c.run_id == run_id).order_by(steps.c.finished_at))
    return [_step(row, {} if row.kind == "model" else row.request) for row in rows]


def _step(row: Any, request: dict[str, Any]) -> Step:
    about = {"kind": row.kind, "name": row.name, "result": row.result, "finished_at": row.finished_at}
    return Step(key=_key(row), request=request, **about)


def _steps(connection: Connection, rows: Iterable[Any]) -> list[Step]:
    """The rows are all of one run. One whose base has been deleted since it was read is left out."""
    found: list[Step] = []
    requests: dict[str, dict[str, Any]] = {}
    for row in list(rows):
        if (request := _request(connection, row, requests)) is not None:
            found.append(_step(row, request))
    return found


def _request(connection: Connection, row: Any, known: dict[str, dict[str, Any]]) -> dict[str, Any] | None:
    """Follows its bases back to one that is `known`, and adds those on the way to them."""
    chain = [row]
    while (label := (chain[-1].shared or {}).get("step")) and label not in known:
        if (base := _GET.first(connection, StepKey.of(row.run_id, label).model_dump())) is None:
            return None
        chain.append(base)
    request = known.get(label or "")
    for link in reversed(chain):
        request = known[_key(link).label] = sharing.join(connection, link.request, link.shared, request)
    return request


def _key(row: Any) -> StepKey:
    return StepKey(run_id=row.run_id, stage=row.stage, turn=row.turn, call=row.call)
