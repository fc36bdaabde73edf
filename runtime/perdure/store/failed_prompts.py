"""The prompts of model calls that have failed. The journal has a prompt only once its call has succeeded."""

from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, select

from perdure.core.clock import now
from perdure.store import fence
from perdure.store.database import upsert
from perdure.store.journal import StepKey, outcome
from perdure.store.tables import failed_prompts


class FailedPrompt(NamedTuple):
    model: str
    prompt: dict[str, Any]
    failed_at: datetime


def keep(connection: Connection, key: StepKey, model: str, prompt: dict[str, Any]) -> None:
    """Store it in place of the step's last, unless another attempt has succeeded. Journaling the step deletes it."""
    fence.check(connection)
    if outcome(connection, key) is None:
        upsert(connection, failed_prompts, key.model_dump() | FailedPrompt(model, prompt, now())._asdict())


def of_run(connection: Connection, run_id: str) -> dict[str, FailedPrompt]:
    """By the label of their steps."""
    found = {}
    for row in connection.execute(select(failed_prompts).filter_by(run_id=run_id)):
        key = StepKey(run_id=run_id, stage=row.stage, turn=row.turn, call=row.call)
        found[key.label] = FailedPrompt(row.model, row.prompt, row.failed_at)
    return found
