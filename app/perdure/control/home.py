"""Sets a home up."""

import json
import re
from pathlib import Path

from perdure.core.errors import InputError
from perdure.core.files import read_text, write_atomically
from perdure.core.settings import FILE_NAME, default_home, load_settings
from perdure.core.yamlfile import MAX_BYTES
from perdure.engine.services import Services

_TEMPLATE = """\
# Perdure's settings. Each can be overridden by a variable: edgar_contact by PERDURE_EDGAR_CONTACT, and so on.
format: 1

# With no model, coverage writes computed notes. `_type` is openai (any compatible endpoint), nim or aws_bedrock.
# llms:
#   main: {_type: openai, model_name: my-model, base_url: "http://127.0.0.1:8000/v1", api_key: "${MY_KEY}"}
# prices:  # dollars for a million tokens; optional where the model's price is published
#   main: {input_per_mtok: 3.00, output_per_mtok: 15.00}

# Memory is in the home's database, unless this names another.
# memory:
#   main: {_type: s3vectors_memory, bucket: agent-memory, index: research, region: us-east-1, embedder: local}
"""


def initialise(config: Path | None, contact: str | None) -> Path:
    """Write the settings file if there is none, record `contact` in it, and create the store."""
    if contact is not None and not (
        re.search(r"\S+@\S+\.\S+", contact) and contact.isascii() and contact.isprintable()
    ):
        raise InputError("--contact needs an e-mail address, in plain ASCII, such as you@example.com.")
    path = config or default_home() / FILE_NAME
    exists = path.exists()
    Services(load_settings(config if exists else None)).close()
    text = read_text(path, max_bytes=MAX_BYTES) if exists else _TEMPLATE
    if contact is not None:
        kept = [line for line in text.splitlines() if not line.startswith("edgar_contact:")]
        text = "\n".join([*kept, f"edgar_contact: {json.dumps(contact)}", ""])
    if contact is not None or not exists:
        write_atomically(path, text.encode())
    return path
