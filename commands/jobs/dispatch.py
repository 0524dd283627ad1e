"""Handing ready jobs to waiting workers, which is the last thing that each batch does."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import orjson

from tasktrail.commands.engine import staging
from tasktrail.commands.engine.index.jobs import WorkerKey
from tasktrail.commands.engine.requests import Reply, Request
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.engine.world import World
from tasktrail.commands.jobs import lifecycle, workers
from tasktrail.domain import limits
from tasktrail.domain.jobs import views
from tasktrail.domain.jobs.events import LeaseExpired
from tasktrail.domain.jobs.handlers import JobKind, client_of
from tasktrail.domain.jobs.job import Job, stream

_CLAIM_OVERHEAD_BYTES = 512
_WOKEN_AT_ONCE = 100
_CALL_BYTES = 2 * limits.INLINE_VALUE_BYTES

BeginCall = Callable[[Unit, Job], Reply | None]
"""Does the work of `lease.begin_call` for a job that has just been claimed, if that is quick."""


class Dispatcher:
    """The workers that are waiting for jobs, longest-waiting first. Each has one poll."""

    def __init__(self, begin_call: BeginCall, world: World, reactions: staging.Reactions) -> None:
        self._begin_call = begin_call
        self._world = world
        self._reactions = reactions
        self._polls: dict[WorkerKey, Request] = {}
        self._calls: dict[str, Reply] = {}
        """The calls that this batch has begun, by the ids of their jobs."""

    def add(self, poll: Request) -> Request | None:
        replaced = self._polls.pop(_worker(poll), None)
        self._polls[_worker(poll)] = poll
        return replaced if replaced is not poll else None

    def dispatch(self, is_full: Callable[[], bool]) -> Iterator[tuple[Request, Reply]]:
        """Hand out ready jobs in rounds, one to each poll, and yield the polls to be answered."""
        claimed: dict[Request, list[Job]] = {}
        room: dict[Request, int] = {}
        world, state = self._world, self._world.state
        # A dead worker's poll may still be open. It must not get back the jobs that it just lost.
        lost = {one.body.worker_id for one in state.staged if type(one.body) is LeaseExpired}
        if world.index.ready:
            unfilled = [
                poll for (_, worker_id), poll in self._polls.items() if worker_id not in lost
            ]
            while unfilled and world.index.ready:
                unfilled = [poll for poll in unfilled if self._give_one_job(poll, claimed, room)]
                # This is checked after the round, so that a flood of commands cannot starve
                # workers.
                if is_full():
                    break
            state.load_events((job.stream, 1) for jobs in claimed.values() for job in jobs)
        for worker, poll in list(self._polls.items()):
            if poll in claimed or poll.time_is_up or worker[1] in lost:
                del self._polls[worker]
                yield poll, {"jobs": list(map(self._view, claimed.get(poll, ())))}

    def _view(self, job: Job) -> Reply:
        world = self._world
        claim = views.claim_view(job, partial(world.state.event, job.stream))
        if call := self._calls.pop(job.id, None):
            claim["call"] = call
        return claim | lifecycle.budget_notice(world.index, job)

    def _give_one_job(
        self, poll: Request, claimed: dict[Request, list[Job]], room: dict[Request, int]
    ) -> bool:
        """Give the poll one job, and return False if it can take no more.

        `room` has the bytes that are left in each poll's reply.
        """
        world = self._world
        message: workers.Claim = poll.message
        held = world.index.leases.held_by(_worker(poll))
        if len(held) >= message.concurrency:
            return False
        unit = Unit(world, poll.principal, poll.decision.name, poll.command_id)

        def takes_suspect() -> bool:
            # A suspect job may be what kills its workers. With only one on each worker, the guilty
            # job cannot take the other suspects down with it.
            return not any(unit.known_job(job_id).is_suspect for job_id in held)

        ready = world.index.ready
        queues = ready.queues_for(message.wanted(), takes_suspect)
        if not queues:
            return False
        job_id = ready.first(queues)
        if world.state.dormant and stream(job_id) in world.state.dormant:
            unit.load_jobs([job_id, *ready.coming(queues, _WOKEN_AT_ONCE)])
        job = unit.known_job(job_id)
        if not (unit.caller.has("worker") or client_of(job.handler) == poll.principal):
            return False
        size = job.spawn_bytes + job.input_bytes + _CLAIM_OVERHEAD_BYTES
        room[poll] = room.get(poll, limits.PAGE_BYTES) - size
        if room[poll] < 0 and poll in claimed:
            return False
        ready.end_turn(job.owner, queues)
        work = partial(workers.claim_job, job_id=job_id, poll=message)
        if taken := staging.run_or_park(world, self._reactions, unit, work, "claim", job.stream):
            claimed.setdefault(poll, []).append(taken)
            is_call = message.begins_calls and taken.kind is JobKind.TOOL
            if is_call and room[poll] > _CALL_BYTES and (call := self._begin(poll, taken)):
                self._calls[job_id] = call
                room[poll] -= len(orjson.dumps(call))
        return True

    def _begin(self, poll: Request, job: Job) -> Reply | None:
        """If it fails, the worker sends the command, which then reports or logs the cause."""
        unit = Unit(self._world, poll.principal, "lease.begin_call", cause=job.last_token)
        with suppress(Exception):
            return staging.run(
                self._world, self._reactions, unit, lambda u: self._begin_call(u, job)
            )
        return None


def _worker(poll: Request) -> WorkerKey:
    return poll.principal, poll.message.worker_id
