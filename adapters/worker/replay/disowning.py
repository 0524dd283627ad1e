"""Leaving behind a task that ignores its cancellation."""

import asyncio
from typing import Any


def disown(task: asyncio.Task[Any] | None) -> None:
    """Leave behind a task that swallows whatever is thrown into it.

    `asyncio.run` would wait for it for ever. So would the garbage collector, at the latest when the
    process ends, since it closes a coroutine by throwing into it. So it is never freed.
    """
    if task:
        import ctypes

        asyncio._unregister_task(task)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(task))
