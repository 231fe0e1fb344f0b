"""What tracing libraries are told, if the app uses them: OpenTelemetry of each attempt, and Sentry of exceptions."""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from importlib.util import find_spec

from cronkit.definitions.context import Context


def is_tracing() -> bool:
    """Without a provider, spans go nowhere, so they are not worth the import or their cost at each start."""
    if "opentelemetry.trace" not in sys.modules and not (
        "OTEL_PYTHON_TRACER_PROVIDER" in os.environ and find_spec("opentelemetry")
    ):
        return False
    from opentelemetry import trace

    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider)


@contextmanager
def span(ctx: Context) -> Iterator[None]:
    from opentelemetry import context, trace

    attributes: dict[str, str | int] = {
        "cronkit.job": ctx.name,
        "cronkit.scheduled_at": ctx.scheduled_at.isoformat(),
        "cronkit.attempt": ctx.attempt,
        "cronkit.run_id": ctx.run_id,
    }
    with trace.get_tracer("cronkit").start_as_current_span(ctx.name, context.Context(), attributes=attributes) as one:
        try:
            yield
        finally:
            if ctx.signal.aborted:
                one.set_status(trace.StatusCode.ERROR, ctx.signal.reason)


def tell_sentry(error: BaseException, extra: dict[str, object]) -> None:
    """From its version 3, it makes no events of log records unless asked. It drops an exception that it already has."""
    if sentry := sys.modules.get("sentry_sdk"):
        with suppress(Exception):
            sentry.capture_exception(error, extras=extra)


def hidden_from_sentry() -> AbstractContextManager[object]:
    """It notes the URL of each request, and sends those notes with the next event."""
    return getattr(sys.modules.get("sentry_sdk"), "isolation_scope", nullcontext)()
