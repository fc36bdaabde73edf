"""OpenTelemetry spans. A run keeps its place in a trace in the store, so the trace survives what the run survives."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider

FLUSH_MILLISECONDS = 3000

Attribute = str | int | float | None


def endpoint_variable() -> str | None:
    """The name of the variable that says where spans go, if one is set."""
    return next(filter(os.environ.get, ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")), None)


def is_on() -> bool:
    return _provider() is not None


def span(name: str, parent: str | None = None, **attributes: Attribute) -> AbstractContextManager[None]:
    """`parent` is a W3C traceparent, and defaults to the span in progress. No attribute may hold anyone's text."""
    provider = _provider()
    return _span(provider, name, parent, attributes) if provider else nullcontext()


def annotate(**attributes: Attribute) -> None:
    if is_on():
        from opentelemetry.trace import get_current_span

        get_current_span().set_attributes(_named(attributes))


def traceparent() -> str | None:
    """The span in progress, in the form that `span` takes as a parent."""
    carrier: dict[str, str] = {}
    if is_on():
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        TraceContextTextMapPropagator().inject(carrier)
    return carrier.get("traceparent")


def flush() -> None:
    if provider := _provider():
        provider.force_flush(FLUSH_MILLISECONDS)


@contextmanager
def _span(
    provider: "TracerProvider", name: str, parent: str | None, attributes: dict[str, Attribute]
) -> Iterator[None]:
    from opentelemetry.trace import StatusCode
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    context = TraceContextTextMapPropagator().extract({"traceparent": parent}) if parent else None
    # An error's text may quote a prompt, so only its type is recorded.
    with provider.get_tracer("perdure").start_as_current_span(
        name, context, attributes=_named(attributes), record_exception=False, set_status_on_exception=False
    ) as current:
        try:
            yield
        except Exception as error:
            current.set_status(StatusCode.ERROR, type(error).__name__)
            raise


def _named(attributes: dict[str, Attribute]) -> dict[str, str | int | float]:
    return {key if "." in key else f"perdure.{key}": value for key, value in attributes.items() if value is not None}


@cache
def _provider() -> "TracerProvider | None":
    if not endpoint_variable():
        return None
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    resource = Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME") or "perdure"})
    provider = TracerProvider(resource=resource)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    return provider
