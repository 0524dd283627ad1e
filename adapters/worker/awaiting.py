"""Catching a forgotten `await`, which would silently skip a step or an approval."""

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, ParamSpec, TypeVar, cast

from tasktrail.adapters.worker.lease import Lease

P = ParamSpec("P")
T = TypeVar("T")


class _Promise:
    """Dies with its coroutine, and tells the lease if that never began."""

    __slots__ = ("lease", "name")

    def __init__(self, lease: Lease, name: str) -> None:
        self.lease: Lease | None = lease
        self.name = name

    def __del__(self) -> None:
        if self.lease:
            self.lease.never_awaited = self.name


def must_be_awaited(
    method: Callable[P, Coroutine[Any, Any, T]],
) -> Callable[P, Coroutine[Any, Any, T]]:
    """For the methods of a context."""

    async def run(promise: _Promise, arguments: Any, options: Any) -> T:
        promise.lease = None
        return await method(*arguments, **options)

    # Python's own warning names the coroutine.
    run.__qualname__ = method.__qualname__

    @wraps(method)
    def call(*arguments: P.args, **options: P.kwargs) -> Coroutine[Any, Any, T]:
        return run(_Promise(cast(Any, arguments[0])._lease, method.__name__), arguments, options)

    return call
