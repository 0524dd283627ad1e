"""What must hold, whatever has gone wrong. Each check names itself when it fails."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable

from infra.simulation import occupancy
from infra.simulation.contents import contents
from infra.simulation.history import History
from tasktrail.commands.engine.index.index import Index
from tasktrail.commands.engine.requests import Commit, Request
from tasktrail.commands.engine.unit import World
from tasktrail.domain.jobs import events as jobs
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.log import chain
from tasktrail.domain.log.events import Event
from tasktrail.domain.tasks import events as tasks
from tasktrail.domain.tasks.definition import TIMING
from tasktrail.domain.tasks.run import Run
from tasktrail.domain.tasks.task import Task
from tasktrail.domain.trees.tree import Tree
from tasktrail.projections.audit import verification

NO_CRASH = "nothing crashes by itself"
NOTHING_LOST = "nothing acknowledged is lost"
ONCE = "a command takes effect once"
ONE_END = "one end for each job"
ONE_STEP_RESULT = "one result for each step"
ONE_CALL_RESULT = "one result for each call"
IN_ORDER = "calls run in order"
ONE_RUN = "one run for each slot"
KEPT = "a retry keeps the completed steps"
SAME_VERSION = "a job stays with its version"
WITHIN_LIMITS = "no limit is exceeded"
NOTHING_STUCK = "nothing is stuck"
REBUILT = "rebuilt equals live"
PROJECTED = "the projections follow from the log"
CHAIN = "the chain verifies"


class Violation(Exception):
    def __init__(self, check: str, finding: object) -> None:
        super().__init__(f"{check}: {finding}")
        self.check = check


def _none(check: str, what: str, found: Iterable[object]) -> None:
    if found := list(found):
        raise Violation(check, f"{what}: {found[:3]}")


def _same(check: str, what: str, these: Iterable[Hashable], those: Iterable[Hashable]) -> None:
    """Each is there exactly once on either side."""
    one, other = Counter(these), Counter(those)
    _none(check, what, (key for key in one | other if not one[key] == other[key] == 1))


def _unique(check: str, what: str, keys: Iterable[Hashable]) -> None:
    _none(check, what, (key for key, count in Counter(keys).items() if count > 1))


# After each batch


def is_stored(history: History, commit: Commit) -> None:
    try:
        history.catch_up()
    except (AssertionError, KeyError) as error:
        raise Violation(REBUILT, f"{history.events[-1]} cannot follow the events before") from error
    stored = history.events
    lost = (
        event.position
        for event in commit.events
        if event.position > len(stored) or stored[event.position - 1].state != event.state
    )
    _none(NOTHING_LOST, "these positions are not in the log", lost)
    ahead = (one.position for one in commit.outcomes if one.position > len(stored))
    _none(NOTHING_LOST, "replies name positions past the log's end", ahead)


def memory_follows_the_log(history: History, world: World) -> None:
    live, rebuilt = world.state.live, history.state.live
    differing = (name for name in live | rebuilt if live.get(name) != rebuilt.get(name))
    _none(REBUILT, "these aggregates differ", differing)
    one, other = contents(world.index), contents(Index(history.state))
    differing = (name for name in one | other if one.get(name) != other.get(name))
    _none(REBUILT, "these parts of the index differ", differing)


def no_timer_is_overdue(history: History, now: int) -> None:
    waits = ((job, wait) for job in history.live(Job) for wait in job.open_waits)
    dues = {f"{job.stream}#{wait.asked}": wait.until for job, wait in waits}
    dues |= {task.stream: task.due for task in history.live(Task)}
    _none(NOTHING_STUCK, "overdue", (name for name, due in dues.items() if due and due <= now))


# Once the work has been drained


def nothing_is_stuck(history: History, unanswered: list[Request]) -> None:
    _none(NO_CRASH, "parked", (event.body for event in history.named("engine.parked")))
    live = (one for kind in (Job, Tree, Run, Task) for one in history.live(kind))
    _none(NOTHING_STUCK, "still live", live)
    _none(NOTHING_STUCK, "never answered", (one.message for one in unanswered))


def commands_take_effect_once(history: History) -> None:
    commits, number = set(), 0
    for event in history.events:
        number += event.stream == chain.SEALS
        if event.command_id:
            commits.add((event.command_id, number))
    _unique(ONCE, "in more than one commit", (command_id for command_id, _ in sorted(commits)))


def jobs_end_once(history: History) -> None:
    ends = history.named(*(kind.event_name for kind in jobs.ENDS))
    _same(ONE_END, "jobs", _subjects(history.named("job.spawned")), _subjects(ends))


def steps_have_one_result(history: History) -> None:
    reports = history.in_rounds("job.step_completed", "job.step_failed")
    steps = [((round, one.body.key, one.body.version), one.body) for round, one in reports]
    results = (step for step, body in steps if getattr(body, "final", True))
    _unique(ONE_STEP_RESULT, "steps", results)
    _unique(ONE_STEP_RESULT, "attempts", ((step, body.attempt) for step, body in steps))
    for name in ("job.wait_started", "job.wait_resolved"):
        waits = ((round, one.body) for round, one in history.in_rounds(name))
        _unique(ONE_STEP_RESULT, name, ((at, one.key) for at, one in waits if one.kind != "retry"))


def retries_keep_their_steps(history: History) -> None:
    """Those of the last round, but for a step whose abandonment the retry has kept in its place."""
    done: dict[str, list[str]] = defaultdict(list)
    kept: dict[str, list[str]] = defaultdict(list)
    dropped: set[tuple[str, str]] = set()
    claimed: set[str] = set()
    names = ("step_completed", "outcome_kept", "continued", "call_abandoned", "claimed")
    for one in history.named(*(f"job.{name}" for name in names)):
        match body := one.body:
            case jobs.Claimed():
                claimed.add(one.subject)
            case jobs.Continued():
                done[one.subject] = []
            case jobs.CallAbandoned(call="step") if one.subject not in claimed:
                dropped.add((one.subject, body.key))
            case jobs.StepCompleted() | jobs.Kept(kind="step", error=None):
                if body.key in done[one.subject]:
                    raise Violation(KEPT, f"{one.stream} has done {body.key!r} again")
                done[one.subject].append(body.key)
                if isinstance(body, jobs.Kept):
                    kept[one.subject].append(body.key)
    retries = [one for one in history.named("job.spawned") if one.body.retry_of]
    _unique(KEPT, "retried twice", (one.body.retry_of for one in retries))
    for retry in retries:
        before = [key for key in done[retry.body.retry_of] if (retry.subject, key) not in dropped]
        mine = kept[retry.subject]
        expected = before[: len(mine)] if retry.body.from_step else before
        if mine != expected or retry.body.from_step in mine:
            raise Violation(KEPT, f"{retry.stream} has kept {mine} of {before}")


def jobs_stay_with_their_version(history: History) -> None:
    """Until they are moved, or have nothing to replay."""
    pinned: dict[str, str] = {}
    for one in history.named("job.claimed", "job.moved", "job.continued", "job.lease_expired"):
        match body := one.body:
            case jobs.Moved():
                pinned[one.subject] = body.handler_version
            case jobs.Continued() | jobs.LeaseExpired(never_started=True):
                pinned.pop(one.subject, None)
            case jobs.Claimed(handler_version=version):
                if pinned.setdefault(one.subject, version) != version:
                    raise Violation(SAME_VERSION, f"{one.stream} went to version {version}")


def limits_hold(history: History) -> None:
    limited = (one for one in occupancy.admissions(history.events) if one.limit is not None)
    _none(WITHIN_LIMITS, "let in", (one for one in limited if one.used > one.limit))


def calls_have_one_result(history: History) -> None:
    nodes = history.named("node.appended")
    calls = [one.subject for one in nodes if one.body.type == "functioncall"]
    for name in ("tree.call_ended", "tree.call_finished"):
        _same(ONE_CALL_RESULT, name, calls, map(_call, history.named(name)))
    _unique(ONE_CALL_RESULT, "started", map(_call, history.named("tree.call_started")))
    said = {_turn(one) for one in history.named("tree.turn_started", "tree.turn_queued")}
    _same(ONE_CALL_RESULT, "turns", sorted(said), map(_turn, history.named("tree.turn_ended")))


def calls_run_in_order(history: History) -> None:
    nodes = {one.subject: one for one in history.named("node.appended")}
    started = {_call(one): one.position for one in history.named("tree.call_started")}
    finished = {_call(one): one.position for one in history.named("tree.call_finished")}

    def linked(name: str, link: str) -> str:
        return f"{name.partition('/')[0]}/{nodes[name].body.node.get(link)}"

    for name, end in finished.items():
        prior = linked(name, "priorID")
        while prior in nodes and prior not in finished:
            prior = linked(prior, "priorID")
        if finished.get(prior, 0) > started.get(name, end):
            raise Violation(IN_ORDER, f"{name} began before {prior} had finished")
        if nodes[name].position < finished.get(linked(name, "parentID"), 0) < end:
            raise Violation(IN_ORDER, f"the parent of {name} finished before it")


def slots_run_once(history: History) -> None:
    """A slot is a time in a series, even if its instance was moved. New timing is a new series."""
    series: dict[str, int] = {}
    armed: dict[str, int | None] = {}
    slots = []
    for event in history.events:
        match body := event.body:
            case tasks.Updated() if body.changed is None or TIMING.intersection(body.changed):
                series[event.subject] = event.position
            case tasks.Armed():
                armed[event.subject] = body.slot or body.due
            case tasks.Activated(activated_by="schedule"):
                slots.append((event.subject, series[event.subject], armed[event.subject]))
    _unique(ONE_RUN, "slots", slots)
    runs = history.named("run.started")
    fired = (one.body.run_key for one in history.named("activation.fired") if one.body.run_key)
    scheduled = (one.subject for one in runs if one.body.source_type == "schedule")
    _same(ONE_RUN, "firings", fired, scheduled)
    _same(ONE_RUN, "ends", _subjects(runs), _subjects(history.named("run.ended")))
    triggered = ((one.body.task_id, one.body.inbound_id) for one in runs if one.body.inbound_id)
    _unique(ONE_RUN, "messages", triggered)


def chain_verifies(history: History) -> None:
    if fault := verification.verify(history.log, history.log.log_id, 0).fault:
        raise Violation(CHAIN, fault.message)


AT_THE_END = [
    commands_take_effect_once,
    jobs_end_once,
    steps_have_one_result,
    retries_keep_their_steps,
    jobs_stay_with_their_version,
    limits_hold,
    calls_have_one_result,
    calls_run_in_order,
    slots_run_once,
    chain_verifies,
]


def _subjects(events: Iterable[Event]) -> list[str]:
    return [event.subject for event in events]


def _call(event: Event) -> str:
    return f"{event.subject}/{event.body.node_id}"


def _turn(event: Event) -> tuple[str, int]:
    return event.subject, event.body.turn
