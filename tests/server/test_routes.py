"""Every route, asked by the wrong team, by a reader, and by another site."""

import asyncio
import re
from datetime import date

import httpx
import pytest

from perdure.budget.accounts import Payer
from perdure.control.applying import apply_path
from perdure.core.clock import now
from perdure.core.errors import PausedError
from perdure.engine.starting import start
from perdure.equity.pages import PAGES
from perdure.memory.record import Draft, Scope
from perdure.server import chat, streams
from perdure.server.app import create_app
from perdure.server.console import forms, pages
from perdure.server.guards import CSRF_COOKIE, TOKEN_COOKIE
from perdure.server.routes import operation_routes
from perdure.store import approvals, notes, threads, timers, tokens
from perdure.store.schema import metadata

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
    "rollback": {"version": 1},
}
FORM = {"csrf": "c", "stage": "scout", "text": "Changed.", "decision": "approve"}
OPEN = {"/sign-in", "/sign-out"}


class Site:
    def __init__(self, services, folder):
        self.database = services.database
        (folder / "red.yaml").write_text(DEFINITIONS)
        apply_path(services, folder / "red.yaml", "red")
        (run,) = start(services, "queue", ["scout"], [SECRET], team="red", user="rita", thread="scout")
        with self.database.write() as connection:
            threads.hold(connection, run)
            threads.append(connection, run, [threads.Entry(threads.INPUT, "user", SECRET)])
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
        }
        self.transport = httpx.ASGITransport(create_app(services, "127.0.0.1", asyncio.Event()))

    def requests(self, method):
        own = [("", router) for router in (operation_routes(), pages.router, forms.router)]
        for prefix, router in [*own, ("/v1", PAGES.api), ("", PAGES.console)]:
            for route in router.routes:
                if method in route.methods and route.path not in OPEN:
                    action = "pause" if "agents" in route.path else "cancel"
                    path = prefix + route.path.replace("/notes/{name}", "/notes/{note_id}").replace(":path", "")
                    yield path.format(**self.names, action=action)

    async def send(self, method, path, who=None, headers=None, form=FORM):
        token = self.tokens.get(who, "")
        is_api = path.startswith("/v1")
        body = BODIES["approvals"] if "approvals" in path else BODIES.get(path.rpartition("/")[2])
        credentials = (
            {"authorization": f"Bearer {token}"} if is_api else {"cookie": f"{TOKEN_COOKIE}={token}; {CSRF_COOKIE}=c"}
        )
        content = {} if method == "GET" else {"json": body} if is_api else {"data": form}
        async with httpx.AsyncClient(transport=self.transport, base_url="http://127.0.0.1") as client:
            return await client.request(
                method,
                path,
                params={"query": "red", "since": "abcdef12"} | ({"user": "rita"} if "threads/" in path else {}),
                headers=credentials | (headers or {}),
                **content,
            )

    def names_reds(self, path):
        return any(name in path for key, name in self.names.items() if key != "store")

    def contents(self):
        with self.database.read() as connection:
            return {name: connection.execute(table.select()).all() for name, table in metadata.tables.items()}


@pytest.fixture
def site(services, tmp_path):
    return Site(services, tmp_path)


async def test_one_teams_token_reaches_nothing_of_anothers_on_any_route(site):
    before = site.contents()
    for path in site.requests("GET"):
        own, other = await site.send("GET", path, ("red", "read")), await site.send("GET", path, ("blue", "operate"))
        assert own.status_code == 200, path
        assert "red-only" not in other.text, path
        assert (other.status_code == 404) == site.names_reds(path), path
    for path in filter(site.names_reds, site.requests("POST")):
        assert (await site.send("POST", path, ("blue", "admin"))).status_code == 404, path
    assert (await site.send("GET", f"/v1/runs/{site.names['run_id']}/events", ("blue", "admin"))).status_code == 404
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
    for path in site.requests("GET"):
        own = await site.send("GET", path, ("red", "rita"))
        assert (own.status_code == 200) == bool(theirs.match(path)), path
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
    last = ("cancel", "delete", "erase", "forget", "revoke")
    for path in sorted(site.requests("POST"), key=lambda path: path.endswith(last)):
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
            text = (await site.send("GET", path, ("red", "operate"))).text
            assert "<script>" not in text, path
            assert not re.search(r'(src|href)="(https?:)?//', text), path
            escaped += "&lt;script&gt;red-only" in text
    assert escaped >= 8


async def test_the_openapi_document_lists_every_route(site):
    document = (await site.send("GET", "/v1/openapi.json")).json()
    served = [route.path for router in (operation_routes(), streams.router, chat.router) for route in router.routes]
    assert {path.replace(":path", "") for path in served} | {"/v1/events"} <= set(document["paths"])
