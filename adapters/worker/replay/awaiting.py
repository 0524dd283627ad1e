"""Catching a forgotten `await`, which would silently skip a step or an approval."""

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, ParamSpec, Protocol, TypeVar, cast

P = ParamSpec("P")
T = TypeVar("T")


class _Invocation(Protocol):
    def note_unawaited(self, name: str) -> None: ...


class _AwaitGuard:
    """It is freed with its coroutine, and tells the invocation if that coroutine never started."""

    __slots__ = ("invocation", "name")

    def __init__(self, invocation: _Invocation, name: str) -> None:
        self.invocation: _Invocation | None = invocation
        self.name = name

    def __del__(self) -> None:
        if self.invocation:
            self.invocation.note_unawaited(self.name)


def must_be_awaited(
    method: Callable[P, Coroutine[Any, Any, T]],
) -> Callable[P, Coroutine[Any, Any, T]]:
    """Decorate a method of a context, so that calling it without `await` fails the job."""

    async def run(guard: _AwaitGuard, arguments: Any, options: Any) -> T:
        guard.invocation = None
        return await method(*arguments, **options)

    # Python's own warning shows this name. It is also part of the stored key of a timeout in a task
    # that runs the method, so renaming a decorated method or its class changes that key.
    run.__qualname__ = method.__qualname__

    @wraps(method)
    def call(*arguments: P.args, **options: P.kwargs) -> Coroutine[Any, Any, T]:
        return run(
            _AwaitGuard(cast(Any, arguments[0])._replay, method.__name__), arguments, options
        )

    return call
