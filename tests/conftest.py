import gc
import importlib.util
import os
from contextlib import closing

import pytest
import yaml
from hypothesis import settings

from perdure.api import connect
from perdure.core.settings import load_settings
from perdure.engine.services import Services
from perdure.equity.fiction import NEW_FILING_DAY, write_fictional_edgar
from perdure.store.database import Database
from perdure.worker.embedded import EmbeddedServer
from tests.support.command import QuickPerdure
from tests.support.missing import missing
from tests.support.postgres import MISSING, Postgres, find_binaries
from tests.support.scripted_model import ScriptedModel
from tests.support.shared import EDGAR
from tests.support.stores import settings_for

os.environ.update(AWS_EC2_METADATA_DISABLED="true", NAT_TELEMETRY_ENABLED="false", HF_HUB_DISABLE_TELEMETRY="1")
# No test may reach the developer's own home, cluster or model by accident.
for name in list(os.environ):
    if (
        name.startswith(("PERDURE_", "OPENAI_", "NVIDIA_", "ANTHROPIC_", "AZURE_OPENAI_", "GEMINI_", "GOOGLE_"))
        and name != "PERDURE_TEMPORAL_BINARY"
    ):
        del os.environ[name]

gc.set_threshold(100_000, 5, 5)  # As the command does.

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

pytest_plugins = [
    "tests.support.browser",
    "tests.support.memories",
    "tests.support.mcp_shop",
    "perdure.testing.fixtures",
]
# Each of these starts processes of Perdure's, PostgreSQL, an MCP server or a browser.
SLOW_FIXTURES = {"browser", "perdure", "standalone", "command", "postgres", "mcp_shop"}
# The quick suite keeps SQLite, and one kind of S3 Vectors index.
SLOW_BACKENDS = ("postgres", "pgvector", "enhanced", "per-team")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        parameters = list(item.callspec.params.values()) if hasattr(item, "callspec") else []
        if SLOW_FIXTURES.intersection(item.fixturenames) or any(each in parameters for each in SLOW_BACKENDS):
            item.add_marker(pytest.mark.slow)


def pytest_runtest_setup(item):
    if item.get_closest_marker("needs_shared") and not EDGAR.is_dir():
        missing(f"It reads real filings from {EDGAR}, which is not there.")


@pytest.fixture
def store_url(request):
    """None for SQLite, which it is unless the test has a mark from `tests.support.stores`."""
    return request.getfixturevalue("postgres_url") if getattr(request, "param", None) == "postgres" else None


@pytest.fixture
def database(tmp_path, store_url):
    with closing(Database(store_url or tmp_path / "store.db")) as opened:
        yield opened


@pytest.fixture(scope="session")
def postgres():
    """One real PostgreSQL with pgvector. A test that restarts it must leave it running."""
    has_driver = all(map(importlib.util.find_spec, ("psycopg", "pgvector")))
    if not (has_driver and find_binaries()):
        missing(MISSING if has_driver else "The extra `postgres` is not installed.")
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    """The URL of an empty store of this test's own."""
    url = postgres.create_database()
    yield url
    postgres.drop_database(url)


@pytest.fixture
def services(tmp_path, store_url):
    with closing(Services(settings_for(tmp_path / "home", store_url))) as opened:
        yield opened


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """The address of one real Temporal server, for the tests that need none of their own."""
    server = EmbeddedServer(load_settings(home=tmp_path_factory.mktemp("cluster")))
    yield server.join()
    server.leave()


@pytest.fixture
def perdure(tmp_path, cluster):
    """The command, in an empty home, on the shared server."""
    with closing(QuickPerdure(tmp_path, PERDURE_TEMPORAL_ADDRESS=cluster)) as command:
        yield command


@pytest.fixture
def standalone(tmp_path):
    """The command, in an empty home, with the embedded server."""
    with closing(QuickPerdure(tmp_path)) as command:
        yield command


@pytest.fixture
def model():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture(scope="session")
def fiction(tmp_path_factory):
    """A folder of fictional companies. Do not change it."""
    folder = tmp_path_factory.mktemp("fiction")
    write_fictional_edgar(folder, through=NEW_FILING_DAY)
    return folder


@pytest.fixture
def open_client(tmp_path, cluster, model):
    """Connects with the scripted model as `main`, and with any other settings given."""

    def opened(team="default", **settings):
        (tmp_path / "perdure.yaml").write_text(
            yaml.safe_dump({"temporal_address": cluster, **model.settings(), **settings})
        )
        return connect(home=tmp_path, team=team)

    return opened


@pytest.fixture
def ask(open_client):
    """Runs a pipeline to its end or its first pause, and returns its report."""

    async def asked(pipeline, text="go", *, settings=None, **who):
        async with open_client(**settings or {}) as client:
            handle = await client.start(pipeline, text, **who)
            await handle.result()
            return await handle.inspect()

    return asked
