"""From one machine to many: the store is copied, and then no home matters."""

import shutil
import signal
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from perdure.budget.accounts import Payer
from perdure.control import copying
from perdure.core.errors import InputError, RunError
from perdure.engine.services import Services
from perdure.equity.fiction import NEW_FILING_DAY
from perdure.memory.record import Draft, Scope
from perdure.store import signals
from perdure.store.database import Database, insert_new
from perdure.store.schema import metadata
from tests.control.test_backups import interrupt_a_run
from tests.erasure.test_forgetting import new_run, plant
from tests.support.stores import settings_for


def test_an_interrupted_run_and_memory_go_on_in_postgresql(perdure, model, postgres_url):
    with closing(Services(settings_for(perdure.home, None))) as services:
        services.memory(Payer()).add(Scope(), [Draft(text="Gravel comes from Ohio.")])
    interrupt_a_run(perdure, model)
    assert perdure.json("store", "copy", postgres_url)["rows"]["steps"] == 1
    (perdure.home / "perdure.db").unlink()
    [result] = perdure.json("resume", PERDURE_DATABASE_URL=postgres_url)
    assert (result["status"], result["usd"], [asked.turn for asked in model.requests]) == ("completed", 0.3, [1, 2, 3])
    assert "Ohio" in model.requests[1].text


def test_every_table_is_copied_or_none_is(services, postgres_url, monkeypatch):
    def spoil(connection, table, rows):
        return insert_new(
            connection, table, [row | {"name": "other"} if table.name == "steps" else row for row in rows]
        )

    run = new_run(services, reason="a\0b", output=[float("nan"), 1e300, "\0"])
    for table in metadata.sorted_tables:
        if table.name not in ("teams", "runs"):
            plant(services, table, run)
    with pytest.raises(InputError, match="in use"):
        copying.copy_store(services.settings, postgres_url)
    services.close()
    with monkeypatch.context() as patch, pytest.raises(RunError, match="steps differs"):
        patch.setattr(copying, "insert_new", spoil)
        copying.copy_store(services.settings, postgres_url)
    assert copying.copy_store(services.settings, postgres_url) == dict.fromkeys(metadata.tables, 1)
    with pytest.raises(InputError, match="not empty"):
        copying.copy_store(services.settings, postgres_url)
    with closing(Database(postgres_url)) as database, database.write() as connection:
        signals.send(connection, run.id, "Numbered after the one that was copied.")
        assert len(signals.of_run(connection, run.id)) == 2


def test_each_command_may_have_an_empty_home_of_its_own(perdure, fiction, postgres_url, tmp_path):
    def elsewhere(*words, **options):
        shutil.rmtree(perdure.home)
        return perdure.run(*words, "--json", PERDURE_DATABASE_URL=postgres_url, **options)

    view = tmp_path / "view.yaml"
    view.write_text(
        yaml.safe_dump({"ticker": "QUILL", "thesis": [{"point": "Moats hold", "test": "revenue_yoy > 0%"}]})
    )
    perdure.environment["PERDURE_EDGAR"] = str(fiction)
    cover = ("cover", "QUILL", "--as-of", NEW_FILING_DAY)
    perdure.run("view", "import", view)
    expected = Path(perdure.json(*cover)[0]["note"]).read_text()

    elsewhere("view", "import", view)
    view.unlink()
    elsewhere(*cover, status=-signal.SIGKILL, PERDURE_CRASH_AT="analysis:saved")
    elsewhere("resume")
    assert [path.suffix for path in perdure.home.rglob("*") if path.is_file()] == [".md"]
    [again] = yaml.safe_load(elsewhere(*cover).stdout)
    assert again["status"] == "unchanged"
    assert Path(again["note"]).read_text() == expected and "Moats hold" in expected
