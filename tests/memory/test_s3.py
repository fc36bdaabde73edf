"""What is particular to S3 Vectors: set-up, limits, failures and the two index modes."""

from datetime import UTC, datetime

import boto3
import numpy as np
import pytest
from botocore.exceptions import ClientError

from perdure.core.errors import InputError, OutageError, SettingsError
from perdure.memory.backend import Query
from perdure.memory.record import Draft, Filter, Scope
from perdure.memory.s3 import backend
from perdure.memory.s3.bucket import Bucket
from perdure.memory.transfer import every_record
from tests.support.json_server import aws_environment
from tests.support.memories import S3

TEAM = Scope()
NAMES = {"vectorBucketName": S3["bucket"], "indexName": S3["index"]}


def stored(server):
    return server.buckets[S3["bucket"]][S3["index"]]["vectors"]


def by_hand(**changes):
    client = boto3.client("s3vectors")
    client.create_vector_bucket(vectorBucketName=S3["bucket"])
    keys = {"nonFilterableMetadataKeys": ["content", "record"]}
    shape = {"dataType": "float32", "dimension": 384, "distanceMetric": "cosine", "metadataConfiguration": keys}
    client.create_index(**NAMES, **shape | changes)


def test_init_creates_bucket_and_index_once(s3, opener):
    assert opener(S3).initialise() == ["bucket agent-memory", "index research"]
    assert opener(S3).initialise() == []


def test_init_adds_keyword_search_and_search_works_while_it_builds(s3, opener):
    by_hand()
    memory = opener(S3)
    assert memory.initialise() == ["keyword search on research"]
    memory.add(TEAM, [Draft(text="Debt fell.")])
    assert memory.search(TEAM, "debt")


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"dimension": 1024}, "dimension 1024"),
        ({"distanceMetric": "euclidean"}, "euclidean"),
        ({"metadataConfiguration": {"nonFilterableMetadataKeys": ["content"]}}, "non-filterable"),
        ({"metadataConfiguration": {"nonFilterableMetadataKeys": ["content", "record", "ticker"]}}, "non-filterable"),
    ],
)
def test_an_unsuitable_index_is_a_start_up_error_with_its_remedy(s3, opener, change, named):
    by_hand(**change)
    with pytest.raises(SettingsError, match=f"{named}.*perdure memory init"):
        opener(S3).check()


@pytest.mark.parametrize("per_team", [False, True])
def test_a_missing_bucket_is_not_an_empty_memory(s3, opener, per_team):
    with pytest.raises(SettingsError, match="perdure memory init"):
        opener(S3 | {"index_per_team": per_team}).search(TEAM, "debt")


def test_an_outage_is_not_an_empty_memory(s3, on_s3):
    s3.down = True
    for call in (lambda: on_s3.search(TEAM, "debt"), lambda: on_s3.list(TEAM), lambda: on_s3.remove(TEAM, keys=["k"])):
        with pytest.raises(OutageError, match="agent-memory/research"):
            call()


def test_a_server_that_has_gone_is_an_outage(s3, opener):
    s3.__exit__()
    with pytest.raises(OutageError, match="Cannot reach"):
        opener(S3).list(TEAM)


def test_throttling_is_ridden_out_and_a_503_shrinks_the_batch(s3, on_s3):
    s3.faults["PutVectors"].extend([429, 500])
    s3.faults["QueryVectors"].extend([429, 429])
    s3.put_capacity = 12
    on_s3.add(TEAM, [Draft(text="Lot received.", id=str(n)) for n in range(40)])
    assert [request["vectors"] for request in s3.requests("PutVectors")] == [40, 40, 40, 20, 10, 10, 10, 10]
    assert len(on_s3.list(TEAM)) == 40


def test_batches_are_split_by_bytes(s3, on_s3):
    metadata = {"content": "é" * 10_000}
    vectors = [{"key": str(n), "data": {"float32": [1.0] * 384}, "metadata": metadata} for n in range(360)]
    Bucket(S3["bucket"], None).put(S3["index"], vectors)
    assert (len(s3.requests("PutVectors")), len(stored(s3))) == (2, 360)
    assert list(every_record(on_s3)) == []  # They are not Perdure's, and are left alone.


