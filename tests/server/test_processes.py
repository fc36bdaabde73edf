"""`perdure worker` and `perdure serve` as separate processes, and what they tell the person on call."""

import asyncio
import json
import re
import signal
import threading
from contextlib import closing, suppress
from datetime import timedelta

import httpx
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families
from temporalio.client import Client
from temporalio.service import RPCError

from perdure.core.settings import load_settings
from perdure.engine.services import Services
from perdure.engine.starting import start
from perdure.store.workers import SHARED_QUEUE
from tests.support.command import wait_for
from tests.support.json_server import JsonServer
from tests.support.scripted_model import call

SCOUT = {"kind": "persona", "name": "scout", "instructions": "Look.", "memory": {"recall": 0, "capture": False}}
LOOKOUT = {"kind": "agent", "name": "lookout", "pipeline": ["scout"], "triggers": [{"event": "com.example.alert"}]}
CALLERS_TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"


class Collector(JsonServer):
    def __init__(self):
        self.spans, self.raw = [], b""

    def answer(self, path, headers, raw):
        self.raw += raw
        for resource in ExportTraceServiceRequest.FromString(raw).resource_spans:
            self.spans += [span for scope in resource.scope_spans for span in scope.spans]
        return 200, {}, b""


def post(api, subject, **headers):
    event = {"specversion": "1.0", "id": subject, "source": "test", "type": "com.example.alert", "subject": subject}
    httpx.post(f"{api}/v1/events", json=event, headers=headers).raise_for_status()


def scrape(monitor):
    families = text_string_to_metric_families(httpx.get(f"{monitor}/metrics").text)
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def test_an_event_is_one_trace_across_two_processes_and_is_counted_and_logged_as_json(perdure, model):
    model.script = lambda asked: call("memory_search", query="private-words") if asked.turn == 1 else "private-words"
    perdure.configure(**model.settings(), log_format="json", log_level="info")
    perdure.apply(SCOUT | {"tools": ["memory_search"], "budget": {"usd_per_day": 0.25}}, LOOKOUT)
    with Collector() as collector:
        perdure.environment["OTEL_EXPORTER_OTLP_ENDPOINT"] = collector.url
        server, watched, api = perdure.stand("serve", "--port", 0, "--monitor", 0, PERDURE_TEMPORAL_ADDRESS="")
        post(api, "private-subject", traceparent=f"00-{CALLERS_TRACE}-00f067aa0ba902b7-01")
        assert scrape(watched)["perdure_oldest_wakeup_seconds",] > 0
        assert perdure.servers() == []

        worker, monitor = perdure.stand("worker", "--monitor", "127.0.0.1:0")
        wait_for(lambda: ("perdure_runs_total", "scout", "completed") in scrape(monitor))
        post(api, "another")
        counted = wait_for(lambda: ("perdure_runs_total", "scout", "paused") in (found := scrape(monitor)) and found)
        assert [httpx.get(f"{monitor}/{probe}").status_code for probe in ("livez", "readyz")] == [200, 200]
        for process in (server, worker):
            process.send_signal(signal.SIGTERM)
        logged = [json.loads(line) for each in (server, worker) for line in perdure.finish(each).stderr.splitlines()]

    expected = {
        ("perdure_steps_total", "model", "settled"): 2,
        ("perdure_steps_total", "tool", "settled"): 1,
        ("perdure_tokens_total", "output", "main"): 2000,
        ("perdure_spend_usd_total", "default"): 0.2,
        ("perdure_budget_refusals_total", "default"): 1,
        ("perdure_wakeup_lag_seconds_count",): 2,
        ("perdure_memory_seconds_count", "search"): 1,
        ("perdure_runs_unfinished", "paused"): 1,
        ("perdure_oldest_wakeup_seconds",): 0,
    }
    assert {key: counted.get(key) for key in expected} == expected
    assert any(line.get("activity") == "scout" and line["run_id"] for line in logged)

    ours = {span.span_id: span for span in collector.spans if span.trace_id.hex() == CALLERS_TRACE}
    span, path = next(each for each in ours.values() if each.name == "model call"), []
    while span:
        path.insert(0, span.name)
        span = ours.get(span.parent_span_id)
    assert path == ["POST /v1/events", "event", "wake-up", "run", "scout", "model call"]
    assert b"private" not in collector.raw


