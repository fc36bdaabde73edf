"""Memories that an earlier or another local model embedded."""

import math
import shutil

import pytest
from huggingface_hub import hf_hub_download
from sqlalchemy import update

from perdure.core.errors import SettingsError, UnavailableError
from perdure.memory import upgrade
from perdure.memory.local import embedders
from perdure.memory.local.embedders import E5, MINILM, MULTILINGUAL
from perdure.memory.record import Draft, Scope
from perdure.memory.tables import memories
from tests.support.memories import S3

TEAM = Scope()
OLD = {"_type": "perdure_memory", "embedder": "minilm"}
SAID = ["Debt fell.", "The plant flooded.", "We toured the old town. " * 120]


def models(memory):
    return {record.model for record in memory.list(TEAM)}


def best(memory, query):
    return memory.search(TEAM, query)[0].record.text


def test_the_embedded_store_changes_its_model_unasked_and_keeps_every_field(opener):
    old = opener(OLD)
    old.add(TEAM, [Draft(text=text, thread="t") for text in SAID])
    before = old.list(TEAM)
    new = opener()
    assert new.list(TEAM) == [each.model_copy(update={"model": E5.source.repository}) for each in before]
    assert best(new, "borrowings") == SAID[0]
    with pytest.raises(SettingsError, match="set the embedder back"):
        best(old, "borrowings")


def test_the_old_vectors_serve_until_all_have_new_ones(opener, monkeypatch):
    opener(OLD).add(TEAM, [Draft(text=text) for text in SAID])
    monkeypatch.setattr(upgrade, "SECONDS_AT_A_TIME", -1)
    monkeypatch.setattr(upgrade, "_EMBEDDED_AT_ONCE", 2)
    memory, send, batches = opener(cache_dir=None), embedders.Local.send, []

    def fails_halfway(self, texts, role):
        batches.extend([texts] * (self.model == E5.source.repository))
        if len(batches) == 3 and self.model == E5.source.repository:
            raise UnavailableError("Gone.")
        return send(self, texts, role)

    monkeypatch.setattr(embedders.Local, "send", fails_halfway)
    upgrade.advance(memory, math.inf)
    memory.add(TEAM, [Draft(text="Sales rose.")])
    assert (models(memory), best(memory, "borrowings")) == ({MINILM.source.repository}, SAID[0])
    upgrade.advance(memory, math.inf)
    assert (models(memory), best(memory, "revenue grew")) == ({E5.source.repository}, "Sales rose.")
    assert len(batches) == 6  # Five for the four memories and the failure, and the last query.


def test_an_index_keeps_its_model_and_a_new_one_has_the_default(s3, opener):
    per_team = S3 | {"index_per_team": True, "create_if_missing": True}
    opener(per_team | {"embedder": "minilm"}).add(TEAM, [Draft(text=SAID[0])])
    memory, other = opener(per_team), Scope(team_id="other")
    for scope in (TEAM, other):
        memory.add(scope, [Draft(text=SAID[1])])
    assert (models(memory), best(memory, "borrowings")) == ({MINILM.source.repository}, SAID[0])
    assert memory.list(other)[0].model == E5.source.repository


def test_a_folder_that_holds_only_minilm_goes_on_serving(opener, tmp_path):
    for name in ("tokenizer.json", MINILM.source.weights[0]):
        shutil.copy(hf_hub_download(MINILM.source.repository, name), tmp_path)
    memory = opener(local_model=tmp_path)
    memory.add(TEAM, [Draft(text=text) for text in SAID])
    assert (models(memory), best(memory, "borrowings")) == ({MINILM.source.repository}, SAID[0])


def test_rows_of_an_earlier_release_are_indexed_anew(opener, database):
    opener().add(TEAM, [Draft(text="나는 서울에서 일합니다"), Draft(text="Debt fell.")])
    with database.write() as connection:
        connection.execute(update(memories).values(terms=b"", stored_at=None))
    assert opener().search(TEAM, "서울")[0].parts["keywords"] > 1


@pytest.mark.slow
def test_the_multilingual_embedder_is_one_setting(opener, monkeypatch):
    monkeypatch.setattr(upgrade, "SECONDS_AT_A_TIME", math.inf)  # The model's download may take longer than that.
    said = ["나는 서울에 산다", "ฉันมีแมวสองตัว", "Mein Auto ist kaputt."]
    opener().add(TEAM, [Draft(text=text) for text in said])
    memory = opener({"_type": "perdure_memory", "embedder": "multilingual"})
    assert [best(memory, query) for query in ("Which city is home?", "Any pets?", "vehicle trouble")] == said
    assert models(memory) == {MULTILINGUAL.source.repository}
