"""An application: the handlers and tools that a worker offers."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple, TypeVar, overload

from tasktrail.adapters.client.connection import Fields, validated
from tasktrail.adapters.worker.model import Models
from tasktrail.adapters.worker.signatures import Signature
from tasktrail.adapters.worker.tools.tools import FunctionTool
from tasktrail.commands.jobs.workers import HandlerSettings, Register
from tasktrail.commands.trees.tools import RegisterTool
from tasktrail.domain import limits
from tasktrail.domain.jobs.rates import RateLimit
from tasktrail.domain.jobs.retry import Retry
from tasktrail.domain.trees.drafts import Audience, render_options
from tasktrail.domain.trees.tools import SANDBOX
from tasktrail.domain.wire.annotations import Codec, UndefinedName
from tasktrail.domain.wire.errors import shorten
from tasktrail.domain.wire.messages import Message, Parties

F = TypeVar("F", bound=Callable[..., Any])


class JobHandler:
    """A function that is declared as a handler. Raises `TypeError` if it cannot be one."""

    def __init__(self, signature: Signature, options: Fields) -> None:
        self.function = signature.function
        self.options = options
        self.input_parameter = _input_parameter(signature)
        self._signature = signature
        # An annotation may name a class that is defined later. It is then read when the worker
        # starts.
        with suppress(UndefinedName):
            _ = self._codecs

    @cached_property
    def _codecs(self) -> tuple[Codec, Codec]:
        signature, name = self._signature, self.options["name"]
        hint: Any = Any
        if parameter := self.input_parameter:
            hint = signature.hint(parameter.name)
            if parameter.default is not parameter.empty and hint is not Any:
                hint = hint | None
        names = signature.local_names()
        reads = Codec(hint, f"the input of {name}", names=names)
        returns = signature.hint("return")
        writes = Codec(returns, f"the output of {name}", is_read=False, names=names)
        signature.forget_local_names()
        return reads, writes

    def registration(self) -> Fields:
        reads, writes = self._codecs
        schemas = {"input_schema": reads.input_schema(), "output_schema": writes.output_schema()}
        return validated(Register, self.options | schemas)

    def arguments(self, value: Any) -> tuple[Any, ...]:
        """The arguments after `ctx` with which to call the handler, given the job's input."""
        parameter = self.input_parameter
        if parameter is None or (value is None and parameter.default is not parameter.empty):
            return ()
        return (self._codecs[0].read(value, "input"),)

    def output(self, returned: Any) -> Any:
        """Convert what the handler has returned to plain JSON."""
        return self._codecs[1].write(returned, "output")


class McpServer(NamedTuple):
    address: str | Sequence[str]
    connecting: Fields
    options: Fields


