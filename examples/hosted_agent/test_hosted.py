"""Run `pytest` in this folder. LangGraph and its client are real, and the model behind the gateway is scripted."""

from hosted import refunded, support

from perdure.api import Budget
from perdure.testing import call


def test_a_crash_repeats_no_call_and_no_refund(perdure_home, scripted_model, crash_at):
    refunded.clear()
    scripted_model.say(call("days_late", order=17), call("refund", order=17), "Refunded.")
    crash_at("model", nth=3)
    crashed = perdure_home.run(support, "Refund order 17 if it is late.")
    assert crashed.interrupted

    assert perdure_home.resume(crashed).output == "Refunded."
    assert (len(scripted_model.requests), refunded) == (3, [17])


def test_an_agent_that_never_stops_is_stopped_at_its_cap(perdure_home, scripted_model):
    scripted_model.script = lambda asked: call("days_late", order=len(asked.messages))
    result = perdure_home.run(support, "Check every order.", budget=Budget(usd_per_run=0.05))
    assert (result.status, result.cause, result.model_calls) == ("paused", "budget", 5)
