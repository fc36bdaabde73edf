"""Every route, asked by the wrong team, by a reader, and by another site."""

import asyncio
import re
from datetime import date

import httpx
import pytest

from perdure.budget.accounts import Payer
from perdure.control.applying import apply_path
from perdure.core.errors import PausedError
from perdure.engine.starting import start
from perdure.equity.pages import PAGES
from perdure.memory.record import Draft, Scope
from perdure.server import routes
from perdure.server.app import create_app
from perdure.server.console import forms, pages
from perdure.server.guards import CSRF_COOKIE, TOKEN_COOKIE
from perdure.store import approvals, notes, tokens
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
}
FORM = {"csrf": "c", "stage": "scout", "text": "Changed.", "decision": "approve"}
OPEN = {"/sign-in", "/sign-out", "/console.css"}


class Site:
    def __init__(self, services, folder):
        self.database = services.database
        (folder / "red.yaml").write_text(DEFINITIONS)
        apply_path(services, folder / "red.yaml", "red")
        (run,) = start(services, "queue", ["scout"], [SECRET], team="red")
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
            notes.save(connection, notes.Note(**note, **words, known_at=date(2025, 1, 1), data={"state": {}}))
            self.tokens = {
                (team, role): tokens.create(connection, team, role, role)
                for team in ("red", "blue")
                for role in ("read", "operate")
            }
            approval, _question = approvals.pending(connection)
        self.names = {
            "name": "scout",
            "ticker": "ACME",
            "note_id": "abcdef12",
            "run_id": run.id,
            "approval_id": approval.id,
            "key": key,
        }
        self.transport = httpx.ASGITransport(create_app(services, "127.0.0.1", asyncio.Event()))

    def requests(self, method):
        own = [("", router) for router in (routes.router, pages.router, forms.router)]
        for prefix, router in [*own, ("/v1", PAGES.api), ("", PAGES.console)]:
            for route in router.routes:
                if method in route.methods and route.path not in OPEN:
                    action = "pause" if "agents" in route.path else "cancel"
                    path = prefix + route.path.replace("/notes/{name}", "/notes/{note_id}")
                    yield path.format(**self.names, action=action)

    async def send(self, method, path, who=None, headers=None, form=FORM):
        token = self.tokens.get(who, "")
        is_api = path.startswith("/v1")
        body = next((body for word, body in BODIES.items() if word in path), None)
        credentials = (
            {"authorization": f"Bearer {token}"} if is_api else {"cookie": f"{TOKEN_COOKIE}={token}; {CSRF_COOKIE}=c"}
        )
        content = {} if method == "GET" else {"json": body} if is_api else {"data": form}
        async with httpx.AsyncClient(transport=self.transport, base_url="http://127.0.0.1") as client:
            return await client.request(
                method,
                path,
                params={"query": "red", "since": "abcdef12"},
                headers=credentials | (headers or {}),
                **content,
            )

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
        assert (other.status_code == 404) == any(name in path for name in site.names.values()), path
    for path in site.requests("POST"):
        assert (await site.send("POST", path, ("blue", "operate"))).status_code == 404, path
    assert site.contents() == before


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
    for path in site.requests("POST"):
        if path.startswith("/v1"):
            assert (await site.send("POST", path, operator)).is_success, path


async def test_no_page_is_shown_without_a_token_and_none_lets_text_become_markup(site):
    escaped = 0
    for path in site.requests("GET"):
        assert (await site.send("GET", path)).status_code in (401, 303), path
        if not path.startswith("/v1"):
            text = (await site.send("GET", path, ("red", "operate"))).text
            assert "<script" not in text, path
            assert not re.search(r'(src|href)="(https?:)?//', text), path
            escaped += "&lt;script&gt;red-only" in text
    assert escaped >= 8


async def test_the_openapi_document_lists_every_route(site):
    document = (await site.send("GET", "/v1/openapi.json")).json()
    assert {route.path for route in routes.router.routes} | {"/v1/events"} <= set(document["paths"])
