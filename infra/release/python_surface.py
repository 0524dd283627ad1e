"""The Python surface: what some modules export, and all that can be reached from there."""

import ast
import inspect
import re
import textwrap
import typing
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import is_dataclass
from functools import cached_property
from types import ModuleType, NoneType, UnionType
from typing import Annotated, Any, Literal, get_args, get_origin, is_typeddict

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import BaseModel
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession

from infra.release.surface import UNSTATED, Member, Shape, Surface, union
from tasktrail.adapters.sdk import mirrors

_PROTOCOLS = ("__enter__", "__exit__", "__aenter__", "__aexit__", "__iter__", "__aiter__")
_IMPORTED_FOR_TYPING = {
    "AsyncConnection": AsyncConnection,
    "AsyncSession": AsyncSession,
    "Ed25519PrivateKey": Ed25519PrivateKey,
    "PydanticModel": typing.NewType("PydanticModel", object),
}


def describe(modules: Sequence[ModuleType], constructed: Collection[str]) -> Surface:
    """Only the classes in `constructed` have a public constructor. Users create no others."""
    reader = _Reader(modules, constructed)
    for module in modules:
        members = {name: Member(reader.value(getattr(module, name))) for name in module.__all__}
        reader.surface[f"module {module.__name__}"] = Shape("class", members, public=True)
    return reader.surface


def _hints(function: Any) -> dict[str, Any]:
    return typing.get_type_hints(function, localns=_IMPORTED_FOR_TYPING)


