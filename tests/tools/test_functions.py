"""Python tools as people write them. The model is scripted."""

import json
import os
import re
import signal
import subprocess
import sys

import httpx
import pandas
import pytest
import yaml
from pydantic import BaseModel

from perdure.api import run
from perdure.budget.loops import MOST_WRITING_POLLS
from tests.engine.test_loop import echo, persona
from tests.support.scripted_model import Say, ScriptedModel, call

FREE = {"prices": {"main": {"input_per_mtok": 0}}}


def results(report):
    return [step.reply["text"] for step in report.steps if step.kind == "tool"]


def once(model, said):
    model.script = lambda asked: said if asked.turn == 1 else "Done."


async def test_an_async_tool_keeps_its_client_from_call_to_call(ask, model):
    client = httpx.AsyncClient()

    async def fetch(number: int) -> int:
        return (await client.post(other.url, json={"messages": []})).status_code

    model.script = lambda asked: call("fetch", number=asked.turn) if asked.turn < 5 else "Done."
    with ScriptedModel() as other:
        assert results(await ask(persona(tools=[fetch]))) == ["200"] * 4


async def test_an_async_tool_that_exits_stops_no_other(ask, model):
    async def leave(code: int) -> str:
        return sys.exit(code) if code else "Still here."

    model.script = lambda asked: call("leave", code=2 - asked.turn) if asked.turn < 3 else "Done."
    assert results(await ask(persona(tools=[leave]))) == ["Error: SystemExit: 1", "Still here."]


async def test_run_works_where_an_event_loop_is_running(tmp_path, cluster, model):
    (tmp_path / "perdure.yaml").write_text(yaml.safe_dump({"temporal_address": cluster, **model.settings()}))
    assert [run(persona(), "Go.", home=tmp_path).output for _ in range(2)] == ["Done."] * 2


async def test_a_parameter_may_have_any_name(ask, model):
    def find(_id: str, model_config: int, json: bool = False) -> str:
        return f"{_id} {model_config} {json}"

    once(model, call("find", _id="a", model_config=2))
    assert results(await ask(persona(tools=[find]))) == ["a 2 False"]
    parameters = model.requests[0].body["tools"][0]["function"]["parameters"]
    assert list(parameters["properties"]) == ["_id", "model_config", "json"]


class Order(BaseModel):
    items: list[str]


@pytest.mark.parametrize(
    "arguments",
    [
        {"order": '{"items": ["tea"]}', "note": "[1]"},
        json.dumps(json.dumps({"order": {"items": ["tea"]}, "note": "[1]"})),
    ],
)
async def test_arguments_sent_as_a_string_of_json_are_read(ask, model, arguments):
    def place(order: Order, note: str) -> str:
        return order.items[0] + note

    once(model, Say(calls=[("place", arguments)]))
    assert results(await ask(persona(tools=[place]))) == ["tea[1]"]
    assert isinstance(json.loads(model.requests[1].messages[2]["tool_calls"][0]["function"]["arguments"]), dict)


async def test_calls_with_one_id_each_get_their_own_result(ask, model):
    answer = model.answer

    def with_one_id(asked):
        reply = answer(asked)
        for each in reply["choices"][0]["message"].get("tool_calls", ()):
            each["id"] = "same"
        return reply

    model.answer = with_one_id
    replies = [Say(calls=[("echo", {"text": turn + letter}) for letter in "ab"]) for turn in "12"]
    model.script = lambda asked: [*replies, "Done."][asked.turn - 1]
    await ask(persona(tools=[echo]))
    messages = model.requests[-1].messages
    asked = {
        each["id"]: json.loads(each["function"]["arguments"])["text"]
        for m in messages
        for each in m.get("tool_calls", ())
    }
    assert asked == {each["tool_call_id"]: each["content"] for each in messages if each["role"] == "tool"}
    assert sorted(asked.values()) == ["1a", "1b", "2a", "2b"]


@pytest.mark.parametrize(("rows", "is_whole"), [(500, True), (50_000, False)])
async def test_a_dataframe_is_shown_whole_or_says_what_is_missing(ask, model, rows, is_whole):
    def sales() -> object:
        return pandas.DataFrame({"units": range(1000, 1000 + rows)})

    once(model, call("sales"))
    await ask(persona(tools=[sales]), settings=FREE)
    shown = model.requests[1].messages[-1]["content"]
    assert shown.startswith(f"A table of {rows:,} rows") and "250,1250" in shown
    assert ("of which the first" not in shown and "[cut" not in shown) == is_whole


