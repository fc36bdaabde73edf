"""Registers coverage as a NAT workflow, so that `nat run` and `nat serve` start durable runs."""

# NAT ships no type information.
# mypy: disable-error-code="misc, call-arg, untyped-decorator"

from collections.abc import AsyncIterator
from contextlib import closing
from datetime import date
from pathlib import Path

from pydantic import ConfigDict, Field

from nat.plugin_api import Builder, FunctionBaseConfig, FunctionInfo, register_function

MOST_TICKERS = 100
AT_ONCE = 8


class CoverageConfig(FunctionBaseConfig, name="perdure_coverage"):
    """Research, Analysis and Synthesis over SEC filings, with Perdure's own settings, budgets and memory."""

    model_config = ConfigDict(extra="forbid")

    edgar: str | None = Field(default=None, description="A folder or URL to read filings from. Default: live EDGAR.")
    as_of: date | None = Field(default=None, description="Use only what was known by the end of this day.")
    team: str = Field(default="default", description="The team to act as.")
    settings: Path | None = Field(default=None, description="Perdure's settings. Default: perdure.yaml in its home.")


@register_function(config_type=CoverageConfig)
async def perdure_coverage(config: CoverageConfig, _builder: Builder) -> AsyncIterator[FunctionInfo]:
    from perdure.activities.messages import COVERAGE
    from perdure.core.logs import configure_logs
    from perdure.core.settings import load_settings
    from perdure.engine.results import CoverageResult, results_of
    from perdure.engine.services import Services
    from perdure.engine.starting import check_pipeline, start_coverage
    from perdure.worker.runner import blocking, start_worker

    with closing(Services(load_settings(config.settings))) as services:
        configure_logs(services.settings)
        source = services.source(config.edgar)
        services.edgar(source)
        await blocking(lambda: check_pipeline(services, config.team, [COVERAGE]))

        def told(result: CoverageResult) -> str:
            if result.note is None:
                return f"{result.ticker} {result.status} (run {result.run_id}): {result.reason}"
            return Path(result.note).read_text(encoding="utf-8")

        async with start_worker(services) as worker:
            # NAT makes the parameter's name the key of a request's body, and this is the one that its agents use.
            async def cover(input_message: str) -> str:
                """Write a research note on each of these stock tickers, separated by commas or spaces."""
                symbols = input_message.replace(",", " ").split()
                if not 0 < len(symbols) <= MOST_TICKERS:
                    return f"Give 1 to {MOST_TICKERS} tickers, separated by commas or spaces."
                started = await blocking(
                    lambda: start_coverage(
                        services, worker.queue, symbols, source=source, as_of=config.as_of, team=config.team
                    )
                )
                for run in started:  # All at once, so that they finish even if the caller hangs up.
                    await worker.start(run)
                ended = await worker.drive_all(started, AT_ONCE, lambda _run: None)
                results = await blocking(lambda: results_of(services, ended))
                return "\n\n".join(told(each) for each in results if isinstance(each, CoverageResult))

            yield FunctionInfo.from_fn(cover, description=cover.__doc__)
