"""Recording nodes that have been linked and validated. Callers do all checks first."""

from collections.abc import Sequence
from typing import NamedTuple

from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.trees import files
from tasktrail.commands.trees.guards import find_node, known_node, record, record_for
from tasktrail.commands.trees.node_readers import NodeReaders
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.log import restrictions
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.restrictions import Restriction
from tasktrail.domain.trees import events as e
from tasktrail.domain.trees.drafts import NO_ENTRY, Audience, Draft, hidden_from
from tasktrail.domain.trees.ids import other_fields
from tasktrail.domain.trees.linking import Linked, Linker
from tasktrail.domain.trees.node import Node, identity, stream
from tasktrail.domain.trees.tools import handler_of
from tasktrail.domain.trees.tree import Tree


class ToolDefinitions:
    """Finds the definition of a tool in a node's lineage.

    Each node points to the nearest definition before it, so the definitions form a linked list.
    """

    def __init__(self, unit: Unit, tree_id: str) -> None:
        self._unit = unit
        self._tree_id = tree_id
        self._found: dict[tuple[str, str], Node | None] = {}

    def nearest(self, start: str | None, tool: str) -> Node | None:
        """The first definition of this tool, going back from the definition with id `start`."""
        node_id, found = start, None
        while node_id:
            if (node_id, tool) in self._found:
                found = self._found[node_id, tool]
                break
            definition = known_node(self._unit, self._tree_id, node_id)
            if definition.tool == tool:
                found = definition
                break
            node_id = definition.last_definition
        if start:
            self._found[start, tool] = found
        return found


