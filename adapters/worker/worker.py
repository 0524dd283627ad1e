"""A worker: it offers an app's handlers, claims their jobs, and runs them."""

import asyncio
import logging
import os
import secrets
import socket
import time
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress
from typing import Any, Self

from tasktrail.adapters.sdk.connection import Connection, Fields, validated
from tasktrail.adapters.worker import invocation
from tasktrail.adapters.worker.app import App
from tasktrail.adapters.worker.heartbeats import Connect, Heartbeats
from tasktrail.adapters.worker.journal import Journal
from tasktrail.adapters.worker.lease import Lease
from tasktrail.adapters.worker.offers import Offer, offers_of
from tasktrail.commands.jobs.workers import Claim
from tasktrail.domain import limits
from tasktrail.domain.caches import SizedCache
from tasktrail.domain.errors import TasktrailError
from tasktrail.domain.trees.tools import handler_of

logger = logging.getLogger(__name__)

DEFAULT_CONCURRENCY = 256
DEFAULT_DRAIN_S = 25.0
_CLEAR_LINE_BYTES = 8 * limits.KIB
_POLL_S = 4
"""Under half of the default lease, so that what a poll brings is sure to be fresh."""
_FAREWELL_S = 3
_SPARE_THREADS = 1000
"""A thread cannot be interrupted, so those of cancelled jobs must not use up the slots."""


class Worker:
    def __init__(
        self,
        app: App | list[Offer],
        connection: Connection,
        *,
        concurrency: int = DEFAULT_CONCURRENCY,
        drain_s: float = DEFAULT_DRAIN_S,
        connect_apart: Connect | None = None,
        is_client: bool = False,
        lane: str | None = None,
    ) -> None:
        """`connect_apart` opens the connection for heartbeats, if the server is another process.

        A client offers only the app's tools, and only for its own trees. With a `lane`, the
        worker serves one offline run, for a supervisor that has registered the same app.
        """
        self.worker_id = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(3)}"
        self._app = app
        self._is_client = is_client
        self.offers: dict[str, Offer] = {}
        """By the name of the handler."""
        self._connection = connection
        self._drain_s = drain_s
        self._connect_apart = connect_apart
        poll = {"worker_id": self.worker_id, "handlers": {}, "concurrency": concurrency}
        self._poll = validated(Claim, poll | {"timeout_s": _POLL_S, "lane": lane})
        self._threads = ThreadPoolExecutor(concurrency + _SPARE_THREADS, "tasktrail-step")
        self._heartbeats = Heartbeats(self.worker_id, self._hear)
        self._journals = SizedCache[Journal](limits.CACHED_JOURNAL_BYTES)
        """Those of suspended jobs, which may well come back to this worker."""
        self._leases: dict[str, Lease] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._draining = False
        self._lease_s = 0.0

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            client_id = self.worker_id if self._is_client else None
            offers = self._app
            if isinstance(offers, App):
                offers = await stack.enter_async_context(offers_of(offers, client_id))
            # To register again would make an old worker's versions the current ones.
            await self._register(offers, tell="lane" not in self._poll)
            self._resources = stack.pop_all()
        self._connection = self._connection.patient()
        heartbeats, apart = self._heartbeats, self._connect_apart
        beating = heartbeats.beat_apart(apart) if apart else heartbeats.beat(self._connection)
        self._beating = asyncio.create_task(beating)
        self.claiming = asyncio.create_task(self._claim())
        """Ends early, with the error, if the server refuses this worker."""
        return self

    async def __aexit__(self, *_: object) -> None:
        """Drain: claim no more, let each job reach its next step, and hand back what is left."""
        self._draining = True
        for lease in self._leases.values():
            lease.draining = True
        self.claiming.cancel()
        await self._say("worker.claim", self._poll | {"concurrency": 0, "timeout_s": 0})
        with suppress(TimeoutError):
            async with asyncio.timeout(self._drain_s):
                while self._tasks:
                    await asyncio.wait(self._tasks)
        for lease in self._leases.values():
            lease.end()
        for task in self._tasks:
            task.cancel()
        farewell = "tool.withdraw" if self._is_client else "worker.leave"
        await self._say(farewell, {"worker_id": self.worker_id})
        self._beating.cancel()
        await asyncio.wait([self._beating, self.claiming, *self._tasks], timeout=_FAREWELL_S)
        self._threads.shutdown(wait=False, cancel_futures=True)
        await self._resources.aclose()

    async def _say(self, name: str, fields: Fields) -> None:
        """If the server does not hear this, the leases run out instead."""
        with suppress(TasktrailError, TimeoutError):
            async with asyncio.timeout(_FAREWELL_S):
                await self._connection.call(f"command.{name}", fields)

    async def _register(self, offers: list[Offer], *, tell: bool = True) -> None:
        for offer in offers:
            name = offer.registration["name"]
            if tell:
                result = await self._connection.call(f"command.{offer.command}", offer.registration)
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
                # The server has come back on another log, or has given this client up for lost.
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
        """Tell the server that the claims arrived, before any of them can kill this process.

        A claim is younger than its poll. If that leaves no doubt that its lease still holds, and
        the line is so clear that this leaves at once, the job starts as soon as this has been
        sent. Otherwise it waits for the server's word.
        """
        tokens = {claim["job_id"]: claim["token"] for claim in claims}
        self._heartbeats.held |= tokens
        are_fresh = time.monotonic() - asked < self._lease_s / 2
        start_now = are_fresh and self._connection.unanswered_bytes < _CLEAR_LINE_BYTES
        for claim in claims if start_now else ():
            # Its handler begins two turns of the loop from now, and the message leaves in one.
            asyncio.get_running_loop().call_soon(self._run, claim)
        beat = {"worker_id": self.worker_id, "leases": tokens}
        try:
            news = await self._connection.call("command.worker.heartbeat", beat)
            self._lease_s = news["lease_s"]
        except TasktrailError as error:
            logger.error("could not confirm %d claims: %s", len(claims), error)
            news = {"lost": tokens, "paused": []}
        for claim in () if start_now else claims:
            if claim["job_id"] not in news["lost"]:
                self._run(claim)
        self._hear(news, tokens)

    def _run(self, claim: Fields) -> None:
        job_id, token = claim["job_id"], claim["token"]
        if self._heartbeats.held.get(job_id) != token:
            return
        if earlier := self._leases.get(job_id):
            earlier.end()
        lease = self._leases[job_id] = Lease(self._connection, claim, self._journals)
        lease.draining = self._draining
        lease.task = self._start(
            invocation.run(lease, self.offers[claim["handler"]], self._threads)
        )
        lease.task.add_done_callback(lambda _: self._let_go(job_id, token))

    def _let_go(self, job_id: str, token: int) -> None:
        if self._heartbeats.held.get(job_id) == token:
            del self._heartbeats.held[job_id]
        lease = self._leases.get(job_id)
        if lease and lease.token == token:
            del self._leases[job_id]
            lease.end()

    def _hear(self, news: Fields, about: dict[str, int]) -> None:
        for job_id, token in news["lost"].items():
            self._let_go(job_id, token)
        paused = set(news["paused"])
        for job_id, token in about.items():
            lease = self._leases.get(job_id)
            if lease and lease.token == token:
                lease.paused = job_id in paused
