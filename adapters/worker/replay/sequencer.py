"""Keeping order among the calls of a handler that has several things going at once.

Each time that the handler is idle, the sequencer does the first of these that it can:

1. Hand over the next outcome that was recorded before this claim.
2. Send its notes, since no later call may take effect before they are recorded.
3. Start the calls that have no outcome yet.
4. Hand over the next outcome that was recorded since.
5. If all that is left is waits, suspend the job.

An effect that the past may yet cancel is held back before all this. See `early_calls.py`.
"""

import asyncio
import contextvars
import logging
from collections.abc import Callable
from typing import Any, NoReturn

from tasktrail.adapters.worker.replay.asyncio_sleeps import AsyncioSleeps
from tasktrail.adapters.worker.replay.branches import Branches, Wakeup
from tasktrail.adapters.worker.replay.calls import Call
from tasktrail.adapters.worker.replay.early_calls import EarlyCalls
from tasktrail.adapters.worker.replay.lease import Lease
from tasktrail.adapters.worker.replay.loop_hooks import LoopHooks, is_sleep
from tasktrail.adapters.worker.replay.notes import Notes
from tasktrail.adapters.worker.replay.open_calls import FIRST, OpenCalls, has_an_entry
from tasktrail.adapters.worker.replay.regions import Region
from tasktrail.adapters.worker.replay.suspension import Suspension
from tasktrail.adapters.worker.replay.timeouts import Timeouts
from tasktrail.adapters.worker.replay.timers import Timer
from tasktrail.adapters.worker.replay.unread_signals import UnreadSignals
from tasktrail.domain import limits
from tasktrail.domain.wire.errors import TasktrailError

logger = logging.getLogger(__name__)

_FIRST_POLL_S, _LONGEST_POLL_S = 0.002, 0.25
"""No event says that a task has stopped being busy, so the sequencer polls, at growing intervals.
"""


