"""The calls of one invocation, and the one order in which its handler gets their outcomes.

The rule: what a handler sees from its context is the same on every entry. So a first run and a
re-entry work alike. A call never returns just because its work is done. Its outcome goes to the
journal, and outcomes are handed over in the journal's order, one at a time. After each, the handler
runs until it comes to rest. A re-entry differs only in that the journal is full from the start.

Most handlers make one call at a time, from one task. Such a call is *alone*: there is no order to
keep, and it runs straight through. Otherwise `Conductor` takes charge.
"""

import asyncio
from collections.abc import Awaitable, Callable
from itertools import count
from typing import Any, NoReturn

from tasktrail.adapters.client.connection import Fields
from tasktrail.adapters.worker.replay import disowning
from tasktrail.adapters.worker.replay.branches import Branch
from tasktrail.adapters.worker.replay.calls import Call
from tasktrail.adapters.worker.replay.conductor import Conductor
from tasktrail.adapters.worker.replay.journal import CallId
from tasktrail.adapters.worker.replay.lease import Lease
from tasktrail.adapters.worker.replay.loop_hooks import WATCHER, LoopHooks
from tasktrail.adapters.worker.replay.scopes import Scope, same_callback
from tasktrail.commands.jobs.guards import key_conflict
from tasktrail.commands.jobs.running import step_conflict
from tasktrail.domain import limits
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.values import fingerprint

