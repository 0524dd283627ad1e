"""A public surface as data, and as the text that is committed.

A surface is a set of shapes, and a shape has members. A member's type is a Python expression, in
which a name can refer to another shape, and `str(maxLength=64)` is a type with a bound.

    public call command.job.cancel
      job_id: $Name
      return: Cancellation

Users know a `public` shape by its name. Any other is reached through a member, and may be renamed.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, cast

Kind = Literal["call", "record", "class"]
"""A call's members are inputs, except `return`. A class's are outputs. A record's can be either."""

UNSTATED = "..."
"""The `default` of a member that is optional, but has no default value."""

_ABBREVIATION = re.compile(r"(\$\w+) = (.+)")
_HEADING = re.compile(r"(public )?(call|record|class) (.+)")
_MEMBER = re.compile(r"  (.+?)(?: @(\d+)( only)?)?(?:: (.+?))?(?: = (.+))?")


@dataclass(frozen=True)
class Member:
    type: str = "Any"
    default: str | None = None
    """None if the member is required."""
    position: int | None = None
    """Its position, counted from 1, if it can be passed by position."""
    by_name: bool = True


@dataclass
class Shape:
    kind: Kind
    members: dict[str, Member] = field(default_factory=dict)
    public: bool = False


Surface = dict[str, Shape]


def set_of(names: Iterable[str]) -> Shape:
    return Shape("class", dict.fromkeys(names, Member()), public=True)


def bounded(type: str, bounds: Mapping[str, Any]) -> str:
    stated = [f"{name}={value!r}" for name, value in sorted(bounds.items()) if value is not None]
    return f"{type}({', '.join(stated)})" if stated else type


def union(types: Iterable[str]) -> str:
    return " | ".join(sorted(set(types), key=lambda type: (type == "None", type)))


def to_text(surface: Surface, abbreviations: Mapping[str, str] | None = None) -> str:
    """`abbreviations` gives short names to the bounded types that recur."""
    text = "\n".join(_block(name, shape) for name, shape in sorted(surface.items()))
    preamble = ""
    for name, type in sorted((abbreviations or {}).items()):
        if type in text:
            text = text.replace(type, f"${name}")
            preamble += f"${name} = {type}\n"
    return f"{preamble}\n{text}" if preamble else text


def _block(name: str, shape: Shape) -> str:
    def order(name: str) -> tuple[bool, float, str]:
        return name == "return", shape.members[name].position or float("inf"), name

    heading = f"{'public ' if shape.public else ''}{shape.kind} {name}\n"
    return heading + "".join(
        _line(name, shape.members[name]) for name in sorted(shape.members, key=order)
    )


def _line(name: str, member: Member) -> str:
    place = f" @{member.position}{'' if member.by_name else ' only'}" if member.position else ""
    type = "" if member.type == "Any" else f": {member.type}"
    default = "" if member.default is None else f" = {member.default}"
    return f"  {name}{place}{type}{default}\n"


def from_text(text: str) -> Surface:
    surface: Surface = {}
    abbreviations: dict[str, str] = {}
    members: dict[str, Member] = {}
    for line in filter(None, text.splitlines()):
        if found := _ABBREVIATION.fullmatch(line):
            abbreviations[found[1]] = found[2]
        elif found := _HEADING.fullmatch(line):
            members = {}
            surface[found[3]] = Shape(cast(Kind, found[2]), members, public=bool(found[1]))
        elif found := _MEMBER.fullmatch(line):
            name, position, only, type, default = found.groups()
            type = re.sub(r"\$\w+", lambda word: abbreviations.get(word[0], word[0]), type or "Any")
            members[name] = Member(type, default, int(position) if position else None, not only)
        else:
            raise ValueError(f"cannot read this line of a recorded surface: {line!r}")
    return surface
