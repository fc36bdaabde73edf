"""Fixtures: a memory on each back end, and the servers that those need."""

import os
import uuid
from contextlib import closing

import boto3
import pytest

from perdure.core import waiting
from perdure.memory.config import open_memory
from perdure.store.database import Database
from tests.support.embedding_server import EmbeddingServer
from tests.support.s3vectors_server import S3VectorsServer

S3 = {"_type": "s3vectors_memory", "bucket": "agent-memory", "index": "research", "region": "us-east-1"}
REAL_BUCKET = os.environ.get("PERDURE_TEST_S3VECTORS_BUCKET")
PGVECTOR = {"_type": "pgvector_memory"}
BACKENDS = ["embedded", "pgvector", "enhanced", "classic", "per-team", *(["aws"] if REAL_BUCKET else [])]
# For behaviour that neither an index's mode nor its naming can change.
on_each_store = pytest.mark.parametrize("memory", ["embedded", "pgvector", "classic"], indirect=True)


@pytest.fixture(scope="session")
def vector_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("vectors")


@pytest.fixture
def no_waits(monkeypatch):
    monkeypatch.setattr(waiting, "FIRST_WAIT", 0)


@pytest.fixture
def s3(monkeypatch, no_waits):
    with S3VectorsServer() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def embeddings(monkeypatch, no_waits):
    with EmbeddingServer() as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", server.url)
        yield server


@pytest.fixture
def opener(database, vector_cache):
    def open_one(config=None, **options):
        return open_memory(config, **{"database": database, "cache_dir": vector_cache, **options})

    return open_one


@pytest.fixture
def embedded(opener):
    return opener()


@pytest.fixture
def on_s3(s3, opener):
    memory = opener(S3)
    memory.initialise()
    return memory


@pytest.fixture(params=BACKENDS)
def memory(request, opener):
    if request.param == "embedded":
        yield opener()
    elif request.param in ("postgres", "pgvector"):
        with closing(Database(request.getfixturevalue("postgres_url"))) as database:
            yield opener(PGVECTOR if request.param == "pgvector" else None, database=database)
    elif request.param == "aws":
        index = f"perdure-test-{uuid.uuid4().hex[:12]}"
        opened = opener({"_type": "s3vectors_memory", "bucket": REAL_BUCKET, "index": index})
        opened.initialise()
        yield opened
        boto3.client("s3vectors").delete_index(vectorBucketName=REAL_BUCKET, indexName=index)
    else:
        server = request.getfixturevalue("s3")
        server.mode = "CLASSIC" if request.param == "classic" else "ENHANCED"
        server.list_page = 70
        opened = opener(S3 | {"index_per_team": request.param == "per-team"})
        opened.initialise()
        yield opened
