"""`client.tasks`: the commands on tasks, contacts, stored functions and reviews."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Unpack

from tasktrail.adapters.client.connection import Connection
from tasktrail.adapters.client.jobs import Jobs
from tasktrail.adapters.client.tasks.conversation import Conversation
from tasktrail.adapters.client.tasks.handle import RunHandle
from tasktrail.adapters.client.tasks.options import InstanceChanges, TaskChanges, TaskOptions
from tasktrail.adapters.client.tasks.reading import TaskReader
from tasktrail.adapters.client.trees.client import Trees
from tasktrail.adapters.client.trees.tools import require_model
from tasktrail.commands.tasks.control import TaskCancellation
from tasktrail.commands.tasks.defining import TaskSaved, TasksSaved
from tasktrail.commands.tasks.firing import Delivered
from tasktrail.commands.tasks.receiving import Candidate, Candidates
from tasktrail.commands.tasks.reviews import Verdict
from tasktrail.domain.trees import agent


class Tasks(TaskReader):
    def __init__(self, connection: Connection, jobs: Jobs, trees: Trees) -> None:
        super().__init__(connection)
        self._connection = connection
        self._command = connection.command
        self._jobs = jobs
        self._trees = trees

    async def create(
        self, name: str, description: str, **options: Unpack[TaskOptions]
    ) -> TaskSaved:
        """With a `key`, the same request always gives the same task."""
        fields = {"name": name, "description": description, **options}
        return TaskSaved(**await self._command("task.create", **fields))

    async def create_many(self, tasks: Sequence[Mapping[str, Any]]) -> list[TaskSaved]:
        """Create all of these tasks, or none. Each mapping has the arguments of `create`."""
        return TasksSaved(**await self._command("task.create_many", tasks=tasks)).tasks

    async def apply(self, tasks: Sequence[Mapping[str, Any]]) -> list[TaskSaved]:
        """Create or update each so that it is as given, all or none. `key` defaults to `name`."""
        return TasksSaved(**await self._command("task.apply", tasks=tasks)).tasks

    async def edit(self, task_id: str, **changes: Unpack[TaskChanges]) -> TaskSaved:
        """Send `task.update`: change the definition and the armed instance. `None` clears."""
        return TaskSaved(**await self._command("task.update", task_id=task_id, **changes))

    async def edit_instance(
        self, task_id: str, instance_id: int, **changes: Unpack[InstanceChanges]
    ) -> None:
        """Change only the task's next instance, or skip it with `status="cancelled"`."""
        place = {"task_id": task_id, "instance_id": instance_id}
        await self._command("task.update_instance", **place, **changes)

    async def ask(self, text: str, *, destination: str | None = None) -> Conversation:
        """Have a model answer a question about tasks and runs. It can change nothing."""
        return await self._converse(text, destination, role="ask")

    async def update(
        self, text: str, *, destination: str | None = None, clarify: bool = True
    ) -> Conversation:
        """Have a model create, change or cancel tasks. For given fields, use `edit`.

        Without `clarify` it asks no questions, for a caller that has nobody to answer them.
        """
        return await self._converse(text, destination, role="update", use_clarification=clarify)

    async def _converse(
        self, text: str, destination: str | None, **settings: str | bool
    ) -> Conversation:
        await require_model(self._connection)
        tree = {"entry_node": agent.ENTRY_NODE, "tool_settings": {agent.ENTRY_NODE: settings}}
        said = await self._command("tree.say", text=text, destination=destination, **tree)
        return Conversation(self._connection, self._jobs, self._trees, said["tree_id"])

    async def pause(self, task_id: str) -> None:
        await self._command("task.pause", task_id=task_id)

    async def resume(self, task_id: str) -> None:
        await self._command("task.resume", task_id=task_id)

    async def cancel(self, task_id: str, *, stop_active: bool = False) -> TaskCancellation:
        fields = {"task_id": task_id, "stop_active": stop_active}
        return TaskCancellation(**await self._command("task.cancel", **fields))

    async def delete(self, task_id: str) -> None:
        await self._command("task.delete", task_id=task_id)

    async def execute(
        self,
        task_id: str,
        *,
        trigger_attempt_token: str | None = None,
        tags: Mapping[str, str] | None = None,
        command_id: str | None = None,
    ) -> RunHandle:
        """Start a run now."""
        fields = {
            "trigger_attempt_token": trigger_attempt_token,
            "tags": tags,
            "command_id": command_id,
        }
        return self.run((await self._command("task.execute", task_id=task_id, **fields))["run_key"])

    def run(self, run_key: str) -> RunHandle:
        return RunHandle(self._connection, self._jobs, self._trees, run_key)

    async def due(
        self,
        task_id: str,
        scheduled_for: datetime | str,
        activation_revision: str,
        *,
        visibility_policy: str | None = None,
    ) -> Delivered:
        """For an outside scheduler: say that a slot of `activations` has come."""
        slot = {"scheduled_for": scheduled_for, "activation_revision": activation_revision}
        fields = {"task_id": task_id, "visibility_policy": visibility_policy, **slot}
        return Delivered(**await self._command("task.due", **fields))

    async def receive(
        self,
        medium: str,
        source_ref: str,
        *,
        contact_id: str | None = None,
        address: str | None = None,
        content: Any = None,
        destination: str | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> list[Candidate]:
        """Offer an inbound message to the triggers. The same `source_ref` gives the same tokens."""
        message = {"medium": medium, "source_ref": source_ref, "content": content, "tags": tags}
        parties = {"contact_id": contact_id, "address": address, "destination": destination}
        return Candidates(**await self._command("inbound.receive", **message, **parties)).candidates

    async def save_contact(
        self,
        name: str,
        addresses: str | Sequence[str] = (),
        *,
        contact_id: str | None = None,
        response_policy: str | None = None,
        destination: str | None = None,
    ) -> str:
        """Create or update a contact, and return its id."""
        fields = {"name": name, "addresses": addresses, "response_policy": response_policy}
        place = {"contact_id": contact_id, "destination": destination}
        return str((await self._command("contact.save", **fields, **place))["contact_id"])

    async def remove_contact(self, contact_id: str, *, destination: str | None = None) -> None:
        await self._command("contact.remove", contact_id=contact_id, destination=destination)

    async def store_function(
        self,
        name: str,
        code: str,
        *,
        description: str | None = None,
        input_schema: Mapping[str, Any] | bool | None = None,
        tools: Sequence[str] | None = None,
        destination: str | None = None,
    ) -> str:
        """Store code, and return its id for an `entrypoint`. `tools` limits what it may call."""
        about = {"description": description, "input_schema": input_schema, "tools": tools}
        fields = {"name": name, "code": code, "destination": destination, **about}
        return str((await self._command("function.store", **fields))["function_id"])

    async def open_review(self, task_id: str) -> None:
        await self._command("review.open", task_id=task_id)

    async def close_review(self, task_id: str) -> None:
        await self._command("review.close", task_id=task_id)

    async def attach_entrypoint(
        self,
        task_id: str,
        entrypoint: str,
        *,
        rationale: str,
        equivalence_manifest: Mapping[str, Any],
        anti_oversimplification_checklist: Mapping[str, Any] | Sequence[Any],
    ) -> None:
        await self._command(
            "review.attach_entrypoint",
            task_id=task_id,
            entrypoint=entrypoint,
            rationale=rationale,
            equivalence_manifest=equivalence_manifest,
            anti_oversimplification_checklist=anti_oversimplification_checklist,
        )

    async def submit_certification(
        self, task_id: str, certification_evidence: Mapping[str, Any], *, promotion_rationale: str
    ) -> Verdict:
        """Ask that the task may run offline. A rejection is a result, with its reasons."""
        verdict = await self._command(
            "review.submit_certification",
            task_id=task_id,
            certification_evidence=certification_evidence,
            promotion_rationale=promotion_rationale,
        )
        return Verdict(**verdict)

    async def waive_certification(self, task_id: str, reason: str) -> None:
        """Let the task run offline without a certification. For admins."""
        await self._command("task.waive_certification", task_id=task_id, reason=reason)

    async def settle_send(
        self, send_id: str, output: Any = None, *, error: str | None = None
    ) -> None:
        """Say what came of a pending send: its output, or with `error`, that it did not go out."""
        failure = error and {"code": "settled", "message": error}
        await self._command("outbound.settle", send_id=send_id, output=output, error=failure)