_CALLS_PER_TURN = 16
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
        self.conductor = Conductor(lease, task, hooks, hold, self.fail)
        self.notes, self.branches = self.conductor.notes, self.conductor.branches
        self.calls = self.conductor.calls
        self.top = Scope(self.conductor)
        self.calls_made = 0
        self.latest_step: CallId | None = None
        self.conflicts: list[TasktrailError] = []
        self.continuation: Fields | None = None
        self._never_awaited: str | None = None
        self.step_deadlines: set[asyncio.Timeout] = set()
        self.acted_on: set[CallId] = set()
        self._late_calls = 0

    @property
    def scope(self) -> Scope:
        scope = WATCHER.get()
        if not (isinstance(scope, Scope) and scope.owner is self.conductor):
            return self.top
        while scope.ended and scope.outer:
            scope = scope.outer
        return scope

    def fail(self, error: TasktrailError) -> NoReturn:
        """End the job at once. A handler that caught this would go wrong in silence."""
        if not self.lease.over:
            self.conflicts.append(error)
            self._on_failure(error)
        self.lease.stop()

    def note_unawaited(self, name: str) -> None:
        # A task that is cancelled before it begins takes its calls with it, and none was forgotten.
        if not (self.lease.over or self.branches.has_lost_one()):
            self._never_awaited = name

    def require_awaited(self) -> None:
        if self._never_awaited:
            message = f"ctx.{self._never_awaited}(…) was called without `await`, so it did nothing"
            raise TasktrailError("invalid", message)

    # Keys

    def use_once(self, call_id: CallId, what: str) -> None:
        """Only another attempt of the same step may come to a key again."""
        asked, inner = self.notes.asked, self.lease.journal.inner
        if call_id not in asked and call_id not in inner:
            return
        within = self.scope.within
        if call_id in asked:
            is_repeat = asked[call_id] == within or not same_callback(asked[call_id], within)
        else:
            is_repeat = not same_callback(inner[call_id], within)
        if is_repeat and not self.lease.over:
            key = call_id[1]
            message = (
                f"{what} {key!r} has a key that was already used in this run of the handler; "
                f'give each call a key of its own, such as f"{key}-{{n}}"'
            )
            advice = ", and a step that has changed a new version" if what == "step" else ""
            self.fail(TasktrailError("conflict", message + advice, "key"))

    def wait_key(self, key: str, *, may_repeat: bool) -> str:
        """The key, or one that follows from it if a wait under it has been given up or is open."""
        within, notes = self.scope.within, self.lease.journal.notes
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
        """The call with its outcome, once that is the next in order."""
        if self.lease.over:
            await self._refuse_late_call()
        if self._never_awaited:
            self.require_awaited()
        call = self._begin(call_id, fingerprint, perform)
        lease, conductor, call.signal = self.lease, self.conductor, signal
        try:
            conductor.open(call)
            if conductor.is_alone(call):
                if call.state == "new":
                    if call.runs_callback and (lease.paused or lease.draining):
                        await lease.yield_if_asked()
                    self.calls.start(call)
                elif self.calls_made % _CALLS_PER_TURN == 0:
                    # A long replay must not keep the loop from other jobs, or from a cancellation.
                    await asyncio.sleep(0)
            elif conductor.can_start_at_once(call):
                self.calls.start(call)
            while call.state != "over":
                if call.state == "performing":
                    try:
                        await perform(call)
                    except TasktrailError as error:
                        call.refusal = error
                    self.calls.has_performed(call)
                elif call.state == "ready" and conductor.is_alone(call):
                    if call.needs_loading:
                        await self.calls.load(call)
                    self.calls.hand_over(call)
                else:
                    await conductor.turn_of(call)
        except asyncio.CancelledError:
            if not self.lease.over:
                self.notes.add_abandonment(call)
                self.went_wrong(call, call.use)
            raise
        finally:
            conductor.close(call)
        if call.refusal:
            self.went_wrong(call, call.use)
            raise call.refusal
        return call

    def _begin(
        self, call_id: CallId, fingerprint: str | None, perform: Callable[[Call], Awaitable[None]]
    ) -> Call:
        (kind, key, version), journal, scope = call_id, self.lease.journal, self.scope
        self.notes.asked[call_id] = scope.within
        earlier = journal.outcomes.get(call_id) or (kind == "wait" and journal.open.get(call_id))
        if earlier and (earlier.fields.get("fingerprint") or None) != fingerprint:
            conflict = step_conflict(key, version) if kind == "step" else key_conflict(kind, key)
            self.conflicts.append(conflict)
            raise conflict
        use = call_id
        if kind in _SHARED_OUTCOMES:
            use = (kind, key, scope.next_use(kind, key))
            self.notes.asked[use] = scope.within
        call = Call(
            call_id, fingerprint, perform, use, scope, self.branches.current(), kind in _CALLBACKS
        )
        if branch := call.branch:
            # A patch guards new code, so it must not change the names of what follows.
            if kind != "patch":
                branch.move_to(use)
            if branch.mishaps and kind in _EFFECTS:
                self.acted_on.update(branch.mishaps)
                branch.mishaps.clear()
        self.calls_made += 1
        return call

    def went_wrong(self, call: Call, call_id: CallId | None = None) -> None:
        """The next effect of this branch, or of one that started it, may be a fallback for it."""
        if call.branch:
            call.branch.saw_mishap(call_id or call.id)

    async def send_wait(
        self,
        call: Call,
        name: str,
        fields: Fields,
        has_suspended: Callable[[Fields], bool],
        made: Callable[[Fields], Fields] | None = None,
    ) -> Any:
        """Send a command that may open a wait."""
        if self.conductor.is_alone(call):
            return await self.conductor.suspension.suspend_with(name, fields, has_suspended, made)
        return await self.lease.record(name, fields | {"stay": True}, made)

    async def abandon_open_calls(self) -> None:
        for call in self.calls.all():
            if call.fire is None:
                self.notes.add_abandonment(call)
        await self.notes.send()

    async def _refuse_late_call(self) -> NoReturn:
        """A loop that swallows its cancellation must neither freeze the worker nor spin."""
        self._late_calls += 1
        if self._late_calls > _CALLS_AFTER_THE_END:
            disowning.disown(asyncio.current_task())
            await asyncio.get_running_loop().create_future()
        await asyncio.sleep(0)
        raise asyncio.CancelledError

    def begin_attempt(self, call: Call, number: int, branch: Branch | None) -> Scope:
        """`branch` is about to run the callback of a step or a send."""
        scope = call.inner = Scope(self.conductor, call.scope, call.id, number)
        if branch:
            scope.branch, branch.is_calling = branch, True
            branch.move_to((call.id, number))
        return scope

    def end_attempt(self, call: Call, scope: Scope) -> None:
        call.inner, scope.ended = None, True
        self.conductor.forget(scope)

    def let_go(self) -> None:
        """Cut the references that go in circles, so that all this is freed with no collection."""
        self._on_failure = _ignore
        self.branches.context = None
        self.conductor.let_go()


def _ignore(error: TasktrailError) -> None:
    pass
