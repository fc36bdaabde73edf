"""Every route, asked by the wrong team, by a reader, and by another site."""

import asyncio
import re
from collections import Counter
from datetime import date
from typing import get_args
from urllib.parse import quote

import httpx
import pytest

from perdure.budget.accounts import Payer
from perdure.control.applying import apply_paths
from perdure.core.clock import now
from perdure.core.errors import PausedError
from perdure.engine.starting import start
from perdure.equity.pages import PAGES
from perdure.erasure.forgetting import forget
from perdure.erasure.target import Target
from perdure.memory.record import Draft, Scope
from perdure.server import chat, streams
from perdure.server.app import CONSOLE, create_app
from perdure.server.guards import CSRF_COOKIE, TOKEN_COOKIE
from perdure.server.routes import operation_routes
from perdure.store import approvals, failed_prompts, notes, threads, timers, tokens
from perdure.store.journal import StepKey
from perdure.store.schema import metadata
from tests.support.stores import on_both

SECRET = "<script>red-only</script>"
DEFINITIONS = f"""
{{kind: persona, name: scout, instructions: {SECRET}}}
---
{{kind: agent, name: scout, pipeline: scout, input: {SECRET}}}
"""
BODIES = {
    "answer": {"text": "Yes."},
    "fork": {"stage": "scout"},
    "correct": {"text": "Changed."},
    "approvals": {"approve": True},
    "signal": {"text": "Hurry."},
    "runs": {"pipeline": ["scout"], "text": "Go."},
    "apply": {"definitions": [{"kind": "persona", "name": "new", "instructions": "Be."}]},
    "backfill": {"first": "2025-01-01", "last": "2025-01-01"},
    "set": {"caps": {"usd_per_day": 5}},
    "unset": {"persona": "scout"},
    "memory": {"text": "A fact.", "shared": True},
    "import": {"lines": [{"text": "Another."}]},
    "tokens": {"name": "new", "user": "una"},
    "preview": {"user": "rita"},
    "rollback": {"version": 1},
}
FORM = {"csrf": "c", "idempotency_key": "k", "stage": "scout", "text": "Changed.", "decision": "approve"}
FORM |= {"persona": "scout", "thread": "t", "kind": "user", "name": "scout"}
FORM |= {"holder": "persona", "cap": "usd_per_day", "limit": "5"}
OPEN = {"/sign-in", "/sign-out"}
ENDLESS = "/runs/{run_id}/events"
ACTIONS = {"agents": "pause", "runs": "cancel", "spend": "halt"}
LAST = ("cancel", "delete", "erase", "forget", "revoke")
ODD = ["9" * 25, "-1", "1e999", "scout@" + "9" * 5000, "0001-01-01T00:00:00+23:00", "%_\\'\u0663", "a\0"]


