import pytest
from pydantic import SecretStr

from perdure.llm.vendors import NVIDIA, OPENAI


@pytest.mark.parametrize("vendor", [OPENAI, NVIDIA])
def test_the_environments_key_is_for_the_vendors_address_and_a_given_key_for_any(vendor, monkeypatch):
    monkeypatch.setenv(vendor.key_variable, "the-vendors\n")
    assert vendor.key_for("m", f"{vendor.url}/", None) == "the-vendors"
    assert vendor.key_for("m", vendor.url.replace("https", "http"), None) is None
    assert vendor.key_for("m", "http://127.0.0.1/v1", SecretStr("mine")) == "mine"
