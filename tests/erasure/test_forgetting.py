import importlib.util
import json
import random
from contextlib import closing

import pytest
from sqlalchemy import JSON, Text, insert, inspect, text

from perdure.budget.accounts import Payer
from perdure.core.clock import now, today
from perdure.engine.services import Services
from perdure.equity import tables as _equity_tables  # noqa: F401
from perdure.erasure import forgetting
from perdure.erasure.tables import declared
from perdure.erasure.target import Target
from perdure.memory import tombstones
from perdure.memory.files import Author, FileStore
from perdure.memory.record import Draft
from perdure.store import notes, runs
from perdure.store.runs import Request, Run
from perdure.store.schema import Instant, Packed, metadata, ownership_of
from tests.memory.test_consolidation import NOW
from tests.memory.test_service import ALL, ANN, BOB, TEAM, listed, say, year
from tests.support.episodes import consolidate
from tests.support.memories import PGVECTOR, S3
from tests.support.stored_text import files_holding, unpacked
from tests.support.stores import settings_for

SECRET = 'Ann’s "Zanzibar" stake is held through Quillfeather Trust.'
FORGET_ANN = Target(team="desk", user="ann")


def holders(services, word="Quillfeather"):
    rows = [] if services.database.is_sqlite else tables_holding(services, word)
    return files_holding(services.settings.home, word) + rows


def tables_holding(services, word):
    """A server's files are not ours to rewrite. This is all that SQL can read there, the planner's samples included."""
    with services.database.read() as connection:
        names = [*inspect(connection).get_table_names(), "pg_stats"]
        query = "SELECT count(*) FROM {} AS whole WHERE strpos(whole::text, :word) > 0"
        found = [name for name in names if connection.scalar(text(query.format(name)), {"word": word})]
        return found + ["the journal"] * (word in unpacked(connection.exec_driver_sql))


@pytest.fixture(params=["embedded", "s3", "pgvector"])
def services(request, tmp_path):
    memory = {"main": S3} if request.param == "s3" and request.getfixturevalue("s3") else {}
    url = request.getfixturevalue("postgres_url") if request.param == "pgvector" else None
    with closing(
        Services(settings_for(tmp_path / "home", url, memory={"main": PGVECTOR} if url else memory))
    ) as opened:
        opened.memory(Payer()).initialise()
        yield opened


@pytest.fixture
def memory(services):
    return services.memory(Payer())


def new_run(services, text="What is new?", **fields):
    with services.database.write() as connection:
        run = Run(team="desk", pipeline="scout", stages=(), request=Request(text=text), queue="q", **fields)
        return runs.create(connection, run)


def reread(services, run):
    with services.database.read() as connection:
        return runs.get(connection, run.id)


def plant(services, table, run, **given):
    """A row with the secret in every column that can hold text."""
    samples = {str: "x", bytes: b"x", int: 1, float: 0, bool: False, type(today()): today()}

    def value(column):
        if isinstance(column.type, JSON | Packed | Text):
            return SECRET if isinstance(column.type, Text) else {"data": json.dumps([SECRET])}
        return now() if isinstance(column.type, Instant) else samples[column.type.python_type]

    row = {column.name: value(column) for column in table.columns}
    row |= {
        name: each
        for name, each in {"team": "desk", "run_id": run.id, "target": {}, "callers": None, "shared": None}.items()
        if name in row
    }
    with services.database.write() as connection:
        connection.execute(insert(table), row | given)


def test_every_table_declares_its_owners_and_its_personal_text():
    for table in metadata.sorted_tables:
        assert "ownership" in table.info, f"give {table.name} an `info=holds(...)`"
        held = ownership_of(table)
        named = {*held.text, *held.names, *(held.emptied or ()), *filter(None, (held.run, held.user, held.subject))}
        assert named <= set(table.c.keys())
        assert not held.text or held.run or importlib.util.find_spec(held.erased_by)
        assert held.emptied is None or set(held.emptied) == set(held.text)
        if held.run and not held.erased_by:
            free_text = {column.name for column in table.c if isinstance(column.type, JSON | Packed | Text)}
            assert free_text - {
                "stages",
                "delegates",
                "caps",
                "paused_by",
                "target",
                "callers",
                "personas",
                "shared",
            } == set(held.text)


def test_the_text_is_in_no_byte_of_the_home_and_no_row_whichever_table_held_it(services, memory):
    say(memory, ANN, SECRET, is_shared=True)
    run = new_run(services, SECRET, user="ann", output=SECRET, reason=SECRET, status="paused")
    for table, ownership in declared():
        if ownership.text and table.name != "runs":
            plant(services, table, run)
    FileStore(services.database, "desk", "notes").write("a.md", SECRET, 0, Author(run_id=run.id))
    with services.database.read() as connection:
        connection.exec_driver_sql("ANALYZE")
        notes.export(notes.get(connection, "x"), services.settings.home)
    assert len(holders(services)) > 1

    counts = forgetting.preview(services, FORGET_ANN)
    assert len(holders(services)) > 1
    receipt = forgetting.forget(services, FORGET_ANN)
    assert holders(services) == listed(memory, ANN, ALL) == []
    assert dict(counts).items() <= dict(receipt).items()
    assert [name for name, count in counts if count == 1] == [
        *("memories", "runs", "cancelled_runs", "notes", "files", "events", "messages"),
        *("thread_messages", "timers"),
    ]
    assert reread(services, run).status == "cancelled"


