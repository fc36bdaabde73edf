"""An effect happens once, or a person decides."""

import asyncio
import json
import signal
import threading

import pytest

from perdure.api import Persona, tool
from tests.safety.shop import FORGETFUL, agent, persona, results_in
from tests.support.command import wait_for
from tests.support.scripted_model import Refuse, Say, call

PAY = """
{declaration}
def pay(order: str, context: ToolContext) -> str:
    log(f"start {{order}} {{context.key}}")
    {body}
    log(f"end {{order}} {{context.key}}")
    return "paid"
"""


def hire(shop, *others, body="pass", declaration="", **keys):
    shop.tools(PAY.format(declaration=declaration, body=body))
    shop.perdure.apply(persona(tools=["shop:pay"], memory=FORGETFUL, **keys), *others)


def starts(shop):
    return [line for line in shop.log if line.startswith("start")]


def kill_in_the_call(shop):
    process = shop.perdure.spawn("run", "clerk", "Pay.")
    wait_for(lambda: shop.log, "the call")
    process.kill()
    shop.perdure.finish(process, -signal.SIGKILL)
    shop.touch("go")


@pytest.mark.parametrize("decision", ["approve", "reject", "timeout"])
def test_after_a_crash_in_a_tool_a_person_decides(shop, perdure, decision):
    hire(shop, body="wait_for_file('go')", autonomy={"approval_timeout_seconds": 1 if decision == "timeout" else 600})
    shop.plan("Pay.", call("pay", order="a"))
    kill_in_the_call(shop)
    [paused] = perdure.json("resume", status=1)
    assert (paused["status"], "may or may not" in paused["reason"], len(starts(shop))) == ("paused", True, 1)

    if decision == "timeout":
        wait_for(lambda: not perdure.json("approvals", "list"), "the timeout")
    [ended] = (
        perdure.json("resume") if decision == "timeout" else perdure.json("approvals", decision, shop.approval()["id"])
    )
    [told] = results_in(shop.model.requests[-1])
    assert ended["status"] == "completed"
    if decision == "approve":
        assert (starts(shop), told) == ([shop.log[0]] * 2, "paid")
    else:
        assert (len(starts(shop)), "may or may not have happened" in told) == (1, True)


def test_a_model_cannot_get_round_a_rejection_by_calling_again(shop, perdure):
    hire(shop, body="wait_for_file('go')")
    shop.plan("Pay.", call("pay", order="a"), call("pay", order="a"))
    kill_in_the_call(shop)
    perdure.run("resume", status=1)
    [again] = perdure.json("approvals", "reject", shop.approval()["id"])
    assert (again["status"], len(starts(shop))) == ("paused", 1)
    perdure.run("approvals", "approve", shop.approval()["id"])
    assert starts(shop) == [shop.log[0]] * 2


def test_an_idempotent_tool_is_called_again_unasked_with_the_same_key(shop, perdure):
    hire(shop, body="wait_for_file('go')", declaration="@tool(idempotent=True)")
    shop.plan("Pay.", call("pay", order="a"))
    kill_in_the_call(shop)
    assert perdure.json("resume")[0]["status"] == "completed"
    assert starts(shop) == [shop.log[0]] * 2


def test_a_throttled_question_is_retried_and_the_tool_around_it_is_not(shop, perdure):
    hire(shop, body="context.ask('Word the receipt.')", autonomy={"approve_tools": ["pay"]})
    replies = iter([*[Refuse(429, headers={"Retry-After": "0"})] * 3, "Thank you."])
    shop.plan("Pay.", call("pay", order="a"))
    shop.plan("Word the receipt.", lambda asked: next(replies))
    shop.run("Pay.", status=1)
    assert perdure.json("approvals", "approve", shop.approval()["id"])[0]["status"] == "completed"
    assert (len(starts(shop)), len(shop.requests("Word the receipt."))) == (1, 4)


@pytest.mark.parametrize("body", ["context.ask('Word the receipt.')", "raise UnavailableError('The bank is down.')"])
def test_a_tool_that_meets_an_outage_half_way_is_not_started_again(shop, perdure, body):
    perdure.configure(**shop.model.settings(), attempts=2)
    hire(shop, body=body)
    shop.plan("Pay.", call("pay", order="a"))
    shop.plan("Word the receipt.", Refuse(503))
    shop.run("Pay.", status=1)
    assert perdure.json("resume", status=1)[0]["cause"] == "approval"
    assert len(starts(shop)) == 1


