"""What `perdure.testing` promises beyond what the other tests here rely on."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from perdure.api import Agent, Persona, StageContext
from perdure.core import clock
from perdure.testing import call, temporary_home

plain = Persona(name="plain", instructions="Say.")


async def nap(context: StageContext) -> str:
    await context.sleep(30)
    await context.sleep(timedelta(days=7))
    return "Up."


def test_sleeps_are_skipped_and_the_clock_is_put_back(tmp_path):
    with temporary_home(tmp_path) as home:
        assert home.run(nap).output == "Up."
        assert home.clock.now() - datetime.now(UTC) > timedelta(days=7)
    assert not clock.skipped


def test_a_schedule_ticks_at_each_of_its_times(perdure_home, scripted_model):
    perdure_home.clock.set(datetime(2031, 1, 1, tzinfo=UTC))
    perdure_home.apply(Agent(name="daily", pipeline=[plain], triggers=[{"cron": "0 7 * * *"}, {"event": "ping"}]))
    scripted_model.script = lambda asked: "Morning."
    ticks = perdure_home.clock.advance(timedelta(days=3))
    assert [f"{each.created_at:%d %H:%M}" for each in ticks] == ["01 07:00", "02 07:00", "03 07:00"]
    assert [each.user for each in perdure_home.send_event("ping", user="ada")] == ["ada"]


@pytest.mark.parametrize(
    ("when", "paid", "cause"), [("before", 0, "approval"), ("during", 1, "approval"), ("after", 1, None)]
)
def test_a_crash_leaves_what_a_killed_process_would(perdure_home, scripted_model, crash_at, when, paid, cause):
    payments = []

    def pay() -> None:
        """Pay."""
        payments.append(1)

    scripted_model.say(call("pay"), "Paid.")
    crash_at("pay", when)
    result = perdure_home.resume(perdure_home.run(Persona(name="p", instructions="Pay.", tools=[pay]), "Go."))
    assert (len(payments), result.cause) == (paid, cause)


def test_a_script_that_runs_out_and_a_crash_that_never_comes_fail_the_test(tmp_path):
    with pytest.raises(AssertionError, match="no reply for request 1"), temporary_home(tmp_path / "a") as home:
        home.run(plain, "Go.")
    with pytest.raises(AssertionError, match="planned at `pya`"), temporary_home(tmp_path / "b") as home:
        home.crash_at("pya")


def test_a_variable_cannot_lead_a_test_to_a_real_store(tmp_path, monkeypatch):
    monkeypatch.setenv("PERDURE_DATABASE_URL", f"sqlite:///{tmp_path}/real.db")
    with temporary_home(tmp_path / "home") as home:
        home.run(nap)
    assert not (tmp_path / "real.db").exists()


def test_the_plug_in_loads_none_of_the_runtime_and_a_client_no_worker():
    code = """
import sys, perdure.testing.fixtures
assert "sqlalchemy" not in sys.modules
import perdure.api, perdure.testing.home
assert not {"temporalio", "pydantic_ai", "openai", "onnxruntime", "fastapi"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code], check=True)
