from contextlib import closing

import numpy as np
import pytest

from perdure.core.clock import now
from perdure.core.errors import SettingsError
from perdure.memory import pgvector
from perdure.memory.backend import Query
from perdure.memory.record import Draft, Filter, Scope
from perdure.store.database import Database
from tests.support.memories import PGVECTOR
from tests.support.stores import on_postgres

TEAM = Scope()


@on_postgres
def test_the_database_returns_the_nearest_the_rarest_terms_and_their_neighbours_and_no_more(opener, monkeypatch):
    memory = opener(PGVECTOR)
    lines = [f"The weather report {n} is sunny." for n in range(30)]
    lines[10:10] = ["Who signed?", "Invoice ZX99817 for gravel.", "Paid in full."]
    keys = memory.add(TEAM, [Draft(text=line, thread="t") for line in lines]).keys
    memory.add(Scope(team_id="other"), [Draft(text=lines[0]), Draft(text=lines[11])])
    for name in ("BY_MEANING", "BY_KEYWORD", "LEADERS"):
        monkeypatch.setattr(pgvector, name, 1)
    vector = memory.embedder.embed([lines[0]])[0]
    found = memory.backend.candidates(TEAM, Filter(), now(), Query("sunny ZX99817", vector, memory.embedder.model), 0)
    assert list(found.pool.keys) == [*keys[:2], *keys[10:13]]
    assert np.isclose(found.similarity[0], 1, atol=0.02)


@on_postgres
def test_init_names_what_it_made_and_another_model_or_size_is_refused(opener, embeddings, database):
    memory = opener(PGVECTOR)
    assert memory.search(TEAM, "anything") == []
    assert (memory.initialise(), memory.initialise()) == (["extension vector", "table memory_vectors"], [])
    memory.add(TEAM, [Draft(text="Debt fell.")])
    assert opener().list(TEAM) == []
    with pytest.raises(SettingsError, match="were embedded with"):
        opener(PGVECTOR | {"embedder": "e"}, embedders={"e": embeddings.settings()}).add(TEAM, [Draft(text="More.")])
    with pytest.raises(SettingsError, match="384 dimensions"):
        memory.backend.check("default", 256)


def test_a_user_who_may_not_create_the_extension_is_told_who_can(postgres, opener):
    postgres.execute("CREATE ROLE plain LOGIN")
    postgres.execute("CREATE DATABASE owned OWNER plain")
    with closing(Database(postgres.url("owned", "plain"))) as database:
        memory = opener(PGVECTOR, database=database)
        with pytest.raises(SettingsError, match="administrator"):
            memory.initialise()
        postgres.execute("CREATE EXTENSION vector", postgres.url("owned"))
        assert memory.add(TEAM, [Draft(text="Debt fell.")]).new == len(memory.search(TEAM, "debt")) == 1


def test_it_is_refused_on_sqlite(opener):
    with pytest.raises(SettingsError, match="Set database_url"):
        opener(PGVECTOR)
