"""The one writer of a namespace.

It takes whatever requests have arrived and decides each in turn against aggregates in memory. Each
request or timer is a unit, staged together with its reactions. The batch then commits in one
transaction that ends with a seal, and only then are replies sent. Refusals and repeats wait for the
commit too, since they may depend on an event of the same batch.

With one writer there are no locks and no conflicts. With one commit for many commands, durability
gets cheaper as load rises. The seal ensures that there is only one writer: each seal takes the next
version of a single stream, so if two writers start from the same history, only one can commit.

Batches are kept short, and principals take turns in them. A command that is too large for one batch
is checked in slices, and then carried out as a chore.

The writer has no thread, clock or randomness of its own. Its caller supplies all three.
"""

import logging
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial

from tasktrail.commands.engine import chores, staging
from tasktrail.commands.engine.awaiting import Awaiting, Waiting
from tasktrail.commands.engine.checks import NeedsChecks
from tasktrail.commands.engine.index.index import Index
from tasktrail.commands.engine.requests import Commit, Hold, Outcome, Poll, Reply, Request
from tasktrail.commands.engine.retrying_log import Deposed, RetryingLog
from tasktrail.commands.engine.rules import Rules
from tasktrail.commands.engine.settings import DEFAULTS, Settings
from tasktrail.commands.engine.slices import Again, Busy
from tasktrail.commands.engine.state import State
from tasktrail.commands.engine.storage import Snapshots, WritableLog
from tasktrail.commands.engine.turns import Turns
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.engine.world import World
from tasktrail.domain import limits
from tasktrail.domain.jobs import job as jobs
from tasktrail.domain.jobs.downtime import Downtime
from tasktrail.domain.log import chain, receipts
from tasktrail.domain.log.events import ENGINE, Event
from tasktrail.domain.log.forgetting import Missing, cannot_begin_again
from tasktrail.domain.wire.bulk import BulkCommand
from tasktrail.domain.wire.errors import TasktrailError

logger = logging.getLogger(__name__)

CHECKPOINT_EVENTS = 20_000
_SPARE_REQUESTS = 50


