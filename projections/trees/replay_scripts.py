"""Reading the script for `tree.replay`. The writer has no list of a tree's nodes to do it with."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any

import orjson
from sqlalchemy import select

from tasktrail.domain import limits
from tasktrail.domain.log.events import Event
from tasktrail.domain.trees import agent, tree
from tasktrail.domain.trees.events import NodeAppended
from tasktrail.domain.trees.replays.history import History
from tasktrail.domain.trees.replays.script import Script, ScriptWriter
from tasktrail.domain.wire.messages import Result
from tasktrail.domain.wire.paging import chunks
from tasktrail.projections.engine.lookups import Lookup
from tasktrail.projections.engine.query_context import QueryContext
from tasktrail.projections.trees.index import ContextIndex
from tasktrail.projections.trees.queries import GetTree, get_tree
from tasktrail.projections.trees.states import Trees


def _nodes(context: QueryContext, tree_id: str) -> Iterator[Event]:
    """Every node, since a turn that the caller may read can lie beneath one that it may not."""
    nodes = context.projection(ContextIndex).nodes
    wanted = select(nodes.c.position).where(
        nodes.c.tree_id == tree_id, nodes.c.position <= context.position
    )
    positions = context.connection.scalars(wanted.order_by(nodes.c.position)).all()
    for chunk in chunks(positions, limits.PAGE_ITEMS):
        yield from context.log.at(chunk)


def _read_script(context: QueryContext, query: GetTree) -> dict[str, Any]:
    def data_of(node: NodeAppended) -> Any:
        blob = node.content_blob
        content: Any = orjson.loads(context.log.blob(blob.digest) or b"") if blob else node.content
        return content["data"]

    info = get_tree(context, query)
    nodes = list(_nodes(context, info["tree_id"]))
    # An archive need not name an entry node, and its turns need one to be answered.
    is_imported = bool(nodes) and nodes[0].command == "tree.import"
    entry_node = info["entry_node"] or (agent.ENTRY_NODE if is_imported else None)

    changes = context.log.stream(tree.stream(info["tree_id"]))
    changes = takewhile(lambda event: event.position <= context.position, changes)
    script = Script(entry_node, info["tool_settings"])
    ScriptWriter(script, History(nodes, changes, entry_node), context.caller, data_of).write()
    return {"script": script}


READ_SCRIPT = Lookup("tree.replay", GetTree, Result, _read_script, reads=[ContextIndex, Trees])
