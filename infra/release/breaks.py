"""Finds the changes between two surfaces that would break a user's program.

An input, which the program gives, may accept more values than before, but not fewer. An output,
which the program gets, may not take a form that it never had. So the comparison starts at each
public shape, and keeps track of whether it is looking at an input or an output.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from infra.release.surface import UNSTATED, Member, Shape, Surface
from infra.release.type_terms import Term, covers, is_tighter, parse

Terms = Sequence[Term]
Place = tuple[str, str]
"""A shape, and one of its members."""


class Break(NamedTuple):
    shape: str
    member: str | None
    change: str

    def __str__(self) -> str:
        place = self.shape if self.member is None else f"{self.shape} > {self.member}"
        return f"{place} {self.change}"


def breaks(old: Surface, new: Surface) -> list[Break]:
    comparison = _Comparison(old, new)
    found = []
    for name, shape in old.items():
        if shape.public and name not in new:
            found.append(Break(name, None, "is gone"))
        elif shape.public:
            found += comparison.shapes(name, name, is_input=False)
    return found


class _Comparison:
    """In each method, `is_input` says whether the user's program gives the value or gets it."""

    def __init__(self, old: Surface, new: Surface) -> None:
        self._old = old
        self._new = new
        self._compared: set[tuple[str, str, bool]] = set()

    def shapes(self, old_name: str, new_name: str, is_input: bool) -> Iterator[Break]:
        if (old_name, new_name, is_input) in self._compared:
            return
        self._compared.add((old_name, new_name, is_input))
        old, new = self._old[old_name], self._new[new_name]
        for name, member in old.members.items():
            place = old_name, name
            if name in new.members:
                member_is_input = _member_is_input(old, name, is_input)
                yield from _default_and_position(place, member, new.members[name], member_is_input)
                types = parse(member.type), parse(new.members[name].type)
                yield from self._types(place, *types, member_is_input)
            else:
                yield Break(*place, "is gone")
        for name, member in new.members.items():
            if (
                name not in old.members
                and member.default is None
                and _member_is_input(new, name, is_input)
            ):
                yield Break(old_name, name, "is new and required")

    def _types(self, path: Place, old: Terms, new: Terms, is_input: bool) -> Iterator[Break]:
        return self._input_types(path, old, new) if is_input else self._output_types(path, old, new)

    def _input_types(self, path: Place, old: Terms, new: Terms) -> Iterator[Break]:
        for before in old:
            now = self._match(before, self._old, new, self._new)
            if now is None:
                yield Break(*path, f"no longer takes {before.text}")
            elif is_tighter(now, before):
                yield Break(*path, f"is narrowed from {before.text} to {now.text}")
            else:
                yield from self._nested(path, before, now, is_input=True)

    def _output_types(self, path: Place, old: Terms, new: Terms) -> Iterator[Break]:
        for before in old:
            if before.is_literal and before.text not in [now.text for now in new]:
                yield Break(*path, f"is no longer ever {before.text}")
        for now in new:
            # Adding a value to an enumeration, such as the statuses, is not a break.
            if now.is_literal and any(one.is_literal for one in old):
                continue
            if earlier := self._match(now, self._new, old, self._old):
                yield from self._nested(path, earlier, now, is_input=False)
            else:
                yield Break(*path, f"can now be {now.text}")

    @staticmethod
    def _match(term: Term, its: Surface, candidates: Terms, theirs: Surface) -> Term | None:
        """The candidate that corresponds to `term`: one that covers it, or else a renamed shape."""
        fitting = [one for one in candidates if one.text == term.text]
        fitting += [one for one in candidates if covers(one, term)]
        if term.name in its:
            fitting += [one for one in candidates if one.name in theirs and one.name not in its]
            fitting += [one for one in candidates if one.name in theirs]
        return next(iter(fitting), None)

    def _nested(self, path: Place, old: Term, new: Term, is_input: bool) -> Iterator[Break]:
        if old.name in self._old and new.name in self._new:
            yield from self.shapes(old.name, new.name, is_input)
        elif "Any" in (old.name, new.name):
            return
        elif len(old.arguments) != len(new.arguments):
            yield Break(*path, f"has changed from {old.text} to {new.text}")
        else:
            # The direction reverses for a callback's parameters, which the engine supplies.
            flow = not is_input if old.name == "parameters" else is_input
            for before, now in zip(old.arguments, new.arguments, strict=True):
                yield from self._types(path, before, now, flow)


def _member_is_input(shape: Shape, member: str, is_input: bool) -> bool:
    return {"call": member != "return", "record": is_input, "class": False}[shape.kind]


def _default_and_position(path: Place, old: Member, new: Member, is_input: bool) -> Iterator[Break]:
    if not is_input:
        if old.default is None and new.default is not None:
            yield Break(*path, "can now be absent")
        return
    if old.default is not None and new.default is None:
        yield Break(*path, "is now required")
    elif old.default not in (None, UNSTATED, new.default):
        yield Break(*path, f"has the default {new.default}, and had {old.default}")
    if old.position and old.position != new.position:
        yield Break(*path, f"is no longer at position {old.position}")
    if old.by_name and not new.by_name:
        yield Break(*path, "can no longer be given by name")
