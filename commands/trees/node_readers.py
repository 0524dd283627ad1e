"""Who may read a new node, and all that a new call will cause."""

from collections.abc import Mapping

from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.trees.guards import find_node
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.log import restrictions
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.restrictions import Restriction, narrowed
from tasktrail.domain.trees import arguments
from tasktrail.domain.trees.drafts import Draft
from tasktrail.domain.trees.events import NodeAppended
from tasktrail.domain.trees.node import job_id_of
from tasktrail.domain.trees.tree import Tree


class NodeReaders:
    """A node inherits from whoever appends it, and not from its place.

    So a call's outcome has the call's readers, while a later turn that goes on beneath has not.
    """

    def __init__(self, unit: Unit, tree: Tree, caller: Caller) -> None:
        self._unit = unit
        self._tree = tree
        self._inherited = narrowed(tree.restriction, caller.restriction)

    def _may_read(self, author: str, restriction: Restriction | None) -> bool:
        reader = self._unit.rights_of(author, self._inherited)
        return reader.may_read(self._tree.owner, restriction)

    def of_node(
        self, node: Draft, author: str, above: Restriction | None = None
    ) -> Restriction | None:
        tree, inherited = self._tree, narrowed(self._inherited, above)
        if "acl" not in node:
            return inherited
        readers = restrictions.acl_readers(node["acl"], tree.owner, tree.keeper)
        if node["content"]["type"] == "functioncall" and not self._may_read(author, (readers,)):
            readers = restrictions.tied_to_call(readers, job_id_of(tree.id, node["id"]))
        return narrowed(inherited, (readers,))

    def of_effects(
        self, appended: Event, call: Draft, author: str, added: Mapping[str, Draft]
    ) -> Restriction | None:
        """The call's own, and that of each node that it uses. `added` are those of its append."""
        body, owner, found = appended.body_as(NodeAppended), self._tree.owner, appended.restriction
        if body.entry and "acl" not in call:
            # It speaks of the whole conversation, which an outsider was never given.
            found = restrictions.within(found, owner)
        used = arguments.used_nodes(call["content"]["data"].get("arguments", {}))
        for node_id in filter(None, [*used, body.definition]):
            if node_id in added:
                other = self.of_node(added[node_id], author)
            else:
                node = find_node(self._unit, self._tree.id, node_id)
                other = node.restriction if node else None
            if other is None or not self._may_read(author, other):
                continue
            if found:
                found = narrowed(found, other)
            elif restrictions.hides_from(other, owner):
                found = restrictions.within(other, owner)
        return found
