"""Making a call once for its key: a re-entry gets the answer from the journal."""

from collections.abc import Callable
from typing import Any

from tasktrail.adapters.client.connection import Fields
from tasktrail.adapters.worker.replay.calls import Call
from tasktrail.adapters.worker.replay.lease import Lease
from tasktrail.adapters.worker.replay.replay import Replay
from tasktrail.commands.jobs.waits import KeyedCall, OpenWait
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Message, parse

_ONCE_ONLY = {"sleep": "sleep", "wait_for_signal": "signal wait"}
"""The waits whose key must not be used twice, with their names in the error. A second sleep or
signal wait under the same key would return at once, whereas repeating a join is harmless.
"""


def fields_of(command: Message) -> Fields:
    return command.model_dump(exclude_defaults=True)


class JournaledCalls:
    """The base of `ctx`, `ctx.trees` and `ctx.tasks`."""

    _lease: Lease
    _replay: Replay

    async def _wait(self, name: str, model: type[OpenWait], fields: Fields) -> Call:
        """Open a wait with the command `lease.<name>`, and return when it has resolved."""
        lease, replay = self._lease, self._replay
        command = parse(model, fields | lease.credentials)
        if (step := replay.region.step) and step in replay.reserving_steps:
            message = (
                f"step {step[1]!r} has a reservation, which would end if the job waited inside "
                f"its callback; make the wait {command.key!r} before or after the step"
            )
            raise TasktrailError("invalid", message, "key")
        fingerprint, what = command.identity(), _ONCE_ONLY.get(name)
        if what:
            replay.use_once(("wait", command.key, ""), what)
        key = replay.wait_key(command.key, may_repeat=what is None)
        opened = {"kind": "open", "call": "wait", "key": key, "fingerprint": fingerprint}

        async def perform(call: Call) -> None:
            sent = fields_of(command) | {"key": key}
            await replay.send_wait(
                call, name, sent, lambda got: not got["entry"], lambda got: got["entry"] or opened
            )

        return await replay.call(("wait", key, ""), fingerprint, perform, fields.get("name"))

    async def _once(self, name: str, model: type[KeyedCall], fields: Fields) -> Any:
        """Send a command on a tree or a task once for its key, and return its result."""
        command = parse(model, fields | self._lease.credentials)
        sent = await self._send(
            name, fields_of(command), "command", command.key, command.identity(), dict
        )
        return sent.value()

    async def _send(
        self,
        name: str,
        fields: Fields,
        kind: str,
        key: str,
        fingerprint: str | None,
        value_of: Callable[[Fields], Any] | None = None,
    ) -> Call:
        """Make a call that takes just one command.

        `value_of` works out the journal entry's value from the command's result. If it returns
        None, the entry is read from the server.
        """

        def made(result: Fields) -> Fields | None:
            if value_of is None:
                return result.get("entry")
            entry = {
                "kind": kind,
                "key": key,
                "fingerprint": fingerprint,
                "value": value_of(result),
            }
            return None if entry["value"] is None else entry

        async def perform(call: Call) -> None:
            await self._lease.record(name, fields, made)

        return await self._replay.call((kind, key, ""), fingerprint, perform)
