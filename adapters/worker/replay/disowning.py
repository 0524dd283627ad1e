"""Leaving behind a task that ignores its cancellation."""

import asyncio
from typing import Any


def disown(task: asyncio.Task[Any] | None) -> None:
    """Leave behind a task that swallows every exception that is thrown into it.

    `asyncio.run` would wait for such a task for ever. So would the garbage collector, which closes
    a coroutine by throwing into it. So the task is hidden from asyncio, and is never freed.
    """
    if task:
        import ctypes

        asyncio._unregister_task(task)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(task))
