"""The workflows are deterministic: histories that a real server recorded replay. `make histories` records them."""

import json
from pathlib import Path

import pytest
from temporalio import workflow
from temporalio.client import WorkflowHistory
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.worker import Replayer

from perdure.store.workers import MAINTENANCE_QUEUE, SHARED_QUEUE
from perdure.worker.runner import WORKFLOW_RUNNER, workflows_of

WORKFLOWS = [*workflows_of(SHARED_QUEUE), *workflows_of(MAINTENANCE_QUEUE)]
RECORDED = sorted(Path(__file__).with_name("histories").glob("*.json"))


async def replay(path):
    replayer = Replayer(workflows=WORKFLOWS, data_converter=pydantic_data_converter, workflow_runner=WORKFLOW_RUNNER)
    await replayer.replay_workflow(WorkflowHistory.from_json(path.stem, path.read_text()))


@pytest.mark.parametrize("path", RECORDED, ids=lambda path: path.stem)
async def test_a_recorded_history_replays(path):
    await replay(path)


def test_every_workflow_has_a_recorded_history():
    first_events = (json.loads(path.read_text())["events"][0] for path in RECORDED)
    recorded = {each["workflowExecutionStartedEventAttributes"]["workflowType"]["name"] for each in first_events}
    assert recorded == {workflow._Definition.must_from_class(each).name for each in WORKFLOWS}


async def test_replay_notices_a_changed_workflow(monkeypatch):
    monkeypatch.setattr(workflow, "execute_activity", lambda *arguments, **options: workflow.sleep(1))
    with pytest.raises(workflow.NondeterminismError):
        await replay(next(path for path in RECORDED if path.name.startswith("run")))
