"""One run of stored code from its top, and the host's answer to each call that it makes.

The code is stopped during every host call, and the answer is worked out in the job's own task. So a
cancellation, which is also how a job suspends, passes through here and never reaches the code.
"""

from itertools import count
from typing import Any

import orjson
from pydantic_monty import (
    AsyncFunctionSnapshot,
    AsyncMontySession,
    AsyncSnapshot,
    ExternalResult,
    MontyComplete,
    MontyError,
)

from tasktrail.adapters.client.exceptions import DependencyFailed, NonRetryable, StepFailed
from tasktrail.adapters.worker.context.attempts import Step
from tasktrail.adapters.worker.sandbox import prelude
from tasktrail.adapters.worker.sandbox.failures import SandboxError, explained
from tasktrail.adapters.worker.sandbox.values import received
from tasktrail.adapters.worker.tools.tool_context import ToolContext
from tasktrail.domain import limits
from tasktrail.domain.wire.errors import TasktrailError, shorten


class CodeError(NonRetryable):
    """The function of a step has raised an exception. This carries its text."""


class Execution:
    _state: AsyncSnapshot
    """The point at which the code has stopped."""

    def __init__(self, ctx: ToolContext) -> None:
        self._ctx = ctx
        self._host_calls = 0
        self._step: str | None = None
        self._call_numbers = count(1)

    async def run(self, session: AsyncMontySession, code: str, arguments: dict[str, Any]) -> Any:
        await session.feed_run(prelude.source(arguments), inputs={"__arguments": _text(arguments)})
        self._state = await session.feed_start(code, print_callback=lambda stream, text: None)
        await self._serve()
        assert isinstance(self._state, MontyComplete)
        return await received(self._state.output, "the result")

    async def _serve(self) -> None:
        """Answer the code until it ends, or until the function of a step does."""
        while not isinstance(self._state, MontyComplete):
            state = self._state
            function = _host_function(state)
            if function == "__end_step":
                return
            # Refused calls count too, because the time limit does not cover the host's work on
            # them.
            self._host_calls += 1
            if self._host_calls > limits.SANDBOX_HOST_CALLS:
                raise SandboxError(
                    f"the code made more than {limits.SANDBOX_HOST_CALLS} host calls"
                )
            if function:
                await self._resume(await self._answer(function))
            elif refusal := _refusal(state):
                await self._resume({"exception": refusal})
            else:
                # The code wants an unknown name or module. This raises NameError or
                # ModuleNotFoundError in it.
                self._state = await state.resume_auto()

    async def _resume(self, answer: ExternalResult) -> None:
        assert isinstance(self._state, AsyncFunctionSnapshot)
        self._state = await self._state.resume(answer)

    def _given(self) -> tuple[Any, ...]:
        if not isinstance(self._state, AsyncFunctionSnapshot):
            raise SandboxError(f"the code ended in the middle of step {self._step!r}")
        try:
            return self._state.args
        except ValueError as error:
            raise TasktrailError("invalid", f"a value is not JSON: {error}") from None

    async def _answer(self, function: str) -> ExternalResult:
        """Answer a host call. The code may catch only those failures that a re-run would repeat."""
        try:
            if function == "__begin_step":
                return {"return_value": await self._run_step(*self._given())}
            call = self._send_once if function == "__send_once" else self._call_tool
            return {"return_value": _text(await call(*self._given()))}
        except StepFailed as failed:
            if isinstance(failed.__cause__, SandboxError):
                raise failed.__cause__ from None
            cause = failed.error.message.removeprefix(f"{CodeError.__name__}: ")
            return {"exception": RuntimeError(f"step {failed.key!r} failed: {cause}")}
        except TasktrailError as error:
            if error.code not in ("invalid", "too_large"):
                raise _fatal(error) from None
            return {"exception": ValueError(error.message)}
        except _CallFailed as failed:
            return {"exception": RuntimeError(str(failed))}

    async def _call_tool(self, name: Any, arguments: Any) -> Any:
        key = f"call/{next(self._call_numbers)}"
        return await self._call(
            key if self._step is None else f"{key}/{self._step}", name, arguments
        )

    async def _send_once(self, key: Any, name: Any, arguments: Any) -> Any:
        return await self._call(f"send/{_name(key, 'key')}", name, arguments, once=key)

    async def _call(self, key: str, name: Any, arguments: Any, once: str | None = None) -> Any:
        name = _name(name, "the tool's name")
        if not isinstance(arguments, dict | None):
            raise TasktrailError("invalid", "arguments must be a dict")
        arguments = await received(arguments, "arguments")
        try:
            return await self._ctx.call_tool(key, name, arguments or {}, once=once)
        except DependencyFailed as failed:
            cause = failed.result.error.message if failed.result.error else failed.result.status
            raise _CallFailed(f"tool {name!r} failed: {cause}") from None

    async def _run_step(self, key: Any, input: Any) -> tuple[bool, str] | str:
        """Run a step, and return the answer to the host call at which the code then stands.

        That is `__begin_step` if the journal had the output, and `__end_step` if the function has
        run.
        """
        key = _name(key, "key")
        if self._step is not None:
            raise TasktrailError("invalid", f"step {key!r} cannot run inside step {self._step!r}")
        beginning = self._state
        input = await received(input, "input")
        # A re-run skips a recorded step, so the calls inside it are numbered on their own.
        outer_numbers, self._call_numbers, self._step = self._call_numbers, count(1), key
        try:
            text = _text(await self._ctx.step(key, self._run_function, input=input))
        finally:
            self._call_numbers, self._step = outer_numbers, None
        return (True, text) if self._state is beginning else text

    async def _run_function(self, step: Step) -> Any:
        try:
            await self._resume({"return_value": (False, _text(step.input))})
            await self._serve()
        except MontyError as error:
            raise explained(error) from None
        output, failure = self._given()
        if failure is not None:
            raise CodeError(shorten(failure, limits.TEXT_CHARS))
        return await received(output, "output")


class _CallFailed(Exception):
    """A tool that the code called has failed."""


def _host_function(state: AsyncSnapshot) -> str | None:
    """Only the prelude may call the host, so that a step's two calls always pair up."""
    if (
        isinstance(state, AsyncFunctionSnapshot)
        and state.position.filename == prelude.PRELUDE_FILE
        and not state.is_os_function
    ):
        return state.function_name
    return None


def _refusal(state: AsyncSnapshot) -> Exception | None:
    if isinstance(state, AsyncFunctionSnapshot) and state.is_os_function:
        name = state.function_name
        if name != "import":
            reason = "sandboxed code has no files, network or environment, and cannot sleep"
            return PermissionError(f"{name} is not allowed: {reason}")
    return None


def _fatal(error: TasktrailError) -> SandboxError:
    advice = (
        "; the code runs again from its top after each tool call, so give each step and send "
        "its own key, and read the clock or random numbers only inside a step"
    )
    return SandboxError(error.message + (advice if error.code == "conflict" else ""))


def _name(value: Any, what: str) -> str:
    if not isinstance(value, str) or not 0 < len(value) <= limits.NAME_CHARS:
        message = f"{what} must be a string of 1 to {limits.NAME_CHARS} characters"
        raise TasktrailError("invalid", message)
    return value


def _text(value: Any) -> str:
    return orjson.dumps(value).decode()
