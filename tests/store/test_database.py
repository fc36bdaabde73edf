import importlib
import pkgutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import insert, select, text

import perdure.equity.tables
import perdure.memory
import perdure.store.agent_tables
from perdure.core.errors import DiskFullError, NewerFormatError, NotFoundError, SettingsError, UnavailableError
from perdure.store import runs, teams
from perdure.store.database import Database
from perdure.store.limiter import Limiter
from perdure.store.schema import metadata
from perdure.store.tables import totals
from tests.support.stores import on_both

for module in pkgutil.iter_modules(perdure.memory.__path__):
    if module.name.endswith("tables"):
        importlib.import_module(f"perdure.memory.{module.name}")


@on_both
def test_the_migrations_build_the_tables_that_the_code_declares(database):
    with database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


@on_both
def test_a_newer_store_is_refused(database, store_url, tmp_path):
    with database.write() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(NewerFormatError, match="9999"):
        Database(store_url or tmp_path / "store.db")


def test_a_new_store_may_be_opened_by_several_at_once(tmp_path):
    with ThreadPoolExecutor() as pool:
        opened = list(pool.map(Database, [tmp_path / "new.db"] * 4))
    with opened[0].write() as connection:
        assert teams.lock(connection, "default").id == "default"


def test_a_full_disk_is_named_and_rolls_the_write_back(database):
    with pytest.raises(DiskFullError, match="free some space"), database.write() as connection:
        teams.set_caps(connection, "default", {"before": 1})
        connection.exec_driver_sql("PRAGMA max_page_count=1")
        teams.set_caps(connection, "default", {"large": "x" * 1_000_000})
    with database.read() as connection:
        assert teams.names(connection) == []


def test_a_damaged_file_is_named(tmp_path):
    (tmp_path / "bad.db").write_text("not a database" * 100)
    with pytest.raises(UnavailableError, match="damaged"):
        Database(tmp_path / "bad.db")


@on_both
def test_a_block_stops_every_user_of_a_limiter(database):
    Limiter(database, "source", 9).block(60)
    with pytest.raises(UnavailableError) as blocked:
        Limiter(database, "source", 9).wait()
    assert blocked.value.retry_after > 0


@on_both
def test_odd_values_are_kept_and_names_are_compared_by_their_bytes(database):
    odd = {"nul": "a\0b", "half": "\ud800", "large": 2**70}
    with database.write() as connection:
        run = runs.Run(id="aab123", pipeline="p", stages=(), request=runs.Request(), queue="q", reason="a\0b")
        runs.create(connection, run)
        runs.change(connection, run.id, output=odd | {"nan": float("nan")})
        connection.execute(insert(totals), {"team": "t", "account": "a", "micros": 0, "tokens": 0, "steps": 2**40})
        for name in ("a_b", "a-b", "a1", "ab"):
            teams.lock(connection, name)
    with database.read() as connection:
        found = runs.find(connection, "aa")
        assert found.reason[::2] == "ab" and {name: found.output[name] for name in odd} == odd
        assert connection.scalar(select(totals.c.steps)) == 2**40
        assert teams.names(connection) == sorted(teams.names(connection))
        for prefix in ("a\0", "aá", "a%"):
            with pytest.raises(NotFoundError):
                runs.find(connection, prefix)


@pytest.mark.parametrize("url", ["hunter2", "mysql://u:hunter2@127.0.0.1/x", "postgres://u:a@hunter2@127.0.0.1:x/x"])
def test_an_unusable_url_is_refused_without_being_repeated(url):
    with pytest.raises(SettingsError, match="postgresql://") as refused:
        Database(url)
    assert "hunter2" not in str(refused.value)
