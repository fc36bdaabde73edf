"""Structured logs on standard error. Activities bind the run's id; workflows log nothing, so replay repeats nothing."""

import logging
import sys
import warnings

import structlog

from perdure.core.settings import Settings

# These report, with tracebacks and sometimes with request bodies, failures that Perdure explains itself.
_NOISY = (
    "temporalio.activity",
    "temporalio.core",
    "openai",
    "botocore",
    "boto3",
    "httpx",
    "httpx2",
    "httpcore",
    "httpcore2",
    "mcp",
    "client",  # The MCP SDK's session logs under this name.
)
_CONTEXT: tuple[structlog.typing.Processor, ...] = (
    structlog.contextvars.merge_contextvars,
    structlog.processors.add_log_level,
    structlog.processors.TimeStamper(fmt="iso"),
    structlog.processors.format_exc_info,
)


class _CurrentStderr:
    """Looks the stream up at each write, so that lines appear above a progress display instead of through it."""

    def write(self, text: str) -> None:
        sys.stderr.write(text)

    def flush(self) -> None:
        sys.stderr.flush()


def configure_logs(settings: Settings, *, verbose: bool = False) -> None:
    level = logging.getLevelNamesMapping()[settings.log_level.upper()]
    render: structlog.typing.Processor = (
        structlog.processors.JSONRenderer()
        if settings.log_format == "json"
        else structlog.dev.ConsoleRenderer(colors=False, exception_formatter=structlog.dev.plain_traceback)
    )
    structlog.configure(
        processors=[*_CONTEXT, render],
        wrapper_class=structlog.make_filtering_bound_logger(min(level, logging.INFO) if verbose else level),
        logger_factory=structlog.WriteLoggerFactory(_CurrentStderr()),  # type: ignore[arg-type]
    )
    for name in _NOISY:
        logging.getLogger(name).setLevel(logging.CRITICAL)
    logging.getLogger("temporalio.worker._workflow").addFilter(_stall_in_a_line)
    warnings.filterwarnings("ignore", "Cannot find activity to cancel")


def _stall_in_a_line(record: logging.LogRecord) -> bool:
    """The SDK takes a process that was frozen, or a machine that slept, for a deadlock. The task is tried again."""
    if record.exc_info and "TMPRL1101" in str(record.exc_info[1]):
        record.msg, record.args, record.exc_info = (
            "A workflow task stalled for over 2 s, and will be retried.",
            (),
            None,
        )
    return True


def log_libraries_as_json() -> None:
    """For a process that is Perdure's own, so that a collector meets no line which it cannot parse."""
    handler = logging.StreamHandler()
    render = structlog.processors.JSONRenderer()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(render, foreign_pre_chain=_CONTEXT))
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
