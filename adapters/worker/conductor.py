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
import heapq
import logging
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any, NoReturn

from tasktrail.adapters.sdk.connection import Fields
from tasktrail.adapters.worker import awaiting
from tasktrail.adapters.worker.branches import Branches, Turn, blocked_on
from tasktrail.adapters.worker.calls import Call
from tasktrail.adapters.worker.journal import TIMEOUT_KEY, CallId, Rank
from tasktrail.adapters.worker.lease import Lease
from tasktrail.adapters.worker.loop_hooks import LoopHooks, unwatched
from tasktrail.adapters.worker.notes import Notes
from tasktrail.adapters.worker.scopes import Scope, is_attempt_of
from tasktrail.adapters.worker.timeouts import Timeout
from tasktrail.domain import limits
from tasktrail.domain.errors import TasktrailError

logger = logging.getLogger(__name__)

_FIRST: Rank = (0, 0)
_LAST_AT_A_PLACE = 2**62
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
        self.branches = Branches(root)
        self.notes = Notes(lease)
        self.calls: dict[CallId, list[Call]] = {}
        self.is_stirred = False
        self.has_conducted = False
        self.replayed = 0
        """The latest entry that the handler has been given of those from before its claim."""
        self._lease, self._hooks, self._hold, self._fail = lease, hooks, hold, fail
        self._open_calls = self._absorbed = self._callbacks = 0
        self._ready: list[tuple[Rank, int, Call]] = []
        self._new: deque[Call] = deque()
        self._new_callbacks: deque[Call] = deque()
        self._performing: dict[Call, None] = {}
        self._timeouts: dict[Timeout, None] = {}
        self._order = count()
        self._is_reacting = False
        """True while the handler runs on from what it was last given, as any entry would."""
        self._behind_since: float | None = None
        self._look_s = _FIRST_LOOK_S
        self._task: asyncio.Task[None] | None = None
        self._news: asyncio.Future[None] | None = None
        self._has_news = False
        self._finishing: tuple[Callable[[Call], bool], asyncio.Future[None]] | None = None
        lease.on_end = self._end

    # What the calls report

    def is_alone(self, call: Call) -> bool:
        lease = self._lease
        return (
            self._open_calls == 1
            and len(self.branches.live) == 1
            and call.branch is self.branches.root
            and call.scope.call_id is None
            and not (self._timeouts or self.notes.unsent or lease.is_dry or lease.has_lapsed)
            and (call.state == "ready" or not lease.journal.open)
        )

    def open(self, call: Call) -> None:
        if call.scope.call_id or (self._has_others() and not self._is_reacting):
            self.notes.add("begun", call.use, call.scope.within)
        self._register(call)
        call.scope.open_calls += 1
        self._open_calls += 1
        if call.scope.call_id:
            call.scope.watch()
        if call.branch:
            call.branch.is_calling = True

    def _has_others(self) -> bool:
        return bool(self._open_calls or self._timeouts)

    def _expect_calls(self) -> None:
        """With nothing open, no outcome can come between now and the calls that follow at once."""
        if not self._has_others():
            self._is_reacting = True
            self.tell()

    def _register(self, call: Call) -> None:
        self.calls.setdefault(call.id, []).append(call)
        notes = self._lease.journal.notes
        if notes and ("abandoned", call.use) in notes:
            call.state = "abandoned"
        elif notes and (refused := notes.get(("refused", call.use))):
            assert refused.text
            call.text = refused.text
            call.refusal = TasktrailError.from_wire(call.value())
            call.state, call.rank = "ready", refused.rank
        else:
            self._look_up(call)

    def _look_up(self, call: Call) -> None:
        journal = self._lease.journal
        placed = journal.notes.get(("placed", call.id)) if journal.notes else None
        # A patch is decided in the middle of a replay, so its entry's own place means nothing.
        call.rank = _FIRST if call.id[0] == "patch" else placed.rank if placed else None
        if entry := journal.answer(call.id):
            call.state, call.entry, call.rank = "ready", entry, call.rank or entry.rank
        elif call.id in journal.open:
            call.state, call.rank = "waiting", None
        else:
            call.state = "new"

    def offer(self, call: Call) -> None:
        """The call is about to wait for its turn."""
        if call.state in ("new", "waiting"):
            self._look_up(call)
        if call.rank:
            self._rank(call, call.rank)
        if call.state == "new":
            is_gated = call.runs_callback and call.scope.call_id is None
            (self._new_callbacks if is_gated else self._new).append(call)
        self.tell()

    def _rank(self, call: Call, rank: Rank) -> None:
        call.rank = rank
        heapq.heappush(self._ready, (rank, next(self._order), call))

    def performs(self, call: Call) -> None:
        if call not in self._performing:
            call.state, self._performing[call] = "performing", None
            self._callbacks += call.runs_callback

    def has_performed(self, call: Call) -> None:
        self._stops_performing(call)
        if call.refusal:
            call.state, call.rank = "ready", (self._lease.journal.end, _LAST_AT_A_PLACE)
        else:
            self._look_up(call)

    def _stops_performing(self, call: Call) -> None:
        if call in self._performing:
            del self._performing[call]
            self._callbacks -= call.runs_callback

    def close(self, call: Call) -> None:
        self._unregister(call)
        call.scope.open_calls -= 1
        self._open_calls -= 1
        if call.branch and call.scope.call_id is None:
            call.branch.is_calling = False
        if self._task or self.notes.unsent:
            self.tell()

    def _unregister(self, call: Call) -> None:
        self._stops_performing(call)
        call.state = "over"
        self.calls[call.id].remove(call)
        if not self.calls[call.id]:
            del self.calls[call.id]

    async def hand_over(self, call: Call) -> None:
        if entry := None if call.refusal else call.entry:
            call.text = entry.text or await self._lease.load(entry)
            if call.state != "ready" or (call.turn and call.turn.cancelled()):
                return
        assert call.rank
        notes, (place, within_place) = self.notes, call.rank
        if call.refusal:
            notes.add_refusal(call)
        elif not within_place:
            notes.seen = max(notes.seen, place)
            if place <= self._lease.claim["journal_end"]:
                self.replayed = max(self.replayed, place)
        call.state = "over"
        call.wake()

    # What the event loop reports

    def task_created(self, scope: Scope, task: asyncio.Task[Any]) -> None:
        awaiting.excuse(task.get_coro())
        if self._lease.over or task.done():
            return
        self.branches.add(task)
        task.add_done_callback(self._task_ended, context=contextvars.Context())
        if scope.call_id:
            scope.tasks.append(task)
        else:
            self._expect_calls()

    def _task_ended(self, task: asyncio.Task[Any]) -> None:
        self.branches.discard(task)
        if self._task:
            self.tell()

    def forget(self, scope: Scope) -> None:
        """What a callback leaves running, such as a client's connection, is not the handler's."""
        for task in scope.tasks:
            self.branches.discard(task)
        for timeout in [one for one in self._timeouts if one.scope is scope and not one.call]:
            del self._timeouts[timeout]

    def timeout_set(
        self, scope: Scope, when: float, callback: Callable[..., Any], args: Any
    ) -> Timeout | None:
        branch, journal = self.branches.current(), self._lease.journal
        if branch is None or self._lease.over:
            return None
        timeout = Timeout(scope, branch, when, callback, args, self._timeout_ended)
        if scope.call_id is None:
            self._expect_calls()
        self._timeouts[timeout] = None
        if journal.has_timeouts and (fired := journal.notes.get(("fired", _fired_id(timeout)))):
            self._rank(self._call_of(timeout, _fired_id(timeout)), fired.rank)
            self.tell()
        elif journal.has_timeouts and (
            (sleep_id := self._sleep_id(timeout)) in journal.open or journal.answer(sleep_id)
        ):
            self._sleep_for(timeout)
        else:
            timeout.start(self._timeout_is_due)
        return timeout

    def _call_of(self, timeout: Timeout, call_id: CallId) -> Call:
        perform = partial(self._send_sleep, timeout)
        call = timeout.call = Call(call_id, None, perform, call_id, timeout.scope, timeout.branch)
        call.state, call.fire = "ready", timeout.fire
        self.notes.asked[call_id] = timeout.scope.within
        self.calls.setdefault(call_id, []).append(call)
        return call

    def _timeout_is_due(self, timeout: Timeout) -> None:
        scope, branch = timeout.scope, timeout.branch
        has_calls = scope.open_calls if scope.call_id else self._open_calls or self._is_reacting
        guards_outside_work = not branch.is_calling and blocked_on(branch.task) == "outside"
        if (
            self._lease.over
            or timeout not in self._timeouts
            or not has_calls
            or (guards_outside_work and not self._is_reacting)
        ):
            timeout.fire()
        else:
            # What is in the journal by now has come in time.
            place = max(self._lease.journal.end, self._lease.answered)
            self._rank(self._call_of(timeout, _fired_id(timeout)), (place, _LAST_AT_A_PLACE))
            self.tell()

    def _timeout_ended(self, timeout: Timeout) -> None:
        self._timeouts.pop(timeout, None)
        if call := timeout.call:
            if call.id[0] == "wait" and call.state != "ready" and not self._lease.over:
                self.notes.add("abandoned", call.id, timeout.scope.within)
            self._unregister(call)
            self.tell()

    def _sleep_id(self, timeout: Timeout) -> CallId:
        ids = (("wait", f"{timeout.key}/{number}", "") for number in count(1))
        return next(one for one in ids if ("abandoned", one) not in self._lease.journal.notes)

    def _sleep_for(self, timeout: Timeout) -> Call:
        timeout.stop_timer()
        call = self._call_of(timeout, self._sleep_id(timeout))
        self._look_up(call)
        if call.rank:
            self._rank(call, call.rank)
            self.tell()
        return call

    async def _send_sleep(self, timeout: Timeout, call: Call) -> None:
        seconds = min(timeout.left_s(), limits.DELAY_S)
        await self._lease.record("sleep", {"key": call.id[1], "seconds": seconds, "stay": True})

    # Conducting

    def tell(self) -> None:
        """Something has changed, so look again."""
        self._has_news, self._look_s = True, _FIRST_LOOK_S
        if self._news and not self._news.done():
            self._news.set_result(None)
        elif self._task is None and not self._lease.over:
            self.has_conducted = True
            loop = asyncio.get_running_loop()
            self._task = loop.create_task(self._conduct(), context=contextvars.Context())

    async def _conduct(self) -> None:
        try:
            while True:
                await self._hooks.settle(self._was_stirred)
                self._is_reacting = self._has_news = False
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
        loop = asyncio.get_running_loop()
        news = self._news = loop.create_future()
        look = loop.call_later(self._look_s, _wake, news) if looks_again else None
        self._look_s = min(2 * self._look_s, _LONGEST_LOOK_S)
        try:
            await news
        finally:
            if look:
                look.cancel()

    async def _act(self) -> None:
        lease = self._lease
        if lease.has_lapsed:
            return await self._rest_while_held()
        if lease.answered > lease.journal.end:
            return await lease.catch_up(lease.answered)
        self._absorb()
        if self._finishing and not any(map(self._finishing[0], self._each_call())):
            _wake(self._finishing[1])
            return await self._rest()
        first = self._first()
        is_behind = first is not None and self._is_behind(first)
        can_hand_over = first is not None and first.state == "ready" and not is_behind
        if first and first.state == "new" and not is_behind and self._can_start(first):
            await self.notes.send()
            return self._start(first)
        if first and can_hand_over and (first.rank or _FIRST)[0] <= lease.claim["journal_end"]:
            return await self._give(first)
        if self.notes.unsent and (
            first or self._new or self._new_callbacks or self.notes.closes_a_wait()
        ):
            return await self.notes.send()
        if first and first.state == "performing" and first.id[0] == "patch":
            return await self._rest()
        if self._start_new():
            return None
        if first and can_hand_over:
            return await self._give(first)
        if is_behind:
            return await self._rest(looks_again=True)
        return await self._when_nothing_is_ready()

    def _each_call(self) -> list[Call]:
        return [call for calls in self.calls.values() for call in calls]

    def _absorb(self) -> None:
        """Follow what is new in the journal."""
        journal = self._lease.journal
        for entry in journal.entries[self._absorbed :]:
            self.notes.expect(entry)
            for call in self.calls.get(entry.call_id, ()):
                if call.state == "performing" and call.rank is None:
                    # Its reply is on the way, and no later outcome may overtake it.
                    if entry is journal.answer(call.id):
                        self._rank(call, entry.rank)
                elif call.state in ("new", "waiting"):
                    before = call.state
                    self._look_up(call)
                    if call.state != before:
                        self.offer(call)
        self._absorbed = len(journal.entries)

    def _first(self) -> Call | None:
        """The call whose outcome is next, of those that the handler is waiting for."""
        while self._ready:
            rank, _, call = self._ready[0]
            is_cancelled = call.turn is not None and call.turn.cancelled()
            if call.state != "over" and call.rank == rank and not is_cancelled:
                return call
            heapq.heappop(self._ready)
        return None

    def _is_behind(self, first: Call) -> bool:
        """Whether the handler is still on its way to something that came before this outcome."""
        assert first.rank
        if self.notes.is_missing_before(first.rank):
            now = asyncio.get_running_loop().time()
            self._behind_since = self._behind_since or now
            if self._is_busy() and now - self._behind_since < limits.REPLAY_PATIENCE_S:
                return True
            self.notes.pass_over(first.rank)
        self._behind_since = None
        return False

    def _is_busy(self) -> bool:
        """Whether the handler's own code can go on without any outcome from its context."""
        working = [call for call in self._performing if not call.is_parked]
        callers = {call.branch for call in working}
        callbacks = {call.inner.branch for call in working if call.inner}
        return any(
            state == "outside" and branch not in callers and callbacks.isdisjoint(branch.lineage())
            for branch, state in self.branches.that_matter().items()
        )

    async def _give(self, call: Call) -> None:
        self.branches.note_awaited()
        await self.hand_over(call)
        self._is_reacting = True
        if call.fire and call.state == "over":
            if call.id[0] == "timeout":
                self.notes.add("fired", call.id, call.scope.within)
            assert call.branch
            call.branch.saw_mishap(call.id)
            self._unregister(call)
            call.fire()

    def _can_start(self, call: Call) -> bool:
        lease = self._lease
        if lease.is_dry:
            return call.id[0] == "patch"
        if not call.runs_callback or call.scope.call_id:
            return True
        return not (lease.paused or lease.draining) and self._callbacks < limits.PARALLEL_STEPS

    def _start(self, call: Call) -> None:
        if call.state == "new":
            self.performs(call)
            call.wake()

    def _start_new(self) -> bool:
        performing = len(self._performing)
        for queue in (self._new, self._new_callbacks):
            while queue and (queue[0].state != "new" or self._can_start(queue[0])):
                self._start(queue.popleft())
        return len(self._performing) > performing

    # Suspending

    async def _when_nothing_is_ready(self) -> None:
        lease = self._lease
        if not self._open_calls or not all(call.is_parked for call in self._performing):
            return await self._rest()
        if self._new_callbacks and (lease.paused or lease.draining):
            await self.notes.send()
            return await lease.yield_if_asked()
        if self._is_busy():
            return await self._rest(looks_again=True)
        if lease.is_dry:
            lease.stop()
        if self._finishing:
            _wake(self._finishing[1])
            return await self._rest()
        if self.notes.unsent:
            return await self.notes.send()
        matter = self.branches.that_matter()
        timeouts = [one for one in self._timeouts if one.branch in matter and not one.call]
        if any(one.left_s() <= limits.SHORT_TIMEOUT_S for one in timeouts):
            return await self._rest(looks_again=True)
        if timeouts:
            calls = [self._sleep_for(one) for one in timeouts]
            await asyncio.gather(*(call.perform(call) for call in calls if call.state == "new"))
            return None
        if self._abandon_unwanted_waits():
            return None
        calls = self._each_call()
        if any(call.state == "waiting" for call in calls):
            return await self._suspend()
        if hopeless := next((call for call in calls if call.state == "abandoned"), None):
            kind, key, _ = hopeless.id
            message = (
                f"the handler waits for the {kind} {key!r}, which it has cancelled on an earlier "
                "entry and which never answers; cancel it as before, or give it another key"
            )
            self._fail(TasktrailError("conflict", message, "key"))
        return await self._rest()

    def _abandon_unwanted_waits(self) -> bool:
        """Those that older code has left open. A step that is to run again may yet want its own."""
        journal = self._lease.journal
        for call_id in [one for one in journal.open if one not in self.calls]:
            within = journal.inner.get(call_id)
            if not (within and any(is_attempt_of(within, one) for one in self.calls)):
                self.notes.add("abandoned", call_id, within)
        return bool(self.notes.unsent)

    async def _suspend(self) -> None:
        lease = self._lease
        with lease.suspending():
            result = await lease.record("suspend", {"journal_end": lease.journal.end})
            if result["suspended"]:
                if self._has_gone_on():
                    await self._wake_job()
                self._lapse()

    def _lapse(self) -> None:
        if not self._hold():
            self._lease.stop()

    async def send_wait(
        self,
        call: Call,
        name: str,
        fields: Fields,
        stays_open: Callable[[Fields], bool],
        made: Callable[[Fields], Fields] | None = None,
    ) -> Any:
        """Send a command that may open a wait. For a call that is alone, that suspends the job.

        It then returns at the job's next claim, if the invocation is held so long.
        """
        lease = self._lease
        if not self.is_alone(call):
            return await lease.record(name, fields | {"stay": True}, made)
        with lease.suspending():
            try:
                result = await lease.record(name, fields, made)
            except asyncio.CancelledError:
                if not lease.over:
                    await self._wake_job()
                raise
            if not stays_open(result):
                return result
            self._lapse()
        await lease.renewal()
        await lease.catch_up(lease.claim["journal_end"])
        return result

    def _has_gone_on(self) -> bool:
        """A task that seemed idle may go on after all, say when another job releases a lock."""
        has_new_calls = any(call.state == "new" for call in self._each_call())
        return bool(self._finishing or self.notes.unsent or has_new_calls)

    async def _wake_job(self) -> None:
        with suppress(TasktrailError), unwatched():
            await self._lease.send("wake", {})

    async def _rest_while_held(self) -> None:
        lease = self._lease
        if self._has_gone_on():
            await self._wake_job()
            known = len(lease.journal.entries)
            await lease.renewal()
            await lease.catch_up(lease.claim["journal_end"])
            kinds = {entry.fields["kind"] for entry in lease.journal.entries[known:]}
            if self.notes.unsent and kinds - {"wait", "closed"}:
                # Another worker has gone on meanwhile, and this invocation has parted from it.
                await lease.command("release", {})
                lease.stop()
        else:
            await self._rest()

    def resume(self) -> None:
        """The job has been claimed again."""
        self._lease.answered = self._lease.claim["journal_end"]
        self.hear()

    def hear(self) -> None:
        """There is news of the lease, which a call that is alone looks at by itself."""
        if self._task:
            self.tell()

    # Ending

    async def finish(self, is_awaited: Callable[[Call], bool]) -> None:
        """The handler has ended. Wait for those of its calls that the job must not cut short."""
        if self._open_calls or len(self.branches.live) > 1 or self._lease.has_lapsed:
            finished = Turn()
            self._finishing = (is_awaited, finished)
            self.tell()
            await finished

    def stop(self) -> None:
        if self._task:
            self._task.cancel()

    def abandon_all(self) -> None:
        """Stop conducting, and give up what the handler has left open."""
        self.stop()
        for call in self._each_call():
            if not call.id[1].startswith(TIMEOUT_KEY):
                self.notes.add_abandonment(call)

    def _end(self) -> None:
        # A task that has nothing to do with the job may be a library's, which others now use too.
        current, branches = asyncio.current_task(), self.branches
        tasks = {
            branch.task
            for branch in branches.live.values()
            if branch is branches.root or branch.is_calling or branches.can_call(branch)
        }
        for task in tasks | ({self._task} if self._task else set()):
            if task is not current:
                task.cancel()
        for call in self._each_call():
            if call.turn:
                call.turn.cancel()
        for timeout in list(self._timeouts):
            if timeout.call:
                # Its code may be in a `finally` block, and still needs its timeout.
                self._unregister(timeout.call)
                timeout.call = None
                timeout.start(self._timeout_is_due)


def _fired_id(timeout: Timeout) -> CallId:
    return "timeout", timeout.key, ""


def _wake(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)
