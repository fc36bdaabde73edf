"""The parts of the demo, in order. Each prints what the store, the stand-in's log and the tools' own files hold."""

import tempfile
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import yaml

from perdure.cli.demo import model, shop
from perdure.cli.demo.model import StandIn
from perdure.core import applications
from perdure.core.errors import RunError
from perdure.core.settings import FILE_NAME, Settings
from perdure.core.waiting import wait_until
from perdure.memory.local.embedders import Local, succession
from perdure.memory.local.reader import Reader
from perdure.memory.settings import LOCAL
from perdure.plugin.demo import PATIENCE_SECONDS, Demo
from perdure.worker.embedded import EmbeddedServer

CAP = 0.05

_CLERK = f"""\
kind: persona
name: clerk
instructions: You are a shop's support clerk.
model: script
tools: ["{shop.__name__}:refund", "{shop.__name__}:track", "{shop.__name__}:count_refunds", memory_write]
budget: {{usd_per_run: {CAP}}}
"""
_REPORTER = f"""\
kind: agent
name: reporter
pipeline: [clerk]
input: {model.REPORT}
triggers:
  - {{cron: "* * * * * */3"}}  # every three seconds, standing in for "0 7 * * 1-5"
deliver:
  - {{folder: inbox}}
"""


def perform(settings: Settings) -> tuple[Path, list[dict[str, Any]]]:
    """Returns the demo's home, and the results of all its runs."""
    demo = Demo(Path(tempfile.mkdtemp(prefix="perdure-demo-")))
    demo.say(
        "No AI model is used here, and nothing is spent: a script on loopback stands in for one, at made-up prices.\n"
        f"The processes, the store, the memory and the Temporal server are real. They work in {demo.folder}."
    )
    with ExitStack() as stack:
        stand_in = stack.enter_context(StandIn())
        threading.Thread(target=stand_in.serve_forever, daemon=True).start()
        stack.callback(stand_in.shutdown)
        _configure(demo, settings, stand_in)
        # Held throughout, so that each command finds the server running.
        server = EmbeddedServer(settings.model_copy(update={"home": demo.folder, "temporal_namespace": "default"}))
        stack.callback(server.leave)
        server.join()
        _fetch_models(settings.embedding_model)

        _crash(demo, stand_in)
        _cap(demo, stand_in)
        _memory(demo)
        _schedule(demo)
        for part in applications.provided("demo"):
            part(demo)
        return demo.folder, demo.run("runs", "list", shown=False)


def _configure(demo: Demo, settings: Settings, stand_in: StandIn) -> None:
    """Of the user's settings, only where programs are kept: none of their models, and so none of their money."""
    kept = settings.model_dump(
        mode="json", include={"cache_dir", "temporal_binary", "embedding_model"}, exclude_none=True
    )
    script = {"_type": "openai", "model_name": "script", "base_url": stand_in.url, "max_tokens": 100, "stream": False}
    own = {"llms": {"script": script}, "prices": {"script": {"input_per_mtok": 10, "output_per_mtok": 30}}}
    (demo.folder / FILE_NAME).write_text(yaml.safe_dump(kept | own), encoding="utf-8")
    (demo.folder / "clerk.yaml").write_text(_CLERK, encoding="utf-8")


def _fetch_models(folder: Path | None) -> None:
    """Here, where a download's progress is seen. What the demo's commands write on standard error is not shown."""
    Local(succession(LOCAL, folder)[0], folder).send(["A first text."], "query")
    reader = Reader(folder)
    reader.relevance("A question?", "An answer.")
    reader.likeness("One sentence.", "Another.")


def _crash(demo: Demo, stand_in: StandIn) -> None:
    demo.heading("An agent survives kill -9")
    demo.run("apply", "clerk.yaml")
    with demo.started("run", "clerk", model.REFUND) as process:
        wait_until(lambda: stand_in.is_stalled.is_set() or process.poll() is not None, PATIENCE_SECONDS)
        process.kill()
        said = process.communicate()[1]
    if not stand_in.is_stalled.is_set():
        raise RunError(f"The demo's first run did not reach its refund. {said.strip()}")
    demo.say(f"The clerk has made the refund, and is waiting for its model.\n$ kill -9 {process.pid}")
    (result,) = demo.run("resume")
    demo.say(f"{result['status']}: {result['output']}\nThe model's own log:")
    for request in stand_in.log:
        demo.say(f"  call {request.turn}: {'answered' if request.is_answered else 'in flight at the kill'}")
    refunds = (demo.folder / shop.REFUNDS).read_text(encoding="utf-8").splitlines()
    demo.say(f"Refunds in the shop's own {shop.REFUNDS}: {len(refunds)}")


def _cap(demo: Demo, stand_in: StandIn) -> None:
    demo.heading("It stops at its cap")
    demo.say(f"The clerk may spend ${CAP} a run, and this time its model would go on for ever.")
    (result,) = demo.run("run", "clerk", model.SEARCH, status=1)
    received = sum(request.task == model.SEARCH for request in stand_in.log)
    demo.say(f"{result['status']}: {result['reason']}")
    demo.say(f"The ledger has {result['model_calls']} calls for ${result['usd']}. The model received {received}.")


def _memory(demo: Demo) -> None:
    demo.heading("It remembers, for each user apart")
    demo.say("Each command is a new process. The script can answer only with what Perdure recalls into its prompt.")
    for text, user in ((model.REMEMBER, "ada"), (model.RECALL, "ada"), (model.RECALL, "bob")):
        (result,) = demo.run("run", "clerk", text, "--user", user)
        demo.say(result["output"])


def _schedule(demo: Demo) -> None:
    demo.heading("It wakes on a schedule")
    demo.show(demo.wake("reporter", _REPORTER, "result"))