@pytest.mark.parametrize("services", ["embedded"], indirect=True)
def test_no_copy_stays_where_a_row_lay_before_it_moved_to_another_page(services):
    """Rows that grow are moved, and SQLite's `secure_delete` does not wipe where they were."""
    sizes = random.Random(1)
    made = [
        new_run(services, f"Quillfeather {n}" if n % 2 else "Hello", user="ann" if n % 2 else "bob") for n in range(400)
    ]
    with services.database.write() as connection:
        for run in sizes.sample(made, len(made)):
            runs.change(connection, run.id, output="y" * sizes.randrange(900))
    kept = [reread(services, run) for run in made[::2]]
    forgetting.forget(services, FORGET_ANN)
    assert holders(services) == []
    assert [reread(services, run) for run in made[::2]] == kept
    with services.database.read() as connection:
        assert connection.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"


def test_it_follows_summaries_paraphrases_and_files_and_spares_the_rest(services, memory):
    [key] = say(memory, TEAM, SECRET, id="s", known_at=year(2024)).keys
    say(memory, TEAM, "The Ohio plant flooded.", id="o", known_at=year(2024))
    consolidate(memory, "desk", NOW)
    reader, bystander = new_run(services, status="completed"), new_run(services, output="Fine.", status="completed")
    tombstones.note_use(services.database, reader.id, [memory.list(TEAM)[0].key])
    echo = "Quillfeather Trust holds a stake for her in Oslo."
    say(memory, BOB, echo, "Copper is scarce.", origin="model", run_id=reader.id)
    files = FileStore(services.database, "desk", "notes")
    files.write("a.md", "Call on Monday.", 0, Author())
    files.write("a.md", f"Call on Monday.\n{echo}", 1, Author(run_id=reader.id))

    receipt = forgetting.forget(services, Target(team="desk", ids=(key,)))
    assert (receipt.memories, receipt.derived, receipt.cut_memories, holders(services)) == (1, 1, 1, [])
    left = "[erased] holds a [erased] for her in Oslo."
    assert listed(memory, BOB) == ["The Ohio plant flooded.", left, "Copper is scarce."]
    assert (files.read("a.md").text, reread(services, bystander).output) == (f"Call on Monday.\n{left}", "Fine.")
    assert reread(services, reader).request.text == "What is new?"


def test_another_user_who_said_the_same_keeps_it(services, memory):
    for scope in (ANN, BOB):
        say(memory, scope, SECRET)
    own, others = (new_run(services, SECRET, user=user, status="completed") for user in ("ann", "bob"))
    forgetting.forget(services, FORGET_ANN)
    assert (listed(memory, ANN), listed(memory, BOB)) == ([], [SECRET])
    assert (reread(services, own).request.text, reread(services, others)) == ("[erased]", others)


def test_neither_a_backup_nor_a_late_run_brings_it_back_but_its_owner_may(services, memory):
    say(memory, ANN, SECRET)
    backup, run = memory.list(ANN), new_run(services, user="ann")
    forgetting.forget(services, FORGET_ANN)
    assert memory.restore(backup) == say(memory, ANN, SECRET, run_id=run.id).new == 0
    assert holders(services) == []
    assert say(memory, ANN, SECRET).new == 1


@pytest.mark.parametrize("services", ["embedded"], indirect=True)
@pytest.mark.parametrize("point", ["begun", "buried", "scrubbed", "deleted", "compacted"])
def test_an_interrupted_erasure_refuses_writes_until_it_is_finished(services, memory, monkeypatch, point):
    def crash(name):
        if name == f"erasure:{point}":
            raise KeyboardInterrupt

    say(memory, ANN, f"{SECRET} " * 40)
    new_run(services, SECRET, user="ann")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(forgetting, "fault_point", crash)
        forgetting.forget(services, FORGET_ANN)
    assert memory.add(ANN, [Draft(text="More on Quillfeather.")]).new == 0
    [(_, receipt)] = forgetting.finish_erasures(services)
    assert (receipt.memories, receipt.runs, holders(services)) == (1, 1, [])


def test_the_daily_sweep_deletes_what_slipped_in_and_keeps_what_the_erasure_spared(services):
    memory = services.memory(Payer())
    (shared,) = memory.get(ANN, memory.add(ANN, [Draft(text=SECRET, is_shared=True)]).keys)
    with services.database.write() as connection:
        reader = runs.create(
            connection, Run(team="desk", pipeline="p", stages=(), request=Request(), user="bob", queue="q")
        )
    forgetting.request(services, FORGET_ANN)
    tombstones.note_use(services.database, reader.id, [shared.key])
    memory.add(BOB, [Draft(text="Bob is allergic to peanuts.", run_id=reader.id)])
    forgetting.finish_erasures(services)
    memory.at(memory.place).restore([shared])  # As a writer leaves it that dies before its second check.

    assert forgetting.delete_strays(services) == 1
    assert [record.text for record in memory.backend.of_team("desk")] == ["Bob is allergic to peanuts."]


def test_a_repeated_erasure_keeps_what_its_user_has_said_since_on_s3_vectors(perdure, s3):
    def say(text):
        (perdure.folder / "said.jsonl").write_text(json.dumps({"text": text, "user": "ann"}))
        perdure.run("memory", "import", "said.jsonl")

    perdure.configure(memory={"main": S3})
    perdure.run("memory", "init")
    say(SECRET)
    perdure.run("backup", "backup.zip")
    perdure.run("memory", "forget", "--user", "ann", "--yes")
    say("I am back.")
    perdure.run("restore", "backup.zip", "--replace")
    perdure.run("store", "prune")
    assert [each["text"] for each in perdure.json("memory", "export", "--user", "ann")] == ["I am back."]