@pytest.mark.parametrize(
    ("status", "polls", "calls"),
    [
        ("{}0% done", 9, 10),
        ("Queued as of 12:00:0{}", 9, 4),
        ("Paid. Receipt #{}", 9, 4),
        ("{} rows done", 40, MOST_WRITING_POLLS + 1),
    ],
)
@pytest.mark.slow
async def test_polling_is_a_loop_only_if_nothing_moves(ask, model, status, polls, calls):
    def job() -> str:
        return status.format(len(model.requests))

    model.script = lambda asked: call("job") if asked.turn <= polls else "Done."
    report = await ask(persona(tools=[job]), settings=FREE)
    assert (len(model.requests), report.status) == (calls, "completed" if calls > polls else "failed")


@pytest.mark.parametrize("window", [None, 8000])
@pytest.mark.slow
async def test_a_sixty_turn_run_keeps_every_finding(ask, model, window):
    def read(page: int) -> str:
        return "Nothing much. " * 40 + f"Finding {page} is {page * 7}. " + "Nor here. " * 40

    def script(asked):
        found = " ".join(dict.fromkeys(re.findall(r"Finding \d+ is \d+\.", asked.text)))
        if "tools" not in asked.body:  # It is asked for notes.
            return found
        return call("read", page=page) if (page := next(pages, None)) else found

    pages, model.script = iter(range(1, 61)), script
    report = await ask(persona(tools=[read]), settings=model.settings(context_window=window) | FREE)
    assert report.output == " ".join(f"Finding {page} is {page * 7}." for page in range(1, 61))
    assert max(len(asked.text) for asked in model.requests) // 3 < (window or 80_000)
    assert (len(model.requests) > 61) == bool(window)


PROGRAM = """
import sys, threading
from perdure.api import MemoryPolicy, Persona, run

class Ledger:
    def __init__(self, region):
        self.region, self.lock = region, threading.Lock()  # So it cannot be pickled.

    def balance(self) -> str:
        return self.region

if __name__ == "__main__":
    clerk = Persona(name="clerk", instructions="Look.", tools=[Ledger(open("region").read()).balance],
                    memory=MemoryPolicy(recall=0, capture=False))
    result = run(clerk, "Balance?")
    print(result.run_id, result.output)
"""


def test_running_the_program_again_picks_up_its_own_run(perdure, model):
    model.script = lambda asked: call("balance") if asked.turn == 1 else asked.messages[-1]["content"]
    perdure.configure(**model.settings())
    (perdure.folder / "program.py").write_text(PROGRAM)

    def program(region, **variables):
        (perdure.folder / "region").write_text(region)
        variables = os.environ | perdure.environment | variables
        return subprocess.run(
            [sys.executable, "program.py"], cwd=perdure.folder, env=variables, capture_output=True, text=True
        )

    assert program("north", PERDURE_CRASH_AT="model:journaled").returncode == -signal.SIGKILL
    (stopped,) = perdure.json("resume", status=2)
    assert "Run that program again" in stopped["reason"]
    assert stopped["run_id"] not in program("south").stdout
    assert (program("north").stdout.split(), len(model.requests)) == ([stopped["run_id"], "north"], 4)


TYPED = """
from pydantic import BaseModel, field_validator
from perdure.api import Persona, run

class Rating(BaseModel):
    rating: str

    @field_validator("rating")
    @classmethod
    def known(cls, rating):
        assert rating == "sell", "say sell"
        return rating

if __name__ == "__main__":
    run(Persona(name="judge", instructions="Rate it.", output=Rating), "Go.")
"""


def test_validators_run_in_the_process_that_resumes(perdure, model):
    model.script = lambda asked: json.dumps({"rating": "hold" if asked.turn == 1 else "sell"})
    perdure.configure(**model.settings())
    (perdure.folder / "typed.py").write_text(TYPED)
    variables = os.environ | perdure.environment | {"PERDURE_CRASH_AT": "model:journaled"}
    subprocess.run([sys.executable, "typed.py"], cwd=perdure.folder, env=variables, check=False)
    assert [each["output"] for each in perdure.json("resume")] == [{"rating": "sell"}]


async def test_a_tool_may_take_more_keywords_and_return_a_missing_date(ask, model):
    def rows(count: int, **_options) -> object:
        return pandas.DataFrame({"day": [pandas.NaT] * count}).to_dict("records")

    once(model, call("rows", count=1))
    assert results(await ask(persona(tools=[rows]))) == ['[{"day":null}]']
