"""A worker: it offers an app's handlers, claims their jobs, and runs them."""

import asyncio
import logging
import os
import secrets
import socket
import time
from collections.abc import Coroutine
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from functools import partial
from typing import Any, Self

from tasktrail.adapters.client.connection import Connection, Fields, validated
from tasktrail.adapters.worker.heartbeats import Connect, Heartbeats
from tasktrail.adapters.worker.invocation import Invocation
from tasktrail.adapters.worker.offers import Offer
from tasktrail.adapters.worker.replay import disowning
from tasktrail.adapters.worker.replay.lease import Lease
from tasktrail.adapters.worker.replay.loop_hooks import unwatched, watching
from tasktrail.adapters.worker.suspended_jobs import SuspendedJobs
from tasktrail.adapters.worker.threads import Threads
from tasktrail.commands.jobs.workers import Claim
from tasktrail.domain import limits
from tasktrail.domain.trees.tools import handler_of
from tasktrail.domain.wire.errors import TasktrailError

logger = logging.getLogger(__name__)

DEFAULT_CONCURRENCY = 256
DEFAULT_DRAIN_S = 25.0
EMBEDDED_DRAIN_S = 5.0
_IDLE_CONNECTION_BYTES = 8 * limits.KIB
_POLL_S = 4
"""This is under half of the default lease, so a claim that a poll brings has not expired yet."""
STOP_S = 5
"""The longest time that stopping takes, after the drain."""
_LEAVE_S = 3
_GIVE_UP_S = 10


