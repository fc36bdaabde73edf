import re
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from perdure.agents.definition import Agent
from perdure.control.applying import apply_objects
from perdure.core import extras
from perdure.core.errors import SettingsError
from perdure.core.settings import load_settings
from perdure.personas.persona import Persona
from perdure.store.database import Database
from perdure.worker.service import serve_queues

NOTIFYING = [{"notify": "${CHAT}"}]
CLERK = Persona(name="clerk", instructions="Help.")


@pytest.fixture
def without(monkeypatch):
    """Takes an extra away, and returns what its error must say."""

    def remove(extra):
        for module in extras.MODULES[extra]:
            monkeypatch.setitem(sys.modules, module, None)
        return re.escape(f" -m pip install 'perdure[{extra}]'`")

    return remove


def test_all_brings_each_extra_that_an_error_can_name():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert project["optional-dependencies"]["all"] == [f"perdure[{','.join(extras.MODULES)}]"]
    assert set(extras.MODULES) <= set(project["optional-dependencies"])


@pytest.mark.parametrize(
    ("extra", "written", "named"),
    [
        ("aws", {"llms": {"main": {"_type": "nat.llm/aws_bedrock"}}}, "llms.main"),
        ("aws", {"memory": {"main": {"_type": "s3vectors_memory"}}}, "memory.main"),
        ("aws", {"memory": {"main": {"_type": "perdure_memory", "embedder": "titan"}}}, "memory.main.embedder"),
        ("aws", {"embedders": {"big": {"_type": "bedrock_titan"}}}, "embedders.big"),
        ("gemini", {"llms": {"other": {"_type": "google"}}}, "llms.other"),
        ("nat", {"functions": {"now": {"_type": "current_datetime"}}}, "functions"),
        ("postgres", {"memory": {"main": {"_type": "pgvector_memory"}}}, "memory.main"),
    ],
)
def test_settings_that_need_a_missing_extra_are_refused_as_they_load(tmp_path, without, extra, written, named):
    (tmp_path / "perdure.yaml").write_text(yaml.safe_dump(written))
    load_settings(home=tmp_path)
    with pytest.raises(SettingsError, match=f"`{named}` needs .*{without(extra)}"):
        load_settings(home=tmp_path)


def test_traces_and_postgresql_name_their_extras(tmp_path, without, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:1")
    with pytest.raises(SettingsError, match=f"OTEL_EXPORTER_OTLP_ENDPOINT needs .*{without('tracing')}"):
        load_settings(home=tmp_path)
    with pytest.raises(SettingsError, match=without("postgres")):
        Database("postgresql://127.0.0.1:1/store")


@pytest.mark.parametrize(
    "definition",
    [
        Agent(name="desk", pipeline=[CLERK], deliver=NOTIFYING),
        Persona(name="desk", instructions="Hi.", deliver=NOTIFYING),
    ],
    ids=["agent", "persona"],
)
async def test_a_delivery_that_needs_apprise_stops_apply_and_a_worker(services, without, definition):
    apply_objects(services, [definition], "default")
    said = f"delivery of the {definition.kind} desk needs .*{without('notify')}"

    with pytest.raises(SettingsError, match=said):
        apply_objects(services, [definition], "default")
    with pytest.raises(SettingsError, match=said):
        await serve_queues(services, None).__aenter__()
