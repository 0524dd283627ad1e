"""`tree.append`: adding exactly what is given, all of it or none."""

from typing import Literal

from tasktrail.commands.access import quotas
from tasktrail.commands.engine import declare
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs.spawning import NOT_IDENTITY
from tasktrail.commands.trees.guards import (
    TREE_WRITER,
    find_node,
    known_node,
    prefetch_tree,
    readable_node,
)
from tasktrail.commands.trees.new_nodes import NodeRecorder
from tasktrail.commands.trees.target_tree import NewTree, TargetTree, find_target
from tasktrail.commands.trees.validation import validate_nodes, validate_references
from tasktrail.domain.trees import events as e
from tasktrail.domain.trees.drafts import (
    AppendedChains,
    Draft,
    Path,
    located,
    refusal,
)
from tasktrail.domain.trees.linking import Linked, Linker
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Base64Digest, Command, Name, Result
from tasktrail.domain.wire.values import spell_path

OnError = Literal["continue", "stop"]


class Append(NewTree, Command):
    """Append `chains`: a draft, a list of drafts, or a list of lists that run in parallel.

    Without `tree_id` it makes a tree. `after` defaults to the tip in a tree with an entry node,
    and otherwise to the end of the newest top-level chain.
    """

    chains: AppendedChains
    tree_id: Name | None = None
    after: Base64Digest | None = None
    on_error: OnError = "continue"


class Appended(Result):
    """`node_ids` has a list for each chain. Watch the tree from `position` to miss nothing."""

    tree_id: str
    node_ids: list[list[str]]
    position: int


@declare.command("tree.append", who=TREE_WRITER, returns=Appended, prefetch=prefetch_tree)
def append(unit: Unit, command: Append) -> Reply:
    return append_to(unit, find_target(unit, unit.caller, command, command.tree_id), command)


def append_to(unit: Unit, target: TargetTree, command: Append) -> Reply:
    keyed = command.key is not None and target.parent is None
    fingerprint = command.content_fingerprint(without=NOT_IDENTITY) if keyed else None
    if keyed and target.tree:
        # A repeat. Ids follow from the drafts and the time, so the first result can be recomputed.
        linker = Linker(require_repeat(unit, target, fingerprint) // 1000)
        chains = [linker.chain(chain, None, None) for chain in located(command.chains)]
        return _appended(unit, target, chains)

    chains = _link(unit, target, command)
    nodes = [node for chain in chains for node in chain]
    author = unit.rights_of(target.author, target.caller.restriction)
    validate_references(unit, author, target.tree_id, nodes)
    validate_nodes(unit, target.caller, target.owner, nodes)
    calls = sum(one["content"]["type"] == "functioncall" for _, one in nodes)
    quotas.require_jobs(unit, target.owner, calls)
    tree = target.create_if_new(unit, fingerprint, nodes)
    if nodes:
        NodeRecorder(unit, tree, target.caller).add_chains(
            [chain for chain in chains if chain], target.author, stops=command.on_error == "stop"
        )
    return _appended(unit, target, chains)


def require_repeat(unit: Unit, target: TargetTree, fingerprint: str | None) -> int:
    """Require that the same request created the tree, and return the time at which it did."""
    created = target.creation(unit)
    if created.body_as(e.Created).fingerprint != fingerprint:
        message = (
            f"key {target.fields.key!r} names tree {target.tree_id}, which was made by another "
            "request; to add to it, give its tree_id"
        )
        raise TasktrailError("conflict", message, "key")
    return created.at


def _link(unit: Unit, target: TargetTree, command: Append) -> list[list[Linked]]:
    chains = list(located(command.chains))
    first: tuple[Path, Draft] = next((chain[0] for chain in chains if chain), ((), {}))
    after, field = command.after, "after"
    if after is None and "priorID" in first[1]:
        after, field = first[1]["priorID"], spell_path((*first[0], "priorID"))
    elif after is None and "parentID" in first[1]:
        problem = "would begin a child chain, which only the call itself can; append after a node"
        raise refusal((*first[0], "parentID"), problem, "bad_link")

    tree, prior = target.tree, None
    if after:
        prior = readable_node(unit, target.caller, target.tree_id, after, field)
    elif tree and tree.tip_path:
        # A conversation continues at its tip, beneath its calls. Appending at the top level would
        # leave the earlier turns out of the new node's lineage.
        prior = known_node(unit, tree.id, tree.tip_path[-1 if tree.entry_node else 0])
    # Without `after`, the prior node has no successor yet, so no new id can be taken already.
    linker = Linker(
        unit.now // 1000, lambda node_id: bool(after and find_node(unit, target.tree_id, node_id))
    )
    parent_id, prior_id = (prior.parent_id, prior.id) if prior else (None, None)
    return [linker.chain(chain, parent_id, prior_id) for chain in chains]


def _appended(unit: Unit, target: TargetTree, chains: list[list[Linked]]) -> Reply:
    node_ids = [[node["id"] for _, node in chain] for chain in chains]
    last = next((chain[-1] for chain in reversed(node_ids) if chain), None)
    position = known_node(unit, target.tree_id, last).position if last else unit.position
    return {"tree_id": target.tree_id, "node_ids": node_ids, "position": position}
