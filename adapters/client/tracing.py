"""OpenTelemetry spans, if the application has set a tracer provider. They hold no users' values."""

import asyncio
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from tasktrail.domain.wire.errors import TasktrailError

_UNTRACED = nullcontext()
_HOUSEKEEPING = ("query.", "command.worker.", "command.blob.", "command.handler.", "command.tool.")


def is_on() -> bool:
    # An application that has set a provider has imported this module. Looking it up, and not
    # importing it, keeps start-up fast for everyone else.
    trace = sys.modules.get("opentelemetry.trace")
    if trace is None or not hasattr(trace, "get_tracer_provider"):
        return False
    idle = (trace.ProxyTracerProvider, trace.NoOpTracerProvider)
    return not isinstance(trace.get_tracer_provider(), idle)


def request(route: str) -> AbstractContextManager[str | None]:
    """Open a span for a command, and give the traceparent to send with it.

    A job's own commands get no span, since they are part of the job's.
    """
    if not is_on() or route.startswith(_HOUSEKEEPING):
        return _UNTRACED
    if route.startswith("command.lease."):
        return nullcontext(_traceparent())
    return _command(route.removeprefix("command."))


def invocation(claim: dict[str, Any]) -> AbstractContextManager[None]:
    if not is_on():
        return _UNTRACED
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    # With no traceparent this context is empty, so the worker's own span is never the parent.
    carrier = {"traceparent": claim.get("traceparent") or ""}
    parent = TraceContextTextMapPropagator().extract(carrier)
    facts = _about(claim) | {"job.attempt": claim["attempt"]}
    return _span(f"job {claim['handler']}", "CONSUMER", facts, parent)


def step(claim: dict[str, Any], key: str, attempt: int) -> AbstractContextManager[None]:
    if not is_on():
        return _UNTRACED
    facts = _about(claim) | {"step.key": key, "step.attempt": attempt}
    return _span(f"step {key}", "INTERNAL", facts)


def failed(code: str) -> None:
    """Mark the current span as failed. It gets only the code, since a message may quote a value."""
    if is_on():
        from opentelemetry import trace

        trace.get_current_span().set_status(trace.StatusCode.ERROR, code)


def _about(claim: dict[str, Any]) -> dict[str, Any]:
    return {"job.id": claim["job_id"], "handler": claim["handler"]}


def _traceparent() -> str | None:
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    carrier: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(carrier)
    return carrier.get("traceparent")


@contextmanager
def _command(name: str) -> Iterator[str | None]:
    with _span(f"command {name}", "PRODUCER", {"command": name}):
        try:
            yield _traceparent()
        except TasktrailError as error:
            failed(error.code)
            raise


@contextmanager
def _span(name: str, kind: str, facts: dict[str, Any], parent: Any = None) -> Iterator[None]:
    from opentelemetry import trace

    tracer = trace.get_tracer_provider().get_tracer("tasktrail")
    with tracer.start_as_current_span(
        name,
        parent,
        trace.SpanKind[kind],
        attributes={f"tasktrail.{fact}": value for fact, value in facts.items()},
        record_exception=False,
        set_status_on_exception=False,
    ) as span:
        try:
            yield
        except asyncio.CancelledError:
            span.set_attribute("tasktrail.interrupted", True)
            raise