class App:
    """Job handlers and tools. Run it with `tasktrail worker MODULE:app`, or with `embedded`.

    With `tasktrail[sandbox]` installed, its workers also run stored tools, unless `sandbox` is off.
    With a `model`, here or in `TASKTRAIL_MODEL`, they also offer the agent's tools and jobs. It
    is a `Model`, a Pydantic AI model, or a list in which each is the fallback for those before it.
    """

    def __init__(self, *, sandbox: bool = True, model: Models | None = None) -> None:
        self._handlers: dict[str, JobHandler] = {}
        self._tools: dict[str, tuple[FunctionTool, Fields]] = {}
        self._mcp_servers: list[McpServer] = []
        self._sandbox = sandbox
        self.model = model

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
        concurrency: int | None = None,
        rate_limit: RateLimit | None = None,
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
        concurrency: int | None = None,
        rate_limit: RateLimit | None = None,
    ) -> F | Callable[[F], F]:
        """Register `handler(ctx, input)` or `handler(ctx)`. Its annotations become its schemas."""

        def register(handler: F) -> F:
            signature = _signature("job", handler)
            options = _naming_options(signature, name) | {"version": version}
            options |= _limit_options(retry, timeout_s, callers, concurrency, rate_limit)
            key = validated(Register, options)["name"]
            if key in self._handlers:
                raise ValueError(f"this app already has a handler named {key!r}")
            self._handlers[key] = JobHandler(signature, options)
            return handler

        return register if function is None else register(function)

    @overload
    def tool(self, function: F, /) -> F: ...

    @overload
    def tool(
        self,
        /,
        *,
        name: str | None = None,
        version: str = "1",
        retry: Retry | None = None,
        timeout_s: float = limits.DEFAULT_TOOL_TIMEOUT_S,
        callers: Sequence[str] | None = None,
        concurrency: int | None = None,
        rate_limit: RateLimit | None = None,
        hide_from: Collection[Audience] = (),
        approval: Sequence[str] | None = None,
    ) -> Callable[[F], F]: ...

    def tool(
        self,
        function: F | None = None,
        /,
        *,
        name: str | None = None,
        version: str = "1",
        retry: Retry | None = None,
        timeout_s: float = limits.DEFAULT_TOOL_TIMEOUT_S,
        callers: Sequence[str] | None = None,
        concurrency: int | None = None,
        rate_limit: RateLimit | None = None,
        hide_from: Collection[Audience] = (),
        approval: Sequence[str] | None = None,
    ) -> F | Callable[[F], F]:
        """Register a tool. Its signature becomes its schema; a parameter `ctx` gets its context.

        With `approval`, each call waits until one of those principals or teams has said yes.
        """

        def register(tool: F) -> F:
            signature = _signature("tool", tool)
            options = _naming_options(signature, name) | _limit_options(
                retry, timeout_s, callers, concurrency, rate_limit
            )
            options |= {"version": version, "render_options": render_options(hide_from)}
            key = validated(RegisterTool, options)["name"]
            if key in self._tools or key == SANDBOX:
                raise ValueError(f"this app already has a tool named {key!r}")
            self._tools[key] = (FunctionTool(signature, key), options | _approval_option(approval))
            return tool

        return register if function is None else register(function)

    def mcp(
        self,
        server: str | Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        prefix: str = "",
        only: Collection[str] | None = None,
        timeout_s: float = limits.DEFAULT_TOOL_TIMEOUT_S,
        callers: Sequence[str] | None = None,
        concurrency: int | None = None,
        rate_limit: RateLimit | None = None,
        approval: Sequence[str] | None = None,
    ) -> None:
        """Offer the tools of an MCP server: a URL, or a command as a list of words."""
        if not server or (
            isinstance(server, str) and not server.startswith(("http://", "https://"))
        ):
            raise ValueError(
                'an MCP server is an http(s) URL, or a command such as ["uvx", "name"]'
            )
        if isinstance(only, str):
            raise TypeError(f"only takes a list of names, as in only=[{only!r}]")
        options = _limit_options(None, timeout_s, callers, concurrency, rate_limit)
        validated(HandlerSettings, options)
        connecting = {"env": env, "headers": headers, "prefix": prefix, "only": only}
        self._mcp_servers.append(
            McpServer(server, connecting, options | _approval_option(approval))
        )


def _signature(decorator: str, function: Callable[..., Any]) -> Signature:
    if not callable(function):
        raise TypeError(f"@app.{decorator} takes its options by keyword, as in name={function!r}")
    return Signature(function)


def _naming_options(signature: Signature, name: str | None) -> Fields:
    return {
        "name": signature.name if name is None else name,
        "description": shorten(signature.doc or "", limits.TEXT_CHARS) or None,
    }


def _limit_options(
    retry: Retry | None,
    timeout_s: float | None,
    callers: Sequence[str] | None,
    concurrency: int | None,
    rate_limit: RateLimit | None,
) -> Fields:
    listed = list(callers) if isinstance(callers, tuple) else callers
    return {
        "retry": retry,
        "timeout_s": timeout_s,
        "callers": listed,
        "concurrency": concurrency,
        "rate_limit": rate_limit,
    }


class _Approval(Message):
    approval: Parties


def _approval_option(approval: Sequence[str] | None) -> Fields:
    if approval is None:
        return {}
    listed = list(approval) if isinstance(approval, tuple) else approval
    return validated(_Approval, {"approval": listed})


def _input_parameter(handler: Signature) -> inspect.Parameter | None:
    signature = handler.visible
    count = min(2, max(1, len(signature.parameters)))
    wrong_parameters = TypeError(f"handler {handler.name} must take (ctx) or (ctx, input)")
    try:
        signature.bind(*[None] * count)
    except TypeError:
        raise wrong_parameters from None
    if next(iter(signature.parameters)) == "input":
        raise wrong_parameters
    return list(signature.parameters.values())[1] if count == 2 else None
