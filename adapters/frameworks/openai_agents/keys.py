"""The keys of the steps that the Agents SDK's runner causes."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tasktrail.adapters.frameworks.steps import Keys
from tasktrail.adapters.worker.context.context import Context

_keys: ContextVar[Keys | None] = ContextVar("keys", default=None)


@contextmanager
def one_run(ctx: Context, name: str) -> Iterator[None]:
    """A run may begin inside another, as that of a guardrail does."""
    outer = _keys.get()
    token = _keys.set(Keys(ctx.new_key(f"{name} in {outer.run[-12:]}" if outer else name)))
    try:
        yield
    finally:
        _keys.reset(token)


def next_key(ctx: Context, name: str) -> str:
    keys = _keys.get()
    return keys.next(name) if keys else ctx.new_key(name)