class Site:
    def __init__(self, services, folder):
        self.database = services.database
        (folder / "red.yaml").write_text(DEFINITIONS)
        apply_paths(services, [folder / "red.yaml"], "red")
        (run,) = start(services, "queue", ["scout"], [SECRET], team="red", user="rita", thread="scout")
        with self.database.write() as connection:
            threads.hold(connection, run)
            threads.append(connection, run, [threads.Entry(threads.INPUT, "user", SECRET)])
            prompt = {"messages": [{"role": "user", "text": SECRET}]}
            failed_prompts.keep(connection, StepKey.of(run.id, "scout/1/0"), "main", prompt)
            timer = timers.add(connection, run, "scout", "key", SECRET, now())
        with pytest.raises(PausedError):
            approvals.ask(self.database, run, "key", action="send", detail=SECRET, timeout=600)
        with pytest.raises(PausedError):
            approvals.ask(
                self.database, run, "question", action="ask_user", detail=SECRET, timeout=600, kind="question"
            )
        (key,) = services.memory(Payer(team="red")).add(Scope(team_id="red"), [Draft(text=SECRET)]).keys
        words = dict.fromkeys(("title", "headline", "markdown"), SECRET)
        note = {
            "id": "abcdef12",
            "team": "red",
            "run_id": run.id,
            "subject": "1",
            "label": "ACME",
            "fingerprint": "f",
            "weight": 1,
        }
        with self.database.write() as connection:
            notes.save(
                connection, notes.Note(**note, **words, known_at=date(2025, 1, 1), data={"summary": {"name": "A"}})
            )
            self.tokens = {
                (team, role): tokens.create(connection, tokens.Grant(team=team, name=role, role=role))
                for team in ("red", "blue")
                for role in ("read", "operate", "admin")
            }
            for user in ("rita", "scout"):
                grant = tokens.Grant(team="red", name=user, role="operate", user=user)
                self.tokens["red", user] = tokens.create(connection, grant)
            approval, _question = approvals.pending(connection)
        self.names = {
            "name": "scout",
            "ticker": "ACME",
            "note_id": "abcdef12",
            "run_id": run.id,
            "approval_id": approval.id,
            "key": key,
            "timer_id": timer.id,
            "store": "shelf",
            "receipt_id": forget(services, Target(team="red", user="gone")).id,
        }
        self.transport = httpx.ASGITransport(create_app(services, "127.0.0.1", asyncio.Event()))

    def routes(self, method):
        own = [("", router) for router in (operation_routes(), *CONSOLE)]
        for prefix, router in [*own, ("/v1", PAGES.api), ("", PAGES.console)]:
            for route in router.routes:
                if method in route.methods and route.path not in {*OPEN, ENDLESS}:
                    path = prefix + route.path.replace("/notes/{name}", "/notes/{note_id}").replace(":path", "")
                    yield path.replace("{action}", ACTIONS.get(path.split("/")[1], "")), route

    def requests(self, method):
        return [path.format(**self.names) for path, _ in self.routes(method)]

    async def send(self, method, path, who=None, headers=None, form=FORM, query=None, changes=None):
        token = self.tokens.get(who, "")
        is_api = path.startswith("/v1")
        body = BODIES["approvals"] if "approvals" in path else BODIES.get(path.rpartition("/")[2])
        credentials = (
            {"authorization": f"Bearer {token}"} if is_api else {"cookie": f"{TOKEN_COOKIE}={token}; {CSRF_COOKIE}=c"}
        )
        if changes:
            body, form = (body or {}) | changes, form | changes
        usual = {"query": "red", "q": "red", "label": "scout/1/0", "name": "scout"}
        usual |= {} if "spend" in path else {"since": "abcdef12"}
        usual |= {"user": "rita"} if re.search("threads/|chat/thread", path) else {}
        content = {} if method == "GET" else {"json": body} if is_api else {"data": form}
        async with httpx.AsyncClient(transport=self.transport, base_url="http://127.0.0.1") as client:
            return await client.request(
                method,
                path,
                params=usual | (query or {}),
                headers=credentials | (headers or {}),
                **content,
            )

    def names_reds(self, path):
        return path == "/chat/thread" or any(name in path for key, name in self.names.items() if key != "store")

    def contents(self):
        with self.database.read() as connection:
            return {name: connection.execute(table.select()).all() for name, table in metadata.tables.items()}


@pytest.fixture
def site(services, tmp_path):
    return Site(services, tmp_path)


@on_both
async def test_one_teams_token_reaches_nothing_of_anothers_on_any_route(site):
    before = site.contents()
    for path in site.requests("GET"):
        own, other = await site.send("GET", path, ("red", "read")), await site.send("GET", path, ("blue", "operate"))
        assert own.status_code == 200, path
        assert "red-only" not in other.text, path
        assert (other.status_code == 404) == site.names_reds(path), path
    for path in filter(site.names_reds, site.requests("POST")):
        assert (await site.send("POST", path, ("blue", "admin"))).status_code == 404, path
    for prefix in ("", "/v1"):
        assert (await site.send("GET", prefix + ENDLESS.format(**site.names), ("blue", "admin"))).status_code == 404
    assert site.contents() == before


async def test_a_users_token_reaches_that_users_runs_threads_and_timers_and_nothing_else(site):
    before, theirs = site.contents(), re.compile("/v1/(runs|threads|timers)")
    for method in ("GET", "POST"):
        for path in (each for each in site.requests(method) if (method, each) != ("POST", "/v1/runs")):
            other = await site.send(method, path, ("red", "scout"))
            is_list = method == "GET" and theirs.fullmatch(path)
            assert other.json() == [] if is_list else other.status_code in (303, 403, 404), path
    for method, path in (("GET", f"/v1/runs/{site.names['run_id']}/events"), ("POST", "/v1/events")):
        assert (await site.send(method, path, ("red", "scout"))).status_code in (403, 404), path
    assert site.contents() == before
    for_the_team = ("/timeline", "/step", "/recalled")
    for path in site.requests("GET"):
        own = await site.send("GET", path, ("red", "rita"))
        assert (own.status_code == 200) == bool(theirs.match(path) and not path.endswith(for_the_team)), path
    approving = await site.send("POST", f"/v1/approvals/{site.names['approval_id']}", ("red", "rita"))
    assert approving.status_code == 403


