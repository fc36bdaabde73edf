"""Registers each application's pipeline that takes subjects as the NAT function `perdure_NAME`.

`nat run` and `nat serve` then start durable runs, with Perdure's own settings, budgets and memory.
"""

# NAT ships no type information.
# mypy: disable-error-code="misc, call-arg, untyped-decorator"

import types
from collections.abc import AsyncIterator
from contextlib import closing
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from nat.plugin_api import Builder, FunctionBaseConfig, FunctionInfo, register_function
from perdure.core.logs import configure_logs
from perdure.core.settings import load_settings
from perdure.engine import pipelines, starting
from perdure.engine.pipelines import Pipeline
from perdure.engine.results import Result, results_of
from perdure.engine.services import Services

MOST_SUBJECTS = 100


class _Keys(BaseModel):
    as_of: date | None = Field(default=None, description="Use only what was known by the end of this day.")
    team: str = Field(default="default", description="The team to act as.")
    settings: Path | None = Field(default=None, description="Perdure's settings. Default: perdure.yaml in its home.")


def _register(pipeline: Pipeline) -> None:
    bases = tuple(filter(None, [FunctionBaseConfig, _Keys, pipeline.options]))
    body = {"__module__": __name__, "__doc__": pipeline.description, "model_config": ConfigDict(extra="forbid")}
    config_type = types.new_class(
        f"{pipeline.name.title()}Config", bases, {"name": f"perdure_{pipeline.name}"}, lambda space: space.update(body)
    )

    @register_function(config_type=config_type)
    async def build(config: Any, _builder: Builder) -> AsyncIterator[FunctionInfo]:
        from perdure.core.threads import blocking
        from perdure.worker.runner import start_worker

        options = config.model_dump(mode="json", include=set(pipeline.options.model_fields if pipeline.options else ()))
        start = partial(starting.start_on_subjects, team=config.team, as_of=config.as_of, options=options)
        with closing(Services(load_settings(config.settings))) as services:
            configure_logs(services.settings)
            await blocking(lambda: starting.check_pipeline(services, config.team, [pipeline.name]))
            async with start_worker(services) as worker:
                # NAT makes the parameter's name the key of a request's body, and this is the one that its agents use.
                async def run(input_message: str) -> str:
                    subjects = input_message.replace(",", " ").split()
                    if not 0 < len(subjects) <= MOST_SUBJECTS:
                        return f"Give 1 to {MOST_SUBJECTS} subjects, separated by commas or spaces."
                    started = await blocking(lambda: start(services, worker.queue, pipeline.name, subjects))
                    for each in started:  # All at once, so that they finish even if the caller hangs up.
                        await worker.start(each)
                    ended = await worker.drive_all(started, pipeline.at_once, lambda _run: None)
                    return await blocking(lambda: "\n\n".join(map(_told, results_of(services, ended))))

                how = "Separate the subjects with commas or spaces."
                yield FunctionInfo.from_fn(run, description=f"{pipeline.description} {how}".strip())


def _told(result: Result) -> str:
    return result.as_text() or f"{result.subject} {result.status} (run {result.run_id}): {result.reason or 'no output'}"


for _pipeline in pipelines.named().values():
    if _pipeline.subject:
        _register(_pipeline)
