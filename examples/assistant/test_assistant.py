"""Run `pytest` in this folder. The model is scripted, so these test the agent's wiring and not its judgement."""

from datetime import timedelta

import pytest
from assistant import assistant

from perdure.testing import call

ADA = {"user": "ada", "thread": "home"}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_it_asks_then_reminds_once(perdure_home, scripted_model, perdure_clock):
    scripted_model.say(call("ask_user", question="When?"))
    asking = perdure_home.run(assistant, "Remind me to call Sam.", **ADA)
    assert (asking.status, asking.question) == ("paused", "When?")

    scripted_model.say(call("wake_me", note="Tell Ada to call Sam.", in_seconds=7200), "I will.")
    assert perdure_home.answer(asking, "In two hours.").output == "I will."
    assert perdure_clock.advance(timedelta(hours=1)) == []

    scripted_model.say("Time to call Sam.")
    (woken,) = perdure_clock.advance(timedelta(days=30))
    assert (woken.output, woken.user, woken.thread) == ("Time to call Sam.", "ada", "home")
    assert perdure_home.deliveries()[-1].body == "Time to call Sam."


def test_a_crash_adds_an_item_once(perdure_home, scripted_model, crash_at):
    scripted_model.say(call("add_to_list", item="milk"), call("read_list"), "Done.")
    crash_at("add_to_list", "during")
    crashed = perdure_home.run(assistant, "Add milk.", **ADA)
    assert crashed.interrupted

    assert perdure_home.resume(crashed).model_calls == 3
    assert scripted_model.requests[-1].last.text == '["milk"]'


def test_the_writer_spends_under_the_assistants_cap(perdure_home, scripted_model):
    scripted_model.usd_per_call = 0.30
    scripted_model.say(call("writer", task="Thank Sam for lunch."))
    result = perdure_home.run(assistant, "Write to Sam.", **ADA)
    assert (result.status, result.cause, result.model_calls) == ("paused", "budget", 1)
