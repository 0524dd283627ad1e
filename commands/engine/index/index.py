"""The writer's index over live jobs, trees and tasks.

The index is derived from the aggregates. Each `track` method brings it up to date with one of them,
and building a new index from the same state gives an equal one. So it is never stored. A new index
forgets only which owner's turn is next. It holds no job, tree or task, so those can be dormant.
"""

from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any, cast

from tasktrail.commands.engine.index.budgets import Budgets
from tasktrail.commands.engine.index.chores import Chores
from tasktrail.commands.engine.index.counts import Counts
from tasktrail.commands.engine.index.groups import Groups
from tasktrail.commands.engine.index.jobs import Batches, Families, LeasesByWorker
from tasktrail.commands.engine.index.joins import Joins, WaitId
from tasktrail.commands.engine.index.ready import ReadyJobs
from tasktrail.commands.engine.index.timers import Timers
from tasktrail.commands.engine.index.triggers import Triggers
from tasktrail.commands.engine.state import State, Undone
from tasktrail.domain import limits
from tasktrail.domain.access import quotas
from tasktrail.domain.forgetting.selectors import Rule
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs.handlers import Handler, JobKind, client_of, kind_of, pin
from tasktrail.domain.jobs.job import Job, reserving_step, stream
from tasktrail.domain.jobs.rates import Place
from tasktrail.domain.log import parking
from tasktrail.domain.log.chores import Chore
from tasktrail.domain.log.events import Aggregate, Event, StatelessAggregate
from tasktrail.domain.tasks.task import Task
from tasktrail.domain.trees import node, tree
from tasktrail.domain.usage import budgets
from tasktrail.domain.usage.prices import Price
from tasktrail.domain.wire import times

UNCLAIMED = "unclaimed"
"""In place of a wait's version, this names the timer of reservations that have no lease yet."""

_NO_EFFECT_ON_INDEX = frozenset(
    {
        e.StepCompleted,
        e.StepAttemptFailed,
        e.ChildSpawned,
        e.Signalled,
        e.Debounced,
        e.TimeRecorded,
        e.FileUsed,
        e.Kept,
        e.BudgetReserved,
        e.ReservationEnded,
    }
)
_BEGINS_OR_ENDS = frozenset({e.Spawned, *e.ENDS})
_AS_IF_ENDED: dict[type, dict[str, Any]] = {
    Job: {"status": "cancelled", "lease": None, "held": False, "reservations": None},
    tree.Tree: {"busy": False},
    Task: {"armed": None, "active": {}},
    Handler: {"connections": [], "versions": {}},
    quotas.Quota: {"limits": {}},
    parking.Parking: {"entries": {}},
    budgets.Budget: {"is_set": False},
    Price: {"rates": None},
    Rule: {"is_set": False},
    Place: {"until": None},
    Chore: {"has_ended": True},
}
"""With these fields, tracking an aggregate takes it out of the index."""
_position = attrgetter("position")


