"""A tree as nested chains. Nothing here recurses, since a tree can be very deep."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tasktrail.domain.trees.events import Outcome
from tasktrail.domain.trees.views import CallState, Node, NodeInfo


@dataclass(eq=False, slots=True)
class NodeView:
    """A node in its place. A call has a `state`, and its `job_id` once it has started."""

    node: Node
    state: CallState | None = None
    outcome: Outcome | None = None
    job_id: str | None = None
    children: list[list["NodeView"]] = field(default_factory=list, repr=False)
    """The chains that this call has started."""
    forks: list[list["NodeView"]] = field(default_factory=list, repr=False)
    """The branches that follow this node besides the rest of its own chain."""


def nest(infos: Iterable[NodeInfo]) -> list[list[NodeView]]:
    """Return the top-level chains. A chain whose parent the reader cannot see counts as one."""
    top: list[list[NodeView]] = []
    placed: dict[str | None, tuple[NodeView, list[NodeView]]] = {}
    for info in infos:
        node = info.node
        view = NodeView(node, info.state, info.outcome, info.job_id)
        prior, chain = placed.get(node.priorID, (None, []))
        if prior is None or chain[-1] is not prior:
            chain = []
            if prior:
                prior.forks.append(chain)
            elif node.parentID in placed:
                parent, _ = placed[node.parentID]
                parent.children.append(chain)
            else:
                top.append(chain)
        chain.append(view)
        placed[node.id] = view, chain
    return top


class Place(NamedTuple):
    view: NodeView
    depth: int
    opens: Literal["chain", "fork"] | None
    """Set for the first node of a chain or a branch."""
    is_last: bool
    """Whether no other chain or branch follows its own under the same node."""


def in_reading_order(top: list[list[NodeView]]) -> Iterator[Place]:
    """Each node, then the chains under it, then its forks, and then the rest of its chain."""

    def places(
        chains: list[list[NodeView]], forks: list[list[NodeView]], depth: int
    ) -> Iterator[Place]:
        for count, chain in enumerate([*chains, *forks], 1):
            opens: Literal["chain", "fork"] = "chain" if count <= len(chains) else "fork"
            is_last = count == len(chains) + len(forks)
            for view in chain:
                yield Place(view, depth, opens if view is chain[0] else None, is_last)

    stack = [places(top, [], 0)]
    while stack:
        if place := next(stack[-1], None):
            yield place
            stack.append(places(place.view.children, place.view.forks, place.depth + 1))
        else:
            stack.pop()
