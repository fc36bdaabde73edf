"""Cuts erased text out of a run that was shown it and belongs to someone else."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

from sqlalchemy import Connection, Row, delete, select

from perdure.engine import state
from perdure.erasure import tables
from perdure.erasure.cutting import Copies, Cutter, Shown, lines_in
from perdure.store import journal, run_events, signals
from perdure.store.approvals import withdraw
from perdure.store.checkpoints import Stored
from perdure.store.checkpoints import of_run as checkpoints_of
from perdure.store.runs import Run
from perdure.store.tables import approvals, checkpoints, failed_prompts, notes, steps

# What in a step is Perdure's or the provider's, and must stay as it is for the run to go on.
_STRUCTURE = (
    "attachments",
    "role",
    "id",
    "tool_call_id",
    "name",
    "stop",
    "tools",
    "output_schema",
    "cursor",
    "keyed_by",
    "types",
    "attempt",
    "options",
)
_SAID_IN_CHECKPOINTS = ("task", "value", "message", "state", "warning")
_SPARED = {
    "steps": _STRUCTURE,
    "failed_prompts": _STRUCTURE,
    "messages": _STRUCTURE,
    "runs": ("as_of", "traceparent", "fingerprints", "timezone", "timer", *_STRUCTURE),
    "events": ("specversion", "id", "source", "type", "subject", "time", "perdureuser", "traceparent"),
}


@dataclass
class Cut:
    cutter: Cutter
    rows: dict[str, list[tuple[Row[Any], dict[str, Any]]]]
    """By table, the rows that changed, each with its new values."""
    withdrawn: int


def cut_run(connection: Connection, run: Run, shown: Collection[Shown], intact: Collection[str]) -> Cut | None:
    """`intact` is the other memories that it recalled. Returns None if the run turns out not to have seen any of it."""
    history = _history(connection, run)
    given = [line for is_said, value in history if not is_said for line in lines_in(value)]
    given += lines_in(run.request.text)
    # With no journal left, nothing shows that it did not.
    seen = [each for each in shown if each.is_certain or not history or _quotes(given, each)]
    if not seen:
        return None
    cutter = Cutter(seen, intact)
    cutter.own(signals.of_run(connection, run.id))
    cutter.told(list(run.request.history))
    (cutter.told if any(each.is_request for each in seen) else cutter.own)(run.request.text)
    for is_said, value in history:
        (cutter.said if is_said else cutter.told)(value)
    cutter.said(run.output)
    cut_quotations = cutter.quotations()
    has_note = connection.scalar(select(notes.c.id).filter_by(run_id=run.id).limit(1)) is not None

    def change(table: str, row: Row[Any], column: str) -> Any:
        value = row._mapping[column]
        is_document = table == "notes" or (table == "outbox" and has_note)
        if is_document or (table == "checkpoints" and not _is_dialogue(row.name)):
            return cut_quotations(value)
        if table == "steps":
            value = _without_reasoning(value)
        if table == "messages" and column == "details":
            value = {key: each for key, each in value.items() if key != "reasoning"}
        if table == "states":
            return cutter.cut(value)
        if table == "checkpoints":
            cut = value | {key: cutter.cut(value[key]) for key in _SAID_IN_CHECKPOINTS if key in value}
            if "history" in value:
                cut["history"] = cutter.cut(_without_reasoning(value["history"]), sparing=_STRUCTURE)
            return cut
        return cutter.cut(value, sparing=() if column == "output" else _SPARED.get(table, ()))

    run_events.blank_text(connection, run.id)
    changed = {
        table.name: tables.rewrite(connection, table, table.c[ownership.run] == run.id, partial(change, table.name))
        for table, ownership in tables.declared()
        if ownership.run and ownership.text
    }
    # They are no longer what a person was asked about.
    outdated = [approval.id for approval, values in changed[approvals.name] if "detail" in values]
    return Cut(cutter, changed, sum(withdraw(connection, run.id, id=each) for each in outdated))


def drop_place(connection: Connection, run_id: str, place: str) -> None:
    """Delete the steps and the checkpoint of one part of a run, such as one summary of a consolidation."""
    connection.execute(delete(steps).filter_by(run_id=run_id, stage=place))
    connection.execute(delete(failed_prompts).filter_by(run_id=run_id, stage=place))
    connection.execute(delete(checkpoints).filter_by(run_id=run_id, name=place))


def _history(connection: Connection, run: Run) -> list[tuple[bool, object]]:
    """In order, each text that the run's models were given or wrote, and whether they wrote it.

    Steps are in the order that they were committed. By workers' clocks, a tool's result can seem to come before the
    call that it echoes, and what it repeats would then pass for the tool's own words.
    """
    committed = run_events.step_numbers(connection, run.id)
    taken = sorted(journal.of_run(connection, run.id), key=lambda step: committed.get(step.key.label, 0))
    found: list[tuple[float, datetime, bool, object]] = []
    for row in checkpoints_of(connection, run.id):
        if row.name.endswith(("/brief", "/answer", "/result")) or row.name == state.SNAPSHOT:
            found.append((_place_of(row, taken), row.created_at, row.name.endswith(("/answer", "/result")), row.value))
    for place, step in enumerate(taken):
        if step.kind == "tool" and "/" in step.key.stage:  # A Python stage may hand a step what it has read.
            found.append((place, step.finished_at, True, step.request.get("arguments")))
        calls = [call["arguments"] for call in step.result.get("tool_calls", ())]
        found.append((place, step.finished_at, step.kind != "tool", [step.result.get("text"), calls]))
    return [(is_said, value) for _, _, is_said, value in sorted(found, key=lambda each: each[:2])]


def _place_of(checkpoint: Stored, taken: list[journal.Step]) -> float:
    """Among the steps: a brief comes just before its persona's first, and an answer just after its last."""
    owner, _, part = checkpoint.name.rpartition("/")
    own = [place for place, step in enumerate(taken) if step.key.stage == owner]
    if own and part == "brief":
        return own[0] - 0.25
    if own and part == "answer":
        return own[-1] + 0.25
    return sum(step.finished_at < checkpoint.created_at for step in taken) - 0.5


def _without_reasoning(value: Any) -> Any:
    """It may hold the erased text in any words, or encrypted, so all of it goes."""
    if isinstance(value, dict):
        kept = {key: each for key, each in value.items() if key != "reasoning" or not {"role", "stop"} & value.keys()}
        return {key: _without_reasoning(each) for key, each in kept.items()}
    return list(map(_without_reasoning, value)) if isinstance(value, list) else value


def _quotes(lines: list[str], shown: Shown) -> bool:
    copies = Copies([shown.before])
    return any(line in copies for line in lines)


def _is_dialogue(checkpoint: str) -> bool:
    """A stage's brief or result, the state, or the text of an error. An application's code made the others."""
    return (
        checkpoint.endswith(("/brief", "/answer", "/result"))
        or checkpoint.startswith("!")
        or checkpoint == state.SNAPSHOT
    )
