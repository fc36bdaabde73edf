from perdure.api import Persona
from perdure.engine import following
from perdure.store import runs
from perdure.testing import call


def test_a_run_that_pauses_in_the_middle_of_a_read_still_gives_its_result(perdure_home, scripted_model, monkeypatch):
    scripted_model.say(call("ask_user", question="Which?"))
    paused = perdure_home.run(Persona(name="aide", instructions="Ask.", tools=["ask_user"]), "Book it.")
    services, get = perdure_home._services, runs.get

    with monkeypatch.context() as patched:
        patched.setattr(runs, "get", lambda *args: get(*args).model_copy(update={"status": "running"}))
        first = following.read(services, paused.run_id, 0)
    second = following.read(services, paused.run_id, first.after)

    assert [each.type for each in (*first.events, *second.events)] == ["step", "wait", "result"]
    assert second.is_last