class Worker:
    def __init__(
        self,
        offers: AbstractAsyncContextManager[list[Offer]],
        connection: Connection,
        *,
        concurrency: int = DEFAULT_CONCURRENCY,
        drain_s: float = DEFAULT_DRAIN_S,
        hold_s: float = limits.HELD_S,
        connect_heartbeats: Connect | None = None,
        is_client: bool = False,
        lane: str | None = None,
    ) -> None:
        """`offers` is entered when the worker starts, and left when it stops.

        `connect_heartbeats` opens a separate connection for heartbeats, if the server is in another
        process. With `is_client`, the offers are tools that serve only the principal's own trees.
        With a `lane`, the worker serves just that one offline run.
        """
        self.worker_id = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(3)}"
        self._open_offers = offers
        self._is_client = is_client
        self.offers: dict[str, Offer] = {}
        """By the name of the handler."""
        self._connection = connection
        self._drain_s = drain_s
        self._connect_heartbeats = connect_heartbeats
        poll = {"worker_id": self.worker_id, "handlers": {}, "concurrency": concurrency}
        self._poll = validated(
            Claim, poll | {"timeout_s": _POLL_S, "lane": lane, "begins_calls": True}
        )
        self.threads = Threads(concurrency + limits.SPARE_THREADS)
        self.heartbeats = Heartbeats(self.worker_id, self._on_heartbeat_reply)
        self._suspended = SuspendedJobs(hold_s)
        self._invocations: set[Invocation] = set()
        self._running: dict[str, Invocation] = {}
        """The invocations that have a lease now, by job id."""
        self._is_idle = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._draining = self._is_stopped = False
        self.lease_s = 0.0

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            self._hooks = stack.enter_context(watching())
            offers = await stack.enter_async_context(self._open_offers)
            # For an offline run, the supervising worker has already registered the same app.
            await self._register(offers, send="lane" not in self._poll)
            self._resources = stack.pop_all()
        self._connection = self._connection.retrying_forever()
        heartbeats, connect = self.heartbeats, self._connect_heartbeats
        beating = (
            heartbeats.beat_on_own_thread(connect) if connect else heartbeats.beat(self._connection)
        )
        with unwatched():
            self._beating = asyncio.create_task(beating)
            self.claiming = asyncio.create_task(self._claim())
        """`claiming` ends with an error if the server refuses this worker."""
        return self

    async def __aexit__(self, *_: object) -> None:
        """Drain: claim no more, let each job reach its next step, and hand back what is left.

        It ends within `drain_s` and `STOP_S`, whatever handlers do with their cancellation.
        """
        self._draining = True
        for invocation in self._running.values():
            invocation.lease.draining = True
            invocation.replay.sequencer.notify_if_started()
        self._suspended.drop_all()
        self.claiming.cancel()
        stopping = self._start(
            self._try_to_send("worker.claim", self._poll | {"concurrency": 0, "timeout_s": 0})
        )
        with suppress(TimeoutError):
            async with asyncio.timeout(self._drain_s):
                while self._tasks or self._running:
                    self._is_idle.clear()
                    await (asyncio.wait(self._tasks) if self._tasks else self._is_idle.wait())
        self._is_stopped = True
        for invocation in list(self._invocations):
            invocation.lease.end()
        await self._leave(stopping)
        self.threads.shutdown()
        with suppress(TimeoutError):
            async with asyncio.timeout(STOP_S - _LEAVE_S - 0.5):
                await self._resources.aclose()

    async def _leave(self, stopping: asyncio.Task[None]) -> None:
        """Tell the server that this worker is gone, and give cancelled handlers a moment to end."""

        async def leave() -> None:
            await asyncio.wait([stopping])
            command = "tool.withdraw" if self._is_client else "worker.leave"
            await self._try_to_send(command, {"worker_id": self.worker_id})
            self._beating.cancel()

        for task in self._tasks - {stopping}:
            task.cancel()
        handlers = [
            one for invocation in self._invocations for one in invocation.replay.branches.live
        ]
        own = [self._start(leave()), self._beating, self.claiming, *self._tasks]
        ending = [task for task in handlers if task.cancelling()]
        await asyncio.wait([*own, *ending], timeout=_LEAVE_S)
        for task in own:
            task.cancel()
        for task in ending:
            if not task.done():
                logger.warning("a handler has ignored its cancellation, and is left behind")
                disowning.disown(task)

    async def _try_to_send(self, name: str, fields: Fields) -> None:
        """Send a command while stopping. If it fails, the leases simply expire."""
        with suppress(TasktrailError, TimeoutError):
            async with asyncio.timeout(_LEAVE_S):
                await self._connection.call(f"command.{name}", fields)

    async def _register(self, offers: list[Offer], *, send: bool = True) -> None:
        # A client's tools are registered under its worker id, which keeps them to its own trees.
        owner = {"worker_id": self.worker_id} if self._is_client else {}
        for offer in offers:
            name = offer.registration["name"]
            if send:
                registration = offer.registration | owner
                result = await self._connection.call(f"command.{offer.command}", registration)
                name = result.get("handler") or name
            elif offer.command == "tool.register":
                name = handler_of(name)
            self.offers[name] = offer
            self._poll["handlers"][name] = offer.registration.get("version", "1")
        validated(Claim, self._poll)

    async def _claim(self) -> None:
        while True:
            asked = time.monotonic()
            try:
                claims = await self._connection.call("command.worker.claim", self._poll, _POLL_S)
            except TasktrailError as error:
                if error.code != "not_found":
                    raise
                # The server does not know the offers. It has restarted on another log, or has
                # dropped this client's tools after a silence.
                await self._register(list(self.offers.values()))
                continue
            if claims["jobs"]:
                self._start(self._confirm(claims["jobs"], asked))

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _confirm(self, claims: list[Fields], asked: float) -> None:
        """Tell the server that the claims have arrived, and start their jobs.

        The confirmation must leave before a handler runs, since a handler may crash the process,
        and only a confirmed claim counts against the job's limit of lost leases.

        Usually the jobs start without waiting for the reply. They do wait if the poll took so long
        that the leases may have expired, or if the connection is too busy to send at once.
        """
        tokens = {claim["job_id"]: claim["token"] for claim in claims}
        self.heartbeats.leases |= tokens
        are_fresh = time.monotonic() - asked < self.lease_s / 2
        start_now = are_fresh and self._connection.unanswered_bytes < _IDLE_CONNECTION_BYTES
        for claim in claims if start_now else ():
            # The confirmation leaves in the next loop iteration, and the handler starts after it.
            asyncio.get_running_loop().call_soon(self._run, claim)
        beat = {"worker_id": self.worker_id, "leases": tokens}
        try:
            reply = await self._connection.call("command.worker.heartbeat", beat)
            self.lease_s = reply["lease_s"]
        except TasktrailError as error:
            logger.error("could not confirm %d claims: %s", len(claims), error)
            reply = {"lost": tokens, "paused": [], "answered": {}}
        for claim in () if start_now else claims:
            if claim["job_id"] not in reply["lost"]:
                self._run(claim)
        self._on_heartbeat_reply(reply, tokens)

    def _run(self, claim: Fields) -> None:
        job_id, token = claim["job_id"], claim["token"]
        if self._is_stopped or self.heartbeats.leases.get(job_id) != token:
            return
        earlier = self._running.get(job_id)
        if earlier and earlier.lease.is_suspending:
            # After a short wait, this claim can arrive before the reply that suspended the job.
            earlier.lease.after_suspending.append(partial(self._run, claim))
            return
        if earlier:
            self._forget(earlier)
            earlier.lease.end()
        if invocation := self._suspended.invocation_for(claim):
            invocation.lease.renew(claim)
            invocation.replay.sequencer.notify_if_started()
        else:
            lease = Lease(self._connection, claim, self._suspended.journal_for(claim))
            offer = self.offers[claim["handler"]]
            invocation = Invocation(lease, offer, self.threads, self._hooks, self._hold)
            self._invocations.add(invocation)
            invocation.task.add_done_callback(partial(self._ended, invocation))
        invocation.lease.draining = self._draining
        self._running[job_id] = invocation

    def _hold(self, invocation: Invocation) -> bool:
        self._forget(invocation)
        return self._suspended.keep(invocation)

    def _ended(self, invocation: Invocation, _: object) -> None:
        self._invocations.discard(invocation)
        if invocation.failing and not invocation.failing.done():
            invocation.failing.add_done_callback(partial(self._ended, invocation))
            return
        self._forget(invocation)
        invocation.lease.end()

    def _forget(self, invocation: Invocation) -> None:
        lease = invocation.lease
        if self.heartbeats.leases.get(lease.job_id) == lease.token:
            del self.heartbeats.leases[lease.job_id]
        if self._running.get(lease.job_id) is invocation:
            del self._running[lease.job_id]
            if self._draining and not self._running:
                self._is_idle.set()

    def _on_heartbeat_reply(self, reply: Fields, about: dict[str, int]) -> None:
        paused = set(reply["paused"])
        for job_id, token in about.items():
            invocation = self._running.get(job_id)
            if invocation and invocation.lease.token == token:
                self._update_lease(invocation, job_id in paused, reply["answered"].get(job_id, 0))
        for job_id, token in reply["lost"].items():
            self._lose(job_id, token)

    def _update_lease(self, invocation: Invocation, paused: bool, answered: int) -> None:
        lease = invocation.lease
        if paused != lease.paused or answered > lease.answered:
            lease.paused, lease.answered = paused, max(answered, lease.answered)
            invocation.replay.sequencer.notify_if_started()

    def _lose(self, job_id: str, token: int) -> None:
        invocation = self._running.get(job_id)
        if invocation is None or invocation.lease.token != token:
            if self.heartbeats.leases.get(job_id) == token:
                del self.heartbeats.leases[job_id]
        elif invocation.lease.is_suspending:
            # A suspension also ends the lease, and the heartbeat may say so before the reply does.
            invocation.lease.after_suspending.append(partial(self._lose, job_id, token))
        else:
            self._forget(invocation)
            invocation.lease.end()

    def lease_run_by(self, task: asyncio.Task[Any]) -> Lease | None:
        """The lease of the job whose own task this is. Any thread may ask."""
        return next((one.lease for one in self._invocations.copy() if one.task is task), None)

    async def give_up(self, culprits: list[str], error: Fields, blocked_s: float) -> None:
        """Fail the culprits. If the worker's loop is blocked, also hand back all the other jobs.

        This runs on another thread's loop, so it opens a connection of its own.
        """
        assert self._connect_heartbeats
        try:
            async with asyncio.timeout(_GIVE_UP_S), self._connect_heartbeats() as connection:
                for job_id in culprits:
                    if token := self.heartbeats.leases.get(job_id):
                        with suppress(TasktrailError):  # The job has ended meanwhile.
                            failure = {"job_id": job_id, "token": token, "error": error}
                            await connection.call("command.lease.fail", failure)
                if blocked_s:
                    no_more = self._poll | {"concurrency": 0, "timeout_s": 0}
                    await connection.call("command.worker.claim", no_more)
                    leaving = {"worker_id": self.worker_id, "held_up_s": blocked_s}
                    await connection.call("command.worker.leave", leaving)
        except (TasktrailError, TimeoutError) as problem:
            logger.error("could not tell the server, so the leases will expire: %r", problem)

    def advance_step_deadlines(self, seconds: float) -> None:
        """For a test's clock: bring the timeouts of the running steps this much closer."""
        for invocation in self._running.values():
            for deadline in list(invocation.replay.step_deadlines):
                if not deadline.expired() and (when := deadline.when()) is not None:
                    deadline.reschedule(when - seconds)
