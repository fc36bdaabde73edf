"""Talking to a persona through real processes: the HTTP API, the `openai` package, the client and `perdure chat`."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile

import httpx
import openai
import pytest

from perdure.api import Agent, Budget, InputError, Persona, connect
from tests.support.command import PROGRAM, Perdure, wait_for
from tests.support.events import read_events, text_of
from tests.support.pictures import png
from tests.support.scripted_model import Refuse, Say, call
from tests.support.stores import on_both

AIDE = {"kind": "persona", "name": "aide", "instructions": "Help.", "tools": ["ask_user", "wake_me", "pin_fact"]}
ADA = {"user": "ada", "thread": "t"}
TOOLS = '''
def greet() -> str:
    """Greet."""
    return "{}"
'''


class Site:
    def __init__(self, perdure, model, store_url):
        self.perdure, self._settings = perdure, model.settings() | ({"database_url": store_url} if store_url else {})
        self.configure()
        perdure.apply(AIDE)

    def configure(self, **settings):
        self.perdure.configure(**self._settings | settings)

    def start(self, *words):
        self.process, self.url = self.perdure.stand(*words or ["up"], "--port", "0")
        self.http = httpx.Client(base_url=self.url, timeout=60, verify=False)
        self.openai = openai.OpenAI(base_url=f"{self.url}/v1", api_key="none")

    def restart(self):
        self.process.kill()
        self.process.communicate()
        self.start()

    def post(self, text="Go.", headers=None, **body):
        response = self.http.post("/v1/runs", json={"pipeline": ["aide"], "text": text, **body}, headers=headers)
        assert response.status_code == 202, response.text
        return response.json()["run_id"]

    def result(self, run_id):
        return list(read_events(self.http, run_id))[-1].data

    def chat(self, *said, **options):
        roles = ["user", "assistant"] * len(said)
        messages = [{"role": role, "content": text} for role, text in zip(roles, said, strict=False)]
        return self.openai.chat.completions.create(**{"model": "aide", "messages": messages, **options})


@pytest.fixture
def site(perdure, model, store_url):
    return Site(perdure, model, store_url)


def held(model, *before, then=()):
    def pieces():
        yield from before
        model.release.wait()
        yield from then

    return Say(pieces=pieces())


def said_in(stream):
    return "".join(each.choices[0].delta.content or "" for each in stream if each.choices)


def test_the_openai_package_holds_a_streamed_conversation(site, model):
    site.start()
    assert [each.id for each in site.openai.models.list()] == ["aide"]
    replies = iter([Say("Noting.", [("pin_fact", {"fact": "x"})]), held(model, "Hello, ", then=["Ada."]), "Ada."])
    model.script = lambda asked: next(replies)

    stream, said = site.chat("I am Ada.", user="ada", stream=True, stream_options={"include_usage": True}), ""
    for chunk in stream:
        said += "".join(each.delta.content or "" for each in chunk.choices)
        if said.endswith("Hello,"):
            model.release.set()
    assert (said, chunk.usage.completion_tokens) == ("Noting.\n\nHello, Ada.", 2000)

    whole = site.chat("I am Ada.", said, "Who am I?", user="ada")
    assert (whole.choices[0].message.content, whole.usage.completion_tokens) == ("Ada.", 1000)
    assert [each["role"] for each in model.requests[-1].messages] == ["system", "user", "assistant", "user"]

    for options in ({}, {"extra_body": {"thread": "t"}}):
        model.script = lambda asked: (
            call("ask_user", question="Which?") if asked.turn == 1 else asked.messages[-1]["content"]
        )
        assert said_in(site.chat("Book it.", stream=True, **options)) == "Which?"
        answered = site.chat("Book it.", "Which?", "The red.", **options)
        assert (answered.choices[0].message.content, answered.usage.completion_tokens) == ("The red.", 1000)

    def broken():
        yield "The answer is 41"
        wait_for(lambda: site.perdure.sql("SELECT 1 FROM run_events WHERE text LIKE '%41'"))
        raise ConnectionError

    replies = iter([Say(pieces=broken()), "The answer is 42."])
    model.script = lambda asked: next(replies)
    assert said_in(site.chat("Sum?", stream=True)).endswith(
        "41\n\n[That reply was interrupted, and begins again.]\n\nThe answer is 42."
    )


def test_chat_errors_have_openais_shape_and_are_not_sent_again(site, model):
    site.start()
    with pytest.raises(openai.NotFoundError, match="Did you mean `aide`"):
        site.chat("Hi.", model="aid")
    with pytest.raises(openai.BadRequestError, match="its own tools"):
        site.chat("Hi.", tools=[{"type": "function", "function": {"name": "f"}}])
    with pytest.raises(openai.BadRequestError, match="last message"):
        site.chat("Hi.", "Hello.")
    model.script = lambda asked: Refuse(401)
    with pytest.raises(openai.InternalServerError, match="api_key"):
        site.chat("Hi.")
    assert len(model.requests) == 1

    site.perdure.run("budget", "set", "--persona", "aide", "--usd-per-day", "0.05")
    for stream in (False, True):
        with pytest.raises(openai.RateLimitError, match="usd_per_day of persona aide") as raised:
            site.chat("Hi.", stream=stream)
        assert raised.value.code == "insufficient_quota"
    assert [each["status"] for each in site.http.get("/v1/runs").json()] == ["cancelled", "cancelled", "failed"]


@on_both
def test_a_reader_reconnects_to_another_process_after_a_crash_and_misses_nothing(site, model):
    site.start()
    replies = iter(
        [call("pin_fact", fact="x"), held(model, "A draft"), call("ask_user", question="Which?"), "The end."]
    )
    model.script = lambda asked: next(replies)
    run_id, seen = site.post(headers={"Idempotency-Key": "k"}), []
    for event in read_events(site.http, run_id):
        seen.append(event)
        if event.type == "text":
            break

    site.process.kill()
    site.perdure.stand("worker")
    site.start("serve")
    assert site.post(headers={"Idempotency-Key": "k"}) == run_id
    seen += read_events(site.http, run_id, seen[-1].id)
    assert [each.type for each in seen[-2:]] == ["wait", "result"]
    assert seen[-2].data["text"] == seen[-1].data["question"] == "Which?"
    with ThreadPoolExecutor() as pool:
        rest = pool.submit(list, read_events(site.http, run_id, seen[-1].id))
        site.http.post(f"/v1/runs/{run_id}/answer", json={"text": "That."}).raise_for_status()
        seen += rest.result()

    assert [each.id for each in seen] == sorted({each.id for each in seen})
    steps = [each.data["step"] for each in seen if each.type == "step"]
    assert steps == ["aide/1/0", "aide/1/1", "aide/2/0", "aide/2/1", "aide/3/0"]
    assert text_of(seen) == seen[-1].data["output"] == "The end."
    assert list(read_events(site.http, run_id)) == [each for each in seen if each.data.get("status") != "paused"]
    assert site.http.get(f"/v1/runs/{run_id}/events", headers={"Last-Event-ID": str(seen[-1].id)}).status_code == 204


@on_both
def test_a_thread_of_forty_quotes_its_first_message_after_a_restart(site, model):
    site.start()
    model.script = lambda asked: f"You began: {asked.messages[1]['content'][:200]}"
    first = "The password of the day is " + "very " * 30 + "green."
    site.result(site.post(first, **ADA))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: site.result(site.post(f"Message {number}.", **ADA)), range(19)))
    site.restart()

    assert site.result(site.post("What did I say first?", **ADA))["output"] == f"You began: {first}"
    assert [len(each.messages) for each in model.requests] == list(range(2, 44, 2))
    assert [each["messages"] for each in site.perdure.json("threads", "list")] == [42]
    assert first in site.perdure.run("threads", "show", "t", "--user", "ada").stdout
    lines = site.perdure.run("threads", "export", "t", "--user", "ada").stdout.splitlines()
    assert (len(lines), json.loads(lines[0])["text"]) == (42, first)
    assert "42 messages of threads" in site.perdure.run("threads", "erase", "t", "--user", "ada", status=2).stderr
    assert site.http.post("/v1/threads/t/erase?user=ada").json()["runs"] == 21
    assert site.http.get("/v1/threads").json() == []


@on_both
def test_an_agent_asks_is_answered_after_sigkill_sets_a_timer_and_is_woken_once(site, model):
    def script(asked):
        last = asked.messages[-1]["content"]
        if "has fired" in last:
            return "Ring!"
        return {
            "Remind me.": call("ask_user", question="When?"),
            "Soon.": call("wake_me", note="Ring.", in_seconds=1),
        }.get(last, "Set.")

    model.script = script
    site.start()
    run_id = site.post("Remind me.", **ADA)
    assert site.result(run_id)["question"] == "When?"
    site.process.kill()
    site.process.communicate()

    assert [each["output"] for each in site.perdure.json("runs", "answer", run_id, "Soon.")] == ["Set."]
    assert [each["note"] for each in site.perdure.json("timers", "list")] == ["Ring."]
    site.perdure.finish(site.perdure.spawn("up", "--port", "0", PERDURE_CRASH_AT="timer:fired"), -9)
    site.perdure.stand("worker")
    site.start()

    wait_for(lambda: site.http.get("/v1/threads/t?user=ada").json()["messages"][-1]["text"] == "Ring!")
    assert (len(site.http.get("/v1/runs").json()), len(model.requests), site.http.get("/v1/timers").json()) == (
        2,
        4,
        [],
    )


def test_requests_are_refused_clearly_and_a_flood_is_told_when_to_come_back(site, model):
    site.configure(runs_per_minute=30, user_runs_per_minute=5, streams_at_once=1, api_token="root")
    token = site.perdure.json("tokens", "create", "ada", "--user", "ada", "--persona", "aide")["token"]
    site.start()
    team, ada = ({"Authorization": f"Bearer {each}"} for each in ("root", token))

    def status(headers, **body):
        return site.http.post(
            "/v1/runs", json={"pipeline": ["aide"], "text": "Go.", **body}, headers=headers
        ).status_code

    assert [status(team, **each) for each in ({"text": " "}, {"txt": "a"}, {"pipeline": []}, {"user": "a\nb"})] == [
        400
    ] * 4
    assert [status(team, pipeline=[name]) for name in ("nobody", "json:loads")] == [404, 403]
    assert (status({}), status({}, text="a" * 300_000), status(team, text="é" * 200_001)) == (401, 413, 400)
    assert [status(ada, **each) for each in ({"user": "bob"}, {"subject": "s"}, {"pipeline": ["other"]})] == [403] * 3
    assert [status(team | {"Idempotency-Key": "k"}, text=text) for text in "aab"] == [202, 202, 409]

    model.script = lambda asked: held(model, "Hi")
    site.http.headers.update(ada)
    run_id = site.post(headers={"Idempotency-Key": "k"})
    reader = read_events(site.http, run_id)
    assert next(reader).type == "text"
    assert site.http.get(f"/v1/runs/{run_id}/events").status_code == 429
    reader.close()
    model.release.set()
    wait_for(lambda: site.http.get(f"/v1/runs/{run_id}").json()["status"] == "completed")
    assert wait_for(lambda: site.http.get(f"/v1/runs/{run_id}/events").is_success)
    assert "Help." not in site.http.get(f"/v1/runs/{run_id}").text

    for headers, rule in ((ada, "A user may start 5"), (team, "A team may start 30")):
        flood = (site.http.post("/v1/runs", json={"pipeline": ["aide"]}, headers=headers) for _ in range(60))
        refused = next(each for each in flood if each.status_code == 429)
        assert rule in refused.json()["detail"]
        assert 1 <= int(refused.headers["Retry-After"]) <= 12


def test_an_answer_that_needs_approval_is_not_streamed_before_it(site, model):
    site.perdure.apply(AIDE | {"autonomy": {"approve_publishing": True}})
    token = site.perdure.json("tokens", "create", "ada", "--user", "ada")["token"]
    site.start()
    site.http.headers["Authorization"], site.openai.api_key = f"Bearer {token}", token
    model.script = lambda asked: "Unreviewed."

    assert "approval" in said_in(site.chat("Hi.", stream=True, extra_body={"thread": "t"}))
    ((run_id,),) = site.perdure.sql("SELECT id FROM runs")
    for path in (f"/v1/runs/{run_id}/events", f"/v1/runs/{run_id}", "/v1/threads/t"):
        assert "Unreviewed" not in site.http.get(path).raise_for_status().text


def test_a_reader_that_reads_nothing_holds_up_no_run_and_no_shutdown(site, model):
    site.start()
    model.script = lambda asked: Say(pieces=["word " * 20_000] * 40) if "long" in asked.text else "Short."
    site.perdure.apply(AIDE | {"memory": {"capture": False}})
    run_id = site.post("A long one.")
    with site.http.stream("GET", f"/v1/runs/{run_id}/events"):
        wait_for(lambda: site.perdure.sql("SELECT 1 FROM runs WHERE status = 'completed'"))
        assert site.result(site.post())["output"] == "Short."
        site.process.send_signal(signal.SIGTERM)
        site.perdure.finish(site.process)


@pytest.mark.parametrize("by", ["url", "store"])
async def test_a_client_with_no_worker_does_what_the_commands_do(site, model, by):
    (site.perdure.folder / "far_tools.py").write_text(TOOLS.format("Hello from afar."))
    admin, operator = (
        site.perdure.json("tokens", "create", role, "--role", role)["token"] for role in ("admin", "operate")
    )
    site.start()
    folders = [str(site.perdure.folder)]
    far = Persona(name="far", instructions="Greet.", tools=["far_tools:greet", "ask_user"], import_paths=folders)
    replies = iter([call("greet"), call("ask_user", question="More?"), held(model, "No ", then=["more."]), "Woken."])
    model.script = lambda asked: next(replies)
    async with connect(site.url, token=operator) as client:
        with pytest.raises(InputError, match=r"`import_paths` of far.*--role admin"):
            await client.apply(far)

    async with (
        connect(site.url, token=admin) if by == "url" else connect(home=site.perdure.home, worker=False) as client
    ):
        changes = await client.apply(Agent(name="bell", pipeline=[far], triggers=[{"event": "ring"}]))
        assert [each.action for each in changes] == ["created"] * 2
        handle = await client.start("far", "Go.", user="ada", thread="a/../b?", attachments=[png()])
        before = [each async for each in handle.events()]
        assert (before[1].text, before[-1].result.question) == ("Hello from afar.", "More?")
        await handle.answer("No.")
        async for event in handle.events(before[-1].id):
            if event.type == "text":
                model.release.set()
        assert event.result.output == (await handle.result()).output == "No more."
        assert len((await client.threads.show("a/../b?", "ada")).messages) == 6

        assert (await client.events.send("ring", subject="door", data={"a": None})).agents == ("bell",)
        while not (woken := await client.runs.list(agent="bell")):
            await asyncio.sleep(0.05)
        assert (await (await client.get(woken[0].run_id)).result()).output == "Woken."
        assert (await client.agents.show("bell")).subjects == 0
        assert (await client.budget.set(Budget(usd_per_day=3), agent="bell")).usd_per_day == 3
        assert (await client.budget.show()).spend["far"].model_calls == 4
        assert [each.persona.name for each in await client.personas.list()] == ["aide", "far"]

        written = await client.memory.write("Bob takes his tea black.", user="bob")
        assert [each.record.key for each in await client.memory.search("tea", "bob")] == [written.key]
        assert await client.memory.search("Bob's tea") == []
        assert (await client.memory.forget(user="bob")).memories == 1
        with pytest.raises(InputError, match="whose memory"):
            await client.memory.write("Unowned.")
        with pytest.raises(InputError, match="no run 'zz'"):
            await client.get("zz")
    async with connect(site.url, token=operator) as client:
        assert (await client.apply(far.model_copy(update={"instructions": "Wave."})))[0].action == "updated"
    assert "far_tools" not in " ".join(sys.modules)


async def test_the_client_reads_on_through_a_restart_of_its_server(site, model):
    site.start()
    replies = iter([held(model, "A draft"), "The end."])
    model.script = lambda asked: next(replies)
    async with connect(site.url) as client:
        kinds = []
        async for event in (await client.start("aide", "Go.")).events():
            kinds.append(event.type)
            if kinds == ["text"]:
                site.process.kill()
                site.process.wait()
                site.perdure.spawn("up", "--port", site.url.rpartition(":")[2])
    assert (list(takewhile("text".__eq__, kinds)), kinds[1], event.result.output) == (["text"], "abandoned", "The end.")


def test_chat_streams_replies_takes_answers_and_shows_a_timers(site, model):
    replies = [
        held(model, "Hel", then=["lo.\x1b[2J"]),
        call("ask_user", question="When?"),
        call("wake_me", note="n", in_seconds=0),
        "Set.",
        "Ring!",
    ]
    model.script = lambda asked: replies.pop(0)
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    words = [PROGRAM, "chat", "aide", "--user", "ada", "--thread", "t"]
    with subprocess.Popen(words, env=os.environ | site.perdure.environment, text=True, **streams) as chat:
        chat.stdin.write("\ufeffHi.\r\n\nRemind me.\nNow.\n")
        chat.stdin.flush()
        assert chat.stdout.read(3) == "Hel"
        model.release.set()
        assert [chat.stdout.readline() for _ in range(4)] == ["lo.[2J\n", "When?\n", "Set.\n", "Ring!\n"]
        out, err = chat.communicate()
    assert (chat.returncode, out, "[wake_me" in err) == (0, "", True), err
    assert site.perdure.json("threads", "show", "t", "--user", "ada")["messages"][0]["text"] == "Hi."


def test_reload_picks_up_edited_yaml_and_tools_and_survives_a_bad_edit(site, model):
    folder, written = (
        site.perdure.folder / "project",
        "{{kind: persona, name: aide, instructions: {}, tools: ['tools:greet']}}",
    )
    folder.mkdir()
    (folder / "tools.py").write_text(TOOLS.format("old"))
    (folder / "aide.yaml").write_text(written.format("First."))
    site.perdure.run("apply", folder / "aide.yaml")
    model.script = lambda asked: (
        call("greet") if asked.turn == 1 else asked.messages[0]["content"][:6] + asked.messages[-1]["content"]
    )
    site.perdure._launch = lambda *given: Perdure._launch(site.perdure, *given)  # It starts itself afresh.
    site.start("up", "--reload")

    def until(words):
        assert any(words in line for line in site.process.stderr)

    assert site.result(site.post())["output"] == "First.old"
    (folder / "aide.yaml").write_text("{kind: persona, name: aide}")
    until("instructions")
    (folder / "aide.yaml").write_text(written.format("Other."))
    until("version 3")
    (folder / "tools.py").write_text("retrn x")
    until("Not reloaded")
    assert site.result(site.post())["output"] == "Other.old"
    (folder / "tools.py").write_text(TOOLS.format("new"))
    until("is up")
    assert site.result(site.post())["output"] == "Other.new"
    site.process.send_signal(signal.SIGTERM)
    (folder / "tools.py").write_text(TOOLS.format("too late"))
    site.perdure.finish(site.process)


def test_a_chat_that_names_no_user_is_recalled_by_nobody(site, model):
    model.script = lambda asked: "Your PIN is 4321."
    site.start()
    site.chat("My card PIN is 4321.")
    site.chat("What is the card PIN?", user="bob")
    assert "4321" not in str(model.requests[-1].messages)
    refused = site.http.post("/v1/runs", content='{"pipeline": ["aide"]}')
    assert "Content-Type" in refused.json()["detail"]