def linked_after(unit: Unit, tree: Tree, drafts: list[Draft], after: str | None) -> list[Linked]:
    """Link drafts that the engine has made into a chain that follows this node."""
    parent_id = known_node(unit, tree.id, after).parent_id if after else None
    linker = Linker(unit.now // 1000, lambda node_id: bool(find_node(unit, tree.id, node_id)))
    return linker.chain((((), draft) for draft in drafts), parent_id, after)


class Overtaking(NamedTuple):
    """Makes a call start at once. It neither waits for the calls around it, nor holds them up."""

    in_place_of: str | None = None
    """An overtaken entry call, which finishes when this one does."""


class NodeRecorder:
    """Records the nodes of one append, outcome or import, and moves the tree's tip."""

    def __init__(self, unit: Unit, tree: Tree, caller: Caller) -> None:
        self._unit = unit
        self._tree = tree
        self._caller = caller
        self._definitions = ToolDefinitions(unit, tree.id)
        self._readers = NodeReaders(unit, tree, caller)
        self._size = tree.size
        self._user_spoke = False

    def add_chains(
        self,
        chains: Sequence[Sequence[Linked]],
        author: str,
        *,
        stops: bool = False,
        turn: int | None = None,
        overtaking: Overtaking | None = None,
    ) -> None:
        """Add chains that begin at the same place, and open their calls. No chain may be empty."""
        added = {node["id"]: node for chain in chains for _, node in chain}
        for chain in chains:
            has_call = False
            for _, node in chain:
                event = self._add(node, self._readers.of_node(node, author))
                if node["content"]["type"] == "functioncall":
                    restriction = self._readers.of_effects(event, node, author, added)
                    stops_it = stops and has_call
                    self._open_call(event, restriction, author, stops_it, turn, overtaking)
                    has_call = True
        end, path = self._known(chains[-1][-1].node["id"]), self._tree.tip_path
        if self._known(chains[0][0].node["id"]).is_head:
            moves = len(chains) == 1 and self._tree.tip == end.parent_id
        else:
            # If the tip's path stops at the parent, the parent has several chains, and the tip
            # follows none of them.
            moves = not end.depth or (
                len(path) > end.depth and path[end.depth - 1] == end.parent_id
            )
        self._record_growth(end.depth, [end.id] if moves else [])

    def add_history(self, nodes: Sequence[Draft], tip_path: list[str]) -> None:
        """Add the next imported nodes of a new tree. Their calls are not run."""
        links = {node.get(name) for node in nodes for name in ("parentID", "priorID")}
        earlier = filter(None, links - {node["id"] for node in nodes})
        self._unit.load(stream(self._tree.id, node_id) for node_id in earlier)
        beneath: dict[str | None, Restriction | None] = {None: None}
        for node in nodes:
            # An archive does not say which nodes under a call are its outcome, so all of them
            # inherit the call's readers.
            if (parent_id := node.get("parentID")) not in beneath:
                beneath[parent_id] = self._readers_beneath(node["parentID"])
            restriction = self._readers.of_node(node, self._caller.name, beneath[parent_id])
            self._add(node, restriction, imported=True)
        self._record_growth(0, tip_path)

    def _readers_beneath(self, call_id: str) -> Restriction | None:
        event = self._unit.event(stream(self._tree.id, call_id), 1)
        body = event.body_as(e.NodeAppended)
        call = body.node | {"content": self._unit.inputs.value(body.content, body.content_blob)}
        effects = self._readers.of_effects(event, call, self._caller.name, {})
        return restrictions.within(effects, self._tree.owner)

    def _known(self, node_id: str) -> Node:
        return known_node(self._unit, self._tree.id, node_id)

    def _add(
        self, node: Draft, restriction: Restriction | None, *, imported: bool = False
    ) -> Event:
        unit, tree, content = self._unit, self._tree, node["content"]
        inline, blob = unit.inline_or_blob(content)
        body = e.NodeAppended(
            node=other_fields(node), type=content["type"], content=inline, content_blob=blob
        )
        prior = self._known(node["priorID"]) if "priorID" in node else None
        if prior:
            body.depth = prior.depth or None
            body.gate = prior.gate_after
            # The stored event calls the last definition its scope.
            body.scope = prior.last_definition_after
        elif "parentID" in node:
            parent = self._known(node["parentID"])
            body.depth, body.scope = parent.depth + 1, parent.last_definition
        if "acl" in node:
            body.keeper = tree.keeper

        match body.type:
            case "message":
                self._user_spoke |= node["role"] == "user"
            case "tooldefinition":
                body.tool = content["data"]["name"]
                body.hidden_from = hidden_from(content["data"].get("renderOptions")) or None
            case "functioncall":
                body.tool = content["data"]["name"]
                if definition := self._definitions.nearest(body.scope, content["data"]["name"]):
                    body.definition, body.hidden_from = definition.id, definition.hidden_from
                body.unsearchable = "vector" in self._hidden_from(body) or None
                # An archive may not name its entry node. A call that directly follows an outcome is
                # taken to be a call of it.
                follows_outcome = prior and prior.is_head and prior.type in ("toolresult", "error")
                unnamed = imported and not tree.entry_node and follows_outcome
                body.entry = (body.tool == tree.entry_node or bool(unnamed)) or None
            case "files":
                files.share(unit, self._caller, tree, content["data"], restriction)
        self._size += 1
        name = stream(tree.id, node["id"])
        return unit.emit(name, body, tree.owner, tree.tags, restriction=restriction)

    def _hidden_from(self, call: e.NodeAppended) -> list[Audience]:
        """The audiences that a call is hidden from, going by the tool that would run it now."""
        name, handler = call.tool or "", self._unit.handler(handler_of(call.tool or ""))
        if handler is None and call.definition:
            return call.hidden_from or []
        handler = handler or self._unit.handler(handler_of(name, self._tree.owner))
        return hidden_from(handler.current.render_options if handler else None)

    def _open_call(
        self,
        appended: Event,
        restriction: Restriction | None,
        author: str,
        stops: bool,
        turn: int | None,
        overtaking: Overtaking | None,
    ) -> None:
        body, unfinished = appended.body_as(e.NodeAppended), self._tree.calls
        parent_id, gate = body.node.get("parentID"), body.gate
        if overtaking:
            parent_id, gate = overtaking.in_place_of, None
        inherits = parent_id in unfinished and unfinished[parent_id].no_entry
        opened = e.CallOpened(
            node_id=identity(appended.stream)[1],
            tool=body.tool or "",
            author=author,
            under=parent_id if parent_id in unfinished else None,
            after=gate if gate in unfinished else None,
            stops=stops or None,
            no_entry=inherits or NO_ENTRY in body.node.get("label", ()) or None,
            turn=turn,
        )
        record_for(self._unit, self._tree, opened, restriction, appended)
        if overtaking:
            record(self._unit, self._tree, e.Overtaken(node_id=opened.node_id), appended)

    def _record_growth(self, depth: int, tip_path: list[str]) -> None:
        grew = e.Grew(
            size=self._size,
            tip_depth=(depth or None) if tip_path else None,
            tip_path=tip_path or None,
            user_spoke=self._user_spoke or None,
        )
        record(self._unit, self._tree, grew)
