"""The context index: every node, with its links as positions, and every branch.

A branch is a sequence of nodes in which each is the first to follow the one before it. A second
node with the same `priorID` starts a new branch. A branch is known by the position of its first
node, and a chain by that of its `head`.

Rows are only ever added, so the index can be read as it was at any position. The contents of nodes
stay in the log.
"""

from collections.abc import Sequence
from typing import NamedTuple

import orjson
from sqlalchemy import Column, Connection, Text

from tasktrail.domain.log import restrictions
from tasktrail.domain.log.events import Event
from tasktrail.domain.trees import views
from tasktrail.domain.trees.drafts import VALUE_TYPES
from tasktrail.domain.trees.events import NodeAppended
from tasktrail.domain.trees.node import identity
from tasktrail.projections.engine import bulk
from tasktrail.projections.engine.projection import (
    Int64,
    Key,
    Projection,
    RowChanges,
    as_json,
    restriction_text,
)

NodeKey = tuple[str, str]


class _Placed(NamedTuple):
    position: int
    head: int
    branch: int
    terminal: int | None


class NodeRow(NamedTuple):
    """A row of the table `nodes`."""

    position: int
    tree_id: str
    node_id: str
    owner: str
    prior: int | None
    parent: int | None
    head: int
    branch: int
    terminal: int | None
    depth: int
    tool: str | None
    hidden_from: str | None
    restriction: str | None
    size: int


Placed = _Placed | NodeRow


def is_node(tree_id: str, node_id: str) -> str:
    """SQL that finds one node. With `=`, the planner might scan the whole tree by its index."""
    wanted = f"({node_id}, {tree_id})"
    return f"(node_id, tree_id) BETWEEN {wanted} AND {wanted}"


class ContextIndex(Projection):
    name = "context"
    version = 4
    follows = frozenset({"node"})
    hides = True

    def define(self) -> None:
        self.nodes = self.table(
            "nodes",
            Column("position", Int64, primary_key=True),
            Column("tree_id", Key, nullable=False),
            Column("node_id", Key, nullable=False),
            Column("owner", Key, nullable=False),
            Column("prior", Int64),
            Column("parent", Int64),
            Column("head", Int64, nullable=False),
            Column("branch", Int64, nullable=False),
            # The branch's result if it ends at this node: the position of a value, or the negated
            # position of its last call.
            Column("terminal", Int64),
            Column("depth", Int64, nullable=False),
            Column("tool", Text),
            Column("hidden_from", Text),
            Column("restriction", Text),
            Column("size", Int64, nullable=False),
            indexes=[["node_id", "tree_id"], ["tree_id", "position"], ["branch", "position"]],
        )
        # The key sorts a call's chains as they were given, and each chain's newest branch first.
        self.branches = self.table(
            "node_branches",
            Column("parent", Int64, primary_key=True),
            Column("head", Int64, primary_key=True),
            Column("minus_branch", Int64, primary_key=True),
            made_at="parent",  # A tree is forgotten whole, so any of its nodes will do.
        )
        self.readers = self.table(
            "node_readers",
            Column("tree_id", Key, primary_key=True),
            Column("reader", Key, primary_key=True),
            Column("position", Int64, primary_key=True),
            indexes=[["position"]],
        )

    def project(self, connection: Connection, events: Sequence[Event]) -> None:
        appended = [event for event in events if type(event.body) is NodeAppended]
        if not appended:
            return
        placed, ends = self._linked_to(connection, appended)
        rows = RowChanges()
        for event in appended:
            self._add(rows, event, place(event, placed, ends))
        rows.write(connection)

    def _linked_to(
        self, connection: Connection, appended: list[Event]
    ) -> tuple[dict[NodeKey, Placed], dict[int, int]]:
        """Return the stored nodes that the new ones link to, and where their branches end."""
        wanted = {key for event in appended for key in links_of(event) if key}
        wanted -= {identity(event.stream) for event in appended}
        if not wanted:
            return {}, {}

        placed: dict[NodeKey, Placed] = {}
        ends = {}
        keys = as_json(["/".join(key) for key in wanted])
        for row in bulk.fetch(connection, self._find_linked(connection), keys=keys):
            tree_id, node_id, position, head, branch, terminal, end = row
            placed[tree_id, node_id] = _Placed(position, head, branch, terminal)
            ends[branch] = end
        return placed, ends

    def _find_linked(self, connection: Connection) -> str:
        return f"""
            SELECT tree_id, node_id, position, head, branch, terminal,
                (SELECT max(position) FROM {self.nodes.name} WHERE branch = n.branch)
            FROM {self.nodes.name} n
            WHERE position IN (
                SELECT (
                    SELECT position FROM {self.nodes.name}
                    WHERE {is_node("substr(value, 1, 32)", "substr(value, 34)")}
                ) FROM {bulk.each_in_parameter(connection, "keys")}
            )"""

    def _add(self, rows: RowChanges, event: Event, row: NodeRow) -> None:
        position = row.position
        if row.parent and row.branch == position:
            key = {"parent": row.parent, "head": row.head, "minus_branch": -position}
            rows.insert(self.branches, position, key)
        rows.insert(self.nodes, position, row._asdict())
        for reader in restrictions.parties(event.restriction):
            grant = {"tree_id": row.tree_id, "reader": reader, "position": position}
            rows.insert(self.readers, (reader, position), grant)


def links_of(event: Event) -> list[NodeKey | None]:
    """The node's prior and its parent."""
    tree_id, node = identity(event.stream)[0], event.body_as(NodeAppended).node
    return [(tree_id, node[link]) if link in node else None for link in ("priorID", "parentID")]


def place(event: Event, placed: dict[NodeKey, Placed], ends: dict[int, int]) -> NodeRow:
    """Make a node's row, and add it to `placed`. `ends` has the last position of each branch."""
    body = event.body_as(NodeAppended)
    position = event.position
    tree_id, node_id = identity(event.stream)
    prior, parent = (placed[key] if key else None for key in links_of(event))
    branch = prior.branch if prior and ends[prior.branch] == prior.position else position
    ends[branch] = position
    placed[tree_id, node_id] = row = NodeRow(
        position=position,
        tree_id=tree_id,
        node_id=node_id,
        owner=event.owner or "",
        prior=prior.position if prior else None,
        parent=parent.position if parent else None,
        head=prior.head if prior else position,
        branch=branch,
        terminal=_terminal(body, position, prior),
        depth=body.depth or 0,
        tool=body.tool if body.type == "functioncall" else None,
        hidden_from=" ".join(body.hidden_from or ()) if body.definition else None,
        restriction=restriction_text(event.restriction),
        size=len(orjson.dumps(views.node_view(event))),
    )
    return row


def _terminal(body: NodeAppended, position: int, prior: Placed | None) -> int | None:
    """Return the `terminal` column. A `return` or an entry call passes on the value before it."""
    if prior and prior.terminal == prior.position and (body.type == "return" or body.entry):
        return prior.position
    if prior and prior.terminal == -prior.position and body.type == "return":
        return prior.terminal
    if body.type == "functioncall":
        return -position
    return position if body.type in VALUE_TYPES else None
