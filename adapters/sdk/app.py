"""An application: the handlers that a worker offers."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, get_type_hints, overload

import orjson
from pydantic import TypeAdapter, ValidationError
from pydantic.json_schema import JsonSchemaMode

from tasktrail.adapters.sdk.connection import Fields, validated
from tasktrail.commands.jobs.workers import Register
from tasktrail.domain import limits
from tasktrail.domain.errors import TasktrailError, shorten
from tasktrail.domain.jobs.retry import Retry
from tasktrail.domain.values import spell_path

F = TypeVar("F", bound=Callable[..., Any])


def _adapter(hint: Any) -> TypeAdapter[Any] | None:
    return None if hint is Any else TypeAdapter(hint)


def _schema(adapter: TypeAdapter[Any] | None, mode: JsonSchemaMode) -> Any:
    return adapter.json_schema(mode=mode) if adapter else None


@dataclass
class JobHandler:
    function: Callable[..., Any]
    options: Fields
    input_parameter: inspect.Parameter | None
    _input_type: TypeAdapter[Any] | None = None

    def registration(self) -> Fields:
        """Annotations are read now rather than when decorating, so they may refer forward."""
        hints = get_type_hints(self.function, include_extras=True)
        if parameter := self.input_parameter:
            hint = hints.get(parameter.name, Any)
            optional = parameter.default is not parameter.empty and hint is not Any
            self._input_type = _adapter(hint | None if optional else hint)
        schemas = {
            "input_schema": _schema(self._input_type, "validation"),
            "output_schema": _schema(_adapter(hints.get("return", Any)), "serialization"),
        }
        return validated(Register, self.options | schemas)

    def arguments(self, value: Any) -> tuple[Any, ...]:
        """What follows the context in a call."""
        parameter = self.input_parameter
        if parameter is None or (value is None and parameter.default is not parameter.empty):
            return ()
        if self._input_type is None:
            return (value,)
        try:
            return (self._input_type.validate_json(orjson.dumps(value)),)
        except ValidationError as error:
            problem = error.errors()[0]
            field = spell_path(["input", *problem["loc"]])
            raise TasktrailError("invalid", f"{field}: {problem['msg']}", field) from None


class App:
    """A set of job handlers. Run it with `tasktrail worker MODULE:app`, or with `embedded`."""

    def __init__(self) -> None:
        self._handlers: dict[str, JobHandler] = {}

    @overload
    def job(self, function: F, /) -> F: ...

    @overload
    def job(
        self,
        /,
        *,
        name: str | None = None,
        version: str = "1",
        retry: Retry | None = None,
        timeout_s: float | None = None,
        callers: Sequence[str] | None = None,
    ) -> Callable[[F], F]: ...

    def job(
        self,
        function: F | None = None,
        /,
        *,
        name: str | None = None,
        version: str = "1",
        retry: Retry | None = None,
        timeout_s: float | None = None,
        callers: Sequence[str] | None = None,
    ) -> F | Callable[[F], F]:
        """Register `handler(ctx, input)` or `handler(ctx)`. Its annotations become its schemas."""

        def register(handler: F) -> F:
            if not callable(handler):
                raise TypeError(f"@app.job takes its options by keyword, as in name={handler!r}")
            options = {
                "name": handler.__name__ if name is None else name,
                "version": version,
                "description": shorten(inspect.getdoc(handler) or "", limits.TEXT_CHARS) or None,
                "retry": retry,
                "timeout_s": timeout_s,
                "callers": list(callers) if isinstance(callers, tuple) else callers,
            }
            key = validated(Register, options)["name"]
            if key in self._handlers:
                raise ValueError(f"this app already has a handler named {key!r}")
            self._handlers[key] = JobHandler(handler, options, _input_parameter(handler))
            return handler

        return register if function is None else register(function)


def _input_parameter(handler: Callable[..., Any]) -> inspect.Parameter | None:
    signature = inspect.signature(handler)
    count = min(2, max(1, len(signature.parameters)))
    misfit = TypeError(f"handler {handler.__name__} must take (ctx) or (ctx, input)")
    try:
        signature.bind(*[None] * count)
    except TypeError:
        raise misfit from None
    if next(iter(signature.parameters)) == "input":
        raise misfit
    return list(signature.parameters.values())[1] if count == 2 else None


def handlers_of(app: App) -> dict[str, JobHandler]:
    return app._handlers