def test_the_largest_record_that_the_schema_allows_fits(s3, on_s3):
    scope = Scope(team_id="t" * 200, user_id="u" * 200, agent_id="a" * 200, branch="b" * 64)
    phrases = dict.fromkeys(("id", "subject", "thread"), "p" * 1000)
    lineage = {"derived_from": [f"{n:064}" for n in range(200)], "about": "k" * 64, "source": "s" * 2000}
    labels = {"ticker": "T" * 64, "tags": [f"{n:020}" for n in range(20)], "data": {"d": "d" * 11_990}}
    on_s3.add(scope, [Draft(text=text * 1000, **phrases, **lineage, **labels) for text in "🙂🙃"])
    assert len(on_s3.list(scope, Filter(history=True))) == 2


def test_a_missing_permission_is_named(s3, on_s3):
    s3.denied = {"GetVectors"}
    with pytest.raises(SettingsError, match="s3vectors:GetVectors"):
        on_s3.search(TEAM, "debt")


def test_scope_holds_even_if_the_service_ignores_the_filter(s3, on_s3):
    for scope in (Scope(team_id="other"), Scope(user_id="ann")):
        on_s3.add(scope, [Draft(text="A secret.", subject="s")])
    on_s3.add(TEAM, [Draft(text="No secret.", subject="s", known_at=datetime(2020, 1, 1, tzinfo=UTC))])
    s3.ignores_filters = True
    assert (
        [hit.record.text for hit in on_s3.search(TEAM, "secret")]
        == [each.text for each in on_s3.list(TEAM)]
        == ["No secret."]
    )


def test_a_half_written_memory_is_invisible_until_the_write_is_repeated(s3, on_s3):
    draft = Draft(text="A long filing. " * 200)
    [key] = on_s3.add(TEAM, [draft]).keys
    del stored(s3)[f"{key}#2"]
    assert on_s3.search(TEAM, "filing") == on_s3.list(TEAM) == []
    assert on_s3.add(TEAM, [draft]).new == 1
    assert on_s3.list(TEAM)[0].text == draft.text
    on_s3.remove(TEAM, keys=[key])
    assert stored(s3) == {}


def test_keyword_matches_neighbours_and_replacements_are_found_beyond_the_nearest(s3, on_s3, monkeypatch):
    monkeypatch.setattr(backend, "_BY_MEANING", 6)
    on_s3.add(TEAM, [Draft(text=f"The supplier contract for plant {n} was signed.") for n in range(8)])
    on_s3.add(TEAM, [Draft(text=text, thread="t") for text in ("Is the supplier contract signed?", "Not yet.")])
    on_s3.add(TEAM, [Draft(text=text, subject="deal") for text in ("Supplier contract signed.", "Called off.")])
    on_s3.add(TEAM, [Draft(text="Bananas, kiwis and a zq7 were on the table at the picnic by the lake.")])
    query = "supplier contract signed zq7"
    found = on_s3.backend.candidates(
        TEAM, Filter(), datetime.now(UTC), Query(query, on_s3.embedder.embed_query(query), on_s3.embedder.model), 1
    )
    assert {"Not yet.", "Bananas,"} <= {record.text[:8] for record in found.load(found.pool.keys)}
    assert "Called off." in [hit.record.text for hit in on_s3.search(TEAM, "Supplier contract signed.", top_k=2)]


def test_a_bad_name_is_refused_before_anything_is_sent(opener):
    with pytest.raises(InputError, match="bucket"):
        opener(S3 | {"bucket": "My_Bucket"})


@pytest.mark.parametrize(
    "request_",
    [{"filter": {"a": 1, "b": 2}}, {"filter": {}}, {"filter": {"content": "x"}}, {"filter": {"a": {"$gt": "1"}}}],
)
def test_the_test_server_refuses_what_the_service_does(on_s3, request_):
    with pytest.raises(ClientError, match="ValidationException"):
        boto3.client("s3vectors").query_vectors(**NAMES, topK=1, queryVector={"float32": [1.0] * 384}, **request_)


def test_moto_agrees_about_the_write_path(opener, monkeypatch):
    from moto import mock_aws

    for name, value in aws_environment().items():
        monkeypatch.setenv(name, value)
    with mock_aws():
        memory = opener(S3)
        assert len(memory.initialise()) == 2
        keys = memory.add(TEAM, [Draft(text="Debt fell.", tags=("a",)), Draft(text="A long filing. " * 200)]).keys
        assert opener(S3).initialise() == []
        [raw] = boto3.client("s3vectors").get_vectors(**NAMES, keys=[keys[0]], returnData=True)["vectors"]
        assert np.allclose(raw["data"]["float32"], memory.embedder.embed(["Debt fell."])[0])
        assert memory.remove(TEAM, Filter(tags=("a",))) == 1
        assert [record.text for record in memory.list(TEAM)] == ["A long filing. " * 200]
