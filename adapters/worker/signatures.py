"""The parameters and annotations of whatever people register: functions, partials, objects."""

import inspect
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from functools import partial
from types import FrameType, SimpleNamespace
from typing import Any, get_args, get_origin, get_type_hints

from tasktrail.domain.wire.annotations import UndefinedName


class Signature:
    """Create it while the function is being declared, when local types can still be found."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.bound: set[str] = set()
        named: Any = function
        while isinstance(named, partial):
            self.bound |= set(named.keywords)
            named = named.func
        self.name: str = getattr(function, "__name__", None) or getattr(
            named, "__name__", type(named).__name__
        )
        self._source = _source(function)
        self.doc = inspect.getdoc(function if hasattr(function, "__name__") else named)
        self.doc = self.doc or inspect.getdoc(self._source)
        if isinstance(function, partial):
            # Make a new partial, since after `update_wrapper` one shows the parameters that it has
            # bound.
            function = partial(function.func, *function.args, **function.keywords)
        whole = inspect.signature(function)
        # Callers must not see or set what a partial has bound, such as a connection or a key.
        free = [one for one in whole.parameters.values() if one.name not in self.bound]
        self.visible = whole.replace(parameters=free)
        self._frames = _enclosing_frames(self._source)
        if inspect.isgeneratorfunction(named) or inspect.isasyncgenfunction(named):
            raise TypeError(f"{self.name} yields, and its output is one value. Return a list")

    def local_names(self) -> dict[str, Any]:
        names: dict[str, Any] = {}
        for frame in reversed(self._frames):
            names |= frame.f_locals
        return names

    def forget_local_names(self) -> None:
        self._frames = []

    def hint(self, name: str, fallback: Mapping[str, Any] | None = None) -> Any:
        """The type of a parameter, or of "return". Raises `UndefinedName`.

        Each is resolved alone, so one that nobody needs may be imported under TYPE_CHECKING.
        """
        if name == "return":
            annotation = self.visible.return_annotation
        else:
            annotation = self.visible.parameters[name].annotation
        if annotation is inspect.Signature.empty:
            return Any
        holder = SimpleNamespace(__annotations__={name: annotation})
        module = {**(fallback or {}), **_global_names(self._source)}
        try:
            hint = get_type_hints(holder, module, self.local_names(), include_extras=True)[name]
        except NameError as error:
            raise UndefinedName(self.name, error.name) from None
        if name == "return" and (get_origin(hint) or hint) in (Awaitable, Coroutine):
            return (get_args(hint) or [Any])[-1]
        return hint


def _source(function: Any) -> Any:
    """The function in which the annotations were written."""
    while True:
        function = inspect.unwrap(function)
        if isinstance(function, partial):
            function = function.func
        elif inspect.ismethod(function):
            function = function.__func__
        elif inspect.isfunction(type(function).__call__):
            function = type(function).__call__
        else:
            return function


def _global_names(source: Any) -> dict[str, Any]:
    if inspect.isfunction(source):
        return source.__globals__
    module = inspect.getmodule(source)
    return vars(module) if module else {}


def _enclosing_frames(source: Any) -> list[FrameType]:
    """The running functions and class bodies that enclose the function, innermost first."""
    frames = []
    frame = inspect.currentframe()
    while frame and inspect.isfunction(source):
        is_around = source.__code__.co_qualname.startswith(f"{frame.f_code.co_qualname}.")
        if is_around and frame.f_globals is source.__globals__:
            frames.append(frame)
        frame = frame.f_back
    return frames