class Sequencer:
    """Decides when each call of one invocation starts, and when the handler gets its outcome."""

    def __init__(
        self,
        lease: Lease,
        root: asyncio.Task[None],
        hooks: LoopHooks,
        hold: Callable[[], bool],
        fail: Callable[[TasktrailError], NoReturn],
    ) -> None:
        self.lease, self._hooks, self._hold, self._fail = lease, hooks, hold, fail
        self.branches = Branches(root, hooks.loop)
        self.notes = Notes(lease)
        self.calls = OpenCalls(lease, self.notes)
        self.early = EarlyCalls(lease, self.notes, self.calls)
        self._timeouts: Timeouts | None = None
        self._sleeps: AsyncioSleeps | None = None
        self._unread: UnreadSignals | None = None
        self.was_active = False
        self._is_reacting = False
        """True from when the handler is given an outcome until it is idle again. What it does in
        that time follows from the outcome, so every invocation does the same and no note is needed.
        """
        self._is_repeating = False
        """Whether it is reacting to something that an earlier invocation has reacted to."""
        self._is_fanning_out = False
        self._behind_since: float | None = None
        self._task: asyncio.Task[None] | None = None
        self._change: Wakeup | None = None
        self._has_changed = False
        self._poll_s = _FIRST_POLL_S
        self._finishing: tuple[Callable[[Call], bool], Wakeup] | None = None
        lease.on_end = self._end

    @property
    def suspension(self) -> Suspension:
        return Suspension(self.lease, self.notes, self.calls, self._hold)

    @property
    def has_started(self) -> bool:
        return self._task is not None

    # What the calls report

    def is_alone(self, call: Call) -> bool:
        """Whether nothing else is going on in the handler, so the call needs no ordering."""
        lease = self.lease
        return (
            self.calls.count == 1
            and len(self.branches.live) == 1
            and call.branch is self.branches.root
            and call.region.call_id is None
            and not (self._timeouts or self.notes.unsent)
            and not (lease.is_dry or lease.is_suspended)
            and (call.state == "ready" or not lease.journal.open)
        )

    def hold_if_early(self, call: Call) -> Wakeup | None:
        """If the past may yet cancel this effect, a future that ends when it can be opened."""
        if len(self.branches.live) == 1:
            return None
        # What follows straight from an outcome, every invocation does. So if the journal lacks it,
        # it was under way when the last one ended, and must go on at once.
        is_expected = self._is_reacting and not (
            self._timeouts and self._timeouts.has_run_out(call)
        )
        if is_expected or not self.early.may_be_one(call):
            return None
        self.notify()
        return self.early.hold(Wakeup(loop=self._hooks.loop))

    def open(self, call: Call) -> None:
        region = call.region
        self.notes.note_repeated_sleeps()
        if self._timeouts and call.id[0] != "patch":
            self._timeouts.cover(call)
        if region.call_id or (self._has_others() and not self._is_reacting):
            self.notes.add("begun", call.use, region.within)
        self.calls.add(call)
        region.open_calls += 1
        region.watch()
        if call.branch:
            call.branch.is_calling = True

    def can_start_at_once(self, call: Call) -> bool:
        """Whether the call is one of several just started together, with nothing left to replay.

        Such a call can be sent now, without waiting for the handler to become idle.
        """
        return (
            self._is_fanning_out
            and call.state == "new"
            and call.rank is None
            and not (call.runs_callback or call.signal or self.notes.unsent or self.lease.is_dry)
            and not any(self.notes.missing(after=self.calls.replayed))
            and self.calls.first() is None
        )

    def wait_for_order(self, call: Call) -> Wakeup:
        """Queue the call. The future ends when it is to be performed, or has been handed over."""
        call.wakeup = Wakeup(loop=self._hooks.loop)
        self.calls.enqueue(call)
        self.notify()
        return call.wakeup

    def cancelled(self, call: Call) -> None:
        """The handler has cancelled the call."""
        if self._is_repeating and call.state == "new":
            # Only this invocation was quick enough to make it. The next must not wait for that.
            self.notes.withdraw(call)
        else:
            self.notes.add_abandonment(call)

    def close(self, call: Call) -> None:
        self.calls.remove(call)
        call.region.open_calls -= 1
        if call.branch and call.region.call_id is None:
            call.branch.is_calling = False
        if self._task or self.notes.unsent:
            self.notify()

    def _has_others(self) -> bool:
        return bool(self.calls.count or self._timeouts)

    def _reacts(self) -> bool:
        return self._is_reacting

    # What the event loop reports

    def task_created(self, region: Region, task: asyncio.Task[Any]) -> None:
        if self.lease.has_ended or task.done():
            return
        self.branches.add(task)
        task.add_done_callback(self._task_ended, context=self._hooks.outside)
        if region.call_id:
            region.tasks.append(task)
        else:
            self._expect_calls()

    def _task_ended(self, task: asyncio.Task[Any]) -> None:
        self.branches.discard(task)
        self.notify_if_started()

    def timer_set(
        self, region: Region, when: float, callback: Callable[..., Any], args: Any
    ) -> Timer | None:
        lease, branches, branch = self.lease, self.branches, self.branches.current()
        if branch is None or lease.has_ended or (region.call_id and is_sleep(callback)):
            return None
        timer = Timer(region, branch, when, callback, args)
        if is_sleep(callback):
            self._sleeps = self._sleeps or AsyncioSleeps(
                lease, self.notes, self.calls, branches, self.notify
            )
            can_race = len(branches.live) > 1 or bool(self._timeouts)
            return timer if self._sleeps.set(timer, branches.site(), can_race=can_race) else None
        if region.call_id is None:
            self._expect_calls()
        if self._timeouts is None:
            self._timeouts = Timeouts(lease, self.notes, self.calls, self.notify, self._reacts)
        self._timeouts.set(timer, branches.site())
        return timer

    def _expect_calls(self) -> None:
        """With no call open, no outcome can arrive before the handler's next calls."""
        if not self._has_others():
            self._is_reacting = self._is_fanning_out = True
            self.notify()

    def forget(self, region: Region) -> None:
        """Stop tracking what a callback has left running, such as a client's connection."""
        for task in region.tasks:
            self.branches.discard(task)
        if self._timeouts:
            self._timeouts.forget(region)

    # The sequencer's own task

    def notify(self) -> None:
        """Something has changed. Wake the sequencer's task, and start it if there is none yet."""
        self._has_changed, self._poll_s = True, _FIRST_POLL_S
        if self._change:
            self._change.wake()
        elif self._task is None and not self.lease.has_ended:
            loop = asyncio.get_running_loop()
            self._task = loop.create_task(self._run(), context=contextvars.Context())

    def notify_if_started(self) -> None:
        """Like `notify`, for a change that is no reason to start the task."""
        if self._task:
            self.notify()

    async def _run(self) -> None:
        try:
            while True:
                await self._hooks.settle(self._take_activity)
                self._is_reacting = self._is_repeating = False
                self._is_fanning_out = self._has_changed = False
                await self._act()
        except TasktrailError as error:
            self._fail(error)
        except Exception as error:
            logger.exception("the replay of job %s crashed", self.lease.job_id)
            self._fail(TasktrailError("internal", f"the worker's replay crashed: {error!r}"))

    def _take_activity(self) -> bool:
        take_activity, self.was_active = self.was_active, False
        return take_activity

    async def _wait_for_change(self, *, polls: bool = False) -> None:
        if self._has_changed:
            return
        change, polls = Wakeup(), polls or bool(self.early.held)
        self._change = change
        poll = asyncio.get_running_loop().call_later(self._poll_s, change.wake) if polls else None
        self._poll_s = min(2 * self._poll_s, _LONGEST_POLL_S)
        try:
            await change
        finally:
            if poll:
                poll.cancel()

    async def _act(self) -> None:
        """Do the first possible thing of the list at the top of this module."""
        lease, calls = self.lease, self.calls
        if lease.is_suspended:
            has_new_work = self._finishing or self.suspension.has_new_work()
            return await (self.suspension.reclaim() if has_new_work else self._wait_for_change())
        if lease.answered > lease.journal.end:
            return await lease.catch_up(lease.answered)
        calls.absorb()
        if self.early.held and (self._finishing or self.early.is_due(self._is_busy)):
            return self.early.release()
        if self._finishing and not any(map(self._finishing[0], calls.all())):
            self._finishing[1].wake()
            return await self._wait_for_change()

        first = calls.first()
        is_behind = first is not None and self._is_behind(first)
        due = None if is_behind else first
        if due and due.state == "ready" and (due.rank or FIRST)[0] <= lease.claim["journal_end"]:
            return await self._hand_over(due)
        if self.notes.unsent and self._notes_are_due():
            return await self.notes.send()
        # A call that has a rank but no outcome yet goes first. It is a patch, or a call that
        # `job.retry` has kept a place for.
        if due and due.state == "new" and calls.can_start(due):
            return calls.start(due)
        if due and due.state == "performing" and (due.rank == FIRST or self._is_kept(due)):
            return await self._wait_for_change(polls=due.runs_callback)
        if self._unread or len(calls.new_signal_waits()) > 1:
            self._unread = self._unread or await UnreadSignals.read(lease, calls.new_signal_waits())
            if self._unread.start_next(calls):
                return await self._wait_for_change()
        if calls.start_new():
            return None
        if due and due.state == "ready":
            return await self._hand_over(due)
        return await (
            self._wait_for_change(polls=True) if is_behind else self._when_nothing_is_ready()
        )

    def _is_kept(self, call: Call) -> bool:
        """Whether it answers at once from an earlier try, with what may cancel a new call."""
        return call.inner is None and ("placed", call.id) in self.lease.journal.notes

    def _notes_are_due(self) -> bool:
        """Notes are held back while the handler only cleans up after calls that it has given up.

        It may be about to fail, and its next attempt must be free to make those calls again.
        """
        uses = (call.use for calls in self.calls.by_id.values() for call in calls)
        return any(use not in self.notes.given_up for use in uses) or self.notes.closes_a_wait()

    def _is_behind(self, first: Call) -> bool:
        """Whether the handler has yet to repeat something that came before this call's outcome."""
        assert first.rank
        if self.notes.is_missing_before(first.rank):
            now = asyncio.get_running_loop().time()
            self._behind_since = self._behind_since or now
            is_busy = self._is_busy()
            if is_busy and now - self._behind_since < limits.REPLAY_PATIENCE_S:
                return True

            # A timer that has only now run out may be just what the handler is waiting for.
            if has_an_entry(first.rank) or is_busy:
                self.notes.pass_over(first.rank)
        self._behind_since = None
        return False

    def _is_busy(self) -> bool:
        """Whether the handler's own code can go on without any outcome from its context."""
        working = [call for call in self.calls.performing if not call.waits_for_inner_calls]
        callers = {call.branch for call in working}
        callbacks = {call.inner.branch for call in working if call.inner}
        return any(
            state == "outside"
            and not branch.awaits_sequencer
            and branch not in callers
            and callbacks.isdisjoint(branch.lineage())
            for branch, state in self.branches.relevant().items()
        )

    async def _hand_over(self, call: Call) -> None:
        self.branches.note_awaited()
        if call.needs_loading:
            return await self.calls.load(call)
        self.calls.hand_over(call)
        self._is_reacting = True
        self._is_repeating = FIRST < (call.rank or FIRST) <= self.notes.noted_until
        return call.fire() if call.fire else None

    async def _when_nothing_is_ready(self) -> None:
        lease, calls = self.lease, self.calls
        if not calls.count or not all(call.waits_for_inner_calls for call in calls.performing):
            return await self._wait_for_change()
        if calls.has_new and (lease.paused or lease.draining):
            return await lease.yield_if_asked()
        if self._is_busy():
            return await self._wait_for_change(polls=True)
        if lease.is_dry:
            lease.stop()
        if self._finishing:
            self._finishing[1].wake()
            return await self._wait_for_change()
        return await self._suspend()

    async def _suspend(self) -> None:
        """Do the next of these: make timeouts durable, send the notes, suspend the job."""
        timeouts = self._timeouts.of(self.branches.relevant()) if self._timeouts else []
        if any(one.timer.left_s() <= limits.SHORT_TIMEOUT_S for one in timeouts):
            return await self._wait_for_change(polls=True)
        if self._timeouts and timeouts and not self.notes.unsent:
            return await self._timeouts.make_durable(timeouts)
        if not timeouts:
            self.suspension.abandon_unwanted_waits()
        if self.notes.unsent:
            return await self.notes.send()
        calls = self.calls.all()
        if any(call.state == "waiting" for call in calls):
            return await self.suspension.suspend()
        if abandoned := next((call for call in calls if call.state == "abandoned"), None):
            kind, key, _ = abandoned.id
            message = (
                f"the handler waits for the {kind} {key!r}, which it has cancelled on an earlier "
                "entry or attempt, and which never answers; cancel it as before, give it another "
                f"key, or retry the job with from_step={key!r}"
            )
            self._fail(TasktrailError("conflict", message, "key"))
        return await self._wait_for_change()

    # Ending

    async def finish(self, is_awaited: Callable[[Call], bool]) -> None:
        """The handler has ended. Wait for those of its calls that the job must not cut short."""
        if self.calls.count or len(self.branches.live) > 1 or self.lease.is_suspended:
            self._finishing = (is_awaited, Wakeup())
            self.notify()
            await self._finishing[1]
        if self._task:
            self._task.cancel()

    def break_cycles(self) -> None:
        """See `Replay.break_cycles`."""
        if self._task is None:
            del self._hold, self._fail

    def _end(self) -> None:
        # Cancel only the tasks that use the job. Any other may belong to a library, and be shared
        # with other jobs by now.
        current, branches = asyncio.current_task(self._hooks.loop), self.branches
        if current is branches.root.task and not (self._task or self.calls.count):
            return
        tasks = [
            branch.task
            for branch in branches.live.values()
            if branch is branches.root or branch.is_calling or branches.can_call(branch)
        ]
        for task in [*tasks, self._task]:
            if task and task is not current:
                task.cancel()
        for call in self.calls.all():
            if call.wakeup:
                call.wakeup.cancel()
        for wakeup in self.early.held:
            wakeup.cancel()
        if self._timeouts:
            self._timeouts.return_to_loop()
        if self._sleeps:
            self._sleeps.return_to_loop()
