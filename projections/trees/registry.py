"""The queries on trees, tools and files, by wire name."""

from tasktrail.domain.trees import events as e
from tasktrail.domain.trees import tree, views
from tasktrail.domain.wire.blobs import BlobPart
from tasktrail.domain.wire.messages import Page
from tasktrail.projections.engine.reading import LongPoll, Lookup
from tasktrail.projections.jobs.handlers import Handlers
from tasktrail.projections.jobs.jobs import Jobs
from tasktrail.projections.trees import context, nodes, queries, resources
from tasktrail.projections.trees.index import ContextIndex
from tasktrail.projections.trees.states import Trees

_FOR_NODES = LongPoll(
    lambda query: tree.stream(query.tree_id), (e.Grew,), lambda found: bool(found["items"])
)
_FOR_TURN = LongPoll(
    lambda query: tree.stream(query.tree_id),
    (e.TurnEnded, e.CallAsked),
    lambda turn: turn["status"] not in ("queued", "running"),
)

QUERIES = [
    Lookup("tree.get", nodes.GetNodes, Page[views.Node], nodes.get_nodes, (ContextIndex,)),
    Lookup(
        "tree.context",
        context.SelectContext,
        views.ContextPage,
        context.select_context,
        (ContextIndex,),
        also_reads=lambda query: (Handlers,) if query.audience else (),
    ),
    Lookup(
        "tree.watch",
        nodes.WatchNodes,
        views.NewNodes,
        nodes.watch_nodes,
        (ContextIndex,),
        long_poll=_FOR_NODES,
    ),
    Lookup("tree.locate", nodes.LocateNode, nodes.Located, nodes.locate_node, (ContextIndex,)),
    Lookup("tree.info", queries.GetTree, views.TreeInfo, queries.get_tree, (Trees,)),
    Lookup("tree.list", queries.ListTrees, Page[views.TreeInfo], queries.list_trees, (Trees,)),
    Lookup(
        "tree.view",
        queries.ViewTree,
        Page[views.NodeInfo],
        queries.view_tree,
        (ContextIndex, Trees, Jobs),
    ),
    Lookup(
        "tree.turn",
        queries.GetTurn,
        views.Turn,
        queries.get_turn,
        (ContextIndex, Trees, Jobs),
        long_poll=_FOR_TURN,
    ),
    Lookup(
        "tool.list", resources.ListTools, Page[views.ToolInfo], resources.list_tools, (Handlers,)
    ),
    Lookup("file.get", resources.GetFile, views.FileInfo, resources.get_file),
    Lookup("lease.arguments", resources.ReadArguments, BlobPart, resources.read_arguments),
]
