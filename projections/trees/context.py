"""The query `tree.context`."""

import re
import threading
from collections import OrderedDict
from functools import cache
from itertools import islice
from typing import Any

import orjson
from pydantic import Field

from tasktrail.domain import limits
from tasktrail.domain.errors import TasktrailError
from tasktrail.domain.messages import Base64Digest, Count, Leased, Name
from tasktrail.domain.trees.drafts import Audience, Strategy, SubtaskResults, hidden_from
from tasktrail.domain.trees.tools import handler_of
from tasktrail.projections import bulk
from tasktrail.projections.handlers import registration_at
from tasktrail.projections.projection import as_json
from tasktrail.projections.reading import Reading
from tasktrail.projections.trees import selection
from tasktrail.projections.trees.index import ContextIndex
from tasktrail.projections.trees.nodes import may_read, readable_node
from tasktrail.projections.trees.walking import Step, Walker

_CURSOR = re.compile(r"([0-9]{1,18}):([0-9]{1,18})")
_KEPT_SELECTIONS = 8
_MARK_BYTES = 64


class SelectContext(Leased):
    """A node's context, oldest first. `limit` keeps the last n, and `until` those after a node.

    With `position`, it is as the tree was then. A long answer has several pages.
    """

    tree_id: Name
    node_id: Base64Digest
    strategy: Strategy = "lineage"
    subtask_results: SubtaskResults = "terminal-visible"
    limit: int | None = Field(default=None, ge=1, lt=2**63)
    until: Base64Digest | None = None
    audience: Audience | None = None
    position: Count | None = None
    cursor: Name | None = None


# A selection is found backwards and read forwards, so each of its pages would cost the whole.
# What is kept here can always be found again, since the cursor names the position.
_unread: OrderedDict[Any, list[Step]] = OrderedDict()
_lock = threading.Lock()


def select_context(reading: Reading, query: SelectContext) -> dict[str, Any]:
    upto, done = reading.position if query.position is None else query.position, 0
    if query.cursor:
        if not (cursor := _CURSOR.fullmatch(query.cursor)):
            raise TasktrailError(
                "invalid", "cursor must be the `next` of an earlier page", "cursor"
            )
        upto, done = int(cursor[1]), int(cursor[2])
    upto = min(upto, reading.position)
    asked = query.model_dump(exclude={"cursor", "position", "stale"}).values()
    key = (reading.log_id, reading.caller, upto, *asked)
    with _lock:
        chosen = _unread.pop(key, None)
    if chosen is None:
        chosen = _select(reading, query, upto)[::-1]

    steps, room = [], limits.PAGE_BYTES
    for step in islice(chosen, done, done + limits.PAGE_ITEMS):
        if (room := room - step.size - _MARK_BYTES) < 0:
            break
        steps.append(step)
    done += len(steps)
    if done < len(chosen):
        with _lock:
            _unread[key] = chosen
            if len(_unread) > _KEPT_SELECTIONS:
                _unread.popitem(last=False)
    return {
        "items": _texts(reading, steps, query.subtask_results == "terminal-nested"),
        "next": f"{upto}:{done}" if done < len(chosen) else None,
    }


def _select(reading: Reading, query: SelectContext, upto: int) -> list[Step]:
    start, owner = readable_node(reading, query.tree_id, query.node_id, "node_id", upto)
    until = None
    if query.until:
        until, _ = readable_node(reading, query.tree_id, query.until, "until", upto)
    reads_tree = reading.caller.may_read(owner)

    @cache
    def is_hidden(tool: str, by_definition: str | None) -> bool:
        """The options are of the tool that would run: see `commands/trees/starting.py`."""
        registered = registration_at(reading, handler_of(tool), upto)
        if registered is None and by_definition is not None:
            return query.audience in by_definition.split()
        registered = registered or registration_at(reading, handler_of(tool, owner), upto) or {}
        return query.audience in hidden_from(registered.get("render_options"))

    def shows(step: Step) -> bool:
        if query.audience and step.tool and is_hidden(step.tool, step.hidden_from):
            return False
        return may_read(reading, owner, step.restriction) if step.restriction else reads_tree

    index = reading.projection(ContextIndex)
    walker = Walker(reading.connection, index, upto, query.limit or limits.PAGE_ITEMS)
    if query.strategy == "flattened":
        return selection.flattened(walker, start, shows, query.limit, until)
    return selection.lineage(walker, start, shows, query.limit, until, query.subtask_results)


def _texts(reading: Reading, steps: list[Step], marked: bool) -> orjson.Fragment:
    table, connection = reading.projection(ContextIndex).nodes.name, reading.connection

    def column(name: str, positions: list[int]) -> dict[int, str]:
        among = bulk.among(connection, "position", "p")
        statement = f"SELECT position, {name} FROM {table} WHERE {among}"
        return dict(bulk.fetch(connection, statement, p=as_json(positions))) if positions else {}

    positions = [step.position for step in steps]
    texts = column("node", positions)
    calls = {step.position: step.parent or 0 for step in steps if marked and step.is_terminal}
    ids = column("node_id", list(calls.values()))
    for position, call in calls.items():
        texts[position] = f'{texts[position][:-1]},"result_of":"{ids[call]}"}}'
    return orjson.Fragment(f"[{','.join([texts[position] for position in positions])}]")
