"""A job's keyed calls: answered from its journal where they were made before, and else sent."""

from collections.abc import Callable
from typing import Any

from tasktrail.adapters.client.connection import Fields
from tasktrail.adapters.worker.replay.calls import Call
from tasktrail.adapters.worker.replay.lease import Lease
from tasktrail.adapters.worker.replay.replay import Replay
from tasktrail.commands.jobs.waits import KeyedCall, OpenWait
from tasktrail.domain.wire.messages import Message, parse

_ONCE_ONLY = {"sleep": "sleep", "wait_for_signal": "signal wait"}
"""Asked again, a join gives the same results. These would return at once, with nothing new."""


def dumped(command: Message) -> Fields:
    return command.model_dump(exclude_defaults=True)


class Keyed:
    _lease: Lease
    _replay: Replay

    async def _wait(self, name: str, model: type[OpenWait], fields: Fields) -> Call:
        lease, replay = self._lease, self._replay
        command = parse(model, fields | lease.proof)
        fingerprint, what = command.identity(), _ONCE_ONLY.get(name)
        if what:
            replay.use_once(("wait", command.key, ""), what)
        key = replay.wait_key(command.key, may_repeat=what is None)
        opened = {"kind": "open", "call": "wait", "key": key, "fingerprint": fingerprint}

        async def perform(call: Call) -> None:
            sent = dumped(command) | {"key": key}
            await replay.send_wait(
                call, name, sent, lambda got: not got["entry"], lambda got: got["entry"] or opened
            )

        return await replay.call(("wait", key, ""), fingerprint, perform, fields.get("name"))

    async def _once(self, name: str, model: type[KeyedCall], fields: Fields) -> Any:
        """The result of a command on something other than a job."""
        command = parse(model, fields | self._lease.proof)
        sent = await self._send(
            name, dumped(command), "command", command.key, command.identity(), dict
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
        """A call that one command answers.

        `value_of` gives its entry's value from the result, or None to have the entry read back.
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
