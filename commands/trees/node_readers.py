"""Working out who may read a new node, and who may read what a new call causes."""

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
    """A node inherits its readers from whoever appends it, and not from its parent.

    So a call's outcome has the call's readers, but a later turn beneath that call does not.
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
        """Who may read the call's job and outcome: those who can read the call and its inputs.

        `added` has the nodes that are appended together with the call, by id.
        """
        body, owner, found = appended.body_as(NodeAppended), self._tree.owner, appended.restriction
        if body.entry and "acl" not in call:
            # The entry node reads the whole conversation, so its output must not reach a reader
            # from outside the tree's owner.
            found = restrictions.within(found, owner)
        used = arguments.used_nodes(call["content"]["data"].get("arguments", {}))
        for node_id in filter(None, [*used, body.definition]):
            if node_id in added:
                other = self.of_node(added[node_id], author)
            else:
                node = find_node(self._unit, self._tree.id, node_id)
                other = node.restriction if node and node.position < appended.position else None
            if other is None or not self._may_read(author, other):
                continue
            if found:
                found = narrowed(found, other)
            elif restrictions.hides_from(other, owner):
                found = restrictions.within(other, owner)
        return found
