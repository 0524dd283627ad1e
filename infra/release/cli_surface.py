"""The command line's surface: commands, arguments, flags, and the variables behind flags."""

import re
from collections.abc import Iterator
from enum import Enum
from typing import Any, get_args

import typer.main

from infra.release.surface import UNSTATED, Member, Shape, Surface, bounded, union


def describe(app: typer.Typer, name: str) -> Surface:
    return dict(_commands(typer.main.get_command(app), name))


def _commands(command: Any, name: str) -> Iterator[tuple[str, Shape]]:
    members = {}
    arguments = [one for one in command.params if one.param_type_name == "argument"]
    for one in command.params:
        default = None if one.required else repr(getattr(one.default, "value", one.default))
        if one in arguments:
            position = arguments.index(one) + 1
            members[one.name.upper()] = Member(_type(one), default, position, by_name=False)
        else:
            flags = [*one.opts, *one.secondary_opts]
            members |= dict.fromkeys(flags, Member(_type(one), default))
        # A command reads some variables itself, and then names them in the flag's help.
        variables = [one.envvar] if one.envvar else re.findall(r"env var: (\w+)", one.help or "")
        members |= dict.fromkeys(variables, Member(default=UNSTATED))
    yield name, Shape("call", members, public=True)
    for word, subcommand in getattr(command, "commands", {}).items():
        if not subcommand.hidden:
            yield from _commands(subcommand, f"{name} {word}")


def _type(parameter: Any) -> str:
    if getattr(parameter, "is_flag", False):
        return "flag"
    hint = parameter.type_descriptor.annotation
    [kind] = get_args(hint) or [hint]
    if issubclass(kind, Enum):
        one = union(repr(choice.value) for choice in kind)
    else:
        low, high = getattr(parameter, "min", None), getattr(parameter, "max", None)
        one = bounded(kind.__name__, {"minimum": low, "maximum": high})
    return one if kind is hint else f"{one} | list[{one}]"
