"""Where `tree.context` finds a tree's nodes: in the context index, or in the server's memory."""

from collections.abc import Sequence
from dataclasses import dataclass

from tasktrail.domain.log.events import Event
from tasktrail.projections.engine import bulk
from tasktrail.projections.engine.memory import NotInMemory
from tasktrail.projections.engine.projection import as_json
from tasktrail.projections.engine.query_context import QueryContext
from tasktrail.projections.trees.index import ContextIndex
from tasktrail.projections.trees.nodes import readable_node
from tasktrail.projections.trees.recent import RecentTree, RecentWalker, recent_tree
from tasktrail.projections.trees.walking import StoredWalker, Walker


@dataclass
class StoredNodes:
    context: QueryContext
    tree_id: str

    def readable(self, node_id: str, field: str, upto: int) -> tuple[int, str]:
        """The position and the owner of a node that the caller may read."""
        return readable_node(self.context, self.tree_id, node_id, field, upto)

    def walker(self, upto: int, expected: int) -> Walker:
        context = self.context
        index = context.projection(ContextIndex)
        return StoredWalker(upto, expected, context.log, context.connection, index, self.tree_id)

    def events(self, positions: list[int]) -> Sequence[Event]:
        return self.context.log.at(positions) if positions else ()

    def ids(self, positions: list[int]) -> dict[int, str]:
        table, connection = self.context.projection(ContextIndex).nodes, self.context.connection
        among = bulk.among(connection, "position", "p")
        statement = f"SELECT position, node_id FROM {table.name} WHERE {among}"
        return dict(bulk.fetch(connection, statement, p=as_json(positions)))


@dataclass
class RecentNodes:
    """The same, from memory. It leaves every refusal to the database."""

    context: QueryContext
    tree: RecentTree

    def readable(self, node_id: str, field: str, upto: int) -> tuple[int, str]:
        row = self.tree.row_of(node_id)
        if row.position > upto or not self.context.may_read(row.owner, row.restriction):
            raise NotInMemory
        return row.position, row.owner

    def walker(self, upto: int, expected: int) -> Walker:
        return RecentWalker(upto, expected, self.tree)

    def events(self, positions: list[int]) -> Sequence[Event]:
        return [self.tree.nodes[position] for position in positions]

    def ids(self, positions: list[int]) -> dict[int, str]:
        return {position: self.tree.rows[position].node_id for position in positions}


Nodes = StoredNodes | RecentNodes


def nodes_of(context: QueryContext, tree_id: str) -> Nodes:
    if context.is_in_memory:
        return RecentNodes(context, recent_tree(context, tree_id))
    return StoredNodes(context, tree_id)
