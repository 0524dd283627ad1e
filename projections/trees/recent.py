"""The trees that have been made since the server started, while they are in use.

Of a long one, only the newest nodes are kept. They are all that most of an agent's reads need.
"""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tasktrail.domain import limits
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.forgetting import Listing
from tasktrail.domain.trees import events as e
from tasktrail.domain.trees.node import identity
from tasktrail.projections.engine.memory import NotInMemory
from tasktrail.projections.engine.query_context import QueryContext
from tasktrail.projections.trees.index import NodeKey, NodeRow, Placed, links_of, place
from tasktrail.projections.trees.walking import Visit, Walker

_OF_TURNS = (e.TurnQueued, e.TurnStarted, e.TurnEnded, e.CallAsked)
_BYTES_OF_AN_EVENT = 2_000
"""What a kept event takes beyond its text, which is there twice: as bytes, and decoded."""
_UNREAD_NODES = 200
"""A tree that grows by more than this between two reads is not worth the time of shrinking it."""


class RecentTree:
    """What the context index and the table of turns have of one tree."""

    def __init__(self, created: Event) -> None:
        self.created = created
        self.size = _size(created)
        self.nodes: dict[int, Event] = {}
        self.turns: dict[int, list[Event]] = defaultdict(list)
        self.rows: dict[int, NodeRow] = {}
        self.branches: dict[int, list[NodeRow]] = {}
        """The rows of each branch."""
        self.beneath: dict[int, list[NodeRow]] = {}
        """The first row of each branch directly under a call."""
        self._last_dropped_turn = 0
        self._unplaced: deque[Event] = deque()
        self._placed: dict[NodeKey, Placed] = {}
        self._ends: dict[int, int] = {}

    def add(self, event: Event) -> None:
        if not isinstance(event.body, _OF_TURNS):
            self.nodes[event.position] = event
            self._unplaced.append(event)
        elif event.body.turn > self._last_dropped_turn:
            self.turns[event.body.turn].append(event)
        else:
            return
        self.size += _size(event)

    def row_of(self, node_id: str) -> NodeRow:
        if self._place() and (placed := self._placed.get((self.created.subject, node_id))):
            return self.rows[placed.position]
        raise NotInMemory

    def _place(self) -> bool:
        """Make the rows of new nodes. It is done late, so a tree that nobody reads costs little.

        Returns False if one of them links to a node that has been dropped.
        """
        while self._unplaced:
            if any(key and key not in self._placed for key in links_of(self._unplaced[0])):
                return False
            self._add_row(place(self._unplaced.popleft(), self._placed, self._ends))
        return True

    def _add_row(self, row: NodeRow) -> None:
        self.rows[row.position] = row
        self.branches.setdefault(row.branch, []).append(row)
        if row.parent and row.branch == row.position:
            self.beneath.setdefault(row.parent, []).append(row)

    def shrink(self) -> None:
        """Drop the older half, if the tree is being read. All that is beneath a call is newer."""
        if not self.rows or len(self._unplaced) > _UNREAD_NODES or not self._place():
            return
        kept = list(self.rows.values())[len(self.rows) // 2 :]
        self.rows, self.branches, self.beneath = {}, {}, {}
        for row in kept:
            self._add_row(row)
        self.nodes = {row.position: self.nodes[row.position] for row in kept}
        self._placed = {(row.tree_id, row.node_id): row for row in kept}
        self._ends = {row.branch: row.position for row in kept}
        for turn, events in list(self.turns.items()):
            if events[0].position < kept[0].position:
                self._last_dropped_turn = turn
                del self.turns[turn]
        of_turns = (event for events in self.turns.values() for event in events)
        self.size = sum(map(_size, (self.created, *self.nodes.values(), *of_turns)))


def _size(event: Event) -> int:
    return 2 * len(event.state) + _BYTES_OF_AN_EVENT


class RecentTrees:
    """Use it only on the event loop. A tree that has been dropped never comes back."""

    def __init__(self) -> None:
        self.by_id: OrderedDict[str, RecentTree] = OrderedDict()
        self._by_position: dict[int, str] = {}
        self._size = 0

    def observe(self, commit: Sequence[Event]) -> None:
        for event in commit:
            kind = type(event.body)
            if kind is e.NodeAppended:
                self._add(identity(event.stream)[0], event)
            elif kind in _OF_TURNS:
                self._add(event.subject, event)
            elif kind is e.Created:
                tree = self.by_id[event.subject] = RecentTree(event)
                self._by_position[event.position] = event.subject
                self._size += tree.size
            elif kind is Listing and self.by_id:
                listed = event.body_as(Listing).listed(with_kept=True)
                for position in self._by_position.keys() & listed:
                    self._drop(self._by_position[position])
        while self._size > limits.RECENT_TREES_BYTES:
            self._drop(next(iter(self.by_id)))

    def _add(self, tree_id: str, event: Event) -> None:
        if tree := self.by_id.get(tree_id):
            self.by_id.move_to_end(tree_id)
            self._size -= tree.size
            tree.add(event)
            if tree.size > limits.RECENT_TREE_BYTES:
                tree.shrink()
            self._size += tree.size
            if tree.size > limits.RECENT_TREE_BYTES:
                self._drop(tree_id)

    def _drop(self, tree_id: str) -> None:
        tree = self.by_id.pop(tree_id)
        del self._by_position[tree.created.position]
        self._size -= tree.size


def recent_tree(context: QueryContext, tree_id: str) -> RecentTree:
    """The tree, if it is in memory and the caller may read it. The database knows all else."""
    trees = context.memory(RecentTrees)
    tree = trees.by_id.get(tree_id) if trees else None
    if tree is None or not context.caller.may_see(tree.created):
        raise NotInMemory
    return tree


@dataclass
class RecentWalker(Walker):
    tree: RecentTree

    def path(self, start: int, *, descend: bool) -> Iterator[list[Visit]]:
        at: int | None = start
        by_prior, rows = False, self.tree.rows
        for size in self._sizes():
            if not at:
                return
            if at not in rows:  # Only a reader that wants more than is kept comes this far.
                raise NotInMemory
            stretch: list[Visit] = []
            while at and len(stretch) < size and (row := rows.get(at)):
                shown = (row.tool, row.hidden_from, row.restriction, row.size)
                stretch.append(Visit(at, by_prior, row.parent, *shown))
                below = self._last_rows(at) if descend and by_prior and row.tool else ()
                before = below[0].position if below else row.prior
                at, by_prior = before or row.parent, bool(before)
            yield stretch

    def _last_rows(self, call: int) -> list[NodeRow]:
        """The last row of each branch under a call, in the order of the table `node_branches`."""
        firsts = [row for row in self.tree.beneath.get(call, ()) if row.position <= self.upto]
        firsts.sort(key=lambda row: (row.head, -row.branch))
        branches = (reversed(self.tree.branches[first.branch]) for first in firsts)
        return [next(row for row in rows if row.position <= self.upto) for rows in branches]

    def _ends(self, calls: list[int]) -> Iterator[Visit]:
        for call in sorted(calls, reverse=True):
            for last in reversed(self._last_rows(call)):
                if last.terminal:
                    value = self.tree.rows.get(last.terminal, last)
                    yield Visit(
                        last.terminal, False, call, None, None, value.restriction, value.size, True
                    )
