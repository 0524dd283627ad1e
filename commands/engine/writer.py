"""The one writer of a namespace.

It takes whatever requests have arrived and decides each in turn against aggregates in memory. Each
request or timer is a unit, staged together with its reactions. The batch then commits in one
transaction that ends with a seal, and only then are replies sent. Refusals and repeats wait for the
commit too, since they may depend on an event of the same batch.

With one writer there are no locks and no conflicts. With one commit for many commands, durability
gets cheaper as load rises. The seal ensures that there is only one writer: each seal takes the next
version of a single stream, so if two writers start from the same history, only one can commit.

The writer has no thread, clock or randomness of its own. Its caller supplies all three.
"""

import logging
from collections import deque
from collections.abc import Callable
from functools import partial

from tasktrail.commands.engine import staging
from tasktrail.commands.engine.checks import NeedsChecks
from tasktrail.commands.engine.index.index import Index
from tasktrail.commands.engine.requests import Commit, Hold, Outcome, Poll, Reply, Request
from tasktrail.commands.engine.retrying_log import Deposed, RetryingLog
from tasktrail.commands.engine.rules import Rules
from tasktrail.commands.engine.settings import DEFAULTS, Settings
from tasktrail.commands.engine.state import State
from tasktrail.commands.engine.storage import Snapshots, WritableLog
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.engine.world import World
from tasktrail.domain import limits
from tasktrail.domain.jobs.downtime import Downtime
from tasktrail.domain.log import chain, receipts
from tasktrail.domain.log.events import ENGINE, Event
from tasktrail.domain.log.forgetting import Missing, cannot_begin_again
from tasktrail.domain.wire.errors import TasktrailError

logger = logging.getLogger(__name__)

CHECKPOINT_EVENTS = 20_000
_PREPARED_TIMERS = 1_000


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
        self._polls = rules.polls(self.world, rules.reactions)
        self._held: dict[str, dict[Request, None]] = {}
        self._outcomes: list[Outcome] = []
        self.has_backlog = False
        """Whether the last batch closed at its budget, so another should follow at once."""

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

    def run_batch(self, queue: deque[Request], now: int) -> Commit:
        """Decide and commit one batch from the front of `queue`, which others may append to."""
        world = self.world
        world.now, world.staged_bytes = now, 0
        self._outcomes = []
        batch = [queue.popleft() for _ in range(min(len(queue), limits.BATCH_REQUESTS))]
        if streams := self._streams_to_prefetch(batch):
            world.state.load(streams)
        for taken, request in enumerate(batch):
            if taken and self._is_full():
                queue.extendleft(reversed(batch[taken:]))
                break
            self._decide(request)
        # Timers fire after the requests, so that a signal which arrived in time but was queued
        # behind a slow commit still beats its wait's timeout.
        if not world.forgetting:
            if (due := self.next_timer()) is not None and due <= now:
                self._fire_timers()
            for poll, reply in self._polls.dispatch(self._is_full):
                self._answer_poll(poll, reply)
        self._wake_held()
        self.has_backlog = self._is_full()
        return Commit(self._commit(), self._outcomes)

    def _is_full(self) -> bool:
        world = self.world
        too_many = len(world.state.staged) >= limits.BATCH_EVENTS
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
        budget = len(world.state.staged) + limits.BATCH_EVENTS // 2 + 1
        due = world.index.timers.up_to(world.now, _PREPARED_TIMERS)
        self._rules.prepare_timers(Unit(world, ENGINE, "timer"), due)
        while len(world.state.staged) < budget:
            first = world.index.timers.first()
            if first is None or first[0][0] > world.now:
                return
            timer = first[1]
            unit = Unit(world, ENGINE, "timer")
            # If a timer keeps crashing, all timers of its job are set aside for an admin.
            stream = timer.partition("#")[0]
            work = partial(self._fire, timer)
            staging.run_or_park(world, self._reactions, unit, work, "timer", stream)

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
        try:
            if request.command_id and self._answer_from_receipt(request):
                return
            handler = request.decision.handler
            answer = staging.run(self.world, self._reactions, unit, lambda u: handler(u, message))
        except Missing as missing:
            self._answer(request, missing.explained(self._log.forgotten(missing.streams)))
        except (TasktrailError, NeedsChecks) as refusal:
            self._answer(request, refusal)
        except Exception:
            logger.exception("%s crashed", name)
            explanation = f"{name} crashed and changed nothing; the server's log has the cause"
            self._answer(request, TasktrailError("internal", explanation))
        else:
            self._route(request, answer)

    def _route(self, request: Request, answer: Reply | Hold | Poll) -> None:
        if isinstance(answer, Poll):
            if replaced := self._polls.add(request):
                self._answer(replaced, {"jobs": []})
        elif isinstance(answer, Hold):
            request.held_on = answer.stream
            self._held.setdefault(answer.stream, {})[request] = None
        else:
            self._write_receipt(request, answer)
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
