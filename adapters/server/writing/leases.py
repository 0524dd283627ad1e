"""Tracking which workers are alive, and taking back the leases of those that are not.

Heartbeats are not events. The server keeps a copy of each lease in memory, built from the commits,
and notes when it last heard from the lease's worker. After a whole lease period of silence, it
sends the writer a command to expire the lease, and that does become an event.

Silence is measured on a separate clock, which the watchdog advances. That clock stands still while
the server is stalled or disconnected, so a worker is never blamed for the server's own trouble.

A heartbeat is also a long poll. Its reply is how a worker learns that a job was cancelled, was
paused, or has had a wait answered.
"""

import asyncio
from collections import ChainMap, Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from pydantic import Field

from tasktrail.adapters.server.waiting import wait_at_most
from tasktrail.commands.engine.index.jobs import WorkerKey
from tasktrail.commands.jobs.expiry import LostLease, TimeOut
from tasktrail.commands.trees.tools import LostClient
from tasktrail.domain import limits
from tasktrail.domain.access.access import Access
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs import handlers
from tasktrail.domain.jobs.events import TRANSITIONS
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.log.events import ENGINE, Aggregate, Event
from tasktrail.domain.log.restrictions import Restriction
from tasktrail.domain.wire import times
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Command, Count, Name, Result, WaitTimeout

Loss = LostLease | TimeOut | LostClient

_BEATS_PER_LEASE = 4
_OWN_WAITS = ("lease.wait_for_", "lease.sleep", "lease.note", "lease.continue")
"""When one of these commands resolves a wait, the worker learns so from the command's reply."""


class Heartbeat(Command):
    """Renew `leases` (job id → token). Send one before running a claimed job, and keep one open.

    The reply comes when a lease is lost, or when the paused jobs differ from `paused`. If
    `answered` is given, it also comes when that is out of date. Otherwise it comes after
    `timeout_s`, which is capped at a quarter of the lease period. A heartbeat is not recorded in
    the log.

    `held_up` lists the jobs that cannot run because another job blocks the worker. While a job is
    listed, it does not fail for its timeout.
    """

    worker_id: Name
    leases: dict[Name, Count] = Field(default={}, max_length=2 * limits.WORKER_CONCURRENCY)
    paused: list[Name] = Field(default=[])
    answered: dict[Name, Count] | None = None
    held_up: list[Name] = Field(default=[], max_length=2 * limits.WORKER_CONCURRENCY)
    timeout_s: WaitTimeout = 0


class LeaseNews(Result):
    """`answered` gives each job's journal entry for the last wait that resolved while it ran."""

    lost: dict[str, int]
    paused: list[str]
    answered: dict[str, int]
    lease_s: float


@dataclass(slots=True)
class _Lease:
    token: int
    worker: WorkerKey
    owner: str
    restriction: Restriction | None
    heard: float
    since: int
    time_left_us: int | None
    overdue: bool = False
    paused: bool = False
    answered: int = 0
    reached_worker: bool | None = False
    """Whether the worker has confirmed the claim. None if that is unknown after a restart."""


@dataclass(slots=True)
class _Worker:
    heard: float
    handlers: dict[str, str] | None = None
    """The handlers that it offers, or None until its first poll."""
    news: asyncio.Event = field(default_factory=asyncio.Event)


