"""Deriving a blocking class from an async one.

A *mirror* has each public method and attribute of an async class. Its methods run the async ones on
the client's thread, and wait for them. A result or an attribute whose class has a mirror is given
as that mirror, so a blocking caller never meets a coroutine.
"""

import inspect
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from functools import cached_property, wraps
from types import GenericAlias
from typing import Any, Self, TypeVar

from tasktrail.adapters.sdk.client import Client
from tasktrail.adapters.sdk.client_thread import ClientThread, OpenClient

M = TypeVar("M", bound="Mirror")

MIRRORS: dict[type, type["Mirror"]] = {}
"""The mirror of each async class."""


class Mirror:
    def __init__(self, thread: Callable[[], ClientThread], find: Callable[[Client], Any]) -> None:
        """`find` gives the async object. Both are called at each use, as a fork replaces them."""
        self._thread = thread
        self._find = find

    @classmethod
    def _of(cls, thread: Callable[[], ClientThread], original: Any) -> Self:
        """Mirror an object that an async method has returned."""
        mirror = cls(thread, lambda client: original)
        for name in inspect.get_annotations(type(original)):
            setattr(mirror, name, getattr(original, name))
        return mirror


class ClientMirror(Mirror):
    """The mirror that owns the thread. It starts one at first use, and a new one after a fork."""

    def __init__(self, open_client: OpenClient) -> None:
        super().__init__(self._current_thread, lambda client: client)
        self._open_client = open_client
        self._started: ClientThread | None = None
        self._lock = threading.Lock()

    def _current_thread(self) -> ClientThread:
        with self._lock:
            if self._started is None or self._started.pid != os.getpid():
                self._started = ClientThread(self._open_client)
            return self._started

    def close(self) -> None:
        with self._lock:
            if self._started and self._started.pid == os.getpid():
                self._started.close()
            self._started = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def mirror_of(original: type) -> Callable[[type[M]], type[M]]:
    """Give the decorated class each public member of `original` that it does not define itself.

    Declare a mirror before those whose members return it.
    """

    def derive(mirror: type[M]) -> type[M]:
        for name, kind in inspect.get_annotations(original).items():
            mirror.__annotations__[name] = MIRRORS.get(kind, kind)
            if kind in MIRRORS:
                part = _part(name, MIRRORS[kind])
                part.__set_name__(mirror, name)
                setattr(mirror, name, part)
        for name, method in inspect.getmembers(original, inspect.isfunction):
            if not name.startswith("_") and name not in vars(mirror):
                setattr(mirror, name, _blocking(mirror, method))
        MIRRORS[original] = mirror
        return mirror

    return derive


def _part(name: str, kind: type[Mirror]) -> cached_property[Mirror]:
    """An attribute such as `client.jobs`."""

    def get(whole: Mirror) -> Mirror:
        return kind(whole._thread, lambda client: getattr(whole._find(client), name))

    return cached_property(get)


def _blocking(mirror: type[Mirror], method: Any) -> Callable[..., Any]:
    if inspect.isasyncgenfunction(inspect.unwrap(method)):
        return _blocking_context_manager(mirror, method)
    if not inspect.iscoroutinefunction(method):
        raise TypeError(f"{method.__qualname__} is not async; define it on {mirror.__name__} too")
    result_mirror = MIRRORS.get(method.__annotations__["return"])

    @wraps(method)
    def call(self: Mirror, /, *arguments: Any, **options: Any) -> Any:
        thread = self._thread()
        result = thread.run(method(self._find(thread.client), *arguments, **options))
        return result_mirror._of(self._thread, result) if result_mirror else result

    if result_mirror:
        _declare_return(call, mirror, result_mirror)
    return call


def _blocking_context_manager(mirror: type[Mirror], method: Any) -> Callable[..., Any]:
    @wraps(method)
    def enter(self: Mirror, /, *arguments: Any, **options: Any) -> Iterator[Any]:
        thread, stack = self._thread(), AsyncExitStack()
        manager = method(self._find(thread.client), *arguments, **options)
        entered = thread.run(stack.enter_async_context(manager))
        try:
            yield entered
        finally:
            thread.run(stack.aclose())

    [yielded] = method.__annotations__["return"].__args__
    _declare_return(enter, mirror, GenericAlias(Iterator, yielded))
    return contextmanager(enter)


def _declare_return(wrapper: Any, mirror: type[Mirror], returns: object) -> None:
    """Let `help` and `inspect` show what the wrapper returns, and not what the original does."""
    wrapper.__signature__ = inspect.signature(wrapper).replace(return_annotation=returns)
    wrapper.__annotations__ = wrapper.__annotations__ | {"return": returns}
    wrapper.__qualname__ = f"{mirror.__name__}.{wrapper.__name__}"
    del wrapper.__wrapped__