class _Reader:
    def __init__(self, modules: Sequence[ModuleType], constructed: Collection[str]) -> None:
        self.surface: Surface = {}
        self._package = modules[0].__name__.partition(".")[0]
        self._exported = {name for module in modules for name in module.__all__}
        self._constructed = constructed
        self._named: dict[str, Any] = {}

    def value(self, value: Any) -> str:
        if inspect.isclass(value):
            return self._type(value)
        if inspect.isfunction(value):
            return self._function(value, is_method=False)
        return self._type(type(value))

    def _is_ours(self, kind: type) -> bool:
        return kind.__module__.partition(".")[0] == self._package

    def _shape(self, thing: Any, name: str, describe: Callable[[], Shape]) -> str:
        if name not in self._named:
            self._named[name] = thing
            self.surface[name] = describe()
        if self._named[name] is not thing:
            raise TypeError(f"two public things are named {name}; rename one")
        return name

    def _type(self, hint: Any) -> str:
        origin, arguments = get_origin(hint), get_args(hint)
        if hint is None or hint is NoneType:
            return "None"
        if isinstance(hint, typing.ForwardRef):
            return hint.__forward_arg__  # A type of an extra, which is imported only for mypy.
        if hint is Ellipsis:
            return "Any"
        if isinstance(hint, list):
            return f"parameters[{', '.join(map(self._type, hint))}]" if hint else "parameters"
        if origin is Annotated:
            return self._type(arguments[0])
        if origin is Literal:
            return union(map(repr, arguments))
        if origin in (typing.Union, UnionType):
            return union(map(self._type, arguments))
        if origin:
            return f"{self._type(origin)}[{', '.join(map(self._type, arguments))}]"
        if inspect.isclass(hint) and self._is_ours(hint):
            name = re.sub(r"\W+", "_", hint.__name__).strip("_")
            return self._shape(hint, name, lambda: self._class(hint))
        return str(getattr(hint, "__name__", None) or hint._name)

    def _function(self, function: Any, is_method: bool) -> str:
        """The blocking client wraps the async one's methods, so the two share their shapes."""
        inner = inspect.unwrap(function)
        name = self._shape(inner, inner.__qualname__, lambda: self._call(inner, is_method))
        if inspect.iscoroutinefunction(inner) and function.__globals__ is not vars(mirrors):
            return f"awaited[{name}]"
        return name

    def _call(self, function: Any, is_method: bool) -> Shape:
        hints = _hints(function)
        parameters = list(inspect.signature(function).parameters.values())
        members = self._parameters(parameters[1:] if is_method else parameters, hints)
        return Shape("call", members | {"return": Member(self._type(hints.get("return", Any)))})

    def _parameters(
        self, parameters: Sequence[inspect.Parameter], hints: dict[str, Any]
    ) -> dict[str, Member]:
        members: dict[str, Member] = {}
        for position, one in enumerate(parameters, 1):
            hint = hints.get(one.name, Any)
            if get_origin(hint) is typing.Unpack:
                members |= self._class(get_args(hint)[0]).members
            elif one.kind is one.VAR_KEYWORD:
                members["**"] = Member(self._type(hint), UNSTATED)
            elif one.kind is one.VAR_POSITIONAL:
                members["*"] = Member(self._type(hint), UNSTATED, position, by_name=False)
            else:
                members[one.name] = Member(
                    self._type(hint),
                    None if one.default is one.empty else repr(one.default),
                    None if one.kind is one.KEYWORD_ONLY else position,
                    by_name=one.kind is not one.POSITIONAL_ONLY,
                )
        return members

    def _class(self, kind: Any) -> Shape:
        if is_typeddict(kind):
            keys = {
                name: Member(self._type(hint), None if name in kind.__required_keys__ else UNSTATED)
                for name, hint in _hints(kind).items()
            }
            return Shape("record", keys)
        members: dict[str, Member] = {}
        for base in reversed(kind.__mro__[:-1]):
            if self._is_ours(base):
                members |= {name: Member(type) for name, type in self._members(base)}
            is_known = base.__name__ in self._exported or not self._is_ours(base)
            if is_known and base not in (kind, typing.Generic, BaseException):
                members[f"is a {base.__name__}"] = Member()
        if kind.__name__ in self._constructed:
            name = f"{kind.__name__}.__init__"
            members["__init__"] = Member(self._shape(kind, name, lambda: self._constructor(kind)))
        return Shape("class", members)

    def _constructor(self, kind: Any) -> Shape:
        parameters = list(inspect.signature(kind).parameters.values())
        hints = _hints(kind if is_dataclass(kind) else kind.__init__)
        return Shape("call", self._parameters(parameters, hints))

    def _members(self, kind: Any) -> Iterator[tuple[str, str]]:
        if issubclass(kind, BaseModel):
            attributes = {name: field.annotation for name, field in kind.model_fields.items()}
        else:
            attributes = self._annotated(kind) | dict(_set_in_constructor(kind))
        for name, hint in attributes.items():
            if not name.startswith("_"):
                yield name, self._type(hint)
        for name, value in vars(kind).items():
            if name in attributes or name == "model_config":
                continue
            if not name.startswith("_") or name in _PROTOCOLS:
                yield name, self._defined(value)

    def _annotated(self, kind: Any) -> dict[str, Any]:
        """Leaves out what it inherits from another library, whose annotations may not resolve."""
        hints: dict[str, Any] = {}
        for base in filter(self._is_ours, reversed(kind.__mro__)):
            own = {"__annotations__": inspect.get_annotations(base), "__module__": base.__module__}
            hints |= _hints(type(base.__name__, (), own))
        return hints

    def _defined(self, value: Any) -> str:
        if isinstance(value, property):
            return self._type(_hints(value.fget)["return"])
        if isinstance(value, cached_property):
            return self._type(_hints(value.func)["return"])
        if isinstance(value, staticmethod | classmethod):
            return self._function(value.__func__, is_method=isinstance(value, classmethod))
        if inspect.isfunction(value):
            return self._function(value, is_method=True)
        return self.value(value)


def _set_in_constructor(kind: Any) -> Iterator[tuple[str, Any]]:
    """Each public attribute, with the type of its annotation, its parameter or its class."""
    constructor = vars(kind).get("__init__")
    if not inspect.isfunction(constructor) or is_dataclass(kind):
        return
    hint: Any
    for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(constructor)))):
        match node:
            case ast.AnnAssign(target=target, annotation=hint):
                pass
            case ast.Assign(targets=[target], value=ast.Call(func=ast.Name() as hint)):
                pass
            case ast.Assign(targets=[target], value=ast.Name(id=parameter)):
                hint = constructor.__annotations__.get(parameter)
            case ast.Assign(targets=[target]):
                hint = None
            case _:
                continue
        for name in re.findall(r"\bself\.([a-z]\w*)", ast.unparse(target)):
            if isinstance(hint, ast.expr):
                hint = eval(ast.unparse(hint), constructor.__globals__)
            if hint is None or inspect.isfunction(hint) or isinstance(target, ast.Tuple):
                raise TypeError(
                    f"{kind.__name__}.{name} is public; annotate it, or make it private"
                )
            yield name, hint
