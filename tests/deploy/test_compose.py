"""docker-compose.yml with no Docker engine: its commands and environment, run as plain processes."""

import json
import re
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.parse import parse_qs

import httpx
import pytest
from huggingface_hub import hf_hub_download

from tests.deploy.tools import ROOT, tool
from tests.support.command import Perdure, wait_for
from tests.support.json_server import JsonServer

SECRETS = {"POSTGRES_PASSWORD": "p@ss/word", "PERDURE_API_TOKEN": "token", "PERDURE_EDGAR_CONTACT": "me@example.com"}
ROLES = "arn:aws:iam::123456789012:role/perdure"
AWS = {"AWS_REGION": "us-east-1", "MEMORY_BUCKET": "perdure-123456789012", "ROLE_PREFIX": ROLES}
KEYS = {"AWS_ACCESS_KEY_ID": "source", "AWS_SECRET_ACCESS_KEY": "secret"}
DOCKERFILE = (ROOT / "Dockerfile").read_text().replace("\\\n", "")


def configuration(*files, ok=True, **variables):
    named = [word for name in ("docker-compose.yml", *files) for word in ("--file", name)]
    # Neither the developer's .env nor their keys.env is read.
    words = ["--env-file", "/dev/null", *named, "config", "--format", "json", "--no-env-resolution"]
    said = tool("docker-compose", *words, ok=ok, env=variables)
    return json.loads(said) if ok else said


def image_environment(folder):
    """The last stage's variables, with its models in `folder`."""
    variables = dict(word.split("=") for word in shlex.split(re.findall(r"^ENV (.*)", DOCKERFILE, re.MULTILINE)[-1]))
    for repository, names, revision, place in re.findall(
        r"hf download (\S+) (.*) --revision (\S+) --local-dir (\S+)", DOCKERFILE
    ):
        files = [hf_hub_download(repository, name, revision=revision) for name in names.split()]
        (folder / Path(place).relative_to(variables["PERDURE_EMBEDDING_MODEL"])).symlink_to(Path(files[0]).parent)
    del variables["PATH"]
    return variables | {"PERDURE_EMBEDDING_MODEL": str(folder)}


def test_ports_are_on_loopback_and_what_lasts_has_a_health_check():
    services = configuration(**SECRETS)["services"]
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", ())} == {"127.0.0.1"}
    lasting = {name for name, each in services.items() if each.get("restart") == "unless-stopped"}
    assert lasting == {name for name, each in services.items() if "healthcheck" in each}
    assert lasting == {"api", "worker", "maintenance", "postgres", "temporal", "temporal-ui"}
    assert "Put a password in .env" in configuration(ok=False, PERDURE_API_TOKEN="token")


@pytest.fixture
def stack(tmp_path, tmp_path_factory, cluster, postgres):
    """Starts a service's command. Hosts, ports and paths are rebound, and nothing else is changed."""
    services, image = configuration(**SECRETS)["services"], image_environment(tmp_path_factory.mktemp("models"))
    user = services["postgres"]["environment"]["POSTGRES_USER"]
    postgres.execute(f"CREATE ROLE {user} SUPERUSER LOGIN")
    postgres.execute(f"CREATE DATABASE {user}")
    hosts = {"@postgres:5432": f"@127.0.0.1:{postgres.port}", "temporal:7233": cluster}
    hosts |= {"0.0.0.0:9464": "127.0.0.1:0", "0.0.0.0": "127.0.0.1", "8787": "0"}

    def rebound(text):
        return re.sub("|".join(map(re.escape, hosts)), lambda found: hosts[found[0]], text)

    with ExitStack() as started:

        def container(name, replica=0):
            service = services[name]
            variables = image | {key: rebound(value) for key, value in service["environment"].items()}
            home = variables.pop("PERDURE_HOME")
            command = started.enter_context(closing(Perdure(tmp_path / f"{name}-{replica}", **variables)))
            for mount in service["volumes"]:
                if mount["type"] == "bind":
                    shutil.copy(mount["source"], command.home / Path(mount["target"]).relative_to(home))
            return command, list(map(rebound, service["command"]))

        yield services, container
    postgres.drop_database(postgres.url(user))
    postgres.execute(f"DROP ROLE {user}")


