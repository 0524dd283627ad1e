"""The two strategies of context selection. Both gather the newest node first."""

from collections.abc import Callable, Iterator
from itertools import chain, islice, takewhile

from tasktrail.domain.trees.drafts import SubtaskResults
from tasktrail.projections.trees.walking import Visit, Walker

Shows = Callable[[Visit], bool]


def lineage(
    walker: Walker,
    start: int,
    shows: Shows,
    limit: int | None,
    until: int | None,
    results: SubtaskResults,
) -> list[Visit]:
    visits = _lineage(walker, start, until, results)
    before_until = takewhile(lambda visit: visit.position != until, visits)
    return list(islice(filter(shows, before_until), limit))


def _lineage(
    walker: Walker, start: int, until: int | None, results: SubtaskResults
) -> Iterator[Visit]:
    for stretch in walker.path(start, descend=False):
        calls = [
            visit.position
            for visit in (() if results == "none" else stretch)
            if visit.tool and visit.by_prior and visit.position != until
        ]
        if not calls:
            yield from stretch
            continue
        terminals = walker.terminals(calls, nested=results == "terminal-nested")
        terminal = next(terminals, None)
        for visit in stretch:
            # Two branches that fork after one value, and then end, have the same terminal.
            seen = set()
            while terminal and terminal.parent == visit.position:
                if terminal.position not in seen:
                    seen.add(terminal.position)
                    yield terminal
                terminal = next(terminals, None)
            yield visit


def flattened(
    walker: Walker, start: int, shows: Shows, limit: int | None, until: int | None
) -> list[Visit]:
    """Select the path to `start`, with the first branch under each call on the way.

    The walk goes backwards, so it meets a call before the call's branch, but must list it after.
    The call therefore waits in `entered`, and counts against `limit` from the moment it is met.
    """
    kept: list[Visit] = []
    entered: dict[int, Visit | None] = {}
    taken = 0
    for visit in chain.from_iterable(walker.path(start, descend=True)):
        if visit.position in entered:
            continue
        if visit.position == until or taken == limit:
            break
        while entered and next(reversed(entered)) != visit.parent:
            if call := entered.popitem()[1]:
                kept.append(call)
        shown = shows(visit)
        taken += shown
        if visit.tool and visit.by_prior:
            entered[visit.position] = visit if shown else None
        elif shown:
            kept.append(visit)
    return kept + [call for call in reversed(entered.values()) if call]