class Writer:
    def __init__(
        self,
        log: WritableLog,
        snapshots: Snapshots,
        rules: Rules,
        *,
        now: int,
        entropy: Callable[[int], bytes],
        pause: Callable[[], None],
        settings: Settings = DEFAULTS,
    ) -> None:
        """Begin a new epoch before loading, so that no earlier writer can still add to the log."""
        self._log = RetryingLog(log, pause)
        self._snapshots = snapshots
        self._rules, self._reactions = rules, rules.reactions
        head = self._begin_epoch(log.log_id, now)
        self._log.retry(log.find_listings)
        self._epoch = head.body_as(chain.Sealed).epoch
        state, index = self._log.retry(lambda: self._load(head, settings))
        self.world = World(
            self._log, log.log_id, entropy, state, index, head, Downtime(now), settings
        )
        self.world.first_seal = head.body_as(chain.Sealed).hash
        self._polls = rules.polls(self.world, rules.reactions)
        self._held: dict[str, dict[Request, None]] = {}
        self._outcomes: list[Outcome] = []
        self._turns = Turns()
        self._awaiting = Awaiting(self.world)
        self._accepted: list[Request] = []
        self._checked = 0
        """How many items of large requests this batch has checked. Each counts as an event."""
        self._may_fit = limits.BATCH_REQUESTS
        """How many requests to prefetch for. It is wasted on those that do not fit."""
        self._last_chore_owner = ""
        self.has_backlog = bool(index.runnable_chores())
        """Whether work is left over, so that another batch should follow at once."""

    def _load(self, head: Event, settings: Settings) -> tuple[State, Index]:
        state = State(self._log, self._snapshots, self._epoch)
        state.recover(self._snapshots.take_over(self._epoch), head.position)
        return state, Index(state, schedules=settings.scheduler == "internal")

    def _begin_epoch(self, log_id: str, now: int) -> Event:
        for tries_left in reversed(range(3)):
            previous = self._log.head()
            epoch = previous.body_as(chain.Sealed).epoch + 1 if previous else 1
            seal = chain.seal(previous, [], log_id, epoch, now)
            try:
                self._log.commit([seal], {})
            except Deposed:
                # The last commit of a dead writer can land after we have read the head.
                if not tries_left:
                    raise
            else:
                break
        return seal

    def next_timer(self) -> int | None:
        first = self.world.index.timers.first()
        return first[0][0] if first else None

    @property
    def queued(self) -> int:
        """How many requests it has taken in and not decided. Any thread may ask."""
        return len(self._turns)

    def run_batch(self, queue: deque[Request], now: int, *, with_chores: bool = True) -> Commit:
        """Take in all of `queue`, which others may append to, and decide and commit one batch."""
        world = self.world
        world.now, world.staged_bytes = now, 0
        self._outcomes, self._accepted, self._checked = [], [], 0
        for _ in range(len(queue)):
            self._enqueue(queue.popleft())
        batch = self._turns.upcoming(self._may_fit)
        self._may_fit = min(2 * self._may_fit, limits.BATCH_REQUESTS)
        if streams := self._streams_to_prefetch([request for _, request in batch]):
            world.state.load(streams)
        for taken, (party, request) in enumerate(batch):
            if taken and self._is_full():
                self._may_fit = min(taken + _SPARE_REQUESTS, limits.BATCH_REQUESTS)
                break
            self._turns.served(party)
            self._decide(request)
        # Timers fire after the requests, so that a signal which arrived in time but was queued
        # behind a slow commit still beats its wait's timeout.
        if not world.forgetting:
            if (due := self.next_timer()) is not None and due <= now:
                self._fire_timers()
            if with_chores and world.index.chores.live:
                self._advance_a_chore()
            budget = max(self._turn_events, len(world.state.staged) + self._turn_events // 2)
            for poll, reply in self._polls.dispatch(partial(self._is_spent, budget)):
                self._answer_poll(poll, reply)
        self._wake_held()
        self._release_awaiting()
        self.has_backlog = bool(self._is_full() or self._turns or world.index.runnable_chores())
        return Commit(self._commit(), self._outcomes, self._accepted)

    def _enqueue(self, request: Request) -> None:
        """A worker serves many owners, so a command under a lease waits in its owner's line."""
        party = request.principal
        fields = getattr(request.message, "__dict__", {})
        if "token" in fields and (job_id := fields.get("job_id")):
            job = self.world.state.awake.get(jobs.stream(job_id))
            if isinstance(job, jobs.Job) and job.lease and party in (job.lease.principal, ENGINE):
                party = job.owner
        self._turns.add(party, request)

    @property
    def _turn_events(self) -> int:
        return min(limits.TURN_EVENTS, limits.BATCH_EVENTS)

    def _is_full(self) -> bool:
        return self._is_spent(self._turn_events - self._checked)

    def _is_spent(self, events: int) -> bool:
        world = self.world
        too_many = len(world.state.staged) >= events
        return too_many or world.staged_bytes >= limits.BATCH_BYTES or bool(world.forgetting)

    def _streams_to_prefetch(self, batch: list[Request]) -> list[str]:
        streams: list[str] = []
        for request in batch:
            streams += request.decision.prefetch(
                self.world.log_id, request.principal, request.message
            )
            if request.command_id:
                streams.append(receipts.stream(request.principal, request.command_id))
        return streams

    def _fire_timers(self) -> None:
        world = self.world
        # Timers have their own budget, so that timers and commands cannot starve each other.
        most = self._turn_events // 2 + 1
        budget = len(world.state.staged) + most
        due = world.index.timers.up_to(world.now, most // 2 + 1)
        self._rules.prepare_timers(Unit(world, ENGINE, "timer"), due)
        for timer in self._due_timers(most):
            unit = Unit(world, ENGINE, "timer")
            # If a timer keeps crashing, all timers of its job are set aside for an admin.
            stream = timer.partition("#")[0]
            work = partial(self._fire, timer)
            staging.run_or_park(world, self._reactions, unit, work, "timer", stream)
            if len(world.state.staged) >= budget:
                return

    def _due_timers(self, most_owners: int) -> Iterator[str]:
        """A due timer of each owner in turn. Firing a timer ends it, moves it or parks it."""
        world = self.world
        while turns := deque(world.index.timers.due_owners(world.now, most_owners)):
            while turns:
                if timer := world.index.timers.first_due(owner := turns.popleft(), world.now):
                    yield timer
                    turns.append(owner)

    def _advance_a_chore(self) -> None:
        """Do a slice of the oldest chore of the next owner."""
        world = self.world
        oldest: dict[str, str] = {}
        for stream in world.index.runnable_chores():
            oldest.setdefault(world.index.chores.live[stream].owner, stream)
        if not oldest:
            return
        owner = min(oldest, key=lambda owner: (owner <= self._last_chore_owner, owner))
        self._last_chore_owner, stream = owner, oldest[owner]
        chore = chores.known(Unit(world, ENGINE, "chore"), stream)
        unit = Unit(world, chore.principal, chore.command, cause=chore.cause)
        work = partial(self._advance, stream)
        staging.run_or_park(world, self._reactions, unit, work, "timer", stream)

    def _advance(self, stream: str, unit: Unit) -> None:
        self._rules.advance_chore(unit, chores.known(unit, stream))

    def _fire(self, timer: str, unit: Unit) -> None:
        self._rules.fire_timer(unit, timer)

    def _decide(self, request: Request) -> None:
        if request.answered:
            return
        if request.held_on:
            self._unhold(request, request.held_on)
        name, message = request.decision.name, request.message
        unit = Unit(self.world, request.principal, name, request.command_id, request.verdicts)
        unit.time_is_up = request.time_is_up
        unit.traceparent = getattr(message, "traceparent", None)
        unit.preparation, request.preparation = request.preparation, None
        try:
            if BulkCommand in type(message).__mro__ and message.spell_slice():
                raise Again
            if request.command_id and self._answer_from_receipt(request):
                return
            handler = request.decision.handler
            answer = staging.run(self.world, self._reactions, unit, lambda u: handler(u, message))
        except Missing as missing:
            self._answer(request, missing.explained(self._log.forgotten(missing.streams)))
        except Again:
            request.preparation = unit.preparation
            self._checked += limits.SLICE_ITEMS
            self._enqueue(request)
        except Busy as busy:
            self._awaiting.add(Waiting(request, (busy.chore,), None))
        except NeedsChecks as needed:
            request.preparation = unit.preparation
            self._answer(request, needed)
        except TasktrailError as refusal:
            self._answer(request, refusal)
        except Exception:
            logger.exception("%s crashed", name)
            explanation = f"{name} crashed and changed nothing; the server's log has the cause"
            self._answer(request, TasktrailError("internal", explanation))
        else:
            self._route(request, answer, unit)

    def _route(self, request: Request, answer: Reply | Hold | Poll, unit: Unit) -> None:
        if isinstance(answer, Poll):
            if replaced := self._polls.add(request):
                self._answer(replaced, {"jobs": []})
        elif isinstance(answer, Hold):
            request.held_on = answer.stream
            self._held.setdefault(answer.stream, {})[request] = None
        else:
            self._write_receipt(request, answer)
            if unit.awaited:
                # A repeat gets what the receipt holds, and the first reply must be the same.
                amend = None if request.command_id else unit.amend_reply
                self._answer_after(Waiting(request, unit.awaited, answer, amend))
            else:
                self._answer(request, answer)

    def _answer_after(self, waiting: Waiting) -> None:
        self._awaiting.add(waiting)
        self._accepted.append(waiting.request)

    def _release_awaiting(self) -> None:
        for request, answer in self._awaiting.released():
            if answer is None:
                self._enqueue(request)
            else:
                self._answer(request, answer)

    def _answer(
        self,
        request: Request,
        answer: Reply | TasktrailError | NeedsChecks,
        position: int | None = None,
    ) -> None:
        request.answered = True
        self._outcomes.append(Outcome(request, answer, position or self.world.position))

    def _answer_poll(self, poll: Request, reply: Reply) -> None:
        if poll.answered:
            return
        if not self._receipt(poll):
            self._write_receipt(poll, reply)
        self._answer(poll, reply)

    def _unhold(self, request: Request, stream: str) -> None:
        del self._held[stream][request]
        if not self._held[stream]:
            del self._held[stream]
        request.held_on = None

    def _wake_held(self) -> None:
        """Decide again the held requests whose stream has ended in this batch."""
        state, held = self.world.state, self._held
        for name in [event.stream for event in state.staged if event.stream in held]:
            if name in held and name not in state.live:
                for request in list(held[name]):
                    self._decide(request)

    def _receipt(self, request: Request) -> Event | None:
        """The request's receipt, or else the listing that has forgotten it."""
        if request.command_id is None:
            return None
        name = receipts.stream(request.principal, request.command_id)
        state = self.world.state
        return state.event(name, 1) if state.find(name) else state.forgotten.get(name)

    def _answer_from_receipt(self, request: Request) -> bool:
        event = self._receipt(request)
        if event is None:
            return False
        if not isinstance(receipt := event.body, receipts.CommandAccepted):
            raise cannot_begin_again("receipt/", event)
        same_content = receipt.fingerprint == request.message.content_fingerprint()
        if event.command != request.decision.name or not same_content:
            message = (
                f"command_id {request.command_id!r} was used before, for a different "
                f"{event.command} command; give this one an id of its own"
            )
            raise TasktrailError("conflict", message, "command_id")
        unfinished = tuple(
            chore.stream
            for chore in chores.under_way(Unit(self.world, ENGINE, "chore"))
            if (chore.principal, chore.command_id) == (request.principal, request.command_id)
        )
        if unfinished:
            self._answer_after(Waiting(request, unfinished, receipt.result))
        else:
            self._answer(request, receipt.result, event.position)
        return True

    def _write_receipt(self, request: Request, reply: Reply) -> None:
        if request.command_id is not None:
            fingerprint = request.message.content_fingerprint()
            receipt = receipts.CommandAccepted(fingerprint=fingerprint, result=reply)
            unit = Unit(self.world, request.principal, request.decision.name, request.command_id)
            unit.emit(receipts.stream(request.principal, request.command_id), receipt)

    def _commit(self) -> list[Event]:
        world = self.world
        events = world.state.staged
        if events:
            digests = [
                chain.digest(e.position, e.stream, e.version, e.body.event_name, e.state)
                for e in events
            ]
            seal = chain.seal(world.head, digests, world.log_id, self._epoch, world.now)
            events.append(seal)
            self._log.commit(events, world.blobs)
            world.head, world.blobs = seal, {}
        world.state.committed()
        if world.forgetting:
            world.state.evict(world.forgetting)
            world.lineages.clear()
            world.forgetting = ()
        return events

    def checkpoint(self, *, force: bool = False) -> None:
        """Save some snapshots, if enough has happened, or all of them. Call it between batches."""
        world, checkpoints = self.world, self.world.state.checkpoints
        behind = world.head.position - checkpoints.last.position
        is_due = not checkpoints.is_under_way and behind >= CHECKPOINT_EVENTS
        if world.wants_checkpoint or is_due or (force and behind):
            world.wants_checkpoint = False
            checkpoints.begin(world.head)
        if checkpoints.is_under_way:
            world.state.save_checkpoint(whole=force)
            self.has_backlog |= checkpoints.is_under_way
