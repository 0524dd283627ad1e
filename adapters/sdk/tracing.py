"""OpenTelemetry spans, if the application has set a tracer provider. They hold no users' values."""

import asyncio
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

_UNTRACED = nullcontext()


def _is_on() -> bool:
    # Whoever has set a provider has imported this, so nobody else pays for the import.
    trace = sys.modules.get("opentelemetry.trace")
    if trace is None or not hasattr(trace, "get_tracer_provider"):
        return False
    idle = (trace.ProxyTracerProvider, trace.NoOpTracerProvider)
    return not isinstance(trace.get_tracer_provider(), idle)


def traceparent() -> str | None:
    """Of the current span."""
    if not _is_on():
        return None
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    carrier: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(carrier)
    return carrier.get("traceparent")


def invocation(claim: dict[str, Any]) -> AbstractContextManager[None]:
    if not _is_on():
        return _UNTRACED
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    # With no traceparent this context is empty, so the worker's own span is never the parent.
    carrier = {"traceparent": claim.get("traceparent") or ""}
    parent = TraceContextTextMapPropagator().extract(carrier)
    return _span(f"job {claim['handler']}", claim, {"job.attempt": claim["attempt"]}, parent)


def step(claim: dict[str, Any], key: str, attempt: int) -> AbstractContextManager[None]:
    if not _is_on():
        return _UNTRACED
    return _span(f"step {key}", claim, {"step.key": key, "step.attempt": attempt}, None)


def failed(code: str) -> None:
    """Mark the current span. An error's message may quote a value, so it gets only the code."""
    if _is_on():
        from opentelemetry import trace

        trace.get_current_span().set_status(trace.StatusCode.ERROR, code)


@contextmanager
def _span(name: str, claim: dict[str, Any], facts: dict[str, Any], parent: Any) -> Iterator[None]:
    from opentelemetry import trace

    facts = {"job.id": claim["job_id"], "handler": claim["handler"], **facts}
    tracer = trace.get_tracer_provider().get_tracer("tasktrail")
    with tracer.start_as_current_span(
        name,
        parent,
        attributes={f"tasktrail.{fact}": value for fact, value in facts.items()},
        record_exception=False,
        set_status_on_exception=False,
    ) as span:
        try:
            yield
        except asyncio.CancelledError:
            span.set_attribute("tasktrail.interrupted", True)
            raise
