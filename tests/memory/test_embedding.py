import os
import subprocess
import sys

import numpy as np
import pytest

from perdure.core import waiting
from perdure.core.errors import OutOfCreditError, RunError, SettingsError, UnavailableError
from perdure.memory.local.embedders import E5, MINILM, Local
from perdure.memory.record import Draft, Filter, Scope
from tests.support.memories import S3

TEAM = Scope()
HOSTED = {"_type": "perdure_memory", "embedder": "e"}


class Ledger:
    def __init__(self):
        self.entries = []

    def __call__(self, model, max_tokens, send):
        try:
            result, tokens = send()
        except UnavailableError as error:
            self.entries.append("released" if error.unbilled else "kept")
            raise
        assert tokens <= max_tokens
        self.entries.append((model, tokens))
        return result


@pytest.fixture
def hosted(opener, embeddings, s3, tmp_path):
    def open_hosted(kind="openai", config=HOSTED, **options):
        entry = {"_type": kind, "dimensions": 256} if kind == "bedrock_titan" else embeddings.settings(kind)
        return opener(config, embedders={"e": entry}, cache_dir=tmp_path / "cache", **options)

    return open_hosted


@pytest.mark.parametrize("kind", ["openai", "nim", "bedrock_titan"])
def test_each_request_is_metered_and_no_text_is_paid_for_twice(hosted, embeddings, kind):
    ledger = Ledger()
    drafts = [Draft(text="Debt fell sharply."), Draft(text="Sales rose.")]
    embeddings.faults.append(429)
    hosted(kind, meter=ledger).add(TEAM, drafts)
    memory = hosted(kind).metered(ledger)
    memory.add(Scope(team_id="other"), drafts)
    assert memory.search(TEAM, "sales")[0].record.text == "Sales rose."
    assert len(ledger.entries) == len(embeddings.calls)
    assert ledger.entries[0] == "released"
    assert sum(tokens for _, tokens in ledger.entries[1:]) == 6


def test_nim_is_told_queries_from_passages_and_given_the_key(hosted, embeddings):
    hosted("nim").add(TEAM, [Draft(text="Debt fell.")])
    hosted("nim").search(TEAM, "debt")
    sent = [(call["input_type"], call["authorization"]) for call in embeddings.calls]
    assert sent == [("passage", "Bearer s3cret"), ("query", "Bearer s3cret")]


@pytest.mark.parametrize(("kind", "variable"), [("openai", "OPENAI_API_KEY"), ("nim", "NVIDIA_API_KEY")])
def test_a_vendors_key_is_not_sent_to_another_address(perdure, embeddings, kind, variable):
    prices = {"e": {"input_per_mtok": 0, "output_per_mtok": 0}}
    perdure.configure(embedders={"e": embeddings.settings(kind, api_key=None)}, memory={"main": HOSTED}, prices=prices)
    (perdure.folder / "in.jsonl").write_text('{"text": "Debt fell."}')
    perdure.run("memory", "import", "in.jsonl", **{variable: "the-vendors"})
    assert {call["authorization"] for call in embeddings.calls} == {None}


@pytest.mark.parametrize("kind", ["openai", "bedrock_titan"])
def test_a_request_that_may_have_been_charged_is_sent_once(hosted, embeddings, kind):
    ledger = Ledger()
    embeddings.faults.extend([500, 403])
    with pytest.raises(UnavailableError):
        hosted(kind, meter=ledger).add(TEAM, [Draft(text="Debt fell.")])
    assert (ledger.entries, len(embeddings.calls)) == (["kept"], 1)
    with pytest.raises(SettingsError) as refused:
        hosted(kind).search(TEAM, "debt")
    assert refused.value.unbilled


def test_an_embedder_out_of_credit_is_unavailable_and_not_charged(hosted, embeddings, monkeypatch):
    monkeypatch.setattr(waiting, "ATTEMPTS", 1)
    ledger = Ledger()
    embeddings.faults.append(402)
    with pytest.raises(OutOfCreditError, match="Add credit"):
        hosted(meter=ledger).search(TEAM, "debt")
    assert ledger.entries == ["released"]


@pytest.mark.parametrize("vector", [[0.0, 0.0], [float("nan"), 1.0], [1e39, 1.0], [], "base64", None])
def test_an_unusable_vector_is_refused_and_nothing_is_stored(hosted, embeddings, vector):
    embeddings.embed = lambda text, size: vector
    with pytest.raises(RunError, match="scripted"):
        hosted().add(TEAM, [Draft(text="Debt fell.")])
    assert hosted().list(TEAM) == []


@pytest.mark.parametrize("store", [{"_type": "perdure_memory"}, S3 | {"create_if_missing": True}])
def test_mixing_models_is_refused(hosted, opener, store):
    opener(store).add(TEAM, [Draft(text="Debt fell.")])
    other = hosted(config=store | {"embedder": "e"})
    for call in (lambda: other.add(TEAM, [Draft(text="Sales rose.")]), lambda: other.search(TEAM, "debt")):
        with pytest.raises(SettingsError, match=r"e5-small.*memory migrate"):
            call()


def test_removing_a_memory_drops_its_cached_vector(hosted, embeddings):
    for _ in range(2):
        hosted().add(TEAM, [Draft(text="Debt fell.", ticker="A")])
        hosted().remove(TEAM, Filter(ticker="A"))
    assert len(embeddings.calls) == 2


def test_a_damaged_cache_only_costs_time(opener, tmp_path):
    (tmp_path / "embeddings-v1.db").write_bytes(b"junk" * 1000)
    assert opener(cache_dir=tmp_path).add(TEAM, [Draft(text="Debt fell.")]).new == 1


def test_a_local_vector_does_not_depend_on_its_batch():
    [alone], _ = Local(E5).send(["Debt fell."], "passage")
    [_, together], _ = Local(E5).send(["A much longer text. " * 30, "Debt fell."], "passage")
    assert np.array_equal(alone, together)


def test_a_folder_without_a_working_model_says_how_to_supply_one(tmp_path):
    with pytest.raises(SettingsError, match=r"has no tokenizer\.json.*PERDURE_EMBEDDING_MODEL"):
        Local(MINILM, tmp_path).send(["text"], "query")
    for name in ("tokenizer.json", "model.onnx"):
        (tmp_path / name).write_text("junk")
    with pytest.raises(SettingsError, match=r"Cannot load.*PERDURE_EMBEDDING_MODEL"):
        Local(MINILM, tmp_path).send(["text"], "query")


def test_opening_loads_nothing_heavy_and_a_model_that_cannot_be_had_is_explained(tmp_path):
    script = f"""
import pathlib, sys
from perdure.memory.config import open_memory
memory = open_memory({S3}, database=None, cache_dir=pathlib.Path.cwd())
print(sorted({{"boto3", "nat", "onnxruntime", "huggingface_hub", "sqlalchemy"}} & set(sys.modules)))
memory.embedder.embed(["text"])
"""
    offline = os.environ | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    done = subprocess.run([sys.executable, "-c", script], env=offline, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "[]\n"
    assert "PERDURE_EMBEDDING_MODEL" in done.stderr.splitlines()[-1]
