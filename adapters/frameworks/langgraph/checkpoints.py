"""The checkpoints of one thread, from its entries. An entry has a checkpoint or a task's writes."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple, writes_sort_key
from langgraph.checkpoint.serde.base import SerializerProtocol

from tasktrail.adapters.frameworks.langgraph.values import Cells

Entry = dict[str, Any]


def config_of(thread_id: Any, namespace: str, checkpoint_id: str) -> RunnableConfig:
    where = {"thread_id": thread_id, "checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}
    return {"configurable": where}


class Checkpoints:
    def __init__(self) -> None:
        self.cells = Cells()
        self.channels: dict[tuple[str, str, Any], int | None] = {}
        """The cell of each version of each namespace's channels, or None if it was empty."""
        self._entries: dict[tuple[str, str], Entry] = {}
        self._latest: dict[str, str] = {}
        self._writes: dict[tuple[str, str], dict[tuple[str, int], Any]] = defaultdict(dict)

    def add(self, entry: Entry) -> None:
        for cell in entry["cells"]:
            self.cells.add(cell)
        namespace, checkpoint_id = key = entry["namespace"], entry["checkpoint_id"]
        if "writes" in entry:
            writes, task_id = self._writes[key], entry["task_id"]
            for index, channel, cell in entry["writes"]:
                # Only an error, an interrupt and the like replace an earlier write.
                if index < 0 or (task_id, index) not in writes:
                    writes[task_id, index] = (entry["task_path"], channel, cell)
            return
        self._entries[key] = {name: one for name, one in entry.items() if name != "cells"}
        self._latest[namespace] = max(checkpoint_id, self._latest.get(namespace, ""))
        for channel, version, cell in entry["channels"]:
            self.channels[namespace, channel, version] = cell

    def find(self, namespace: str, checkpoint_id: str | None) -> Entry | None:
        return self._entries.get((namespace, checkpoint_id or self._latest.get(namespace, "")))

    def newest_first(self) -> Iterator[Entry]:
        return iter(sorted(self._entries.values(), key=_checkpoint_id, reverse=True))

    def load(self, serde: SerializerProtocol, thread_id: Any, entry: Entry) -> CheckpointTuple:
        namespace, checkpoint_id = entry["namespace"], entry["checkpoint_id"]
        checkpoint = self.cells.value(serde, entry["checkpoint"])
        checkpoint["channel_values"] = {
            channel: self.cells.value(serde, cell)
            for channel, version in checkpoint["channel_versions"].items()
            if (cell := self.channels.get((namespace, channel, version))) is not None
        }
        writes = sorted(
            self._writes.get((namespace, checkpoint_id), {}).items(),
            key=lambda write: writes_sort_key(write[1][0], *write[0]),
        )
        return CheckpointTuple(
            config=config_of(thread_id, namespace, checkpoint_id),
            checkpoint=checkpoint,
            metadata=self.cells.value(serde, entry["metadata"]),
            parent_config=entry["parent_id"]
            and config_of(thread_id, namespace, entry["parent_id"]),
            pending_writes=[
                (task_id, channel, self.cells.value(serde, cell))
                for (task_id, _), (_, channel, cell) in writes
            ],
        )


def _checkpoint_id(entry: Entry) -> str:
    return str(entry["checkpoint_id"])
