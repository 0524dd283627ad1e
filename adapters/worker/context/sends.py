"""`ctx.send_once`: reserve, send, record."""

import asyncio
from typing import Any

from tasktrail.adapters.client.connection import Fields, validated
from tasktrail.adapters.client.exceptions import SendFailed, SendPending
from tasktrail.adapters.worker.context.attempts import Attempts, Callback, Step, read
from tasktrail.adapters.worker.context.causes import cause_of
from tasktrail.adapters.worker.replay.calls import Call
from tasktrail.adapters.worker.replay.replay import Replay
from tasktrail.commands.jobs.outbound import ReserveSend
from tasktrail.domain.jobs.views import ErrorInfo
from tasktrail.domain.wire.annotations import Codec
from tasktrail.domain.wire.canonical import fingerprint
from tasktrail.domain.wire.values import checked

_FIRST_DELAY_S, _LONGEST_DELAY_S = 0.01, 1.0


class Sends:
    def __init__(self, replay: Replay, attempts: Attempts) -> None:
        self._replay = replay
        self._lease = replay.lease
        self._attempts = attempts
        self._under_way: dict[str, asyncio.Lock] = {}

    async def run(self, key: str, callback: Callback, input: Any, codec: Codec | None) -> Any:
        replay = self._replay
        validated(ReserveSend, {"key": key, **self._lease.credentials})
        input, use = checked(input, "input"), replay.region.next_use("send", key)
        reserve = {"key": key, "fingerprint": fingerprint(input), "use": use}

        async def perform(call: Call) -> None:
            # Only one send with a key runs at a time in this job. The server would take a second
            # reservation as a sign that the first was interrupted.
            async with self._under_way.setdefault(key, asyncio.Lock()):
                found = await self._reserve(reserve)
                if found["reserved"]:
                    step = Step(input, 1, found["send_id"])
                    outcome = await self._attempts.run(call, callback, step, codec)
                    await self._record(outcome | {"send_id": found["send_id"]})

        call = await replay.call(("send", key, use), reserve["fingerprint"], perform)
        if call.fields["status"] == "pending":
            raise SendPending(key, call.fields["send_id"])
        if call.fields["error"]:
            error = ErrorInfo(**call.fields["error"])
            raise SendFailed(key, error) from cause_of(error, callback)
        return read(call, codec)

    async def _reserve(self, fields: Fields) -> Any:
        """Reserve the send. If another job is making the same send now, wait for its result."""
        delay = _FIRST_DELAY_S
        while (found := await self._lease.record("reserve_send", fields)).get("under_way"):
            await asyncio.sleep(delay)
            delay = min(2 * delay, _LONGEST_DELAY_S)
        return found

    async def _record(self, fields: Fields) -> None:
        try:
            await self._lease.record("record_send", fields)
        except asyncio.CancelledError:
            # The message has gone out, so record it despite the cancellation. Otherwise a person
            # would have to settle it.
            if not self._lease.has_ended:
                await self._lease.record("record_send", fields)
            raise
