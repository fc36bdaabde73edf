from datetime import UTC, datetime, timedelta

import pytest

from perdure.api import Agent, Autonomy, Budget, InputError, Persona, StageContext, Unchanged, connect
from perdure.store.timers import MOST_IN_AN_HOUR
from perdure.testing import Outage, call

ADA = {"user": "ada", "thread": "t", "subject": "order-1"}
INBOX = [{"folder": "inbox"}]
aide = Persona(name="aide", instructions="Help.", tools=["ask_user", "wake_me", "list_timers", "cancel_timer"])


def changed(**keys):
    return Persona(**aide.model_dump(exclude_defaults=True) | keys)


def test_a_question_is_delivered_and_answered_after_days_and_a_crash(perdure_home, scripted_model, crash_at):
    scripted_model.say(call("ask_user", question="Which day?"), "Friday it is.")
    asking = perdure_home.run(changed(deliver=INBOX), "Book it.", **ADA)
    assert (asking.cause, asking.question) == ("question", "Which day?")
    assert perdure_home.clock.advance(timedelta(days=40)) == []
    assert ["Which day?" in each.body for each in perdure_home.deliveries()] == [True]

    crash_at("ask_user")
    assert perdure_home.answer(asking, "Friday.").interrupted
    assert perdure_home.resume(asking).output == "Friday it is."
    assert (scripted_model.requests[-1].last.text, len(scripted_model.requests)) == ("Friday.", 2)


def test_each_of_many_questions_is_delivered(perdure_home, scripted_model):
    scripted_model.script = lambda asked: call("ask_user", question="Well?")
    perdure_home.apply(Agent(name="desk", pipeline=[aide], deliver=INBOX))
    perdure_home.trigger("desk", [f"s{number}" for number in range(25)])
    assert sum("Well?" in each.body for each in perdure_home.deliveries()) == 25


def test_a_timer_fires_once_with_its_note_in_the_same_place(perdure_home, scripted_model, crash_at):
    scripted_model.say(call("wake_me", note="Chase the parcel.", in_seconds=3600), "Later.", "Chasing.")
    crash_at("wake_me", "during")
    perdure_home.resume(perdure_home.run(aide, "Chase it in an hour.", **ADA))
    assert len(perdure_home.timers()) == 1

    (woken,) = perdure_home.clock.advance(timedelta(days=9))

    assert (woken.output, woken.user, woken.thread, woken.subject) == ("Chasing.", *ADA.values())
    asked = scripted_model.requests[-1]
    assert "Chase the parcel." in asked.last.text
    assert asked.messages[1].text == "Chase it in an hour."
    assert [each.role for each in perdure_home.messages("t", "ada")][-2:] == ["timer", "assistant"]
    assert perdure_home.timers() == perdure_home.clock.advance(timedelta(days=9)) == []


async def test_a_timers_note_is_not_remembered_as_the_users_word(perdure_home, scripted_model):
    scripted_model.say(call("wake_me", note="Ada loves marzipan.", in_seconds=5), "Later.", "Hello.")
    async with connect() as client:
        await (await client.start(aide, "Hi.", user="ada")).result()
        assert perdure_home.clock.advance(10)
        assert not any("marzipan" in each.text for each in await client.memory.search("Ada loves marzipan", "ada"))


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"at": "2031-03-02T09:00:00"}, "2031-03-02T09:00:00-05:00"),
        ({"at": "2031-03-02T09:00:00Z"}, "2031-03-02T04:00:00-05:00"),
        ({"at": "2030-01-01T00:00:00Z"}, "It is now 2031-03-01"),
        ({"at": "tomorrow"}, "is not a time"),
        ({"at": "0001-01-01T00:00:00+09:00"}, "is not a time"),
        ({}, "either"),
        ({"at": "2031-03-02", "in_seconds": 5}, "either"),
        ({"in_seconds": -1}, "Error"),
        ({"in_seconds": 1e99}, "Error"),
    ],
)
def test_a_time_is_read_in_the_agents_zone_or_refused(perdure_home, scripted_model, given, said):
    perdure_home.clock.set(datetime(2031, 3, 1, 12, tzinfo=UTC))
    perdure_home.apply(
        Agent(name="a", pipeline=[aide], triggers=[{"cron": "0 0 1 1 *", "timezone": "America/New_York"}])
    )
    scripted_model.say(call("wake_me", note="Go.", **given), "Fine.")
    perdure_home.trigger("a")
    assert said in scripted_model.requests[-1].last.text
    assert len(perdure_home.timers()) == said.startswith("2031")


def test_an_agent_cannot_wake_itself_in_a_storm(perdure_home, scripted_model):
    twice = [call("wake_me", note=f"Again {number}.", in_seconds=1) for number in range(2)]
    scripted_model.script = lambda asked: "Done." if asked.last.role == "tool" else twice
    perdure_home.run(aide, "Go.", **ADA)
    assert len(perdure_home.clock.advance(timedelta(days=1))) == MOST_IN_AN_HOUR


def test_a_steady_chain_of_timers_goes_on(perdure_home, scripted_model):
    again = call("wake_me", note="Look again.", in_seconds=300)
    scripted_model.script = lambda asked: "Done." if asked.last.role == "tool" else again
    perdure_home.run(aide, "Go.", user="ada")
    assert len(perdure_home.clock.advance(timedelta(minutes=77))) == 15


