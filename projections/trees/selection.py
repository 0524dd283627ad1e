"""The two strategies of context selection. Both gather the newest node first."""

from collections.abc import Callable, Iterator
from itertools import chain, islice, takewhile

from tasktrail.domain.trees.drafts import SubtaskResults
from tasktrail.projections.trees.walking import ContextWalker, Visit

Shows = Callable[[Visit], bool]


def lineage(
    walker: ContextWalker,
    start: int,
    shows: Shows,
    limit: int | None,
    until: int | None,
    results: SubtaskResults,
) -> list[Visit]:
    steps = _lineage(walker, start, until, results)
    return list(islice(filter(shows, takewhile(lambda one: one.position != until, steps)), limit))


def _lineage(
    walker: ContextWalker, start: int, until: int | None, results: SubtaskResults
) -> Iterator[Visit]:
    for stretch in walker.path(start, descend=False):
        calls = [
            step.position
            for step in (() if results == "none" else stretch)
            if step.tool and step.by_prior and step.position != until
        ]
        if not calls:
            yield from stretch
            continue
        terminals = walker.terminals(calls, nested=results == "terminal-nested")
        terminal = next(terminals, None)
        for step in stretch:
            # Two branches that fork after one value, and then end, have the same terminal.
            seen = set()
            while terminal and terminal.parent == step.position:
                if terminal.position not in seen:
                    seen.add(terminal.position)
                    yield terminal
                terminal = next(terminals, None)
            yield step


def flattened(
    walker: ContextWalker, start: int, shows: Shows, limit: int | None, until: int | None
) -> list[Visit]:
    """Select the path to `start`, with the first branch under each call on the way.

    The walk goes backwards, so it meets a call before the call's branch, but must list it after.
    The call therefore waits in `entered`, and counts against `limit` from the moment it is met.
    """
    kept: list[Visit] = []
    entered: dict[int, Visit | None] = {}
    taken = 0
    for step in chain.from_iterable(walker.path(start, descend=True)):
        if step.position in entered:
            continue
        if step.position == until or taken == limit:
            break
        while entered and next(reversed(entered)) != step.parent:
            if call := entered.popitem()[1]:
                kept.append(call)
        shown = shows(step)
        taken += shown
        if step.tool and step.by_prior:
            entered[step.position] = step if shown else None
        elif shown:
            kept.append(step)
    return kept + [call for call in reversed(entered.values()) if call]