def test_a_worker_without_temporal_is_alive_and_not_ready(perdure, standalone):
    host, _ = standalone.up()
    words = standalone.servers()[0].cmdline()
    address = f"127.0.0.1:{words[words.index('--port') + 1]}"
    _, monitor = perdure.stand("worker", "--duty", "maintenance", "--monitor", 0, PERDURE_TEMPORAL_ADDRESS=address)
    assert httpx.get(f"{monitor}/readyz").status_code == 200
    host.kill()
    standalone.kill_servers()

    refusal = httpx.get(f"{monitor}/readyz", timeout=30)
    assert (refusal.status_code, refusal.json()) == (503, {"status": "Temporal does not answer"})
    assert httpx.get(f"{monitor}/livez").status_code == 200
    assert "HOST:PORT" in perdure.run("worker", "--monitor", "metrics", status=2).stderr


def test_the_api_alone_leaves_an_erasure_to_the_maintenance_worker(perdure):
    (perdure.folder / "m.jsonl").write_text('{"id": "m", "team": "default", "text": "The safe is behind the clock."}')
    perdure.run("memory", "import", "m.jsonl")
    _, api = perdure.stand("serve", "--port", 0)

    receipt = httpx.post(f"{api}/v1/memory/m/forget", timeout=60).json()
    assert (receipt["memories"], receipt["finished_at"]) == (1, None)
    assert perdure.sql("SELECT count(*) FROM memories") == [(1,)]

    perdure.stand("worker", "--duty", "maintenance")
    wait_for(lambda: perdure.sql("SELECT 1 FROM erasures WHERE finished_at IS NOT NULL"))
    assert perdure.sql("SELECT count(*) FROM memories") == [(0,)]


def test_on_a_full_worker_teams_take_turns_and_a_backfill_goes_last(perdure, cluster, model):
    """The worker has one slot, which a first call holds until every other run has a step waiting."""
    served, gate = [], threading.Event()

    def script(asked):
        served.append(re.search(r"I am (\w+)", asked.text)[1])
        gate.wait()
        return "Done."

    model.script = script
    perdure.configure(**model.settings(), steps_at_once=1)
    counts = {"gate": 1, "past": 3, "crowd": 12, "lone": 2}
    for team, count in counts.items():
        subjects = {"subjects": [f"s{n}" for n in range(count)], "concurrency": count, "input": f"I am {team}."}
        perdure.apply(SCOUT, LOOKOUT | subjects, team=team)
    perdure.stand("worker", "--duty", "runs")
    for team in counts:
        words = ["schedule", "backfill", "lookout", "--from", "2025-01-06", "--to", "2025-01-06"]
        perdure.run(*(words if team == "past" else ["agents", "trigger", "lookout"]), "--team", team)
        wait_for(lambda: served)
    wait_for(lambda: asyncio.run(waiting_runs(perdure, cluster)) == sum(counts.values()))
    gate.set()
    wait_for(lambda: len(served) == sum(counts.values()))

    assert served[1:8].count("lone") == 2, served
    assert served[-3:] == ["past"] * 3, served


async def waiting_runs(perdure, cluster):
    client, waiting = await Client.connect(cluster), 0
    for (run_id,) in perdure.sql("SELECT id FROM runs"):
        with suppress(RPCError):
            described = await client.get_workflow_handle(f"run/{run_id}/1").describe()
            waiting += bool(described.raw_description.pending_activities)
    return waiting


async def test_a_workflow_that_temporal_created_and_never_ran_is_replaced(perdure, cluster, model):
    """A delayed start leaves the same history as a child that its server has forgotten: one event, and no task."""
    perdure.configure(**model.settings())
    perdure.apply(SCOUT)
    with closing(Services(load_settings(home=perdure.home))) as services:
        (run,) = start(services, SHARED_QUEUE, ["scout"], ["Go."])
    perdure.sql("UPDATE runs SET updated_at = '2020-01-01 00:00:00'")
    client = await Client.connect(cluster)
    await client.start_workflow("pipeline", id=f"run/{run.id}/1", task_queue="any", start_delay=timedelta(days=1))

    perdure.stand("worker")
    wait_for(lambda: perdure.sql("SELECT status, generation FROM runs") == [("completed", 2)])
