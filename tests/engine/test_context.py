"""Python stages, through the public API. The model is scripted."""

import asyncio
import json
import threading
import time
from datetime import timedelta

import pytest
from pydantic import BaseModel

from perdure.api import Budget, InputError, MemoryPolicy, Persona, StageContext, ToolContext, tool
from perdure.control.agents import send_event
from perdure.core.cloudevents import Event
from perdure.engine import execution
from perdure.erasure.forgetting import forget
from perdure.erasure.target import Target
from tests.support import watching
from tests.support.scripted_model import Refuse, Say
from tests.support.stored_text import unpacked


def persona(name, **keys):
    return Persona(
        **{"name": name, "instructions": f"You are {name}.", "memory": MemoryPolicy(recall=0, capture=False), **keys}
    )


async def finished(client, pipeline, text="", **about):
    return await (await client.start(pipeline, text, **about)).result()


def post(client, kind, subject, data, user=None):
    event = Event(
        specversion="1.0",
        id=str(data),
        source="test",
        type=kind,
        subject=subject,
        data=data,
        perduredepth=0,
        perdureuser=user,
    )
    return send_event(client._backend.services, "default", event)


def stored_text(client):
    with client._backend.services.database.read() as connection:
        tables = ("runs", "states", "approvals")
        rows = [connection.exec_driver_sql(f"SELECT * FROM {table}").all() for table in tables]
        return f"{rows} {unpacked(connection.exec_driver_sql)}"


async def test_a_quiet_day_costs_nothing_and_state_is_kept_by_subject_and_user(open_client, model, monkeypatch):
    async with open_client() as client:

        async def look(subject, **who):
            result = await finished(client, [watching.check, persona("judge")], subject=subject, **who)
            return result.status, result.model_calls

        assert [await look("a"), await look("a"), await look("b")] == [
            ("completed", 1),
            ("unchanged", 0),
            ("completed", 1),
        ]
        assert await look("a", user="ann") == ("completed", 1)
        monkeypatch.setitem(watching.EDITED, "a", "two")
        assert await look("a") == ("completed", 1)
    assert "two" in model.requests[-1].text


async def test_state_is_saved_only_when_the_run_completes(open_client, model):
    def count(context: StageContext) -> int:
        context.state["seen"] = context.state.get("seen", 0) + 1
        return context.state["seen"]

    model.script = lambda asked: Refuse(400)
    async with open_client() as client:
        assert (await finished(client, [count, persona("judge")])).status == "failed"
        model.script = lambda asked: "Done."
        await finished(client, [count, persona("judge")])
    assert model.requests[0].messages == model.requests[-1].messages


async def test_state_that_json_would_change_is_refused_by_its_key(open_client):
    def keep(context: StageContext) -> None:
        context.state["tags"] = {1, 2}

    async with open_client() as client:
        result = await finished(client, keep)
    assert (result.status, "`context.state['tags']` cannot be saved" in result.reason) == ("failed", True)


class Verdict(BaseModel):
    buy: bool


async def test_delegates_run_at_once_and_answer_in_their_types(open_client, model):
    both = threading.Barrier(2, timeout=30)

    def script(asked):
        if "You are judge" in asked.text:
            return json.dumps({"buy": True})
        both.wait()
        return "Up." if "You are bull" in asked.text else "Down."

    async def debate(context: StageContext) -> Verdict:
        views = await asyncio.gather(*(context.delegate(persona(name), context.input) for name in ("bull", "bear")))
        return await context.delegate(persona("judge", output=Verdict), " ".join(views))

    def report(verdict: Verdict) -> str:
        return "Buy." if verdict.buy else "Sell."

    model.script = script
    async with open_client() as client:
        result = await finished(client, [debate, report], "ACME")
    assert (result.output, result.model_calls, float(result.usd)) == ("Buy.", 3, 0.3)
    assert result.personas == {"bull": 1, "bear": 1, "judge": 1}
    assert "Up. Down." in model.requests[-1].text


async def test_delegates_spend_under_the_runs_cap_even_if_the_stage_catches_everything(open_client, model):
    async def fan_out(context: StageContext) -> None:
        for _ in range(3):
            await asyncio.gather(
                *(context.delegate(persona("hand"), f"Task {n}") for n in range(8)), return_exceptions=True
            )

    async with open_client() as client:
        result = await finished(client, fan_out, budget=Budget(usd_per_run=0.5))
    assert (result.status, result.cause, len(model.requests)) == ("paused", "budget", 5)


async def recurse(context: StageContext) -> str:
    return await context.delegate(recurse, context.input + "x")


async def test_delegation_stops_at_its_depth(open_client):
    async with open_client() as client:
        result = await finished(client, recurse)
    assert (result.status, "nested 5 deep" in result.reason) == ("failed", True)


