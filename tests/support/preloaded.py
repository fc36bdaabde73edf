"""What forked commands find loaded. None of it runs Python on a thread or reads a variable that a test sets."""

import gc
import warnings
from importlib import import_module

MODULES = (
    "tests.support.forking",
    "perdure.server.up",
    "perdure.memory.config",
    "perdure.server.app",
    "perdure.worker.runner",
    "perdure.server.monitor",
    "perdure.llm.model",
    "perdure.llm.compatible",
    "pydantic_ai.providers.deepseek",
    "pydantic_ai.providers.openai_compatible",
    "openai.resources",
    "alembic.command",
    "boto3",
    "genai_prices",
    "rich.progress",
    "typer",
)

gc.disable()
with warnings.catch_warnings(record=True):
    for name in MODULES:
        import_module(name)
gc.freeze()  # Or each fork's collector would walk, and thereby copy, all of it.
gc.enable()