def test_a_tool_that_holds_the_interpreter_is_not_started_by_the_other_worker(shop, perdure):
    perdure.configure(**shop.model.settings(), steps_at_once=1)  # Or the frozen worker would be sent the next tries.
    hire(shop, agent(), body="ctypes.PyDLL(None).system(b'until [ -e go ]; do sleep 0.1; done')")
    shop.plan("north", call("pay", order="a"))
    worker, *_ = perdure.stand("worker")
    with shop.up():
        shop.send("north", "Pay.")
        try:
            wait_for(lambda: len(starts(shop)) > 1 or shop.statuses() == ["paused"], "the other worker to take over")
        finally:
            shop.touch("go")
        shop.wait_for_runs("completed")
    worker.kill()
    assert (len(starts(shop)), results_in(shop.model.requests[-1])) == (1, ["paid"])
    assert perdure.json("approvals", "list") == []


@pytest.mark.parametrize("declared", ["", "idempotent=True, "], ids=["undeclared", "idempotent"])
def test_a_call_past_its_timeout_does_not_overlap_the_next(shop, perdure, declared):
    hire(shop, agent(), body="wait_for_file('go')", declaration=f"@tool({declared}timeout=0.5)")
    shop.plan("north", call("pay", order="a"), call("pay", order="b"))
    with shop.up():
        shop.send("north", "Pay.")
        wait_for(lambda: len(shop.model.requests) == 2 or shop.statuses() == ["paused"], "the timeout")
        if not declared:
            perdure.run("approvals", "reject", shop.approval()["id"])
        wait_for(lambda: len(shop.model.requests) == 2, "the second call to be asked for")
        perdure.run("runs", "list")  # Time enough for it to start, if it were going to.
        shop.touch("go")
        shop.wait_for_runs("completed")
    assert [line.split()[:2] for line in shop.log] == [["start", "a"], ["end", "a"], ["start", "b"], ["end", "b"]]


def test_a_late_result_withdraws_the_question(shop, perdure):
    hire(shop, agent(), body="wait_for_file('go')", declaration="@tool(timeout=0.2)")
    shop.plan("north", call("pay", order="a"))
    with shop.up():
        shop.send("north", "Pay.")
        shop.wait_for_runs("paused")
        shop.touch("go")
        shop.wait_for_runs("completed")
    assert (len(starts(shop)), results_in(shop.model.requests[-1])) == (1, ["paid"])


def test_a_run_that_paused_inside_a_tool_is_not_replaced_by_a_newer_event(shop):
    hire(shop, agent(), body="context.ask('Word the receipt.')", budget={"usd_per_run": 0.15})
    shop.plan("first", call("pay", order="a"))
    with shop.up():
        shop.send("north", "first")
        shop.wait_for_runs("paused")
        shop.send("north", "second")
        wait_for(lambda: shop.statuses()[1:] in (["completed"], ["paused"]), "the second run")
    assert (shop.statuses(), len(starts(shop))) == (["paused", "completed"], 1)


def test_a_newer_wake_up_leaves_a_run_that_awaits_approval(shop, perdure):
    hire(shop, agent(), autonomy={"approve_tools": ["pay"]})
    shop.plan("first", call("pay", order="a"))
    with shop.up():
        shop.send("north", "first")
        shop.wait_for_runs("paused")
        asked = shop.approval()
        shop.send("north", "second")
        wait_for(lambda: shop.statuses()[1:] in (["completed"], ["paused"]), "the second run")
        assert shop.approval() == asked
        perdure.run("approvals", "approve", asked["id"])
        shop.wait_for_runs("completed", "completed")
    assert len(starts(shop)) == 1


def test_a_failed_run_whose_event_was_taken_over_does_not_handle_it_too(shop, perdure):
    perdure.configure(**shop.model.settings(), attempts=1)
    hire(shop, agent())
    shop.plan("first", Refuse(503))
    with shop.up():
        shop.send("north", "first")
        shop.wait_for_runs("failed")
        [failed] = perdure.json("runs", "list")
        shop.plan("first", call("pay", order="a"))
        perdure.run("agents", "trigger", "accounts", "north")
        wait_for(lambda: shop.statuses()[1:] == ["completed"], "the second run")
    perdure.spawn("resume", failed["run_id"]).communicate()
    assert len(starts(shop)) == 1