async def test_a_loop_of_steps_stops_at_the_step_cap(open_client):
    @tool(read_only=True)
    def look(number: int) -> int:
        return number

    async def spin(context: StageContext) -> None:
        while True:
            await context.step(look, 1)

    async with open_client() as client:
        result = await finished(client, spin, budget=Budget(steps_per_run=5))
    assert (result.status, "steps_per_run" in result.reason) == ("paused", True)


async def test_a_bug_fails_at_once_with_its_traceback_and_the_mended_stage_repeats_no_step(open_client):
    calls, divisor = [], [0]

    def charge(amount: int) -> int:
        calls.append(amount)
        return amount

    async def bill(context: StageContext) -> float:
        paid = await context.step(charge, 10)
        return paid / divisor[0]

    async with open_client() as client:
        handle = await client.start(bill)
        failed = await handle.result()
        divisor[0] = 4
        await handle.resume()
        mended = await handle.result()
    assert (failed.status, failed.cause) == ("failed", "error")
    assert "return paid / divisor[0]" in failed.reason and "ZeroDivisionError" in failed.reason
    assert "perdure/engine" not in failed.reason
    assert (mended.output, calls) == (2.5, [10])


async def test_an_error_that_a_stage_caught_is_raised_the_same_on_every_try(open_client):
    calls = []

    def flaky(name: str) -> str:
        calls.append(name)
        raise KeyError(name)

    async def careful(context: StageContext) -> str:
        try:
            said = await context.step(flaky, "a")
        except LookupError as error:
            said = f"no {error.args[0]}"
        await context.sleep(0.3)
        return said

    async with open_client() as client:
        assert ((await finished(client, careful)).output, calls) == ("no a", ["a"])


async def test_gathered_steps_keep_their_results_and_keys_across_slices(open_client, monkeypatch):
    monkeypatch.setattr(execution, "SLICE_SECONDS", 0)
    keys = []

    async def square(number: int, context: ToolContext) -> int:
        keys.append(context.key)
        await asyncio.sleep(0.01 * (5 - number))
        return number * number

    async def squares(context: StageContext) -> list[int]:
        first = await asyncio.gather(*(context.step(square, n) for n in (1, 2, 3, 3)))
        return [*first, await context.step(square, 4), await context.step(square, 1)]

    async with open_client() as client:
        assert (await finished(client, squares)).output == [1, 4, 9, 9, 16, 1]
    assert len(keys) == len(set(keys)) == 6


async def test_a_short_sleep_is_waited_through_and_a_long_one_pauses(open_client):
    async def nap(context: StageContext) -> str:
        await context.sleep(timedelta(seconds=float(context.input)))
        return "Awake."

    async with open_client() as client:
        began = time.monotonic()
        assert (await finished(client, nap, "0.5")).output == "Awake."
        assert time.monotonic() - began >= 0.5
        paused = await finished(client, nap, "3600")
    assert (paused.status, paused.cause) == ("paused", "timer")


async def test_a_sleep_holds_no_slot_and_can_be_cancelled(open_client):
    async def nap(context: StageContext) -> None:
        await context.sleep(59)

    def quick() -> str:
        return "Done."

    async with open_client(steps_at_once=2) as client:
        sleepers = [await client.start(nap) for _ in range(4)]
        assert (await finished(client, quick)).output == "Done."
        assert {(await each.inspect()).status for each in sleepers} == {"running"}
        for each in sleepers:
            await each.cancel()
        ended = await asyncio.wait_for(asyncio.gather(*(each.result() for each in sleepers)), 40)
    assert {each.status for each in ended} == {"cancelled"}


async def test_runs_that_wait_for_money_hold_no_slot_and_are_told_when_there_is_room(open_client, model):
    def script(asked):
        model.release.wait()
        return Say("Done.", output_tokens=1)

    def quick() -> str:
        return "Done."

    model.script = script
    frugal = persona("frugal", budget=Budget(usd_per_day=0.15))  # Room for one worst case at a time.
    async with open_client(steps_at_once=2) as client:
        waiting = [await client.start(frugal, f"Question {n}") for n in range(6)]
        assert (await finished(client, quick)).output == "Done."
        assert len(model.requests) <= 1
        model.release.set()
        # Untold, all but the first in line would wait a minute.
        ended = await asyncio.wait_for(asyncio.gather(*(each.result() for each in waiting)), 50)
    assert {each.status for each in ended} == {"completed"}


async def test_wait_for_takes_only_its_own_subjects_and_users_event(open_client):
    async def await_payment(context: StageContext) -> object:
        event = await context.wait_for("com.example.paid", timeout=3600)
        return event.data

    async with open_client() as client:
        handle = await client.start(await_payment, subject="order-1", user="ann")
        assert (await handle.result()).cause == "event"
        post(client, "com.example.paid", "order-2", 2)
        post(client, "com.example.paid", "order-1", 3, user="bob")
        assert (await handle.result()).status == "paused"
        assert post(client, "com.example.paid", "order-1", 1).runs == (handle.id,)
        assert (await handle.result()).output == 1


