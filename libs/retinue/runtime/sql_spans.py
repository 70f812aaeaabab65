"""A span for each SQL statement. It has the statement's text, and none of its values."""

from typing import Any

from opentelemetry import trace
from sqlalchemy import Engine, event

from retinue.runtime import traces
from retinue.runtime.telemetry.spans import fail

MAX_CHARACTERS = 2000


def trace_statements() -> None:
    if not event.contains(Engine, "before_cursor_execute", _begin):
        event.listen(Engine, "before_cursor_execute", _begin, named=True)
        event.listen(Engine, "after_cursor_execute", _end, named=True)
        event.listen(Engine, "handle_error", _fail)


def _begin(statement: str, context: Any, **_: object) -> None:
    # Sweepers and other loops belong to no call, and would fill the receiver with traces of one span.
    if traces.spans and context and trace.get_current_span().is_recording():
        operation = statement.split(None, 1)[0].upper()
        attributes = {
            "db.system.name": "postgresql",
            "db.operation.name": operation,
            "db.query.text": statement[:MAX_CHARACTERS],
        }
        context.span = traces.spans.tracer.start_span(operation, None, trace.SpanKind.CLIENT, attributes)


def _end(context: Any, **_: object) -> None:
    if span := getattr(context, "span", None):
        span.end()


def _fail(failure: Any) -> None:
    if (span := getattr(failure.execution_context, "span", None)) and span.is_recording():
        fail(span, type(failure.original_exception).__name__)
        span.end()
