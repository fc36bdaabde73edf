"""An application is installed as a package, and Perdure runs with or without any. The model is scripted."""

import os
import subprocess
import sys
import sysconfig
import threading
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pytest

from tests.support.command import Perdure, wait_for

ROOT = Path(__file__).parents[2]
PAGEWATCH = ROOT / "examples" / "pagewatch"


@pytest.fixture(scope="module")
def pagewatch(tmp_path_factory):
    """The folder that pip has installed the example into."""
    site = tmp_path_factory.mktemp("site")
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index", "--target", site]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, PAGEWATCH], check=True)
    return site


@pytest.fixture
def command(tmp_path, cluster, model):
    """Each is a new interpreter, which looks for applications afresh."""
    with closing(Perdure(tmp_path, PERDURE_TEMPORAL_ADDRESS=cluster)) as perdure:
        perdure.configure(**model.settings(), attempts=1)
        yield perdure


@pytest.fixture
def page(tmp_path):
    """A file, and the address at which it is served."""
    (path := tmp_path / "www" / "terms.html").parent.mkdir()
    path.write_text("<p>Refunds take 5 days.</p><script>1</script>")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=path.parent)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield path, f"http://127.0.0.1:{server.server_port}/terms.html"
        server.shutdown()


def test_the_example_has_at_most_200_lines():
    assert sum(len(path.read_text().splitlines()) for path in PAGEWATCH.rglob("*.*") if path.suffix != ".pyc") <= 200


def test_the_example_pays_only_for_a_change(command, pagewatch, page, model):
    command.environment["PYTHONPATH"], (path, url) = str(pagewatch), page
    model.script = lambda asked: "Slower refunds." if "why the change matters" in asked.text else "Seasonal."

    def look(status=0):
        (result,) = command.json("watch", url, status=status)
        return result

    assert look()["status"] == "unchanged"
    path.write_text("<p>Refunds take 5 days.</p><script>2</script>")
    assert (look()["status"], model.requests) == ("unchanged", [])
    path.write_text("<p>Refunds take 50 days.</p>")
    changed = look()
    assert changed["model_calls"] == 2 and "Slower refunds." in changed["output"] and "Seasonal." in changed["output"]
    assert "+Refunds take 50 days." in model.requests[0].text
    path.unlink()
    assert (look(status=1)["cause"], len(model.requests)) == ("unavailable", 2)


def test_an_agent_runs_the_examples_pipeline(command, pagewatch, page):
    command.environment["PYTHONPATH"], (path, url) = str(pagewatch), page
    agent = (
        (PAGEWATCH / "agent.yaml")
        .read_text()
        .replace("https://example.com/terms", url)
        .replace("0 7 * * *", "* * * * * *")
    )
    (command.folder / "agent.yaml").write_text(agent)
    command.run("apply", "agent.yaml")
    command.up()
    wait_for(lambda: command.sql("SELECT 1 FROM runs WHERE status = 'unchanged'"))
    (replacement := path.with_name("new")).write_text("<p>No refunds.</p>")
    replacement.replace(path)
    (delivered,) = wait_for(lambda: list(command.folder.glob("changes/*-result-*.md")))
    assert "Why it matters" in delivered.read_text()


