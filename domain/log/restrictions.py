"""Who may read an event, where that is not simply its owner.

A restriction is one or more lists of readers, and a reader must be on every list. A node's `acl`
adds a list. Everything that a call causes inherits the call's lists, so nothing beneath a call can
have more readers than the call has.

A list holds principals, teams, and two special kinds of name:

- `alice@team:ops` is the creator of a team's tree, for as long as she is in the team.
- `call:<job id>` matches nobody. It is added to a call's list if the call's author is not on it.

Code that runs under a restriction may read whatever all of its readers may read, because it can
show the result to nobody else. Without `call:<job id>`, an author could abuse this: copy a secret
node's list onto a call, and have that call read the secret. With it, the call's list differs from
every other list, so the call gains access only to what it has caused itself.
"""

from collections.abc import Iterable, Iterator

Readers = tuple[str, ...]
Restriction = tuple[Readers, ...]

_CALL_PREFIX = "call:"


def member(principal: str, team: str) -> str:
    return f"{principal}@{team}"


def acl_readers(acl: Iterable[str], owner: str, keeper: str | None) -> Readers:
    """Return an `acl` as a list of readers. If a team owns the tree, `keeper` is its creator."""
    return tuple(sorted({*acl, member(keeper, owner) if keeper else owner}))


def tied_to_call(readers: Readers, job_id: str) -> Readers:
    """Add the name that makes this list unique to one call. The module's docstring says why."""
    return (*readers, _CALL_PREFIX + job_id)


def from_json(lists: Iterable[Iterable[str]]) -> Restriction:
    return tuple(map(tuple, lists))


def narrowed(restriction: Restriction | None, further: Restriction | None) -> Restriction | None:
    """Combine two restrictions.

    A list that shuts out nobody new is dropped, so a restriction does not grow with each level of
    nesting.
    """
    if not (restriction and further):
        return restriction or further
    known = [{name for name in old if not name.startswith(_CALL_PREFIX)} for old in restriction]
    new = (readers for readers in further if not any(old.issubset(readers) for old in known))
    return (*restriction, *new)


def within(restriction: Restriction | None, owner: str) -> Restriction | None:
    """Narrow a restriction so that it lets in nobody from outside `owner`."""
    return narrowed(restriction, ((owner,),)) if restriction else None


def implies(restriction: Restriction | None, readers: Readers) -> bool:
    """Whether everyone who passes `restriction` is also among `readers`."""
    return any(set(readers).issuperset(required) for required in restriction or ())


def hides_from(restriction: Restriction | None, owner: str) -> bool:
    """Whether the restriction shuts out `owner`, or some members of it if it is a team."""
    return any(owner not in readers for readers in restriction or ())


def parties(restriction: Restriction | None) -> Iterator[str]:
    """Yield the principals and teams of the first list. They include every outside reader."""
    for name in restriction[0] if restriction else ():
        if "@" not in name and not name.startswith(_CALL_PREFIX):
            yield name