def test_a_fork_reuses_results_and_asks_before_a_new_effect(shop, perdure):
    hire(shop)
    shop.plan("Pay.", call("pay", order="a"))
    original = shop.run("Pay.")
    shop.plan("Pay.", call("pay", order="a"), Say(calls=[("pay", {"order": "a"}), ("pay", {"order": "b"})]))
    [fork] = perdure.json("runs", "fork", original["run_id"], "--from", "clerk", status=1)
    assert (fork["status"], len(starts(shop)), results_in(shop.model.requests[-1])) == ("paused", 1, ["paid"])
    asked = {json.loads(each["detail"])["order"]: each["id"] for each in perdure.json("approvals", "list")}
    perdure.run("approvals", "reject", asked["a"])
    perdure.run("approvals", "approve", asked["b"])
    assert [line.split()[1] for line in starts(shop)] == ["a", "b"]


@pytest.mark.parametrize(
    ("declaration", "status"),
    [("", "paused"), ("@tool(read_only=True)", "failed"), ("@tool(read_only=True, short=True)", "failed")],
    ids=["undeclared", "read-only", "short"],
)
def test_a_tool_that_ends_the_process_is_set_aside_and_the_others_go_on(shop, perdure, declaration, status):
    hire(shop, agent(deliver=[{"folder": "inbox"}]), body="order == 'fatal' and os._exit(3)", declaration=declaration)
    shop.plan("north", call("pay", order="fatal"))
    shop.plan("south", call("pay", order="fine"))
    shop.send("north", "Pay.")
    for _ in range(6):  # As a supervisor restarts it.
        process = perdure.spawn("up", "--port", 0)
        threading.Thread(target=process.stderr.read, daemon=True).start()
        wait_for(lambda up=process: up.poll() is not None or shop.statuses() == [status], "a death or a verdict")
        if process.poll() is None:
            break
    assert process.poll() is None
    shop.send("south", "Pay.")
    shop.wait_for_runs(status, "completed")
    alerts = wait_for(lambda: list((perdure.folder / "inbox").glob("*alert*.md")), "the alert")
    assert "`pay`" in alerts[0].read_text()
    process.kill()
    process.wait()


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE runs SET status = 'running', queue = 'gone', stages = '[{\"name\": 7}]'",
        "UPDATE runs SET status = 'paused', wake_at = '2020-01-01 00:00:00', request = '{not json'",
        "UPDATE wakeups SET state = 'pending', depth = 'deep'",
        "UPDATE outbox SET state = 'waiting', next_at = '2020-01-01 00:00:00', target = '{\"pigeon\": 1}'",
        "UPDATE agents SET definition = '{\"format\": 1}' WHERE name = 'other'",
    ],
    ids=["run", "json", "wake-up", "message", "agent"],
)
def test_one_invalid_row_stops_no_worker(shop, perdure, damage):
    hire(shop, agent(deliver=[{"folder": "inbox"}]), agent("other", triggers=[{"event": "unused"}]))

    def handle(subject, count):
        with shop.up():
            shop.send(subject, "Hello.")
            wait_for(lambda: len(list((perdure.folder / "inbox").glob("*.md"))) == count, "the result", 30)

    handle("north", 1)
    perdure.sql(damage)
    handle("south", 2)
    listed = perdure.run("runs", "list", "--json")
    assert json.loads(listed.stdout)[0]["subject"] == "south"
    if damage.startswith("UPDATE runs"):
        assert perdure.sql("SELECT id FROM runs WHERE subject = 'north'")[0][0] in listed.stderr


async def test_a_program_that_is_still_up_goes_on_when_a_late_result_comes(open_client, model):
    released = threading.Event()

    @tool(timeout=0.1)
    def pay() -> str:
        released.wait(60)
        return "paid"

    model.script = lambda asked: call("pay") if asked.turn == 1 else results_in(asked)[0]
    async with open_client() as client:
        handle = await client.start(Persona(name="clerk", instructions="Work.", tools=[pay]), "Pay.")
        assert (await handle.result()).status == "paused"
        released.set()
        while (await handle.inspect()).approvals:
            await asyncio.sleep(0.02)
        assert (await handle.result()).output == "paid"
