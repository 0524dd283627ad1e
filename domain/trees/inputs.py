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
from tasktrail.domain.trees.events import CallPrepared, Created, NodeAppended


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

    def settings(self, tree_id: str, tool: str) -> dict[str, Any]:
        return (self.first(tree.stream(tree_id)).body_as(Created).tool_settings or {}).get(tool, {})

    def merged(self, call: Mapping[str, Any], prepared: CallPrepared, tree_id: str) -> bytes:
        """Return the final arguments as JSON, with defaults, settings and references filled in."""
        references = prepared.references or {}
        values = {node_id: self.data(tree_id, node_id) for node_id in set(references.values())}
        used = {path: values[node_id] for path, node_id in references.items()}
        settings = self.settings(tree_id, call["name"]) if prepared.settings else {}
        applied = {name: settings[name] for name in prepared.settings or ()}
        added = (prepared.defaults or {}) | applied
        return orjson.dumps(arguments.merge(call["arguments"], added, used))
