"""A group of commands that imports only the one that is run, and none for its own help."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import typer
from typer.core import TyperCommand, TyperGroup
from typer.main import get_group

Loaded = typer.Typer | Callable[..., None]
Load = Callable[[], Loaded]


@dataclass
class Part:
    """A command, or a group of them. Without a `summary`, the help leaves it out."""

    name: str
    summary: str | None
    load: Load

    @cached_property
    def command(self) -> Any:
        loaded, parent = self.load(), typer.Typer(rich_markup_mode=None)
        if isinstance(loaded, typer.Typer):
            parent.add_typer(loaded, name=self.name)
        else:
            parent.command(self.name, hidden=self.summary is None)(loaded)
        return get_group(parent).commands[self.name]


class _Commands(Mapping[str, Any]):
    def __init__(self, parts: Mapping[str, Part]) -> None:
        self._parts = parts

    def __getitem__(self, name: str) -> Any:
        return self._parts[name].command

    def get(self, name: str, default: Any = None) -> Any:
        # The inherited method would take a KeyError in an import for an unknown command.
        return self[name] if name in self._parts else default

    def __iter__(self) -> Iterator[str]:
        return iter(self._parts)

    def __len__(self) -> int:
        return len(self._parts)


class LazyGroup(TyperGroup):
    parts: ClassVar[Mapping[str, Part]]

    def __init__(self, **settings: Any) -> None:
        settings["commands"] = _Commands(self.parts)
        super().__init__(**settings)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        listed = [part for part in self.parts.values() if part.summary]
        stand_ins = [TyperCommand(part.name, help=part.summary) for part in listed]
        TyperGroup(commands=stand_ins).format_commands(ctx, formatter)
