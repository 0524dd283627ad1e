"""Walking the context index backwards from a node, a bounded stretch at a time.

Each walk is one recursive query of key look-ups, so its cost follows its length and not the tree.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import islice, starmap
from threading import Lock
from typing import NamedTuple
from weakref import ref

from cachetools import LRUCache
from sqlalchemy import Connection

from tasktrail.domain import limits
from tasktrail.domain.log.reader import Log
from tasktrail.projections.engine import bulk
from tasktrail.projections.engine.projection import as_json
from tasktrail.projections.trees.index import ContextIndex

_LONGEST_STRETCH = 16_384
_LARGEST = 2**63 - 1


class Visit(NamedTuple):
    """One node that a walk has reached."""

    position: int
    by_prior: bool
    """Whether it was reached by `priorID`. False for the start, and for a child's parent."""
    parent: int | None
    tool: str | None
    hidden_from: str | None
    restriction: str | None
    size: int
    is_terminal: bool = False
    """Whether it is the result of a branch. If so, `parent` is the call that it is shown after."""


# The last path walked in each tree. A conversation's next path soon joins it, and links never
# change, so the rest need not be walked again.
_last_paths: LRUCache[Hashable, list[Visit]] = LRUCache(limits.CACHED_PATH_STEPS, getsizeof=len)
_last_paths_lock = Lock()


@dataclass
class Walker(ABC):
    upto: int
    """Nodes that were appended after this position are ignored."""
    expected: int
    """About how many nodes the caller will need."""

    def _sizes(self) -> Iterator[int]:
        size = min(self.expected, _LONGEST_STRETCH)
        while True:
            yield size
            size = min(2 * size, _LONGEST_STRETCH)

    @abstractmethod
    def path(self, start: int, *, descend: bool) -> Iterator[list[Visit]]:
        """Yield the path back from `start` in stretches, along `priorID` or else `parentID`.

        With `descend`, a call that is reached by `priorID` leads on to the end of its first branch.
        The call then comes a second time, after the head of that branch.
        """

    def terminals(self, calls: list[int], *, nested: bool) -> Iterator[Visit]:
        """Yield the result of each branch directly under these calls, last first.

        With `nested`, a branch that ends in a call yields the results under that call.
        """
        for end in self._ends(calls):
            pending = [iter([end])]
            while pending:
                visit = next(pending[-1], None)
                if visit is None:
                    pending.pop()
                elif visit.position > 0:
                    yield visit._replace(parent=end.parent)
                elif nested:
                    pending.append(self._ends([-visit.position]))

    @abstractmethod
    def _ends(self, calls: list[int]) -> Iterator[Visit]:
        """Yield the `terminal` of each branch directly under these calls, last first."""


@dataclass
class StoredWalker(Walker):
    log: Log
    connection: Connection
    index: ContextIndex
    tree_id: str

    def path(self, start: int, *, descend: bool) -> Iterator[list[Visit]]:
        # A short walk would gain nothing from the cached path.
        if descend or self.expected < limits.PAGE_ITEMS:
            yield from self._stretches(start, descend=descend)
            return
        # The key includes the open log, since copies of a database share ids and then diverge.
        key = (ref(self.log), self.tree_id)
        with _last_paths_lock:
            last = _last_paths.get(key) or []
        visits: list[Visit] = []
        junction = last[0].position if last else 0
        for stretch in self._stretches(start, descend=False, end=junction):
            if stretch[-1].position == junction:
                stretch += islice(last, 1, None)
            visits += stretch
            yield stretch
        if len(visits) <= _last_paths.maxsize:
            with _last_paths_lock:
                _last_paths[key] = visits

    def _stretches(self, start: int, *, descend: bool, end: int = 0) -> Iterator[list[Visit]]:
        nodes = self.index.nodes.name
        branches = self.index.branches.name
        first_leaf = f"""
            CASE WHEN walk.at > 0 AND n.tool IS NOT NULL THEN (
                SELECT max(position) FROM {nodes} WHERE position <= :upto AND branch = (
                    SELECT -minus_branch FROM {branches}
                    WHERE parent = n.position AND minus_branch >= -CAST(:upto AS BIGINT)
                    ORDER BY head, minus_branch LIMIT 1
                )
            ) END,"""
        # A negative `at` marks a node that was not reached by `priorID`.
        statement = f"""
            WITH RECURSIVE walk(step, at) AS (
                SELECT 1, CAST(:at AS BIGINT)
                UNION ALL
                SELECT step + 1, (
                    SELECT coalesce({first_leaf if descend else ""} n.prior, -n.parent)
                    FROM {nodes} n WHERE n.position = abs(walk.at)
                ) FROM walk WHERE abs(at) <> :end AND step <= :steps
            )
            SELECT position, at > 0, parent, tool, hidden_from, restriction, size
            FROM walk JOIN {nodes} ON position = abs(at) ORDER BY step"""
        at = -start
        for size in self._sizes():
            rows = bulk.fetch(
                self.connection, statement, at=at, steps=size, upto=self.upto, end=end
            )
            yield list(starmap(Visit, rows[:size]))
            if len(rows) <= size:
                return
            following = Visit(*rows[-1])
            at = following.position if following.by_prior else -following.position

    def _ends(self, calls: list[int]) -> Iterator[Visit]:
        nodes = self.index.nodes.name
        branches = self.index.branches.name
        statement = f"""
            SELECT b.parent, b.head, b.minus_branch, b.terminal, n.restriction, n.size
            FROM (
                SELECT parent, head, minus_branch, (
                    SELECT terminal FROM {nodes} WHERE branch = -minus_branch AND position <= :upto
                    ORDER BY position DESC LIMIT 1
                ) AS terminal
                FROM {branches}
                WHERE {bulk.among(self.connection, "parent", "calls")}
                    AND (parent, head, minus_branch) < (:parent, :head, :minus_branch)
                ORDER BY parent DESC, head DESC, minus_branch DESC LIMIT :steps
            ) b LEFT JOIN {nodes} n ON n.position = b.terminal
            ORDER BY 1 DESC, 2 DESC, 3 DESC"""
        last = (_LARGEST, 0, 0)
        for size in self._sizes() if calls else ():
            place = dict(zip(("parent", "head", "minus_branch"), last, strict=True))
            rows = bulk.fetch(
                self.connection,
                statement,
                calls=as_json(calls),
                steps=size,
                upto=self.upto,
                **place,
            )
            for parent, _, _, position, restriction, length in rows:
                if position:
                    yield Visit(position, False, parent, None, None, restriction, length, True)
            if len(rows) < size:
                return
            last = rows[-1][:3]
            calls = [call for call in calls if call <= last[0]]