class Index:
    def __init__(self, state: State, *, schedules: bool = True) -> None:
        self.schedules = schedules
        """Whether tasks have timers. If not, an outside scheduler fires them."""
        self.triggers = Triggers()
        self.scoped_jobs: Groups[str] = Groups()
        self.scoped_trees: Groups[str] = Groups()
        """The live jobs and the busy trees of each run, grouped by the run's stream."""
        self.ready = ReadyJobs()
        self.chores = Chores()
        self.timers = Timers()
        """A timer's name is `<job's stream>#<wait version>`, or else the stream that it is for."""
        self.leases = LeasesByWorker()
        self.families = Families(state)
        self.joins = Joins(state)
        self.batches = Batches()
        self.waiters: Groups[WaitId] = Groups()
        """The waits for a tree or a turn, grouped by the id of that tree or turn."""
        self.pinned: Groups[str] = Groups()
        """The live jobs that are tied to one version of their handler, grouped by `pin()`."""
        self.debouncing: Groups[str] = Groups()
        """The jobs that a spawn can still merge into, grouped by `Job.debounce_group`."""
        self.started_trees: Groups[str] = Groups()
        """The busy trees that jobs have created, grouped by job id."""
        self.stalled_calls: Groups[tuple[str, str]] = Groups()
        """The tree id and node id of each call whose tool is not offered yet, grouped by tool."""
        self.tools: set[str] = set()
        """The handler names of all tools that are on offer."""
        self.client_tools: Groups[str] = Groups()
        self.client_jobs: Groups[str] = Groups()
        """The names of each client's own tools, and the ids of their live jobs."""
        self.budgets = Budgets()
        self.holds: dict[str, Rule] = {}
        self.policies: dict[str, Rule] = {}
        self.quotas: dict[str, dict[quotas.Kind, int]] = {}
        # What each owner uses of its quotas. A waiting call counts, since it will become a job.
        self._live_jobs = Counts()
        self._live_tasks: Groups[str] = Groups()
        self._waiting_calls: Groups[tuple[str, str]] = Groups()
        self._parked: set[tuple[str, str]] = set()
        self.parked_triggers: set[tuple[str, str, int | None]] = set()
        self._state = state
        oldest: dict[str, int] = {}
        for aggregates in state.everything_live():
            jobs = sorted((one for one in aggregates if isinstance(one, Job)), key=_position)
            parents = {stream(job.parent_id) for job in jobs if job.parent_id}
            state.load(parent for parent in parents if parent not in state.live)
            for one in (*jobs, *(one for one in aggregates if not isinstance(one, Job))):
                self._add(one)
            for job in jobs:
                if job.status == "queued":
                    oldest[job.owner] = min(job.position, oldest.get(job.owner, job.position))
        self.ready.order_turns(sorted(oldest, key=oldest.__getitem__))

    def _add(self, one: Aggregate) -> None:
        """Track all of a live aggregate that the index does not have."""
        if isinstance(one, Job):
            self._track_life(one)
            self.joins.track_revival(one.id)
            if one.reservations:
                self._track_reservations(one)
        elif isinstance(one, tree.Tree):
            for node_id in one.calls or [""]:
                self.track_tree(one, node_id)
        else:
            self._track_other(one)

    def undo(self, undone: Undone, dropped: Sequence[Event]) -> None:
        """Follow the state back, after it has discarded these events."""
        for changed, _ in undone:
            if changed.live and (fields := _AS_IF_ENDED.get(type(changed))):
                self._remove(replace(cast(Any, changed), **fields))
        for event in dropped:
            if event.stream.startswith("tree/") and (node_id := event.body.__dict__.get("node_id")):
                self._remove_call(event.owner or "", event.subject, node_id)
        for _, restored in undone:
            if restored and restored.live:
                self._add(restored)
        self.budgets.unserved.clear()

    def _remove(self, ended: Aggregate) -> None:
        if isinstance(ended, Job):
            self._track_life(ended)
            self._track_reservations(ended)
        elif isinstance(ended, tree.Tree):
            self.track_tree(ended, None)
        else:
            self._track_other(ended)

    def _remove_call(self, owner: str, tree_id: str, node_id: str) -> None:
        self._waiting_calls.place((tree_id, node_id), None)
        self.stalled_calls.place((tree_id, node_id), None)
        self.timers.discard(owner, node.stream(tree_id, node_id))

    def used(self, owner: str, kind: quotas.Kind) -> int:
        if kind == "running_jobs":
            return self.ready.running_of_owner[owner]
        if kind == "live_jobs":
            coming = self._waiting_calls.size(owner) + self.chores.coming_of_owner[owner]
            return self._live_jobs[owner] + coming
        return self._live_tasks.size(owner)

    def follow(self, aggregate: Aggregate, event: Event) -> None:
        """Catch up with an aggregate that has just applied this event."""
        body = event.body
        if isinstance(aggregate, Job):
            if type(body) is e.WaitStarted:
                self.track_wait(aggregate, event.version)
            elif type(body) is e.WaitResolved:
                self.track_wait(aggregate, body.asked_version)
            elif type(body) in _BEGINS_OR_ENDS:
                self._track_life(aggregate)
            elif type(body) not in _NO_EFFECT_ON_INDEX:
                self.track(aggregate)
            if aggregate.reservations or aggregate.id in self.budgets.holders:
                self._follow_reservations(aggregate, event)
        elif isinstance(aggregate, tree.Tree):
            self.track_tree(aggregate, body.__dict__.get("node_id"))
        elif not isinstance(aggregate, StatelessAggregate):
            self._track_other(aggregate)

    def _track_other(self, aggregate: Aggregate) -> None:
        if isinstance(aggregate, Task):
            self.track_task(aggregate)
        elif isinstance(aggregate, Handler):
            self.track_handler(aggregate)
        elif isinstance(aggregate, quotas.Quota):
            self.track_quota(aggregate)
        elif isinstance(aggregate, parking.Parking):
            self.track_parked(aggregate)
        elif isinstance(aggregate, budgets.Budget):
            self.budgets.track_budget(aggregate)
        elif isinstance(aggregate, Price):
            self.budgets.track_price(aggregate)
        elif isinstance(aggregate, Rule):
            self.track_rule(aggregate)
        elif isinstance(aggregate, Chore):
            self.track_chore(aggregate)
        elif isinstance(aggregate, Place):
            self.track_place(aggregate)

    def _track_life(self, job: Job) -> None:
        """The job has just become live, or has just ended."""
        live = job.live
        self._live_jobs.change(job.owner, 1 if live else -1)
        if job.waits:
            self._track_waits(job)
        if not live:
            self.joins.track_end(job.id)
        if job.scope:
            self.scoped_jobs.place(job.id, job.scope if live else None)
        if job.parent_id:
            self.families.track(job)
        if "@" in job.handler and client_of(job.handler):
            self.client_jobs.place(job.id, job.owner if live else None)
        self.track(job)

    def track(self, job: Job) -> None:
        self.ready.track(job, ("claim", job.stream) in self._parked)
        if job.version > 1:
            version = job.handler_version if job.live else None
            self.pinned.place(job.id, version and pin(job.handler, version))
        self.leases.track(job)
        if job.parent_id:
            self.batches.track(job)

    def _track_waits(self, job: Job) -> None:
        for asked in job.waits:
            self.track_wait(job, asked)

    def track_wait(self, job: Job, asked: int) -> None:
        """Track one wait that has begun or ended. A job can have too many to go through all."""
        wait_id = WaitId(job.id, asked)
        wait = job.waits.get(asked) if job.live else None
        is_timed = wait and ("timer", job.stream) not in self._parked
        due = wait.until if wait and is_timed else None
        self._set_timer(job.owner, f"{job.stream}#{asked}", due, wait.position if wait else 0)
        self.waiters.place(wait_id, wait.subject if wait else None)
        self.joins.track(wait_id, wait.dependencies if wait else ())
        if job.debounce_group:
            is_open = job.status == "blocked" and job.delay
            self.debouncing.place(job.id, job.debounce_group if is_open else None)
        turn = wait.turn if wait else None
        if self.budgets.turns.get(wait_id) != turn:
            self.budgets.track_wait(wait_id, turn)

    def _follow_reservations(self, job: Job, event: Event) -> None:
        """An event changes the reservation of one step, or ends them all, or changes none."""
        step = reserving_step(event.body)
        if step or not job.reservations:
            self.budgets.track_reservations(job, step)
        self._time_reservations(job)

    def _track_reservations(self, job: Job) -> None:
        self.budgets.track_reservations(job)
        self._time_reservations(job)

    def _time_reservations(self, job: Job) -> None:
        name = f"{job.stream}#{UNCLAIMED}"
        if job.reservations and job.lease is None and ("timer", job.stream) not in self._parked:
            oldest = next(iter(job.reservations.values()))
            self._set_timer(
                job.owner, name, oldest.at + times.span(limits.BUDGET_ROOM_KEPT_S), oldest.position
            )
        else:
            self.timers.discard(job.owner, name)

    def track_tree(self, one: tree.Tree, node_id: str | None) -> None:
        """Track a tree, and the call at `node_id` if one has changed."""
        self.started_trees.place(one.id, one.parent_job_id if one.live else None)
        self.scoped_trees.place(one.id, one.scope if one.live else None)
        if not node_id:
            return
        call = one.calls.get(node_id)
        waits = call and call.state in ("pending", "stalled")
        self._waiting_calls.place((one.id, node_id), one.owner if waits else None)
        if call and call.stalled_at:
            stalled = call.state == "stalled"
            self.stalled_calls.place((one.id, node_id), call.tool if stalled else None)
            due = call.stalled_until if stalled else None
            self._set_timer(one.owner, node.stream(one.id, node_id), due, call.since)

    def track_task(self, task: Task) -> None:
        self.triggers.track(task)
        self._live_tasks.place(task.id, task.owner if task.live else None)
        self._set_timer(task.owner, task.stream, task.due if self.schedules else None, 0)

    def track_handler(self, handler: Handler) -> None:
        if not handler.live:
            self.tools.discard(handler.name)
        elif kind_of(handler.name) is JobKind.TOOL:
            self.tools.add(handler.name)
        self.client_tools.place(handler.name, client_of(handler.name) if handler.live else None)
        self.ready.limit_handler(
            handler.name, handler.current.concurrency if handler.live else None
        )
        rate = handler.current.rate_limit if handler.live else None
        self.ready.limit_starts(handler.name, rate.starts if rate else None)

    def track_place(self, place: Place) -> None:
        self.ready.track_place(place)
        self._set_timer(place.owner, place.stream, place.until, place.position)

    def track_quota(self, quota: quotas.Quota) -> None:
        if quota.live:
            self.quotas[quota.owner] = quota.limits
        else:
            self.quotas.pop(quota.owner, None)
        self.ready.limit_owner(quota.owner, quota.limits.get("running_jobs"))

    def track_rule(self, rule: Rule) -> None:
        rules = self.holds if rule.days is None else self.policies
        if rule.live:
            rules[rule.id] = rule
        else:
            rules.pop(rule.id, None)

    def track_chore(self, chore: Chore) -> None:
        self.chores.track(chore)

    def is_parked(self, chore: str) -> bool:
        return ("timer", chore) in self._parked

    def runnable_chores(self) -> list[str]:
        return [one for one in self.chores.oldest_first() if not self.is_parked(one)]

    def _set_timer(self, owner: str, name: str, due: int | None, position: int) -> None:
        if due is None or ("timer", name) in self._parked:
            self.timers.discard(owner, name)
        else:
            self.timers.set(owner, name, (due, position))

    def track_parked(self, parked: parking.Parking) -> None:
        self.parked_triggers = {
            (entry.kind, entry.stream, entry.trigger_version) for entry in parked.entries.values()
        }
        before = self._parked
        self._parked = {(entry.kind, entry.stream) for entry in parked.entries.values()}
        for _, changed in before ^ self._parked:
            if isinstance(found := self._state.find_live(changed), Job):
                self.track(found)
                self._track_waits(found)
                self._time_reservations(found)
            elif isinstance(found, Task):
                self.track_task(found)
            elif isinstance(found, Place):
                self.track_place(found)
            elif place := node.called_at(changed):
                one = self._state.find_live(tree.stream(place[0]))
                if isinstance(one, tree.Tree):
                    self.track_tree(one, place[1])