async def test_changing_anything_takes_an_operator_on_this_site(site):
    before, operator = site.contents(), ("red", "operate")
    for path in site.requests("POST"):
        assert (await site.send("POST", path)).status_code in (401, 303), path
        assert (await site.send("POST", path, ("red", "read"))).status_code == 403, path
        assert (await site.send("POST", path, operator, {"origin": "https://other.example"})).status_code == 403, path
        assert (await site.send("POST", path, operator, {"host": "rebound.example"})).status_code == 400, path
        if not path.startswith("/v1"):
            assert (await site.send("POST", path, operator, form=FORM | {"csrf": "guess"})).status_code == 403, path
    assert site.contents() == before
    for path in sorted(site.requests("POST"), key=lambda path: path.endswith(LAST)):
        # These two need a memory in quarantine, and something to forget.
        if path.startswith("/v1") and path not in (f"/v1/memory/{site.names['key']}/release", "/v1/memory/forget"):
            answered = await site.send("POST", path, ("red", "admin"))
            assert answered.is_success, (path, answered.text)


async def test_no_page_is_shown_without_a_token_and_none_lets_text_become_markup(site):
    escaped = 0
    for path in site.requests("GET"):
        assert (await site.send("GET", path)).status_code in (401, 303), path
        if "attachment" in (await site.send("GET", path, ("red", "read"))).headers.get("content-disposition", ""):
            continue  # A file is saved, and never shown.
        if not path.startswith("/v1"):
            text = (await site.send("GET", path, ("red", "operate"), query={"q": "red" * (path == "/memory")})).text
            assert "<script>" not in text, path
            assert not re.search(r'(src|href)="(https?:)?//', text), path
            escaped += "&lt;script&gt;red-only" in text
    assert escaped >= 10


@on_both
@pytest.mark.slow
async def test_no_odd_number_or_name_in_an_address_a_form_or_a_body_is_the_servers_fault(site):
    admin, statuses = ("red", "admin"), Counter()
    for method in ("GET", "POST"):
        # What erases or deletes goes last, so that the other routes still have something to work on.
        for template, route in sorted(site.routes(method), key=lambda each: each[0].endswith(LAST)):
            path, taken = template.format(**site.names), route.dependant
            fields = [field.alias for each in (taken, *taken.dependencies) for field in each.body_params]
            if fields == ["body"]:
                model = taken.body_params[0].field_info.annotation
                fields = list((get_args(model) or [model])[0].model_fields)
            queries = [field.alias for each in (taken, *taken.dependencies) for field in each.query_params]
            for odd in ODD:
                number = int(odd) if odd.lstrip("-").isdecimal() else odd
                asked = [(path, {"query": {name: odd}}) for name in queries]
                asked += [(path, {"changes": {name: number}}) for name in fields]
                if path != template:
                    asked.append((re.sub("{.*?}", quote(odd, safe=""), template), {}))
                for address, more in asked:
                    status = (await site.send(method, address, admin, **more)).status_code
                    assert status < 500, (method, address[:100], str(more)[:100])
                    statuses[status] += 1
    assert min(statuses[200], statuses[400], statuses[404]) > 100


@pytest.mark.parametrize("back", ["//other.example", "/\\other.example", "/\t/other.example", "https://other.example"])
async def test_signing_in_leads_to_no_other_site(site, back):
    form = {"csrf": "c", "token": site.tokens["red", "read"], "back": back}
    assert (await site.send("POST", "/sign-in", form=form)).headers["location"] == "/"


async def test_a_link_from_another_site_does_not_pay_for_a_search(site):
    own, foreign = [
        await site.send("GET", "/memory", ("red", "read"), {"sec-fetch-site": origin})
        for origin in ("same-origin", "cross-site")
    ]
    assert ("red-only" in own.text, "red-only" in foreign.text) == (True, False)


async def test_the_openapi_document_lists_every_route(site):
    document = (await site.send("GET", "/v1/openapi.json")).json()
    served = [route.path for router in (operation_routes(), streams.router, chat.router) for route in router.routes]
    assert {path.replace(":path", "") for path in served} | {"/v1/events"} <= set(document["paths"])