def test_the_stacks_own_commands_turn_an_event_into_a_note(stack, fiction):
    services, container = stack
    command, words = container("migrate")
    command.run(*words)

    standing = []
    for name in ("maintenance", "worker", "api"):
        for replica in range(services[name].get("deploy", {}).get("replicas", 1)):
            command, words = container(name, replica)
            process, monitor, *api = command.stand(*words)
            check = services[name]["healthcheck"]["test"][-1].replace("http://127.0.0.1:9464", monitor)
            subprocess.run([sys.executable, "-c", check], check=True)
            standing.append((command, process))
    assert len(standing) == 4

    agent = {"kind": "agent", "name": "desk", "pipeline": "coverage", "edgar": str(fiction)}
    standing[1][0].apply(agent | {"triggers": [{"event": "com.example.alert"}]})
    event = {"specversion": "1.0", "id": "1", "source": "test", "type": "com.example.alert", "subject": "MARLO"}
    assert httpx.post(f"{api[0]}/v1/events", json=event).status_code == 401
    headers = {"Authorization": f"Bearer {SECRETS['PERDURE_API_TOKEN']}", "Host": "api:8787"}
    with httpx.Client(base_url=f"{api[0]}/v1", headers=headers, timeout=60) as client:
        assert client.post("/events", json=event).status_code == 202
        [run] = wait_for(lambda: [each for each in client.get("/runs").json() if each["status"] != "running"])
        assert run["status"] == "completed", run
        assert len(client.get("/companies/MARLO/notes").json()) == 1
        assert "MARLO" in client.get("/memory", params={"query": "revenue"}).text

    for _, process in standing:
        process.send_signal(signal.SIGTERM)
    for command, process in standing:
        assert all(json.loads(line) for line in command.finish(process).stderr.splitlines())
        assert not (command.home / "perdure.db").exists()


class Sts(JsonServer):
    """Answers AssumeRole with the role's ARN as the access key."""

    def answer(self, path, headers, raw):
        keys = f"<AccessKeyId>{parse_qs(raw.decode())['RoleArn'][0]}</AccessKeyId><SecretAccessKey>s</SecretAccessKey>"
        rest = "<SessionToken>t</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration>"
        result = f"<AssumeRoleResult><Credentials>{keys}{rest}</Credentials></AssumeRoleResult>"
        return 200, {}, f"<AssumeRoleResponse>{result}</AssumeRoleResponse>".encode()


def test_the_aws_override_gives_each_process_its_role_and_the_index(tmp_path):
    project = configuration("deploy/compose/aws.yml", **SECRETS, **AWS, **KEYS)
    (tmp_path / "config").write_text(project["configs"]["aws"]["content"])
    shutil.copy(ROOT / "deploy" / "compose" / "perdure.yaml", tmp_path)
    script = """
import boto3
from perdure.core.settings import load_settings
from perdure.memory.config import place_of
print(boto3.Session().get_credentials().access_key, place_of(load_settings().memory["main"], {}).name)
"""
    with Sts() as sts:
        local = {"AWS_CONFIG_FILE": str(tmp_path / "config"), "PERDURE_HOME": str(tmp_path), "HOME": str(tmp_path)}
        local |= {"AWS_ENDPOINT_URL": sts.url, "AWS_EC2_METADATA_DISABLED": "true"}
        for name, role in {"api": "reader", "worker": "writer", "maintenance": "maintenance"}.items():
            variables = project["services"][name]["environment"] | local
            said = subprocess.check_output([sys.executable, "-c", script], env=variables, text=True)
            assert said == f"{ROLES}-{role} index perdure-123456789012/memory\n"
