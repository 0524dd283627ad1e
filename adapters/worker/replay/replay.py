"""The calls of one invocation, and the order in which its handler gets their outcomes.

The rule is that a handler sees the same things from its context in every invocation. So a first run
and a re-entry work alike. A call does not return just because its work is done. Its outcome goes to
the journal, and outcomes are handed over in the journal's order, one at a time. After each, the
handler runs until it is idle. A re-entry differs only in that the journal is full from the start.

Most handlers make one call at a time, from one task. Such a call is *alone*: there is no order to
keep, and it runs straight through. Otherwise the `Sequencer` takes charge.
"""

import asyncio
from collections.abc import Awaitable, Callable
from itertools import count
from typing import Any, NoReturn

from tasktrail.adapters.client.connection import Fields
from tasktrail.adapters.worker.replay import disowning
from tasktrail.adapters.worker.replay.branches import Branch
from tasktrail.adapters.worker.replay.calls import Call
from tasktrail.adapters.worker.replay.journal import CallId
from tasktrail.adapters.worker.replay.lease import Lease
from tasktrail.adapters.worker.replay.loop_hooks import WATCHER, LoopHooks
from tasktrail.adapters.worker.replay.regions import Region, same_callback
from tasktrail.adapters.worker.replay.sequencer import Sequencer
from tasktrail.commands.jobs.call_records import key_conflict
from tasktrail.commands.jobs.steps import step_conflict
from tasktrail.domain import limits
from tasktrail.domain.wire.canonical import fingerprint
from tasktrail.domain.wire.errors import TasktrailError

_CALLS_BETWEEN_YIELDS = 16
_CALLS_AFTER_THE_END = 100
_SHARED_OUTCOMES = ("child", "batch", "time", "cancel", "command", "patch")
_CALLBACKS = ("step", "send")
_EFFECTS = ("step", "send", "child", "batch", "cancel", "command")


