"""`job check`: replaying live jobs against new code, with no effect, to see if they still fit."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any, Literal

from tasktrail.adapters.client.connection import Connection, Fields
from tasktrail.adapters.client.fetching import all_items
from tasktrail.adapters.worker.app import App
from tasktrail.adapters.worker.invocation import Invocation, Report
from tasktrail.adapters.worker.offers import Offer, own_offers
from tasktrail.adapters.worker.replay.journal import SLEEP_KEY, CallId, Journal
from tasktrail.adapters.worker.replay.lease import Lease
from tasktrail.adapters.worker.replay.loop_hooks import LoopHooks, watching
from tasktrail.adapters.worker.threads import Threads
from tasktrail.domain import limits
from tasktrail.domain.jobs.events import LIVE
from tasktrail.domain.wire.errors import TasktrailError

Verdict = Literal["fits", "conflict", "other_path", "unchecked"]

_READS = {"lease.journal": "job.journal", "lease.results": "job.results"}
_HARMLESS = ("record_usage", "stream")
_THREADS = 8


@dataclass(frozen=True)
class Finding:
    job_id: str
    handler: str
    handler_version: str | None
    verdict: Verdict
    detail: str | None = None


class _DryLease(Lease):
    """A lease that sends no command, and reads with the rights of whoever runs the check."""

    is_dry = True

    def __init__(self, connection: Connection, beginning: Fields) -> None:
        claim = beginning["claim"]
        super().__init__(connection, claim, Journal(claim["journal_start"]))
        self._beginning = beginning
        self.obstacle: str | None = None

    async def command(self, name: str, fields: Fields) -> Any:
        self.require_active()
        if name == "begin_call" and self._beginning["call"]["arguments"] is not None:
            return self._beginning["call"]
        if name in _HARMLESS:
            return {}
        is_large = name == "begin_call"
        self.obstacle = "its arguments are too large" if is_large else f"it sends lease.{name}"
        return self.stop()

    def can_simulate(self, call_id: CallId) -> bool:
        kind, key, _ = call_id
        return kind == "patch" or (kind == "send" and key in self._beginning["sends"])

    async def record(self, name: str, fields: Fields, made: Any = None) -> Any:
        if name == "patch":
            entry = {"kind": "patch", "value": fields["applies"]}
        else:
            entry = {"kind": "send", "version": fields["use"], "fingerprint": fields["fingerprint"]}
            entry |= self._beginning["sends"][fields["key"]]
        self.journal.add(entry | {"key": fields["key"], "entry": self.journal.end})
        return {"reserved": False}

    async def query(self, name: str, fields: Fields, wait_s: float = 0) -> Any:
        self.require_active()
        if name == "lease.run":
            return self._beginning["run"]
        if name in _READS:
            name, fields = _READS[name], fields | {"job_id": self.job_id}
        return await self._ask(self._connection.query(name, fields, wait_s))

    async def download(self, ref: Fields) -> bytes:
        return await self._ask(self._connection.download(ref))

    async def upload(self, data: bytes) -> str:
        return str(await self.command("register_file", {}))


class _DryInvocation(Invocation):
    report: Report | None = None

    async def _run(self) -> None:
        try:
            self.report = await self.outcome()
        except asyncio.CancelledError:
            pass
        finally:
            self.lease.end()

    def _fail_now(self, error: TasktrailError) -> None:
        """Report nothing. The verdict finds the error in `replay.conflicts`."""


def _named(call_id: CallId) -> str:
    kind, key, version = call_id
    is_versioned = kind == "step" and version != "1"
    what = {"child": "spawn", "time": "ctx.now"}.get(kind, kind)
    if kind == "timeout":
        return "asyncio.sleep" if key.startswith(SLEEP_KEY) else "asyncio timeout"
    return f"{what} {key!r}" + (f" (version {version})" if is_versioned else "")


def _verdict(
    invocation: _DryInvocation, lease: _DryLease, stopped_at: list[CallId]
) -> tuple[Verdict, str | None]:
    replay, report = invocation.replay, invocation.report
    failure = report[1]["error"] if report and report[0] == "fail" else None
    if replay.conflicts:
        return "conflict", replay.conflicts[0].message
    if lease.obstacle:
        return "unchecked", lease.obstacle
    if failure and not replay.calls_made and failure["code"] in ("invalid", "bad_arguments"):
        return "conflict", failure["message"]
    missing = list(replay.notes.missing())
    if not missing and replay.notes.lost_timeouts():
        return "other_path", "an asyncio timeout that is running would be dropped, or begin again"
    if not missing:
        return "fits", None
    past = _named(missing[-1].call_id)
    if failure:
        return "other_path", f"it fails before the recorded {past}: {failure['message']}"
    if stopped_at:
        return (
            "other_path",
            f"it comes to the new {_named(stopped_at[0])}, where the job has {past}",
        )
    return "other_path", f"it no longer comes to the recorded {past}"


async def _check(
    connection: Connection, job_id: str, offer: Offer, threads: Threads, hooks: LoopHooks
) -> tuple[Verdict, str | None]:
    beginning = await connection.query("job.beginning", {"job_id": job_id})
    if offer.command == "tool.register" and beginning["call"] is None:
        return "fits", None
    lease = _DryLease(connection, beginning)
    invocation = _DryInvocation(lease, offer, threads, hooks, lambda _: False)
    ended, stopped_at, end = asyncio.Event(), list[CallId](), lease.on_end

    def on_end() -> None:
        calls = invocation.replay.calls.by_id
        stopped_at.extend(one for one in calls if calls[one][0].state == "new")
        end()
        ended.set()

    lease.on_end = on_end
    try:
        await asyncio.wait_for(ended.wait(), limits.REPLAY_PATIENCE_S)
    except TimeoutError:
        lease.obstacle = f"its code has not come to rest within {limits.REPLAY_PATIENCE_S} s"
        lease.end()
    return _verdict(invocation, lease, stopped_at)


async def check(
    connection: Connection, app: App, handler: str | None = None, version: str | None = None
) -> AsyncIterator[Finding]:
    """Check each live job of the app's handlers and tools that the caller may read."""
    offers, threads = own_offers(app), Threads(_THREADS)
    if handler is not None and handler not in offers:
        message = f"the app has no handler {handler!r}; it has {', '.join(offers) or 'none'}"
        raise TasktrailError("not_found", message, "handler")
    with watching() as hooks, threads:
        for name in [handler] if handler else offers:
            jobs: dict[str, str | None] = {}
            for status in sorted(LIVE):
                found = await all_items(connection, "job.list", {"handler": name, "status": status})
                jobs |= {job["job_id"]: job["handler_version"] for job in found}
            for job_id, pinned in jobs.items():
                if version in (None, pinned):
                    verdict = await _check(connection, job_id, offers[name], threads, hooks)
                    yield Finding(job_id, name, pinned, *verdict)
