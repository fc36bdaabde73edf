"""`make histories`: records one history of each workflow. A scripted model plays them."""

import asyncio
import json
import re
import tempfile
from contextlib import closing
from pathlib import Path

from temporalio.client import Client

from perdure.core.settings import load_settings
from perdure.equity.fiction import NEW_FILING_DAY, write_fictional_edgar
from perdure.worker.embedded import EmbeddedServer
from tests.support.command import Perdure, wait_for
from tests.support.scripted_model import Say, ScriptedModel, call

FOLDER = Path(__file__).with_name("histories")


def script(asked):
    if "You are the scout" not in asked.text:
        return json.dumps({"claims": []})
    both = Say(calls=[("pin_fact", {"fact": "One."}), ("memory_search", {"query": "two"})])
    return {1: both, 2: Say(""), 3: call("pin_fact", fact="Three.")}.get(asked.turn, "Done.")


def exercise(perdure, model):
    write_fictional_edgar(perdure.folder / "edgar", through=NEW_FILING_DAY)
    perdure.configure(**model.settings(), edgar=str(perdure.folder / "edgar"))
    desk = {"pipeline": "coverage", "subjects": ["QUILL"], "triggers": [{"earnings": True}]}
    perdure.apply(
        {
            "kind": "persona",
            "name": "scout",
            "instructions": "You are the scout.",
            "tools": ["pin_fact", "memory_search"],
        },
        {"kind": "agent", "name": "desk", **desk},
    )
    perdure.run("run", "scout", "Look.")
    perdure.up()
    perdure.run("agents", "trigger", "desk")
    wait_for(lambda: perdure.sql("SELECT 1 FROM rounds WHERE closed_at IS NOT NULL"))


async def save(address):
    client, longest = await Client.connect(address), {}
    async for found in client.list_workflows():
        history = await client.get_workflow_handle(found.id, run_id=found.run_id).fetch_history()
        longest[found.workflow_type] = max(
            longest.get(found.workflow_type, history), history, key=lambda h: len(h.events)
        )
    for kind, history in longest.items():
        events = json.loads(re.sub(r"\d+@[\w.-]+", "worker", history.to_json()))["events"]
        lines = ",\n".join(json.dumps(each) for each in events)
        (FOLDER / f"{kind}.json").write_text(f'{{"events": [\n{lines}\n]}}\n')


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, ScriptedModel(script) as scripted:
        server = EmbeddedServer(load_settings(home=Path(folder, "server")))
        try:
            with closing(Perdure(folder, PERDURE_TEMPORAL_ADDRESS=(address := server.join()))) as command:
                exercise(command, scripted)
                asyncio.run(save(address))
        finally:
            server.leave()
