"""A job's keyed calls: answered from its journal where they were made before, and else sent."""

from typing import Any

from tasktrail.adapters.sdk.connection import Fields
from tasktrail.adapters.worker.journal import Entry
from tasktrail.adapters.worker.lease import Lease
from tasktrail.commands.jobs.guards import key_conflict
from tasktrail.commands.jobs.waits import KeyedCall
from tasktrail.domain.messages import Message, parse


class Keyed:
    _lease: Lease

    async def _wait(self, name: str, model: type[KeyedCall], fields: Fields) -> Entry:
        command = parse(model, fields | self._lease.proof)
        if entry := self._earlier("wait", command.key, command.identity()):
            return entry
        answer = await self._send(name, command)
        if answer["entry"] is None:
            self._lease.suspended(answer["journal_end"])
        return self._lease.journal.add(answer["entry"])

    async def _once(self, name: str, model: type[KeyedCall], fields: Fields) -> Any:
        """The result of a command on something other than a job."""
        command = parse(model, fields | self._lease.proof)
        sent = {"kind": "command", "key": command.key, "fingerprint": command.identity()}
        entry = self._earlier("command", command.key, sent["fingerprint"])
        entry = entry or self._lease.journal.add({**sent, "value": await self._send(name, command)})
        return await self._lease.value(entry)

    def _earlier(self, kind: str, key: str, fingerprint: str | None = None) -> Entry | None:
        self._lease.require_running()
        entry = self._lease.journal.get(kind, key)
        if entry and entry.fields.get("fingerprint") != fingerprint:
            raise key_conflict(kind, key)
        return entry

    async def _send(self, name: str, command: Message) -> Any:
        return await self._lease.command(name, command.model_dump(exclude_defaults=True))