class Leases:
    def __init__(self, lease_s: float, take_back: Callable[[Loss], None]) -> None:
        self._lease_s = lease_s
        self._take_back = take_back
        self._leases: dict[str, _Lease] = {}
        self._workers: dict[WorkerKey, _Worker] = {}
        self._inherited: dict[WorkerKey, list[_Lease]] = {}
        self._clients: dict[WorkerKey, float] = {}
        """The clients that offer their own tools, and when each was last heard from."""
        self._now = 0.0

    def inherit(self, live: Iterable[Aggregate]) -> None:
        """At start-up, take over the leases and clients of the previous server."""
        for one in live:
            if isinstance(one, Job) and (held := one.lease):
                worker = (held.principal, held.worker_id)
                lease = _Lease(
                    token=held.token,
                    worker=worker,
                    owner=one.owner,
                    restriction=one.restriction,
                    heard=self._now,
                    since=held.since,
                    time_left_us=held.time_left_us,
                    paused=one.paused,
                    answered=one.journal_end,
                    reached_worker=None,
                )
                self._leases[one.id] = lease
                self._inherited.setdefault(worker, []).append(lease)
            elif isinstance(one, handlers.Handler) and (client := handlers.client_of(one.name)):
                self._clients |= {(client, worker_id): self._now for worker_id in one.connections}

    def renew_all(self) -> None:
        for lease in self._leases.values():
            lease.heard = self._now
        self._clients = dict.fromkeys(self._clients, self._now)

    def tick(self, seconds: float) -> None:
        self._now += seconds
        moment = self._now - self._lease_s
        self._lose(lambda lease: lease.heard <= moment)
        self._lose_clients(moment)
        self._workers = {key: one for key, one in self._workers.items() if one.heard > moment}

    def lose_all(self) -> None:
        self._lose(lambda lease: True)
        self._lose_clients(self._now)

    def _lose_clients(self, silent_since: float) -> None:
        for key, heard in self._clients.items():
            if heard <= silent_since:
                self._take_back(LostClient(principal=key[0], worker_id=key[1]))
                self._clients[key] = self._now

    def take_back_unconfirmed_claims(self, worker: WorkerKey) -> None:
        """Take back the claims that a leaving worker has not confirmed, since it never will."""
        self._lose(lambda lease: lease.worker == worker and lease.reached_worker is False)

    def _lose(self, is_lost: Callable[[_Lease], bool]) -> None:
        for job_id, lease in self._leases.items():
            if is_lost(lease):
                reached = lease.reached_worker is not False
                silent = times.span(self._now - lease.heard)
                self._take_back(
                    LostLease(
                        job_id=job_id, token=lease.token, reached_worker=reached, silent_us=silent
                    )
                )
                # If no commit ends the lease, ask again after another lease period.
                lease.heard = self._now

    def find_overdue(self, served_since: Callable[[int], int]) -> None:
        """Mark the jobs that have run past their timeout.

        Such a job fails only when its worker is next heard from. If the worker is dead, the lease
        expires instead, and that does not use up an attempt.
        """
        for lease in self._leases.values():
            if lease.time_left_us is not None and served_since(lease.since) >= lease.time_left_us:
                lease.time_left_us, lease.overdue = None, True
                self._notify(lease.worker)

    def _heard(self, job_id: str, lease: _Lease, *, is_held_up: bool = False) -> None:
        if lease.overdue and not is_held_up:
            lease.overdue = False
            self._take_back(TimeOut(job_id=job_id, token=lease.token))
        lease.heard, lease.reached_worker = self._now, True

    def observe(self, events: Iterable[Event]) -> None:
        """Update the leases and clients from the events of a commit."""
        for event in events:
            body = event.body
            if type(body) is e.Claimed:
                worker = (event.principal, body.worker_id)
                self._leases[event.subject] = _Lease(
                    event.position,
                    worker,
                    event.owner or "",
                    event.restriction,
                    self._now,
                    event.at,
                    body.time_left_us,
                )
            elif type(body) in TRANSITIONS and (lease := self._leases.get(event.subject)):
                self._observe_leased(event, lease)
            elif type(body) is handlers.HandlerRegistered and body.worker_id:
                self._clients[event.principal, body.worker_id] = self._now
            elif type(body) is handlers.HandlerWithdrawn:
                self._clients.pop((event.owner or "", body.worker_id), None)

    def _observe_leased(self, event: Event, lease: _Lease) -> None:
        kind = type(event.body)
        _, new_status = TRANSITIONS[kind]
        if new_status:
            del self._leases[event.subject]
            # Notify the worker, unless it has ended the lease itself.
            is_supervisor = kind is e.Succeeded and event.cause != lease.token
            if kind is e.Cancelled or event.principal == ENGINE or is_supervisor:
                self._notify(lease.worker)
        elif kind in (e.Paused, e.Resumed):
            lease.paused = kind is e.Paused
            self._notify(lease.worker)
        elif kind is e.WaitResolved and not event.command.startswith(_OWN_WAITS):
            lease.answered = event.version
            self._notify(lease.worker)
        elif event.cause == lease.token:
            self._heard(event.subject, lease)

    def _notify(self, key: WorkerKey) -> None:
        if worker := self._workers.get(key):
            worker.news.set()

    def _heard_from(self, key: WorkerKey) -> _Worker:
        worker = self._workers.get(key) or self._workers.setdefault(key, _Worker(self._now))
        worker.heard = self._now
        if key in self._clients:
            self._clients[key] = self._now
        return worker

    def offer(self, caller: Caller, worker_id: str, offered: dict[str, str]) -> None:
        if caller.has("worker") or (caller.name, worker_id) in self._clients:
            self._heard_from((caller.name, worker_id)).handlers = offered

    def counts(self) -> tuple[int, int]:
        """The number of leases, and the number of workers."""
        return len(self._leases), len(self._workers)

    def workers(self) -> list[dict[str, Any]]:
        running = Counter(lease.worker for lease in self._leases.values())
        return [
            {"principal": key[0], "worker_id": key[1], "handlers": offered, "running": running[key]}
            for key in sorted(self._workers)
            if (offered := self._workers[key].handlers or {}) or running[key]
        ]

    def has_workers(self) -> bool:
        return any(worker.handlers is not None for worker in self._workers.values())

    def offered(self) -> dict[str, str]:
        return dict(ChainMap(*(worker.handlers or {} for worker in self._workers.values())))

    def offered_pins(self) -> set[str]:
        offers = ((worker.handlers or {}).items() for worker in self._workers.values())
        return {handlers.pin(name, version) for offer in offers for name, version in offer}

    def workers_by_version(self, handler: str) -> dict[str, int]:
        """Reader threads call this too, so it works on a copy."""
        offers = ((worker.handlers or {}).get(handler) for worker in self._workers.copy().values())
        return dict(Counter(filter(None, offers)))

    def owner_of(self, job_id: str, principal: str) -> str | None:
        """The job's owner, if this principal holds its lease."""
        lease = self._leases.get(job_id)
        return lease.owner if lease and lease.worker[0] == principal else None

    def acting(self, access: Access, caller: Caller, job_id: str, token: int) -> Caller:
        """The rights of the job whose lease the caller holds.

        A caller without the worker role is a client, and may hold only leases of its own jobs.
        """
        lease = self._leases.get(job_id)
        if not (lease and lease.owner == lease.worker[0] == caller.name):
            caller.require("worker", "acting under a lease")
        if lease is None or lease.token != token or lease.worker[0] != caller.name:
            message = f"token {token} does not hold the lease of job {job_id!r}"
            raise TasktrailError("stale", message, "token", "lease_lost")
        return access.acting_for(lease.owner, lease.restriction)

    async def heartbeat(self, caller: Caller, beat: Heartbeat) -> dict[str, Any]:
        key = (caller.name, beat.worker_id)
        if not caller.has("worker"):
            held = filter(None, map(self._leases.get, beat.leases))
            if key not in self._clients or any(lease.owner != caller.name for lease in held):
                caller.require("worker", "worker.heartbeat")
        worker = self._heard_from(key)
        for lease in self._inherited.pop(key, ()):
            lease.reached_worker = bool(lease.reached_worker)
        news = self._renew(key, beat)
        has_news = (
            news["lost"]
            or set(news["paused"]) != set(beat.paused)
            or beat.answered not in (None, news["answered"])
        )
        if beat.timeout_s and not has_news:
            await wait_at_most(worker.news, min(beat.timeout_s, self._lease_s / _BEATS_PER_LEASE))
            worker.news.clear()
            news = self._news(key, beat)
        return news

    def _renew(self, key: WorkerKey, beat: Heartbeat) -> dict[str, Any]:
        news = self._news(key, beat)
        held_up = set(beat.held_up)
        for job_id in beat.leases.keys() - news["lost"].keys():
            self._heard(job_id, self._leases[job_id], is_held_up=job_id in held_up)
        return news

    def _news(self, key: WorkerKey, beat: Heartbeat) -> dict[str, Any]:
        lost, paused, answered = {}, [], {}
        for job_id, token in beat.leases.items():
            lease = self._leases.get(job_id)
            if lease is None or lease.token != token or lease.worker != key:
                lost[job_id] = token
                continue
            if lease.paused:
                paused.append(job_id)
            if lease.answered:
                answered[job_id] = lease.answered
        return {"lost": lost, "paused": paused, "answered": answered, "lease_s": self._lease_s}

    def answer_now(self) -> None:
        for worker in self._workers.values():
            worker.news.set()
