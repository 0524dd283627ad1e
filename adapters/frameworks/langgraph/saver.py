"""`TasktrailSaver`: LangGraph's checkpoints, with one Tasktrail thread for each of its own."""

import secrets
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    get_checkpoint_id,
    get_serializable_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

from tasktrail.adapters.frameworks.langgraph.appending import Appender
from tasktrail.adapters.frameworks.langgraph.checkpoints import Checkpoints, Entry, config_of
from tasktrail.adapters.frameworks.langgraph.values import NewCells, freeze, freeze_whole
from tasktrail.adapters.frameworks.places import ClientLoop, Place
from tasktrail.adapters.sdk.blocking import BlockingClient
from tasktrail.adapters.sdk.client import Client
from tasktrail.domain.wire.errors import TasktrailError

_IN_JOBS = Appender()


def _where(config: RunnableConfig) -> tuple[Any, str]:
    """The thread's id and the namespace."""
    given = config.get("configurable") or {}
    if given.get("thread_id") in (None, ""):
        message = 'the config needs a thread, as in {"configurable": {"thread_id": "chat-1"}}'
        raise TasktrailError("invalid", message, "thread_id")
    return given["thread_id"], given.get("checkpoint_ns", "")


class TasktrailSaver(BaseCheckpointSaver[str]):
    """A checkpointer that stores each value once.

    Its threads belong to the client, or to the team that `destination` names, and get `tags`.
    Without a client it works inside jobs, for the job's owner and with the job's tags.
    """

    def __init__(
        self,
        client: Client | BlockingClient | None = None,
        *,
        destination: str | None = None,
        tags: Mapping[str, str] | None = None,
        serde: SerializerProtocol | None = None,
    ) -> None:
        super().__init__(serde=serde)
        self._loop = ClientLoop(client, "TasktrailSaver", destination, tags)
        self._appender = Appender() if client else _IN_JOBS
        self._copies = self._appender.copies

    def get_next_version(self, current: str | None, channel: None) -> str:
        """Two forks of a thread count on from the same version, so each has a random part."""
        number = int(str(current).partition(".")[0]) if current else 0
        return f"{number + 1:010}.{secrets.token_hex(6)}"

    # Each of these runs on the client's event loop.

    async def _get(self, place: Place, config: RunnableConfig) -> CheckpointTuple | None:
        thread_id, namespace = _where(config)
        found = await self._copies.read(place, str(thread_id))
        entry = found.find(namespace, get_checkpoint_id(config))
        return found.load(self.serde, thread_id, entry) if entry else None

    async def _list(
        self,
        place: Place,
        config: RunnableConfig | None,
        filter: dict[str, Any] | None,
        before: RunnableConfig | None,
    ) -> Iterator[CheckpointTuple]:
        """The checkpoints are decoded only as they are taken."""
        given = (config or {}).get("configurable") or {}
        thread_ids = [given["thread_id"]] if "thread_id" in given else await place.names()
        threads = [(one, await self._copies.read(place, str(one))) for one in thread_ids]
        entries = [(one, found, entry) for one, found in threads for entry in found.newest_first()]
        before_id = get_checkpoint_id(before) if before else None

        def is_wanted(found: Checkpoints, entry: Entry) -> bool:
            metadata = found.cells.value(self.serde, entry["metadata"]) if filter else {}
            return (
                given.get("checkpoint_ns") in (None, entry["namespace"])
                and given.get("checkpoint_id") in (None, entry["checkpoint_id"])
                and not (before_id and entry["checkpoint_id"] >= before_id)
                and all(metadata.get(name) == value for name, value in (filter or {}).items())
            )

        return (
            found.load(self.serde, thread_id, entry)
            for thread_id, found, entry in entries
            if is_wanted(found, entry)
        )

    async def _put(
        self,
        place: Place,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        (thread_id, namespace), serde = _where(config), self.serde
        values, versions = checkpoint["channel_values"], checkpoint["channel_versions"]
        known = self._copies.last_seen(place, str(thread_id)).channels
        changed = {
            channel: freeze(serde, values[channel], f"the channel {channel!r}")
            if channel in values
            else None
            for channel, version in versions.items()
            if channel in new_versions or (namespace, channel, version) not in known
        }
        outline = freeze_whole(serde, {**checkpoint, "channel_values": {}}, "the checkpoint")
        about = get_serializable_checkpoint_metadata(config, metadata)
        frozen_about = freeze_whole(serde, about, "the checkpoint's metadata")

        def make(found: Checkpoints, cells: NewCells) -> Entry:
            kept = versions.keys() - changed.keys()
            if any((namespace, one, versions[one]) not in found.channels for one in kept):
                raise TasktrailError("conflict", f"thread {thread_id!r} was erased during this run")
            return {
                "namespace": namespace,
                "checkpoint_id": checkpoint["id"],
                "parent_id": get_checkpoint_id(config),
                "checkpoint": cells.number_of(outline),
                "metadata": cells.number_of(frozen_about),
                "channels": [
                    [channel, versions[channel], frozen and cells.number_of(frozen)]
                    for channel, frozen in changed.items()
                    if channel in new_versions
                    or (namespace, channel, versions[channel]) not in found.channels
                ],
            }

        await self._appender.add_checkpoint(place, str(thread_id), make)
        return config_of(thread_id, namespace, checkpoint["id"])

    async def _put_writes(
        self,
        place: Place,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str,
    ) -> None:
        thread_id, namespace = _where(config)
        frozen = [
            (
                WRITES_IDX_MAP.get(channel, index),
                channel,
                freeze(self.serde, value, f"what was written to {channel!r}"),
            )
            for index, (channel, value) in enumerate(writes)
        ]

        def make(found: Checkpoints, cells: NewCells) -> Entry:
            return {
                "namespace": namespace,
                "checkpoint_id": get_checkpoint_id(config),
                "task_id": task_id,
                "task_path": task_path,
                "writes": [[index, name, cells.number_of(one)] for index, name, one in frozen],
            }

        await self._appender.add_writes(place, str(thread_id), make)

    async def _delete(self, place: Place, thread_id: str) -> None:
        await place.erase(str(thread_id))
        await self._copies.read(place, str(thread_id))  # This drops the copy.

    async def _copy(self, place: Place, source: str, target: str) -> None:
        await place.copy(str(source), str(target))

    # LangGraph's interface

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await self._loop.call(self._get, config)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self._loop.block(self._get, config)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        for one in islice(await self._loop.call(self._list, config, filter, before), limit):
            yield one

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        return islice(self._loop.block(self._list, config, filter, before), limit)

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return await self._loop.call(self._put, config, checkpoint, metadata, new_versions)

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return self._loop.block(self._put, config, checkpoint, metadata, new_versions)

    async def aput_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        await self._loop.call(self._put_writes, config, writes, task_id, task_path)

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        self._loop.block(self._put_writes, config, writes, task_id, task_path)

    async def adelete_thread(self, thread_id: str) -> None:
        """Erase the thread for good. The client needs the role `eraser`."""
        await self._loop.call(self._delete, thread_id)

    def delete_thread(self, thread_id: str) -> None:
        self._loop.block(self._delete, thread_id)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await self._loop.call(self._copy, source_thread_id, target_thread_id)

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        self._loop.block(self._copy, source_thread_id, target_thread_id)
