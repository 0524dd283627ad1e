"""Writes the type stub of the blocking client: `python -m infra.blocking_stub`.

The blocking classes get their methods at run time, where a type checker cannot see them. So the
stub repeats the signature and the docstring of each async method, without `async`.
"""

import ast
import builtins
import inspect
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from tasktrail.adapters.sdk import blocking
from tasktrail.adapters.sdk.mirrors import MIRRORS

STUB = Path(blocking.__file__).resolve().with_suffix(".pyi")

_HEADER = """\
# Written by `python -m infra.blocking_stub` from the async client. Do not edit it.

import builtins
from collections.abc import Iterator
from contextlib import contextmanager

from tasktrail.adapters.sdk.mirrors import ClientMirror, Mirror
"""
_WITHOUT_ASYNC = {"asynccontextmanager": "contextmanager", "AsyncIterator": "Iterator"}
_MIRROR_NAMES = {original.__name__: mirror.__name__ for original, mirror in MIRRORS.items()}

Method = ast.FunctionDef | ast.AsyncFunctionDef


class _Names(ast.NodeTransformer):
    """Makes the names in a signature mean in the stub what they mean in their own module."""

    def __init__(self, module: ModuleType, mirror: type, imports: dict[str, str]) -> None:
        self._module = module
        self._mirror = mirror
        self._imports = imports
        self._sources = {
            alias.asname or alias.name: (node.module, alias.name)
            for node in ast.parse(inspect.getsource(module)).body
            if isinstance(node, ast.ImportFrom)
            for alias in node.names
        }

    def visit_Name(self, node: ast.Name) -> ast.Name:
        name = node.id
        if replacement := _WITHOUT_ASYNC.get(name) or _MIRROR_NAMES.get(name):
            return ast.Name(replacement)

        # Inside a class, a method such as `list` or `run` hides a type or a module of its name.
        is_hidden = hasattr(self._mirror, name)
        if name not in vars(self._module) and hasattr(builtins, name):
            return ast.Name(f"builtins.{name}" if is_hidden else name)

        source, original = self._sources.get(name, (self._module.__name__, name))
        local = f"_{name}" if is_hidden else name
        line = f"from {source} import {original}" + ("" if local == original else f" as {local}")
        if self._imports.setdefault(local, line) != line:
            raise ValueError(f"the client's signatures use {name} for two things; rename one")
        return ast.Name(local)


def _public_methods(kind: type) -> list[Method]:
    """Those written in this class. Of an overloaded method, a stub has only the overloads."""
    [definition] = ast.parse(inspect.getsource(kind)).body
    assert isinstance(definition, ast.ClassDef)
    methods = [
        node
        for node in definition.body
        if isinstance(node, Method) and not node.name.startswith("_")
    ]
    overloads = [one for one in methods if "overload" in map(ast.unparse, one.decorator_list)]
    overloaded = {one.name for one in overloads}
    return [one for one in methods if one in overloads or one.name not in overloaded]


def _declaration(method: Method, names: _Names, docstring: str | None) -> Iterator[str]:
    assert method.returns
    for decorator in method.decorator_list:
        yield f"    @{ast.unparse(names.visit(decorator))}"
    parameters, returns = names.visit(method.args), names.visit(method.returns)
    yield f"    def {method.name}({ast.unparse(parameters)}) -> {ast.unparse(returns)}:"
    yield f'        """{docstring}"""' if docstring else "        ..."


def _class(original: type, mirror: type, imports: dict[str, str]) -> Iterator[str]:
    yield f"class {mirror.__name__}({mirror.__bases__[0].__name__}):"
    yield f'    """{mirror.__doc__}"""'
    for name, kind in inspect.get_annotations(mirror).items():
        yield f"    {name}: {kind.__name__}"
    for base in original.__mro__[:-1]:
        names = _Names(sys.modules[base.__module__], mirror, imports)
        for method in _public_methods(base):
            yield from _declaration(method, names, inspect.getdoc(getattr(base, method.name)))


def _ruff(source: str, *arguments: str) -> str:
    command = [sys.executable, "-m", "ruff", *arguments, "--quiet", "--stdin-filename", str(STUB)]
    return subprocess.run(command, input=source, capture_output=True, text=True, check=True).stdout


def stub() -> str:
    imports: dict[str, str] = {}
    classes = [
        line for original, mirror in MIRRORS.items() for line in _class(original, mirror, imports)
    ]
    source = "\n".join([_HEADER, *imports.values(), *classes])
    return _ruff(_ruff(source, "check", "--fix-only"), "format")


if __name__ == "__main__":
    STUB.write_text(stub())