async def test_timers_are_cancelled_by_their_own_persona_a_person_and_an_erasure(perdure_home, scripted_model):
    async with connect() as client:

        async def ask(user, *replies):
            scripted_model.say(*replies, "Fine.")
            await (await client.start(aide, "Go.", user=user)).result()
            return scripted_model.requests[-1].last.text

        for user in ("ada", "bob", "cy"):
            await ask(user, call("wake_me", note=f"For {user}.", in_seconds=60))
        adas, bobs, _ = await client.timers.list()
        assert "For bob" not in await ask("ada", call("list_timers"))
        assert await ask("ada", call("cancel_timer", timer=bobs.id)) == "No such timer is waiting."
        assert await ask("ada", call("cancel_timer", timer=adas.id)) == "Cancelled."
        await client.timers.cancel(bobs.id)
        assert (await client.memory.forget(user="cy")).timers == 1
    assert perdure_home.clock.advance(3600) == []


def check(context: StageContext) -> str | Unchanged:
    if context.state.get("seen"):
        return Unchanged()
    context.state["seen"] = True
    return "News."


async def test_an_agents_timer_skips_earlier_stages_waits_out_a_pause_and_is_delivered(perdure_home, scripted_model):
    scripted_model.say(call("wake_me", note="Look.", in_seconds=60), "Later.", Outage(), "Looked.")
    perdure_home.apply(Agent(name="desk", pipeline=[check, aide], deliver=INBOX))
    perdure_home.trigger("desk", ["s"])
    async with connect(worker=False) as client:
        await client.agents.pause("desk")
        assert perdure_home.clock.advance(3600) == []
        await client.agents.unpause("desk")
    assert [(each.agent, each.output) for each in perdure_home.clock.advance()] == [("desk", "Looked.")]
    assert perdure_home.deliveries()[-1].body == "Looked."


async def test_a_fork_sets_no_timer(perdure_home, scripted_model):
    scripted_model.say(*[call("wake_me", note="Go.", in_seconds=60), "Later."] * 2)
    async with connect() as client:
        handle = await client.start(aide, "Go.")
        await handle.result()
        await (await handle.fork("aide")).result()
    assert len(perdure_home.timers()) == 1


def boss(*tools, **keys):
    return Persona(name="boss", instructions="Delegate.", tools=tools, **keys)


def test_a_persona_named_in_yaml_is_a_delegate_that_sees_only_its_task(perdure_home, scripted_model, tmp_path):
    (tmp_path / "team.yaml").write_text(
        "{kind: persona, name: boss, instructions: Delegate., tools: [clerk.2]}\n---\n"
        "{kind: persona, name: clerk.2, role: Adds up., instructions: Add., tools: [ask_user]}"
    )
    perdure_home.apply(tmp_path / "team.yaml")
    scripted_model.say(
        "Hello.", call("clerk_2", task="Add two."), call("ask_user", question="To what?"), "4", "It is 4."
    )
    perdure_home.run("boss", "Private greeting.", user="ada", thread="t")

    result = perdure_home.answer(perdure_home.run("boss", "Sum.", user="ada", thread="t"), "Two.")

    assert (result.output, result.model_calls, result.personas) == ("It is 4.", 4, {"boss": 1, "clerk.2": 1})
    assert len(scripted_model.requests[2].messages) == 2
    assert scripted_model.requests[-1].last.text == "4"


@pytest.mark.parametrize("cap", ["usd_per_run", "usd_per_day"])
def test_a_delegate_spends_under_its_callers_caps_at_any_depth(perdure_home, scripted_model, cap):
    def count(number: int) -> int:
        """Count."""
        return number

    middle = Persona(
        name="middle", instructions="Pass.", tools=[Persona(name="last", instructions="Go.", tools=[count])]
    )
    scripted_model.say(call("middle", task="Go."), call("last", task="Go."))
    scripted_model.script = lambda asked: call("count", number=len(asked.messages))
    result = perdure_home.run(boss(middle, budget=Budget(**{cap: 0.05})), "Go.")
    assert (result.cause, len(scripted_model.requests)) == ("budget", 5)
    assert result.reason.startswith(cap)


def test_a_persona_that_calls_itself_is_stopped_at_a_depth(perdure_home, scripted_model):
    scripted_model.script = lambda asked: asked.last.text if asked.last.role == "tool" else call("boss", task="Go.")
    perdure_home.apply(boss("boss"))
    assert "nested 5 deep" in perdure_home.run("boss", "Go.").output


def test_a_delegate_can_need_approval_and_is_not_paid_twice(perdure_home, scripted_model, crash_at):
    careful = boss(Persona(name="clerk", instructions="Add."), autonomy=Autonomy(approve_tools=["clerk"]))
    scripted_model.say(call("clerk", task="Add."), "4", "It is 4.")
    waiting = perdure_home.run(careful, "Sum.")
    assert (waiting.cause, len(scripted_model.requests)) == ("approval", 1)
    crash_at("model")
    assert perdure_home.resume(perdure_home.approve(waiting)).model_calls == 3


def test_a_tool_that_is_no_persona_is_refused_with_the_nearest(perdure_home):
    perdure_home.apply(Persona(name="clerk", instructions="Add."))
    with pytest.raises(InputError, match=r"no tool `clark`\. Did you mean `clerk`"):
        perdure_home.apply(boss("clark"))