class Replay:
    def __init__(
        self,
        lease: Lease,
        task: asyncio.Task[None],
        hooks: LoopHooks,
        hold: Callable[[], bool],
        on_failure: Callable[[TasktrailError], None],
    ) -> None:
        """`task` runs the handler. `hold` may keep the invocation through a suspension."""
        self.lease = lease
        self._on_failure = on_failure
        self.sequencer = Sequencer(lease, task, hooks, hold, self.fail)
        self.notes, self.branches = self.sequencer.notes, self.sequencer.branches
        self.calls = self.sequencer.calls
        self.top = Region(self.sequencer)
        self.calls_made = 0
        self.latest_step: CallId | None = None
        self.reserving_steps: set[CallId] = set()
        """The open steps that reserve in budgets."""
        self.step_usage: dict[CallId, Fields] = {}
        """The usage that each of some open steps is to send with its outcome."""
        self.conflicts: list[TasktrailError] = []
        self.continuation: Fields | None = None
        self._never_awaited: str | None = None
        self.step_deadlines: set[asyncio.Timeout] = set()
        self.acted_on: set[CallId] = set()
        self._late_calls = 0

    @property
    def region(self) -> Region:
        """The region of the code that is running now."""
        region = WATCHER.get()
        if not (isinstance(region, Region) and region.owner is self.sequencer):
            return self.top
        while region.ended and region.outer:
            region = region.outer
        return region

    def fail(self, error: TasktrailError) -> NoReturn:
        """Fail the job without raising the error, which the handler might catch and ignore."""
        if not self.lease.has_ended:
            self.conflicts.append(error)
            self._on_failure(error)
        self.lease.stop()

    def note_unawaited(self, name: str) -> None:
        # A task that is cancelled before it starts never awaits its calls, which is no mistake.
        if not (self.lease.has_ended or self.branches.has_cancelled_task()):
            self._never_awaited = name

    def require_awaited(self) -> None:
        if self._never_awaited:
            message = f"ctx.{self._never_awaited}(…) was called without `await`, so it did nothing"
            raise TasktrailError("invalid", message)

    # Keys

    def use_once(self, call_id: CallId, what: str) -> None:
        """Fail the job if a key is used twice, except by another attempt of the same step."""
        asked, inner = self.notes.asked, self.lease.journal.inner
        if call_id not in asked and call_id not in inner:
            return
        within = self.region.within
        if call_id in asked:
            is_repeat = asked[call_id] == within or not same_callback(asked[call_id], within)
        else:
            is_repeat = not same_callback(inner[call_id], within)
        if is_repeat and not self.lease.has_ended:
            key = call_id[1]
            message = (
                f"{what} {key!r} has a key that was already used in this run of the handler; "
                f'give each call a key of its own, such as f"{key}-{{n}}"'
            )
            advice = ", and a step that has changed a new version" if what == "step" else ""
            self.fail(TasktrailError("conflict", message + advice, "key"))

    def name_next(self, what: str) -> tuple[Any, ...]:
        """A name that is the same in each invocation.

        It is taken from the nearest task that the handler itself has started. How a library spreads
        its work over tasks may change with its version.
        """
        lineage = (self.branches.current() or self.branches.root).lineage()
        return next(one for one in lineage if one.is_own).name_next(f"key {what}")

    def wait_key(self, key: str, *, may_repeat: bool) -> str:
        """The key for a new wait. It gets a suffix such as `#2` if the plain key is taken."""
        within, notes = self.region.within, self.lease.journal.notes
        for number in count(1):
            suffix = f"#{number}" if number > 1 else ""
            stem = key if len(key + suffix) <= limits.NAME_CHARS else fingerprint(key)
            call_id = ("wait", stem + suffix, "")
            noted = notes.get(("abandoned", call_id)) or notes.get(("refused", call_id))
            by = noted.fields.get("within") if noted else self.notes.given_up.get(call_id)
            is_taken = call_id in self.notes.given_up or call_id in self.calls.by_id
            if not ((may_repeat and is_taken) or by not in (None, within)):
                break
        return call_id[1]

    # Calls

    async def call(
        self,
        call_id: CallId,
        fingerprint: str | None,
        perform: Callable[[Call], Awaitable[None]],
        signal: str | None = None,
    ) -> Call:
        """Perform a call unless the journal has its outcome, and return it when it is next in
        order.
        """
        if self.lease.has_ended:
            await self._refuse_late_call()
        if self._never_awaited:
            self.require_awaited()
        call = self._begin(call_id, fingerprint, perform)
        lease, sequencer, call.signal = self.lease, self.sequencer, signal
        if call_id[0] in _EFFECTS and (held := sequencer.hold_if_early(call)):
            await held
        try:
            sequencer.open(call)
            if sequencer.is_alone(call):
                if call.state == "new":
                    if call.runs_callback and (lease.paused or lease.draining):
                        await lease.yield_if_asked()
                    self.calls.start(call)
                elif self.calls_made % _CALLS_BETWEEN_YIELDS == 0:
                    # A long replay must not keep the loop from other jobs, or from a cancellation.
                    await asyncio.sleep(0)
            elif sequencer.can_start_at_once(call):
                self.calls.start(call)
            while call.state != "over":
                if call.state == "performing":
                    try:
                        await perform(call)
                    except TasktrailError as error:
                        call.refusal = error
                    self.calls.has_performed(call)
                elif call.state == "ready" and sequencer.is_alone(call):
                    if call.needs_loading:
                        await self.calls.load(call)
                    self.calls.hand_over(call)
                else:
                    await sequencer.wait_for_order(call)
        except asyncio.CancelledError:
            if not self.lease.has_ended:
                sequencer.cancelled(call)
                self.note_failure(call, call.use)
            raise
        finally:
            sequencer.close(call)
        if call.refusal:
            self.note_failure(call, call.use)
            raise call.refusal
        return call

    def _begin(
        self, call_id: CallId, fingerprint: str | None, perform: Callable[[Call], Awaitable[None]]
    ) -> Call:
        (kind, key, version), journal, region = call_id, self.lease.journal, self.region
        self.notes.asked[call_id] = region.within
        earlier = journal.outcomes.get(call_id) or (kind == "wait" and journal.open.get(call_id))
        if earlier and (earlier.fields.get("fingerprint") or None) != fingerprint:
            conflict = step_conflict(key, version) if kind == "step" else key_conflict(kind, key)
            self.conflicts.append(conflict)
            raise conflict
        use = call_id
        if kind in _SHARED_OUTCOMES:
            use = (kind, key, region.next_use(kind, key))
            self.notes.asked[use] = region.within
        call = Call(
            call_id, fingerprint, perform, use, region, self.branches.current(), kind in _CALLBACKS
        )
        if branch := call.branch:
            # A patch guards new code, so it must not change the names of what follows.
            if kind != "patch":
                branch.move_to(use)
            if branch.failures_seen and kind in _EFFECTS:
                self.acted_on.update(branch.failures_seen)
                branch.failures_seen.clear()
        self.calls_made += 1
        return call

    def note_failure(self, call: Call, call_id: CallId | None = None) -> None:
        """Remember that the handler has seen this call fail.

        The next effect of this branch, or of one that started it, may be a fallback for the
        failure. If so, the failure joins `acted_on`, which is reported when the job fails.
        """
        if call.branch:
            call.branch.saw_failure(call_id or call.id)

    async def send_wait(
        self,
        call: Call,
        name: str,
        fields: Fields,
        has_suspended: Callable[[Fields], bool],
        made: Callable[[Fields], Fields] | None = None,
    ) -> Any:
        """Send a command that may open a wait."""
        if self.sequencer.is_alone(call):
            return await self.sequencer.suspension.suspend_with(name, fields, has_suspended, made)
        return await self.lease.record(name, fields | {"stay": True}, made)

    async def abandon_open_calls(self) -> None:
        for call in self.calls.all():
            if call.fire is None:
                self.notes.add_abandonment(call)
        await self.notes.send()

    async def _refuse_late_call(self) -> NoReturn:
        """Cancel a call that is made after the lease has ended.

        A loop that swallows each cancellation would spin for ever, so in the end its task is
        frozen.
        """
        self._late_calls += 1
        if self._late_calls > _CALLS_AFTER_THE_END:
            disowning.disown(asyncio.current_task())
            await asyncio.get_running_loop().create_future()
        await asyncio.sleep(0)
        raise asyncio.CancelledError

    def begin_attempt(self, call: Call, number: int, branch: Branch | None) -> Region:
        """Open the region in which `branch` runs the callback of a step or a send."""
        region = call.inner = Region(self.sequencer, call.region, call.id, number)
        if call.id[0] == "step":
            # An attempt runs again only after a crash or a suspension, and so under a new token.
            region.step_run = f"{self.lease.token}/{number}"
        if branch:
            region.branch, branch.is_calling = branch, True
            branch.move_to((call.id, number))
        return region

    def end_attempt(self, call: Call, region: Region) -> None:
        call.inner, region.ended = None, True
        self.sequencer.forget(region)

    def break_cycles(self) -> None:
        """Break the reference cycles, so the invocation is freed without the garbage collector."""
        self._on_failure = _ignore
        self.branches.context = None
        self.sequencer.break_cycles()


def _ignore(error: TasktrailError) -> None:
    pass
