import json
import signal
import stat
import zipfile
from contextlib import closing

import pytest

from perdure.budget.accounts import Payer
from perdure.control import archive, backups
from perdure.core.errors import InputError, SettingsError
from perdure.engine.services import Services
from perdure.erasure import forgetting
from perdure.erasure.target import Target
from perdure.memory.record import Draft, Scope
from tests.erasure.test_forgetting import SECRET, holders, new_run
from tests.support.scripted_model import TEN_CENTS, call
from tests.support.stores import settings_for


def interrupt_a_run(perdure, model):
    """It is killed with its first call journaled, and needs two more."""
    model.script = lambda asked: call("memory_search", query=f"gravel {asked.turn}") if asked.turn < 3 else "Done."
    perdure.configure(llms={"main": model.llm()}, prices={"main": TEN_CENTS})
    perdure.apply({"kind": "persona", "name": "scout", "instructions": "Look.", "tools": ["memory_search"]})
    perdure.run("run", "scout", "Go.", status=-signal.SIGKILL, PERDURE_CRASH_AT="model:journaled")


def test_a_run_in_flight_at_the_backup_goes_on_from_its_journal_and_later_spend_still_counts(perdure, model, tmp_path):
    file = tmp_path / "backup.zip"
    interrupt_a_run(perdure, model)
    with closing(Services(settings_for(perdure.home, None))) as running:
        with running.database.write():
            perdure.run("backup", file)
        with pytest.raises(InputError, match="in use"):
            backups.restore(perdure.home, file, replace=True)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert perdure.json("resume")[0]["status"] == "completed"

    kept = perdure.json("restore", file, "--replace")
    assert kept["carried"]["attempts"] > 0
    assert perdure.sql("SELECT status FROM runs") == [("running",)]
    [result] = perdure.json("resume")
    assert (result["status"], [asked.turn for asked in model.requests]) == ("completed", [1, 2, 3, 2, 3])
    assert result["usd"] == 0.5
    assert perdure.sql("SELECT DISTINCT micros FROM totals") == [(500_000,)]


@pytest.fixture
def backup(services, tmp_path):
    home = services.settings.home
    run = new_run(services, SECRET, user="ann")
    services.memory(Payer()).add(Scope(team_id="desk", user_id="ann"), [Draft(text=SECRET, run_id=run.id)])
    for name in ("perdure.yaml", "mine/prices.csv", "temporal/state"):
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).write_text(f"# {name}")
    return backups.back_up(services.settings, tmp_path / "backup.zip").file


def contents(home):
    return {path.relative_to(home).as_posix() for path in home.rglob("*") if path.is_file()}


def test_it_holds_the_users_files_and_no_cache_and_a_full_home_is_kept(backup, tmp_path):
    home = tmp_path / "new"
    assert backups.restore(home, backup, replace=False).carried is None
    assert contents(home) == {"perdure.db", "perdure.yaml", "mine/prices.csv"}
    (home / "perdure.db").write_text("damaged" * 1000)
    with pytest.raises(InputError, match="--replace"):
        backups.restore(home, backup, replace=False)
    aside = backups.restore(home, backup, replace=True).replaced
    assert (aside / "perdure.db").read_text().startswith("damaged")
    with closing(Services(settings_for(home, None))) as restored:
        assert restored.memory(Payer()).search(Scope(team_id="desk", user_id="ann"), "stake")[0].record.text == SECRET


@pytest.mark.parametrize("by", ["user", "id"])
def test_an_erasure_since_the_backup_is_made_again_even_after_an_interrupted_restore(services, backup, monkeypatch, by):
    def crash(_name):
        raise KeyboardInterrupt

    [record] = services.memory(Payer()).backend.of_team("desk")
    forgetting.forget(services, Target(team="desk", user="ann", ids=(record.key,) * (by == "id")))
    services.close()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(backups, "fault_point", crash)
        backups.restore(services.settings.home, backup, replace=True)
    assert backups.restore(services.settings.home, backup, replace=True).carried.erasures == 1
    assert holders(services)
    forgetting.finish_erasures(services)
    assert holders(services) == []


def test_a_bad_archive_is_refused_and_changes_nothing(backup, tmp_path):
    with zipfile.ZipFile(backup) as opened:
        good = {name: opened.read(name) for name in opened.namelist()}

    def manifest(**changes):
        return {"perdure-backup.json": json.dumps(json.loads(good["perdure-backup.json"]) | changes)}

    def altered(changes):
        with zipfile.ZipFile(tmp_path / "built.zip", "w", zipfile.ZIP_DEFLATED) as built:
            for name, data in (good | changes).items():
                built.writestr(name, data)
        return (tmp_path / "built.zip").read_bytes()

    whole, store = backup.read_bytes(), good["home/perdure.db"]
    cases = [
        ("damaged", b""),
        ("damaged", whole[:-100]),
        ("damaged", whole[:2000] + bytes(20) + whole[2020:]),
        ("damaged", altered({"home/perdure.db": store[:8192] + bytes(len(store) - 8192)})),
        ("damaged", altered({"home/perdure.db": b""})),
        ("damaged", altered({"perdure-backup.json": "[" * 60_000})),
        ("Upgrade", altered(manifest(format=2))),
        ("Upgrade", altered(manifest(revision="9999"))),
        ("times its size", altered({"home/perdure.yaml": bytes(40 * 2**20)})),
        *(("which no backup", altered({name: "x"})) for name in ("home/../out", "home//out", "out", "home/temporal/x")),
    ]
    home = tmp_path / "new"
    home.mkdir()
    (home / "mine").write_text("kept")
    for said, data in cases:
        (tmp_path / "bad.zip").write_bytes(data)
        with pytest.raises(InputError, match=said):
            backups.restore(home, tmp_path / "bad.zip", replace=True)
        assert contents(home) == {"mine"} and not (tmp_path / "out").exists()


def test_a_home_that_compresses_too_well_can_still_be_restored(services, tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "_ANY_RATIO_BYTES", 0)
    monkeypatch.setattr(archive, "MOST_RATIO", 2)
    made = backups.back_up(services.settings, tmp_path / "backup.zip")
    assert backups.restore(tmp_path / "new", made.file, replace=False).files == 1


def test_a_backup_replaces_only_a_backup_and_is_not_made_of_a_server(services, backup):
    home = services.settings.home
    assert backups.back_up(services.settings, backup).file == backup
    for name in ("perdure.db", "perdure.yaml"):
        with pytest.raises(InputError, match="not a backup"):
            backups.back_up(services.settings, home / name)
    with pytest.raises(SettingsError, match="pg_dump"):
        backups.back_up(settings_for(home, "postgresql://127.0.0.1/x"), backup)


def test_a_restore_undoes_neither_a_revocation_nor_a_cut_in_a_cap(perdure):
    for name in ("leaked", "kept"):
        perdure.run("tokens", "create", name)
    perdure.run("backup", "backup.zip")
    perdure.run("tokens", "revoke", "leaked")
    perdure.run("budget", "set", "--usd-per-day", 3)
    perdure.run("restore", "backup.zip", "--replace")
    assert [each["name"] for each in perdure.json("tokens", "list")] == ["kept"]
    assert perdure.json("budget", "show")["caps"][0]["limit"] == 3
