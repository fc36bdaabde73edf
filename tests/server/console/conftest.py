"""One `perdure up` for each module. Each test has a team of its own in it, and so begins with nothing."""

import secrets
import threading
from contextlib import closing

import httpx
import pytest

from perdure.server.guards import TOKEN_COOKIE
from perdure.store import tokens
from perdure.store.database import Database
from tests.support.browser import SIZES
from tests.support.command import QuickPerdure, wait_for
from tests.support.scripted_model import TEN_CENTS, ScriptedModel

CODE = '''
import threading

from perdure.api import tool


@tool
def refund(order: int) -> str:
    """Pay an order back."""
    return "Refunded."


@tool(timeout=0.05)
def wire(dollars: int) -> str:
    """Send money through a bank that never answers."""
    threading.Event().wait()


async def gather(context):
    view = await context.delegate("scout", context.input)
    await context.sleep(0.1)
    return f"{view} {await context.ask_user('Which region?')}"
'''


class Site:
    def __init__(self, perdure, model):
        self.model, self.folder = model, perdure.folder
        # A worker rests a model that keeps failing, so the test that makes one fail has one for each width.
        models = ["main", *SIZES]
        perdure.configure(llms=dict.fromkeys(models, model.llm()), prices=dict.fromkeys(models, TEN_CENTS), attempts=6)
        (self.folder / "shop.py").write_text(CODE)
        _, self.address = perdure.up(PERDURE_API_TOKEN=secrets.token_hex())
        self.database = Database(perdure.home / "perdure.db")


class Team:
    """It prepares what a test needs through the HTTP API, and signs the tab in."""

    def __init__(self, site, tab):
        self.name, self.site, self.address, self._tab = f"t{secrets.token_hex(4)}", site, site.address, tab
        headers = {"Authorization": f"Bearer {self.token('setup', 'admin')}"}
        self.http = httpx.Client(base_url=f"{site.address}/v1", headers=headers, timeout=60, verify=False)
        self.sign_in("olga", "operate")

    def token(self, name, role):
        with self.site.database.write() as connection:
            return tokens.create(connection, tokens.Grant(team=self.name, name=name, role=role))

    def sign_in(self, name, role):
        self._tab.context.add_cookies([{"name": TOKEN_COOKIE, "value": self.token(name, role), "url": self.address}])

    def open(self, path):
        return self._tab.goto(self.address + path)

    def get(self, path, **query):
        return self.http.get(path, params=query).raise_for_status().json()

    def post(self, path, **body):
        response = self.http.post(path, json=body)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def persona(self, name="scout", **keys):
        usual = {"instructions": "Look closely.", "memory": {"recall": 0, "capture": False}}
        usual["import_paths"] = [str(self.site.folder)]
        self.post("/apply", definitions=[{"kind": "persona", "name": name, **usual, **keys}])

    def agent(self, name, **keys):
        self.post("/apply", definitions=[{"kind": "agent", "name": name, "pipeline": "scout", "input": "Go.", **keys}])

    def start(self, text="Go.", pipeline=("scout",), **body):
        return self.post("/runs", pipeline=pipeline, text=text, import_paths=[str(self.site.folder)], **body)["run_id"]

    def run(self, status, *given, **body):
        """Start a run, and return its id once it has that status."""
        run_id = self.start(*given, **body)
        wait_for(lambda: self.get(f"/runs/{run_id}")["status"] == status, f"the run to be {status}", 30)
        return run_id

    def runs(self, count, **query):
        """Wait until that many runs fit the query."""
        wait_for(lambda: len(self.get("/runs", **query)) == count, f"{count} runs with {query}", 30)
        return self.get("/runs", **query)


@pytest.fixture(scope="module")
def site(tmp_path_factory, cluster):
    with (
        ScriptedModel() as model,
        closing(QuickPerdure(tmp_path_factory.mktemp("site"), PERDURE_TEMPORAL_ADDRESS=cluster)) as perdure,
    ):
        started = Site(perdure, model)
        with closing(started.database):
            yield started


@pytest.fixture
def model(site):
    """The site's model, which says "Done." until it is given another script."""
    site.model.script, site.model.requests, site.model.release = lambda asked: "Done.", [], threading.Event()
    yield site.model
    site.model.release.set()


@pytest.fixture
def team(site, tab, model):
    made = Team(site, tab)
    with made.http:
        yield made
