"""The CloudFormation templates, and the chart's processes at work in the roles that one of them makes."""

import json
from contextlib import closing
from datetime import UTC, datetime

import boto3
import httpx
import pytest
import yaml
from botocore.exceptions import ClientError

from perdure.budget.accounts import Payer
from perdure.core.settings import load_settings
from perdure.engine.services import Services
from perdure.memory.drafting import records_for
from perdure.memory.record import Draft, Scope
from perdure.memory.s3.layout import NON_FILTERABLE
from tests.deploy.account import Bedrock, Stack, Vectors
from tests.deploy.tools import ROOT, render, tool
from tests.support.command import wait_for
from tests.support.json_server import aws_environment

ISSUER = "oidc.eks.us-east-1.amazonaws.com/id/EXAMPLE"
LONG_AGO = datetime(2024, 1, 2, tzinfo=UTC)
EPISODES = [f"The mill was inspected. Nothing changes the thesis. The visitor was {name}." for name in "ABC"]


def release(stack, *words):
    given = f"aws.rolePrefix={stack.outputs['RolePrefix']},settings.memory.main.bucket={stack.outputs['Bucket']}"
    return render("--values", "deploy/eks/values.yaml", "--set", given, *words)


def test_the_templates_lint():
    tool("cfn-lint", "--include-checks", "I", "--", *(ROOT / "deploy" / "cloudformation").glob("*.yaml"))


def test_each_role_trusts_its_own_service_account_and_no_other():
    stack = Stack(OidcIssuer=ISSUER)
    accounts = {
        each["metadata"]["annotations"]["eks.amazonaws.com/role-arn"]: f"system:serviceaccount:perdure:{name}"
        for (kind, name), each in release(stack).items()
        if kind == "ServiceAccount"
    }
    trusted = {}
    for role in stack.made("AWS::IAM::Role"):
        [statement] = json.loads(role["AssumeRolePolicyDocument"])["Statement"]
        arn = f"arn:aws:iam::123456789012:role/{role['RoleName']}"
        trusted[arn] = statement["Condition"]["StringEquals"][f"{ISSUER}:sub"]
    assert trusted == accounts


def test_by_default_the_index_suits_the_images_embedder_and_only_the_writer_reaches_bedrock():
    stack = Stack(OidcIssuer=ISSUER)
    [index] = stack.made("AWS::S3Vectors::Index")
    assert (index["Dimension"], *index["MetadataConfiguration"]["NonFilterableMetadataKeys"]) == (384, *NON_FILTERABLE)
    roles = [role["RoleName"] for role in stack.made("AWS::IAM::Role")]
    assert [role for role in roles if "bedrock:InvokeModel" in dict(stack.grants(role))] == ["perdure-writer"]


@pytest.fixture
def stack(monkeypatch):
    made = Stack(OidcIssuer=ISSUER, Embedder="titan")
    with Vectors(made) as vectors, Bedrock(made) as bedrock:
        for name, value in aws_environment(s3vectors=vectors.url, bedrock_runtime=bedrock.url).items():
            monkeypatch.setenv(name, value)
        yield made


def test_each_role_allows_the_work_of_its_process_and_only_maintenance_deletes(
    stack, perdure, cluster, fiction, monkeypatch
):
    values = f"settings.memory.main.embedder=titan,settings.keep_expired_days=0,settings.temporal_address={cluster}"
    objects = release(stack, "--set", values, "--set", "settings.log_level=warning")
    settings = yaml.safe_load(objects["ConfigMap", "perdure-settings"]["data"]["perdure.yaml"])
    perdure.configure(**settings, database_url=f"sqlite:///{perdure.home / 'perdure.db'}")

    def start(component):
        pod = objects["Deployment", f"perdure-{component}"]["spec"]["template"]["spec"]
        account = objects["ServiceAccount", pod["serviceAccountName"]]["metadata"]
        role = account["annotations"]["eks.amazonaws.com/role-arn"].rpartition("/")[2]
        local = {"0.0.0.0": "127.0.0.1", "0.0.0.0:9464": "127.0.0.1:0", "8787": "0"}
        words = [local.get(word, word) for word in pod["containers"][0]["command"][1:]]
        return perdure.stand(*words, AWS_ACCESS_KEY_ID=role)[-1]

    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "perdure-writer")
    with closing(Services(load_settings(home=perdure.home))) as services:
        memory = services.memory(Payer())
        old = records_for(Scope(), [Draft(text=text) for text in EPISODES], memory.embedder.model, LONG_AGO)
        memory.restore(old)
        episodes = [record.key for record in old]
        expired = memory.add(Scope(), [Draft(text="It closed at $9.", known_at=LONG_AGO, expires_at="2024-02-01")]).keys
        perdure.apply(
            {"kind": "persona", "name": "scout", "instructions": "Look.", "tools": ["memory_search"]},
            {"kind": "agent", "name": "lookout", "pipeline": ["scout"], "triggers": [{"event": "alert"}]},
            {"kind": "agent", "name": "desk", "pipeline": "coverage", "edgar": str(fiction)}
            | {"triggers": [{"event": "alert"}]},
        )
        api = f"{start('api')}/v1"
        event = {"specversion": "1.0", "id": "1", "source": "test", "type": "alert", "subject": "MARLO"}
        httpx.post(f"{api}/events", json=event).raise_for_status()
        start("worker")
        ended = "SELECT pipeline, status FROM runs WHERE status != 'running' ORDER BY 1"
        wait_for(lambda: len(perdure.sql(ended)) == 3 or stack.refused, "coverage, the persona and consolidation")
        assert stack.refused == set()
        assert {status for _, status in perdure.sql(ended)} == {"completed"}
        assert {record.status_at(None) for record in memory.get(Scope(), episodes)} == {"archived"}

        assert "visitor" in httpx.get(f"{api}/memory?query=mill+visitor", timeout=60).text
        httpx.post(f"{api}/memory/{episodes[0]}/forget", timeout=60).raise_for_status()
        start("maintenance")
        erased = "SELECT 1 FROM erasures WHERE finished_at IS NOT NULL"
        wait_for(lambda: (perdure.sql(erased) and not memory.get(Scope(), expired)) or stack.refused, "the deletions")
        assert stack.refused == set()
        left = {record.key: record.status_at(None) for record in memory.get(Scope(), episodes)}
        assert left == dict.fromkeys(episodes[1:], "active")

    perdure.run("memory", "correct", episodes[2], "Nobody came.", AWS_ACCESS_KEY_ID="perdure-maintenance")
    assert httpx.post(f"{api}/memory/{episodes[1]}/correct", json={"text": "No."}, timeout=60).status_code == 403
    for role in ("perdure-reader", "perdure-writer"):
        client = boto3.Session(aws_access_key_id=role, aws_secret_access_key="testing").client("s3vectors")
        with pytest.raises(ClientError, match="AccessDenied"):
            client.delete_vectors(vectorBucketName=stack.outputs["Bucket"], indexName="memory", keys=[episodes[1]])
    assert stack.refused == {
        ("perdure-reader", "s3vectors:PutVectors"),
        ("perdure-reader", "s3vectors:DeleteVectors"),
        ("perdure-writer", "s3vectors:DeleteVectors"),
    }
    unused = {role: dict(stack.grants(role)).keys() - used for role, used in stack.used.items()}
    assert unused == {"perdure-reader": set(), "perdure-writer": set(), "perdure-maintenance": set()}
