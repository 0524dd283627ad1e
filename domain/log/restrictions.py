"""Who may read an event, where that is not simply its owner.

A restriction is some lists of readers, and a reader must be on every one. A node's `acl` adds a
list, and what a call causes carries the call's lists. So nothing beneath a call can widen them.

A list names principals and teams, and two more kinds of reader:

- `alice@team:ops` is the creator of a team's tree, for as long as she is in the team.
- `call:<job id>` is nobody. It marks a list that the call's own author is not on.

Code that runs under a restriction may read whatever all of its readers may, since it can show that
to nobody else. The mark keeps an author from reading a list's secrets by writing that list on a
call: no other list has it, so such a call gains only what it has caused itself.
"""

from collections.abc import Iterable, Iterator

Readers = tuple[str, ...]
Restriction = tuple[Readers, ...]

_MARK = "call:"


def member(principal: str, team: str) -> str:
    return f"{principal}@{team}"


def acl_readers(acl: Iterable[str], owner: str, keeper: str | None) -> Readers:
    """`keeper` has created the tree, if a team owns it."""
    return tuple(sorted({*acl, member(keeper, owner) if keeper else owner}))


def tied_to_call(readers: Readers, job_id: str) -> Readers:
    return (*readers, _MARK + job_id)


def from_json(lists: Iterable[Iterable[str]]) -> Restriction:
    return tuple(map(tuple, lists))


def narrowed(restriction: Restriction | None, further: Restriction | None) -> Restriction | None:
    """Both together. A list that would shut out nobody new is left out, so depth adds none."""
    if not (restriction and further):
        return restriction or further
    known = [{name for name in one if not name.startswith(_MARK)} for one in restriction]
    new = (readers for readers in further if not any(one.issubset(readers) for one in known))
    return (*restriction, *new)


def within(restriction: Restriction | None, owner: str) -> Restriction | None:
    """The same, without the readers who are outside `owner`."""
    return narrowed(restriction, ((owner,),)) if restriction else None


def implies(restriction: Restriction | None, readers: Readers) -> bool:
    """Whether all who pass `restriction` are on this list."""
    return any(set(readers).issuperset(one) for one in restriction or ())


def hides_from(restriction: Restriction | None, owner: str) -> bool:
    """Whether it shuts out any part of `owner`."""
    return any(owner not in readers for readers in restriction or ())


def parties(restriction: Restriction | None) -> Iterator[str]:
    """Principals and teams, among whom is every reader from outside the owner."""
    for name in restriction[0] if restriction else ():
        if "@" not in name and not name.startswith(_MARK):
            yield name
