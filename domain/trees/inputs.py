"""Reading a tool's arguments from the log.

The log holds each value once, so the arguments are put together from several events.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import orjson

from tasktrail.domain.jobs.events import Spawned
from tasktrail.domain.log.events import Blob, Event
from tasktrail.domain.trees import arguments, node, tree
from tasktrail.domain.trees.events import CallPrepared, Configured, Created, NodeAppended

ReadEvent = Callable[[str, int], Event]
"""Reads the event of a stream that has this version."""


def tool_settings(read: ReadEvent, tree_id: str, version: int) -> dict[str, dict[str, Any]]:
    """Return the settings that a tree had from its event with this version."""
    body = read(tree.stream(tree_id), version).body
    assert isinstance(body, Created | Configured)
    return body.tool_settings or {}


@dataclass
class ToolInputReader:
    first: Callable[[str], Event]
    """Reads the first event of a stream."""
    blob: Callable[[str], bytes]

    def value(self, inline: Any, blob: Blob | None) -> Any:
        return orjson.loads(self.blob(blob.digest)) if blob else inline

    def data(self, tree_id: str, node_id: str) -> Any:
        body = self.first(node.stream(tree_id, node_id)).body_as(NodeAppended)
        return self.value(body.content, body.content_blob)["data"]

    def call(self, job_stream: str) -> dict[str, Any]:
        """Return the call's `name` and `arguments`.

        They are in the call's node. A call that code has made has no node, so they are its job's
        input.
        """
        spawned = self.first(job_stream).body_as(Spawned)
        place = node.called_at(spawned.origin)
        found = self.data(*place) if place else self.value(spawned.input, spawned.input_blob)
        return {"arguments": {}, **found}

    def merged(
        self, call: Mapping[str, Any], prepared: CallPrepared, tree_id: str, read: ReadEvent
    ) -> bytes:
        """Return the final arguments as JSON, with defaults, settings and references filled in."""
        references = prepared.references or {}
        values = {node_id: self.data(tree_id, node_id) for node_id in set(references.values())}
        used = {path: values[node_id] for path, node_id in references.items()}
        applied = {}
        if prepared.settings:
            settings = tool_settings(read, tree_id, prepared.settings_version or 1)[call["name"]]
            applied = {name: settings[name] for name in prepared.settings}
        added = (prepared.defaults or {}) | applied
        return orjson.dumps(arguments.merge(call["arguments"], added, used))
