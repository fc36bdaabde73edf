import pytest

from perdure.core.errors import SettingsError
from perdure.core.mcp_settings import McpServer
from perdure.tools.mcp.entries import Entry


def entry(**keys):
    return Entry("shop", McpServer(**keys))


@pytest.mark.parametrize(
    "keys",
    [
        {"command": "x", "env": {"SHOP_TOKEN": "open-sesame"}},
        {"command": "x", "env": {"DATABASE": "postgresql://me:open-sesame@localhost/shop"}},
        {"command": "x", "args": ["--api-key", "open-sesame"]},
        {"command": "x", "args": ["--password=open-sesame"]},
        {"command": "x", "args": ["--header", "Authorization: Bearer open-sesame"]},
        {"command": "x", "args": ["${env:SHOP_SECRET}"]},
        {"url": "http://localhost/mcp?apiKey=open-sesame"},
        {"url": "http://localhost/${SHOP_SECRET}/mcp"},
        {"url": "http://localhost/mcp", "headers": {"Authorization": "Bearer open-sesame"}},
    ],
)
def test_a_credential_is_kept_out_of_results_and_errors(monkeypatch, keys):
    monkeypatch.setenv("SHOP_SECRET", "open-sesame")
    made = entry(**keys)
    assert made.without_credentials({"said": ["I got open-sesame."]}) == {"said": ["I got [redacted]."]}
    assert made.without_settings("I got open-sesame.") == "I got [redacted]."


def test_ordinary_settings_stay_in_results_and_only_paths_stay_in_errors(tmp_path):
    made = entry(command="x", env={"TZ": "Europe/Paris", "PROJECT_KEY": "PLATFORM", "AUTH": True, "IN": str(tmp_path)})
    said = f"Europe/Paris PLATFORM true {tmp_path}"
    assert made.without_credentials(said) == said
    assert made.without_settings(said) == f"[redacted] [redacted] [redacted] {tmp_path}"


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"command": "x", "env": {"A": "${NOT_EXPORTED}"}}, r"`mcp_servers\.shop\.env\.A` uses \$\{NOT_EXPORTED\}"),
        ({"command": "x", "args": ["${input:key}"]}, "asks an editor"),
        ({"url": "localhost/hush"}, "not an address"),
        ({"url": "http://localhost:hush"}, "not an address"),
        ({"url": "http://localhost/sse", "type": "sse"}, "streamable HTTP"),
        ({"url": "http://localhost", "headers": {"A": "hush\nhush"}}, "one line of ASCII"),
    ],
)
def test_an_entry_that_can_never_work_is_refused(keys, said):
    with pytest.raises(SettingsError, match=said) as refused:
        entry(**keys)
    assert "hush" not in str(refused.value)
