"""`client.trees`: appending to trees, following them, and moving them between logs."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from tasktrail.adapters.client.connection import Connection, Fields, with_command_id
from tasktrail.adapters.client.deadlines import deadline_in, next_wait_s
from tasktrail.adapters.client.fetching import all_items
from tasktrail.adapters.client.trees import archives, markdown, reading, replays, settlement
from tasktrail.adapters.client.trees.files import Files
from tasktrail.adapters.client.trees.nesting import NodeView, nest
from tasktrail.adapters.client.trees.options import AppendOptions, SettleOptions, TreeOptions
from tasktrail.adapters.client.trees.replays import ReplayReport
from tasktrail.adapters.client.trees.settlement import QuitCondition, Settlement, TreeFailed
from tasktrail.commands.trees import appending, authors, configuring, control, importing, messages
from tasktrail.domain import limits
from tasktrail.domain.trees.drafts import Chains, located
from tasktrail.domain.trees.views import (
    NewNodes,
    Node,
    NodeInfo,
    Pieces,
    TreeInfo,
    TreeStatus,
    Turn,
)
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Message, Page

NestedChains = list[list[NodeView]]


class Trees(reading.TreeReader):
    def __init__(self, connection: Connection, files: Files) -> None:
        super().__init__(connection)
        self._connection = connection
        self._files = files

    async def _command(self, name: str, model: type[Message], fields: Mapping[str, Any]) -> Any:
        return await self._connection.call(f"command.{name}", with_command_id(model, dict(fields)))

    async def append(self, chains: Chains, **options: Unpack[AppendOptions]) -> appending.Appended:
        """Append a draft, a list of them, or a list of lists that run in parallel."""
        fields = {"chains": chains, **options}
        return appending.Appended(**await self._command("tree.append", appending.Append, fields))

    async def say(
        self,
        text: str,
        *,
        tree_id: str | None = None,
        key: str | None = None,
        files: Sequence[str] | None = None,
        on_busy: messages.OnBusy = "queue",
        command_id: str | None = None,
        timeout: float | None = None,
        **options: Unpack[TreeOptions],
    ) -> Turn:
        """Take a user's turn, and wait for its answer, its failure or a wait for a signal."""
        where = {"tree_id": tree_id, "key": key, "command_id": command_id}
        fields = {"text": text, "files": files and list(files), "on_busy": on_busy, **options}
        said = await self._command("tree.say", messages.Say, where | fields)
        return await self.turn(said["tree_id"], said["turn"], timeout=timeout)

    async def turn(self, tree_id: str, turn: int, *, timeout: float | None = None) -> Turn:
        """The turn once it has ended or waits for a signal, or as it is after `timeout` seconds."""
        deadline = deadline_in(timeout)
        while True:
            found = await self._turn(tree_id, turn, next_wait_s(deadline))
            if found.status not in ("queued", "running") or not next_wait_s(deadline):
                return found

    async def wait(self, tree_id: str, *, timeout: float | None = None) -> bool:
        """True as soon as no call is open, or False after `timeout` seconds."""
        deadline = deadline_in(timeout)
        while True:
            wait_s = next_wait_s(deadline)
            fields = {"tree_id": tree_id, "timeout_s": wait_s}
            finished: bool = (await self._source.query("tree.wait", fields, wait_s))["finished"]
            if finished or not next_wait_s(deadline):
                return finished

    async def watch(
        self, tree_id: str, position: int = 0, *, timeout: float = limits.DEFAULT_WAIT_S
    ) -> NewNodes:
        """Wait for nodes after `position`. Pass the result's `position` to the next call."""
        fields: Fields = {"tree_id": tree_id, "position": position, "limit": limits.PAGE_ITEMS}
        found = await self._source.query("tree.watch", fields | {"timeout_s": timeout}, timeout)
        await reading.with_contents(self._source, found["items"])
        return NewNodes.model_validate(found)

    async def stream(
        self, tree_id: str, cursor: int = 0, *, timeout: float = limits.DEFAULT_WAIT_S
    ) -> Pieces:
        """Wait for text that calls have streamed. Pass the result's `cursor` to the next call."""
        fields = {"tree_id": tree_id, "cursor": cursor, "timeout_s": timeout}
        return Pieces(**await self._source.query("tree.stream", fields, timeout))

    async def cancel(self, tree_id: str, node_id: str | None = None) -> int:
        """Close the open calls: all, or one and those under it. Returns how many."""
        fields = {"tree_id": tree_id, "node_id": node_id}
        cancelled = await self._command("tree.cancel", control.CancelTree, fields)
        return int(cancelled["cancelled_count"])

    async def configure(
        self, tree_id: str, tool_settings: Mapping[str, Mapping[str, Any] | None]
    ) -> dict[str, dict[str, Any]]:
        """Merge these into the tree's settings, and return them all. None clears."""
        fields = {"tree_id": tree_id, "tool_settings": tool_settings}
        done = await self._command("tree.configure", configuring.Configure, fields)
        return configuring.TreeSettings(**done).tool_settings

    async def pause(self, tree_id: str) -> None:
        await self._command("tree.pause", control.PauseTree, {"tree_id": tree_id})

    async def resume(self, tree_id: str) -> None:
        await self._command("tree.resume", control.ResumeTree, {"tree_id": tree_id})

    async def view(self, tree_id: str) -> NestedChains:
        """The top-level chains, with each call's state and the chains under it."""
        return nest(map(NodeInfo.model_validate, await self._flat_view(tree_id)))

    async def _flat_view(self, tree_id: str) -> list[Fields]:
        items = await all_items(self._source, "tree.view", {"tree_id": tree_id})
        await reading.with_contents(self._source, [item["node"] for item in items])
        return items

    async def export_archive(self, tree_id: str) -> dict[str, Any]:
        """The tree as Taskyon's `{version, contents, tasks}`, with its files."""
        return await archives.write(self._connection, self._files, tree_id)

    async def export_markdown(self, tree_id: str) -> str:
        return markdown.document(tree_id, await self.view(tree_id))

    async def import_archive(
        self, archive: Any, *, key: str | None = None, **options: Unpack[TreeOptions]
    ) -> importing.Imported:
        """Make a tree from an export, or from a flat list of drafts. Nothing is executed."""
        return await archives.read(self._connection, self._files, archive, {"key": key, **options})

    async def replay(
        self,
        tree_id: str,
        *,
        settings: Mapping[str, Any] | None = None,
        live_tools: Sequence[str] | None = None,
        destination: str | None = None,
        command_id: str | None = None,
        timeout: float | None = None,
    ) -> ReplayReport:
        """Say the tree's turns again in a new tree, where calls get their recorded results.

        Only `live_tools` can run. After `timeout` seconds the report is `running`, and the replay
        goes on.
        """
        started = await replays.start(
            self._connection, tree_id, settings, live_tools, destination, command_id
        )
        return await self.replay_report(started.tree_id, timeout=timeout)

    async def replay_report(self, tree_id: str, *, timeout: float | None = None) -> ReplayReport:
        """The report on the replay in this tree, once it has ended or `timeout` has passed."""
        return await replays.report(self._connection, tree_id, timeout)

    async def register_key(self, public_key: str) -> None:
        """Let nodes that are signed with this Ed25519 key name the caller as their author."""
        await self._command("author.register_key", authors.RegisterKey, {"public_key": public_key})

    async def revoke_key(self, public_key: str) -> None:
        await self._command("author.revoke_key", authors.RevokeKey, {"public_key": public_key})

    async def run_tasks(
        self, chains: Chains, quit_condition: QuitCondition, **options: Unpack[SettleOptions]
    ) -> Node:
        """Append `chains`, and return the first new descendant that matches `quit_condition`.

        Raises `TreeFailed` or `TimeoutError`.
        """
        settled = await self.process_tasks_detailed(chains, quit_condition, **options)
        if settled.status == "timeout":
            raise TimeoutError(
                f"after {options['timeout']:g} s, none of the {len(settled.observed)} new nodes "
                f"of tree {settled.tree_id} has matched"
            )
        if settled.node is None or settled.status != "matched":
            raise TreeFailed(settled)
        return settled.node

    async def process_tasks_detailed(
        self, chains: Chains, quit_condition: QuitCondition, **options: Unpack[SettleOptions]
    ) -> Settlement:
        """Append `chains`, and follow their new descendants until one matches or is an error."""
        fields: Fields = dict(options)
        timeout, abort = fields.pop("timeout", None), fields.pop("abort", None)
        throw_on_error = fields.pop("throw_on_error", True)
        cancel_rest = fields.pop("cancel_rest", False)
        if timeout is None and abort is None:
            raise TasktrailError("invalid", "give a timeout, or an event to abort with", "timeout")
        matches, deadline = settlement.matcher(quit_condition), deadline_in(timeout)
        submitted = await self.append(chains, **fields)
        settled = await settlement.settle(
            submitted,
            lambda position, wait_s: self.watch(submitted.tree_id, position, timeout=wait_s),
            matches,
            throw_on_error=throw_on_error,
            deadline=deadline,
            abort=abort,
        )
        if cancel_rest and not fields.get("tree_id"):
            await self.cancel(submitted.tree_id)
        elif cancel_rest:
            await self._cancel_submitted(chains, submitted)
        return settled

    async def _cancel_submitted(self, chains: Chains, submitted: appending.Appended) -> None:
        for drafts, node_ids in zip(located(chains), submitted.node_ids, strict=True):
            # Cancel from the end, so that cancelling one call does not start the next.
            for (_, draft), node_id in zip(reversed(drafts), reversed(node_ids), strict=True):
                if draft["content"]["type"] == "functioncall":
                    await self.cancel(submitted.tree_id, node_id)

    async def list(
        self,
        *,
        status: TreeStatus | None = None,
        tags: Mapping[str, str] | None = None,
        text: str | None = None,
        newest_first: bool = False,
        cursor: str | None = None,
        limit: int | None = None,
    ) -> Page[TreeInfo]:
        filters = {"status": status, "tags": tags and dict(tags), "text": text}
        paging = {"newest_first": newest_first, "cursor": cursor, "limit": limit}
        page = await self._source.query("tree.list", filters | paging)
        return Page[TreeInfo].model_validate(page)