async def test_wait_for_gives_none_at_its_timeout(open_client):
    async def await_payment(context: StageContext) -> bool:
        return await context.wait_for("com.example.paid", timeout=0.2) is None

    async with open_client() as client:
        handle = await client.start(await_payment)
        while (result := await handle.result()).status == "paused":
            await asyncio.sleep(0.05)
    assert result.output is True


async def test_ask_user_pauses_until_it_is_answered(open_client):
    async def greet(context: StageContext) -> str:
        return f"Hello, {await context.ask_user('Your name?')} {await context.ask_user('And surname?')}."

    async with open_client() as client:
        handle = await client.start(greet)
        asked = await handle.result()
        await handle.answer("Ann")
        await handle.answer("Lee")
        assert (await handle.result()).output == "Hello, Ann Lee."
        with pytest.raises(InputError, match="no question"):
            await handle.answer("Again")
    assert (asked.status, asked.cause, "Your name?" in asked.reason) == ("paused", "question", True)


async def test_memory_stays_with_its_subject(open_client):
    async def note(context: StageContext) -> list[str]:
        found = await context.memory.search("door code")
        if context.input:
            await context.memory.write(context.input)
        return [each.text for each in found]

    async with open_client() as client:
        await finished(client, note, "The door code is 4417.", subject="north")
        assert (await finished(client, note, subject="north")).output == ["The door code is 4417."]
        assert (await finished(client, note, subject="south")).output == []


async def test_forgetting_a_user_takes_their_state_and_steps(open_client):
    def look_up(text: str) -> str:
        return text.upper()

    async def keep(context: StageContext) -> object:
        before = context.state.get("said")
        context.state["said"] = await context.step(look_up, context.input)
        return before

    async with open_client() as client:
        await finished(client, keep, "zanzibar", user="ann")
        await finished(client, keep, "quito", user="bob")
        await asyncio.to_thread(forget, client._backend.services, Target(team="default", user="ann"))
        assert "zanzibar" not in stored_text(client).lower()
        assert (await finished(client, keep, "x", user="ann")).output is None
        assert (await finished(client, keep, "x", user="bob")).output == "QUITO"


async def test_forgetting_a_memory_cuts_it_from_the_state_and_the_runs_that_carried_it_on(open_client):
    async def carry(context: StageContext) -> str:
        if context.input:
            return await context.memory.write("The vault password is zanzibar quokka marmalade.")
        if "known" not in context.state:
            context.state["known"] = (await context.memory.search("vault password"))[0].text
        return context.state["known"]

    async with open_client() as client:
        await finished(client, carry, "Learn.", subject="north")
        for _ in range(2):
            assert "zanzibar" in (await finished(client, carry, subject="north")).output
        services = client._backend.services
        with services.database.read() as connection:
            key, keeper = connection.exec_driver_sql("SELECT key, agent_id FROM memories").one()
        await asyncio.to_thread(forget, services, Target(team="default", agent=keeper, ids=(key,)))
        assert "zanzibar" not in stored_text(client)


async def test_each_stage_is_one_activity_that_bears_its_name(open_client, model):
    def gather_facts(context: StageContext) -> str:
        return "secret"

    async with open_client() as client:
        result = await finished(client, [gather_facts, persona("writer")])
        history = await client._backend.worker.client.get_workflow_handle(f"run/{result.run_id}/1").fetch_history()
    scheduled = [each.activity_task_scheduled_event_attributes.activity_type.name for each in history.events]
    assert list(filter(None, scheduled)) == ["gather_facts", "writer"]


def needs_two(first: str, second: str) -> str:
    return first


@pytest.mark.parametrize(
    ("pipeline", "said"),
    [
        ([needs_two], "cannot be a stage"),
        ([lambda context: 1], "has no name"),
        ([3], "cannot be a stage"),
        ([], "1 to 100"),
    ],
)
async def test_what_cannot_be_a_stage_is_refused_before_a_run_is_made(open_client, pipeline, said):
    async with open_client() as client:
        with pytest.raises(InputError, match=said):
            await client.start(pipeline, "go")
        assert stored_text(client).strip() == "[[], [], []]"


def forgets_to_await(context: StageContext) -> str:
    context.sleep(100)
    return "Done."


async def writes_an_unknown_kind(context: StageContext) -> None:
    await context.memory.write("x", kind="note")


def reads_a_missing_table(context: StageContext) -> None:
    with context.services.database.read() as connection:
        connection.exec_driver_sql("SELECT * FROM plants")


@pytest.mark.parametrize(
    ("stage", "said"),
    [
        (forgets_to_await, "`sleep` was called and not awaited"),
        (writes_an_unknown_kind, "`fact` or `event`"),
        (reads_a_missing_table, "list the table in its `tables`"),
    ],
)
async def test_a_slip_in_a_stage_fails_its_run_at_once(ask, stage, said):
    report = await ask(stage)
    assert (report.status, said in report.reason) == ("failed", True)
