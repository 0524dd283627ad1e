"""Keeping order among the calls of a handler that has several things going at once.

Each time that the handler has come to rest, the conductor does the first of these that it can:

1. Hand over the next outcome of an earlier entry.
2. Send its notes, since no later call may take effect before they are recorded.
3. Start the calls that have no outcome yet.
4. Hand over the next outcome of this entry.
5. If all that is left is waits, suspend the job.
"""

import asyncio
import contextvars
import logging
from collections.abc import Callable
from typing import Any, NoReturn

from tasktrail.adapters.worker.replay.branches import Branches, Turn
from tasktrail.adapters.worker.replay.calls import Call
from tasktrail.adapters.worker.replay.lease import Lease
from tasktrail.adapters.worker.replay.loop_hooks import LoopHooks, is_sleep
from tasktrail.adapters.worker.replay.notes import Notes
from tasktrail.adapters.worker.replay.open_calls import FIRST, OpenCalls, has_an_entry
from tasktrail.adapters.worker.replay.pauses import Pauses
from tasktrail.adapters.worker.replay.scopes import Scope
from tasktrail.adapters.worker.replay.suspension import Suspension
from tasktrail.adapters.worker.replay.timeouts import Timeouts
from tasktrail.adapters.worker.replay.timers import Timer
from tasktrail.adapters.worker.replay.unread_signals import UnreadSignals
from tasktrail.domain import limits
from tasktrail.domain.wire.errors import TasktrailError

logger = logging.getLogger(__name__)

_FIRST_LOOK_S, _LONGEST_LOOK_S = 0.002, 0.25
"""Nothing announces that a task has stopped being busy, so the conductor looks again and again."""


