"""Which tree a command is for: one that exists, or a new one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AfterValidator

from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs.spawning import inherited_tags
from tasktrail.commands.trees import settings
from tasktrail.commands.trees.guards import changeable_tree, find_tree, known_tree
from tasktrail.domain.access.callers import Caller, destination_of
from tasktrail.domain.jobs.job import Job, derived_id, in_round, unforgotten_id
from tasktrail.domain.log.events import Event
from tasktrail.domain.trees import events as e
from tasktrail.domain.trees.linking import Linked
from tasktrail.domain.trees.tree import Tree, keyed_id, stream
from tasktrail.domain.wire.canonical import canonical
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Destination, Message, Name, Tags, ToolName, inline_value


class NewTree(Message):
    key: Name | None = None
    entry_node: ToolName | None = None
    tool_settings: (
        Annotated[dict[ToolName, dict[str, Any]], AfterValidator(inline_value)] | None
    ) = None
    destination: Destination | None = None
    tags: Tags | None = None


@dataclass(slots=True)
class TargetTree:
    """The tree that a command adds to. `tree` is None if it has yet to be created.

    It is created last, because the rest of the command may still be refused.
    """

    tree_id: str
    tree: Tree | None
    owner: str
    caller: Caller
    fields: NewTree
    parent: Job | None = None

    @property
    def author(self) -> str:
        """Whose rights the new calls get. Someone else's tree must not gain an admin's rights."""
        return self.caller.name if self.owner in self.caller.parties else self.owner

    def creation(self, unit: Unit) -> Event:
        return unit.event(stream(self.tree_id), 1)

    def create_if_new(
        self,
        unit: Unit,
        fingerprint: str | None = None,
        nodes: Sequence[Linked] = (),
        *,
        imports: bool = False,
    ) -> Tree:
        """Call this after all other checks. The tool settings may refer to tools in `nodes`."""
        if self.tree is None:
            fields, parent = self.fields, self.parent
            tags = inherited_tags(parent, fields.tags or {})
            given = fields.tool_settings or {}
            unchecked = list(given)
            if given and not imports:
                author = unit.rights_of(self.author)
                unchecked = settings.validate(
                    unit, author, self.owner, fields.entry_node, given, nodes
                )
            created = e.Created(
                created_by=self.caller.name,
                key=fields.key,
                fingerprint=fingerprint,
                entry_node=fields.entry_node,
                tool_settings=fields.tool_settings or None,
                unchecked_settings=unchecked or None,
                carried_over=(imports and bool(given)) or None,
                parent_job_id=parent.id if parent else None,
                scope=parent.scope if parent else None,
            )
            unit.emit(
                stream(self.tree_id), created, self.owner, tags, restriction=self.caller.restriction
            )
        return known_tree(unit, self.tree_id)


def find_target(
    unit: Unit, caller: Caller, fields: NewTree, tree_id: str | None, parent: Job | None = None
) -> TargetTree:
    """Find the tree by `tree_id` or `key`, or else choose the id of a new one.

    Inside a job, `key` identifies the job's call, so it may be given together with `tree_id`.
    """
    if tree_id and fields.key and not parent:
        raise TasktrailError("invalid", "give tree_id or key, and not both", "key")
    if tree_id is None:
        if fields.key is None:
            tree_id = unit.new_id()
        elif parent:
            tree_id = derived_id("child tree", in_round(parent.id, parent.round), fields.key)
        else:
            first_id = keyed_id(unit.log_id, caller.name, fields.key)
            tree_id = unforgotten_id(first_id, lambda one: unit.listing_of(stream(one)))
        if parent or fields.key is None or find_tree(unit, tree_id) is None:
            owner = caller.owner_for(fields.destination)
            return TargetTree(tree_id, None, owner, caller, fields, parent)
    tree = changeable_tree(unit, caller, tree_id)
    found = TargetTree(tree_id, tree, tree.owner, caller, fields, parent)
    _require_same(unit, found, tree)
    return found


def _require_same(unit: Unit, found: TargetTree, tree: Tree) -> None:
    """An existing tree accepts the fields that it was created with, but no other values.

    That lets a client send every turn of a conversation in the same way. Sending the first settings
    again does not undo a `tree.configure`.
    """
    fields = found.fields
    stored: dict[str, Any] = {
        "entry_node": tree.entry_node,
        "destination": destination_of(tree.owner),
        "tags": tree.tags,
    }
    for name, value in stored.items():
        given = getattr(fields, name)
        if given is not None and canonical(given) != canonical(value):
            message = f"tree {tree.id} was created with another {name}, which cannot be changed"
            raise TasktrailError("conflict", message, name)
    if fields.tool_settings is not None:
        first = found.creation(unit).body_as(e.Created).tool_settings or {}
        if canonical(fields.tool_settings) not in map(
            canonical, (first, settings.current(unit, tree))
        ):
            message = f"tree {tree.id} has other tool_settings; change them with tree.configure"
            raise TasktrailError("conflict", message, "tool_settings")
