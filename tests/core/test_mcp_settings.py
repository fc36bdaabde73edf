import json

import pytest

from perdure.core.errors import SettingsError
from perdure.core.settings import load_settings


def load(home, text):
    (home / "perdure.yaml").write_text(text)
    return load_settings(home=home)


def test_a_desktop_clients_file_is_read_as_it_is(tmp_path):
    servers = {
        "Brave Search": {
            "command": "npx",
            "args": ["-p", 80],
            "env": {"KEY": "${UNSET}", "ON": True},
            "autoApprove": [],
        },
        "docs": {"type": "streamable-http", "serverUrl": "http://127.0.0.1/mcp", "enabled": False, "timeout": 60},
        "git": {"transportType": "stdio", "command": "git-mcp", "cwd": "repo", "disabledTools": ["git_reset"]},
    }
    search, docs, git = load(tmp_path, json.dumps({"mcpServers": servers})).mcp_servers.values()
    assert (search.args, search.env, search.cwd) == (["-p", "80"], {"KEY": "${UNSET}", "ON": "true"}, str(tmp_path))
    assert (docs.url, docs.type, docs.disabled, docs.timeout) == ("http://127.0.0.1/mcp", "http", True, 60)
    assert (git.cwd, git.disabled_tools, git.trust_hints) == (str(tmp_path / "repo"), ["git_reset"], False)


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ("a: {args: [hush]}", "either `command`"),
        ("a: {command: hush, url: hush}", "either `command`"),
        ("a: {command: hush, type: http}", "needs `url`"),
        ("a: {command: hush, type: pigeon}", "`stdio` or `http`"),
        ("a: {url: hush, env: {A: hush}}", "in `headers`"),
        ("a: {command: x, headers: {A: hush}}", "in `env`"),
        ("a: {command: x, args: hush}", "valid list"),
        ("a: {command: x, timeout: 30000}", "not milliseconds"),
        ("a: {command: x, trust_hint: true}", "Did you mean `trust_hints`"),
        ("'a:b': {command: x}", "no colon"),
        ("a: hush", "mcp_servers.a"),
    ],
)
def test_a_mistake_is_named_with_its_line_and_without_its_value(tmp_path, entry, said):
    with pytest.raises(SettingsError, match=r"perdure\.yaml:3") as refused:
        load(tmp_path, f"format: 1\nmcpServers:\n  {entry}")
    assert said in str(refused.value)
    assert "hush" not in str(refused.value)


def test_both_spellings_at_once_are_refused(tmp_path):
    with pytest.raises(SettingsError, match="Join the two"):
        load(tmp_path, "mcpServers: {a: {command: x}}\nmcp_servers: {b: {command: x}}")


def test_no_repr_shows_a_secret(tmp_path):
    text = "mcp_servers: {a: {command: hush, args: [hush], env: {A: hush}}, b: {url: hush, headers: {A: hush}}}"
    settings = load(tmp_path, text)
    assert "hush" not in f"{settings!r} {settings.mcp_servers} {settings.mcp_servers['a']}"