class Conductor:
    def __init__(
        self,
        lease: Lease,
        root: asyncio.Task[None],
        hooks: LoopHooks,
        hold: Callable[[], bool],
        fail: Callable[[TasktrailError], NoReturn],
    ) -> None:
        self._lease, self._hooks, self._hold, self._fail = lease, hooks, hold, fail
        self.branches = Branches(root, hooks.loop)
        self.notes = Notes(lease)
        self.calls = OpenCalls(lease, self.notes)
        self._timeouts: Timeouts | None = None
        self._pauses: Pauses | None = None
        self._unread: UnreadSignals | None = None
        self.is_stirred = False
        self._is_reacting = False
        """True while the handler runs on from what it was last given, as any entry would."""
        self._is_fanning_out = False
        self._behind_since: float | None = None
        self._task: asyncio.Task[None] | None = None
        self._news: Turn | None = None
        self._has_news = False
        self._look_s = _FIRST_LOOK_S
        self._finishing: tuple[Callable[[Call], bool], Turn] | None = None
        lease.on_end = self._end

    @property
    def suspension(self) -> Suspension:
        return Suspension(self._lease, self.notes, self.calls, self._hold)

    @property
    def has_conducted(self) -> bool:
        return self._task is not None

    # What the calls report

    def is_alone(self, call: Call) -> bool:
        lease = self._lease
        return (
            self.calls.count == 1
            and len(self.branches.live) == 1
            and call.branch is self.branches.root
            and call.scope.call_id is None
            and not (self._timeouts or self.notes.unsent)
            and not (lease.is_dry or lease.has_lapsed)
            and (call.state == "ready" or not lease.journal.open)
        )

    def open(self, call: Call) -> None:
        scope = call.scope
        self.notes.note_repeated_pauses()
        if self._timeouts and call.id[0] != "patch":
            self._timeouts.cover(call)
        if scope.call_id or (self._has_others() and not self._is_reacting):
            self.notes.add("begun", call.use, scope.within)
        self.calls.add(call)
        scope.open_calls += 1
        scope.watch()
        if call.branch:
            call.branch.is_calling = True

    def can_start_at_once(self, call: Call) -> bool:
        """A command of a fresh fan-out, with no replay ahead, has nothing to wait for."""
        return (
            self._is_fanning_out
            and call.state == "new"
            and call.rank is None
            and not (call.runs_callback or call.signal or self.notes.unsent or self._lease.is_dry)
            and not any(self.notes.missing(after=self.calls.replayed))
            and self.calls.first() is None
        )

    def turn_of(self, call: Call) -> Turn:
        """Ends when the call is to be performed, or has been given its outcome."""
        call.turn = Turn(loop=self._hooks.loop)
        self.calls.enqueue(call)
        self.tell()
        return call.turn

    def close(self, call: Call) -> None:
        self.calls.remove(call)
        call.scope.open_calls -= 1
        if call.branch and call.scope.call_id is None:
            call.branch.is_calling = False
        if self._task or self.notes.unsent:
            self.tell()

    def _has_others(self) -> bool:
        return bool(self.calls.count or self._timeouts)

    def _reacts(self) -> bool:
        return self._is_reacting

    # What the event loop reports

    def task_created(self, scope: Scope, task: asyncio.Task[Any]) -> None:
        if self._lease.over or task.done():
            return
        self.branches.add(task)
        task.add_done_callback(self._task_ended, context=self._hooks.outside)
        if scope.call_id:
            scope.tasks.append(task)
        else:
            self._expect_calls()

    def _task_ended(self, task: asyncio.Task[Any]) -> None:
        self.branches.discard(task)
        self.hear()

    def timer_set(
        self, scope: Scope, when: float, callback: Callable[..., Any], args: Any
    ) -> Timer | None:
        lease, branches, branch = self._lease, self.branches, self.branches.current()
        if branch is None or lease.over or (scope.call_id and is_sleep(callback)):
            return None
        timer = Timer(scope, branch, when, callback, args)
        if is_sleep(callback):
            self._pauses = self._pauses or Pauses(
                lease, self.notes, self.calls, branches, self.tell
            )
            has_rivals = len(branches.live) > 1 or bool(self._timeouts)
            return (
                timer if self._pauses.set(timer, branches.site(), has_rivals=has_rivals) else None
            )
        if scope.call_id is None:
            self._expect_calls()
        if self._timeouts is None:
            self._timeouts = Timeouts(lease, self.notes, self.calls, self.tell, self._reacts)
        self._timeouts.set(timer, branches.site())
        return timer

    def _expect_calls(self) -> None:
        """With nothing open, no outcome can come between now and the calls that follow at once."""
        if not self._has_others():
            self._is_reacting = self._is_fanning_out = True
            self.tell()

    def forget(self, scope: Scope) -> None:
        """What a callback leaves running, such as a client's connection, is not the handler's."""
        for task in scope.tasks:
            self.branches.discard(task)
        if self._timeouts:
            self._timeouts.forget(scope)

    # Conducting

    def tell(self) -> None:
        """Something has changed, so look again."""
        self._has_news, self._look_s = True, _FIRST_LOOK_S
        if self._news:
            self._news.give()
        elif self._task is None and not self._lease.over:
            loop = asyncio.get_running_loop()
            self._task = loop.create_task(self._conduct(), context=contextvars.Context())

    def hear(self) -> None:
        """As `tell`, for news that a call which is alone does not need a conductor for."""
        if self._task:
            self.tell()

    async def _conduct(self) -> None:
        try:
            while True:
                await self._hooks.settle(self._was_stirred)
                self._is_reacting = self._is_fanning_out = self._has_news = False
                await self._act()
        except TasktrailError as error:
            self._fail(error)
        except Exception as error:
            logger.exception("the replay of job %s crashed", self._lease.job_id)
            self._fail(TasktrailError("internal", f"the worker's replay crashed: {error!r}"))

    def _was_stirred(self) -> bool:
        was_stirred, self.is_stirred = self.is_stirred, False
        return was_stirred

    async def _rest(self, *, looks_again: bool = False) -> None:
        if self._has_news:
            return
        news = self._news = Turn()
        look = (
            asyncio.get_running_loop().call_later(self._look_s, news.give) if looks_again else None
        )
        self._look_s = min(2 * self._look_s, _LONGEST_LOOK_S)
        try:
            await news
        finally:
            if look:
                look.cancel()

    async def _act(self) -> None:
        lease, calls = self._lease, self.calls
        if lease.has_lapsed:
            has_gone_on = self._finishing or self.suspension.has_gone_on()
            return await (self.suspension.take_up_again() if has_gone_on else self._rest())
        if lease.answered > lease.journal.end:
            return await lease.catch_up(lease.answered)
        calls.absorb()
        if self._finishing and not any(map(self._finishing[0], calls.all())):
            self._finishing[1].give()
            return await self._rest()

        first = calls.first()
        is_behind = first is not None and self._is_behind(first)
        due = None if is_behind else first
        if due and due.state == "ready" and (due.rank or FIRST)[0] <= lease.claim["journal_end"]:
            return await self._give(due)
        if self.notes.unsent and self._notes_are_due():
            return await self.notes.send()
        # A call that has its place and no outcome yet goes first: a patch, or a retry's call.
        if due and due.state == "new" and calls.can_start(due):
            return calls.start(due)
        if due and due.state == "performing" and due.rank == FIRST:
            return await self._rest()
        if self._unread or len(calls.new_signal_waits()) > 1:
            self._unread = self._unread or await UnreadSignals.read(lease, calls.new_signal_waits())
            if self._unread.start_next(calls):
                return await self._rest()
        if calls.start_new():
            return None
        if due and due.state == "ready":
            return await self._give(due)
        return await (self._rest(looks_again=True) if is_behind else self._when_nothing_is_ready())

    def _notes_are_due(self) -> bool:
        """Not while the handler only cleans up: it may be about to fail, and be tried again."""
        uses = (call.use for calls in self.calls.by_id.values() for call in calls)
        return any(use not in self.notes.given_up for use in uses) or self.notes.closes_a_wait()

    def _is_behind(self, first: Call) -> bool:
        """Whether the handler is still on its way to something that came before this outcome."""
        assert first.rank
        if self.notes.is_missing_before(first.rank):
            now = asyncio.get_running_loop().time()
            self._behind_since = self._behind_since or now
            if self._is_busy() and now - self._behind_since < limits.REPLAY_PATIENCE_S:
                return True

            # A timer that has only now run out may be just what the handler is waiting for.
            if has_an_entry(first.rank) or self._is_busy():
                self.notes.pass_over(first.rank)
        self._behind_since = None
        return False

    def _is_busy(self) -> bool:
        """Whether the handler's own code can go on without any outcome from its context."""
        working = [call for call in self.calls.performing if not call.is_parked]
        callers = {call.branch for call in working}
        callbacks = {call.inner.branch for call in working if call.inner}
        return any(
            state == "outside"
            and not branch.awaits_its_turn
            and branch not in callers
            and callbacks.isdisjoint(branch.lineage())
            for branch, state in self.branches.that_matter().items()
        )

    async def _give(self, call: Call) -> None:
        self.branches.note_awaited()
        if call.needs_loading:
            return await self.calls.load(call)
        self.calls.hand_over(call)
        self._is_reacting = True
        return call.fire() if call.fire else None

    async def _when_nothing_is_ready(self) -> None:
        lease, calls = self._lease, self.calls
        if not calls.count or not all(call.is_parked for call in calls.performing):
            return await self._rest()
        if calls.has_new and (lease.paused or lease.draining):
            return await lease.yield_if_asked()
        if self._is_busy():
            return await self._rest(looks_again=True)
        if lease.is_dry:
            lease.stop()
        if self._finishing:
            self._finishing[1].give()
            return await self._rest()
        return await self._suspend()

    async def _suspend(self) -> None:
        timeouts = self._timeouts.of(self.branches.that_matter()) if self._timeouts else []
        if any(one.timer.left_s() <= limits.SHORT_TIMEOUT_S for one in timeouts):
            return await self._rest(looks_again=True)
        if self._timeouts and timeouts and not self.notes.unsent:
            return await self._timeouts.make_durable(timeouts)
        if not timeouts:
            self.suspension.abandon_unwanted_waits()
        if self.notes.unsent:
            return await self.notes.send()
        calls = self.calls.all()
        if any(call.state == "waiting" for call in calls):
            return await self.suspension.suspend()
        if hopeless := next((call for call in calls if call.state == "abandoned"), None):
            kind, key, _ = hopeless.id
            message = (
                f"the handler waits for the {kind} {key!r}, which it has cancelled on an earlier "
                "entry or attempt, and which never answers; cancel it as before, give it another "
                f"key, or retry the job with from_step={key!r}"
            )
            self._fail(TasktrailError("conflict", message, "key"))
        return await self._rest()

    # Ending

    async def finish(self, is_awaited: Callable[[Call], bool]) -> None:
        """The handler has ended. Wait for those of its calls that the job must not cut short."""
        if self.calls.count or len(self.branches.live) > 1 or self._lease.has_lapsed:
            self._finishing = (is_awaited, Turn())
            self.tell()
            await self._finishing[1]
        if self._task:
            self._task.cancel()

    def let_go(self) -> None:
        if self._task is None:
            del self._hold, self._fail

    def _end(self) -> None:
        # A task that has nothing to do with the job may be a library's, which others now use too.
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
            if call.turn:
                call.turn.cancel()
        if self._timeouts:
            self._timeouts.give_back()
        if self._pauses:
            self._pauses.give_back()
