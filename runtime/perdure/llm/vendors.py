"""The vendors whose keys are read from the environment, and where such a key may be sent."""

import os
from typing import NamedTuple

from pydantic import SecretStr

from perdure.core.errors import SettingsError
from perdure.core.metering import unbilled


class Vendor(NamedTuple):
    url: str
    key_variable: str

    def key_for(self, model_name: str, base_url: str, given: SecretStr | None) -> str | None:
        """The key to send to `base_url`: the one that the settings give, or else the vendor's if it is their address.

        A vendor's key is never offered to someone else's server.
        """
        key = given.get_secret_value().strip() if given else ""
        if not key and base_url.rstrip("/") == self.url.rstrip("/"):
            key = os.environ.get(self.key_variable, "").strip()
        if not (key.isascii() and key.isprintable()):
            problem = f"The `api_key` of {model_name} holds characters that no key has. Copy it again."
            raise unbilled(SettingsError(problem))
        return key or None


OPENAI = Vendor("https://api.openai.com/v1", "OPENAI_API_KEY")
NVIDIA = Vendor("https://integrate.api.nvidia.com/v1", "NVIDIA_API_KEY")
ANTHROPIC = Vendor("https://api.anthropic.com", "ANTHROPIC_API_KEY")
GOOGLE = Vendor("https://generativelanguage.googleapis.com", "GEMINI_API_KEY")
