"""When two calls are the same, and where two turns first differ."""

from collections.abc import Callable, Mapping, Sequence
from itertools import zip_longest
from typing import Any, Protocol

from tasktrail.domain import limits
from tasktrail.domain.trees import agent, arguments
from tasktrail.domain.trees.replays.events import Difference
from tasktrail.domain.wire.canonical import fingerprint
from tasktrail.domain.wire.errors import TasktrailError

STANDARD_TOOLS = (agent.ENTRY_NODE, agent.COMPLETION)
"""The only tools that run in a replay without being named as live."""


class Compared(Protocol):
    node_id: str
    tool: str
    fingerprint: str


def is_agent(tool: str | None, entry_node: str | None) -> bool:
    """Whether the tool is part of the agent's loop, and not something that the agent calls."""
    return tool is not None and tool in (*STANDARD_TOOLS, entry_node)


def with_values(
    own: Mapping[str, Any], sizes: Mapping[str, int], read: Callable[[str], Any]
) -> dict[str, Any]:
    """Return the arguments with each reference replaced by the value that it stands for.

    `sizes` has the nodes that may be read. If the call could not run with its references, they stay
    as they are.
    """
    try:
        references = arguments.references(own, ())
    except TasktrailError:
        return dict(own)
    used = references.values()
    if any(node_id not in sizes for node_id in used):
        return dict(own)
    if sum(sizes[node_id] for node_id in used) > 2 * limits.ARGUMENT_BYTES:
        return dict(own)
    values = {node_id: read(node_id) for node_id in set(used)}
    return arguments.merge(own, {}, {path: values[one] for path, one in references.items()})


def call_fingerprint(tool: str, values: Mapping[str, Any]) -> str:
    return fingerprint([tool, values])


def first_difference(
    original: Sequence[Compared], replay: Sequence[Compared], *, is_whole: bool
) -> Difference | None:
    """Compare a turn's calls in order. Unless the replay's turn `is_whole`, it may have fewer."""
    for old, new in zip_longest(original, replay):
        if new is None and not is_whole:
            break
        if old is None or new is None or not _are_alike(old, new):
            return Difference(
                original=old.node_id if old else None, replay=new.node_id if new else None
            )
    return None


def _are_alike(old: Compared, new: Compared) -> bool:
    # A model hardly ever words a question in the same way twice.
    return old.fingerprint == new.fingerprint or old.tool == new.tool == agent.CLARIFY