def install(folder, name, source):
    """What pip leaves of a package with one module."""
    (metadata := folder / f"{name}-1.dist-info").mkdir(parents=True)
    (metadata / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(f"[perdure.applications]\n{name} = {name}:application\n")
    (folder / f"{name}.py").write_text(source)


SHOP = """
from typing import Literal
from fastapi import APIRouter
from sqlalchemy import Column, String, Table, insert, select
from perdure.plugin import Application
from perdure.plugin.agents import EventSource, Occurrence, PolledTrigger
from perdure.plugin.pages import CurrentCaller, Pages
from perdure.plugin.runs import Pipeline, StageContext
from perdure.plugin.settings import ApplicationSettings
from perdure.plugin.store import holds, metadata

orders = Table("shop_orders", metadata, Column("team", String), Column("who", String), Column("item", String),
               info=holds(subject="who", text=("item",)))

class ShopSettings(ApplicationSettings):
    paths = ("shop_file",)
    shop_file: str = ""

class OnOrders(PolledTrigger):
    orders: Literal[True]

def poll(services, run):
    with open(services.settings_of(ShopSettings).shop_file) as file:
        return [Occurrence(item, "com.shop.order", item) for item in file.read().split()]

def record(context: StageContext) -> None:
    with context.services.database.write() as connection:
        for event in context.events:
            connection.execute(insert(orders), {"team": context.team, "who": context.subject, "item": event.data})

api = APIRouter()

@api.get("/orders")
def listed(caller: CurrentCaller) -> list[str]:
    with caller.services.database.read() as connection:
        return list(connection.scalars(select(orders.c.item).filter_by(team=caller.team)))

@api.post("/orders/clear")
def clear() -> None:
    pass

application = Application(
    name="shop", pipelines=[Pipeline(name="orders", stages=[record])], tables=[orders], settings=ShopSettings,
    event_sources=[EventSource(name="shop", trigger=OnOrders, types="com.shop.*", poll=poll)], pages=Pages(api=api),
)
"""


def test_an_application_adds_a_setting_a_trigger_a_table_and_guarded_routes(command):
    install(site := command.folder / "site", "shop", SHOP)
    command.environment["PYTHONPATH"] = str(site)
    command.configure(shop_file="orders.txt")
    (command.home / "orders.txt").write_text("history\n")
    trigger = {"orders": True, "poll_seconds": 0.1}
    command.apply({"kind": "agent", "name": "clerk", "pipeline": "orders", "subjects": ["ann"], "triggers": [trigger]})
    reader = {"Authorization": f"Bearer {command.json('tokens', 'create', 'reader', '--role', 'read')['token']}"}
    _, address = command.up()
    wait_for(lambda: command.sql("SELECT 1 FROM watches"))
    with (command.home / "orders.txt").open("a") as file:
        file.write("teapot\n")

    assert wait_for(lambda: httpx.get(f"{address}/v1/orders", headers=reader).json()) == ["teapot"]
    assert httpx.get(f"{address}/v1/orders").status_code == 401
    assert httpx.post(f"{address}/v1/orders/clear", headers=reader).status_code == 403
    command.run("memory", "forget", "--team", "default", "--subject", "ann", "--yes")
    assert command.sql("SELECT * FROM shop_orders") == []


def test_an_application_that_cannot_be_loaded_is_named_and_stops_nothing(command):
    install(site := command.folder / "site", "broken", "import no_such_package")
    ran = command.run("runs", "list", PYTHONPATH=str(site))
    assert "The application `broken` cannot be loaded (ModuleNotFoundError" in ran.stderr


def test_everything_else_runs_with_the_equity_package_left_out(command, model):
    # Without `site`, the checkout is not on the path, and only the layers that are named here are.
    layers = [ROOT / name for name in ("app", "workflows", "activities", "runtime")]
    command.environment["PYTHONPATH"] = os.pathsep.join(map(str, [*layers, sysconfig.get_path("purelib")]))
    launch = command._launch
    command._launch = lambda args, variables: launch([sys.executable, "-S", "-m", "perdure.cli", *args[1:]], variables)

    listed = command.run("--help")
    assert ("resume" in listed.stdout, "cover" in listed.stdout, listed.stderr) == (True, False, "")
    command.run("init")
    agent = {"kind": "agent", "name": "lookout", "pipeline": ["scout"], "triggers": [{"event": "alert"}]}
    command.apply({"kind": "persona", "name": "scout", "instructions": "Look.", "tools": ["memory_search"]}, agent)
    assert [each["output"] for each in command.json("run", "scout", "Go.", "--user", "ann")] == ["Done."]
    _, address = command.up()
    command.run("events", "send", "alert")
    wait_for(lambda: command.sql("SELECT status FROM runs WHERE agent = 'lookout'") == [("completed",)])
    pages = {path: httpx.get(address + path) for path in ("/", "/runs", "/agents/lookout", "/companies")}
    assert [each.status_code for each in pages.values()] == [200, 200, 200, 404]
    assert "Companies" not in pages["/"].text
    command.run("memory", "forget", "--team", "default", "--user", "ann", "--yes")
    command.run("backup", "home.zip")


FAULTY = """
from sqlalchemy import Column, MetaData, String, Table
from perdure.plugin import Application
from perdure.plugin.runs import Pipeline
from perdure.plugin.store import holds, metadata

def look(context): return "looked"
def weather(services): return 1 / 0

application = Application(name="faulty", {})
"""


@pytest.mark.parametrize(
    ("part", "words", "status", "said"),
    [
        ('tables=[Table("t", metadata, Column("a", String))]', ["runs", "list"], 0, "`t` needs `info=holds(...)`"),
        ('tables=[Table("t", metadata, info=holds(run="b"))]', ["runs", "list"], 0, "`t` has no column `b`"),
        ('tables=[Table("t", MetaData(), Column("a", String), info=holds())]', ["runs", "list"], 2, "would miss"),
        ('pipelines=[Pipeline(name="p", stages=[look])] * 2', ["run", "p", "Go."], 2, "pipeline `p` is left out"),
        ("checks=[weather]", ["doctor"], 1, "raised ZeroDivisionError"),
    ],
)
def test_a_fault_in_an_application_is_named(command, part, words, status, said):
    install(site := command.folder / "site", "faulty", FAULTY.format(part))
    ran = command.run(*words, status=status, PYTHONPATH=str(site))
    assert said in ran.stdout + ran.stderr
