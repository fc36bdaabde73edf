"""The package's optional extras, and the one error that a missing one gives."""

import shlex
import sys
from importlib.util import find_spec

from perdure.core.errors import SettingsError

MODULES = {
    "anthropic": ("anthropic",),
    "aws": ("boto3",),
    "gemini": ("google.genai",),
    "nat": ("nat.builder",),
    "notify": ("apprise",),
    "postgres": ("psycopg", "pgvector"),
    "tracing": ("opentelemetry.sdk", "opentelemetry.exporter.otlp.proto.http"),
}
"""By extra, the modules that show it to be installed."""

BY_TYPE = {
    "anthropic": "anthropic",
    "gemini": "gemini",
    "google": "gemini",
    "aws_bedrock": "aws",
    "bedrock": "aws",
    "bedrock_titan": "aws",
    "titan": "aws",
    "s3vectors_memory": "aws",
    "s3_vectors": "aws",
    "pgvector_memory": "postgres",
}
"""The extra that a type of model, embedder or memory needs."""


def require(extra: str, needed_by: str) -> None:
    """Raise SettingsError unless the extra is installed. `needed_by` is the subject of the message's sentence."""
    if not all(map(_is_installed, MODULES[extra])):
        # Perdure is not on PyPI. Only this interpreter's pip is sure to take the name for the installed package.
        command = shlex.join([sys.executable, "-m", "pip", "install", f"perdure[{extra}]"])
        raise SettingsError(f"{needed_by} needs the extra `{extra}`, which is not installed. Run `{command}`.")


def require_for_type(kind: object, needed_by: str) -> None:
    """As `require`, for whichever extra that `_type` needs, if any."""
    if extra := BY_TYPE.get(str(kind).removeprefix("nat.llm/")):
        require(extra, needed_by)


def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:  # Its parent package is missing too.
        return False
