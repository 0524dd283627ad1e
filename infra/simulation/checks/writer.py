"""Checks on the writer itself: it loses nothing, repeats nothing and leaves nothing stuck."""

from infra.simulation.checks.index_contents import contents
from infra.simulation.checks.violations import (
    CHAIN,
    NO_CRASH,
    NOTHING_LOST,
    NOTHING_STUCK,
    ONCE,
    REBUILT,
    Violation,
    require_none,
    require_unique,
)
from infra.simulation.history import History
from tasktrail.commands.engine import folding
from tasktrail.commands.engine.index.index import Index
from tasktrail.commands.engine.requests import Commit, Request
from tasktrail.commands.engine.world import World
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.log import chain
from tasktrail.domain.tasks.run import Run
from tasktrail.domain.tasks.task import Task
from tasktrail.domain.trees.tree import Tree
from tasktrail.projections.audit import verification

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
    require_none(NOTHING_LOST, "these positions are not in the log", lost)
    ahead = (one.position for one in commit.outcomes if one.position > len(stored))
    require_none(NOTHING_LOST, "replies name positions past the log's end", ahead)


def memory_follows_the_log(history: History, world: World) -> None:
    # Asking the state for a dormant aggregate would wake it.
    dormant = folding.read(history.log, history.snapshots, world.state.dormant)
    live, rebuilt = world.state.awake | dormant, history.state.awake
    differing = (name for name in live | rebuilt if live.get(name) != rebuilt.get(name))
    require_none(REBUILT, "these aggregates differ", differing)
    one, other = contents(world.index), contents(Index(history.state))
    differing = (name for name in one | other if one.get(name) != other.get(name))
    require_none(REBUILT, "these parts of the index differ", differing)


def no_timer_is_overdue(history: History, now: int) -> None:
    waits = ((job, wait) for job in history.live(Job) for wait in job.open_waits)
    dues = {f"{job.stream}#{wait.asked_version}": wait.until for job, wait in waits}
    dues |= {task.stream: task.due for task in history.live(Task)}
    require_none(
        NOTHING_STUCK, "overdue", (name for name, due in dues.items() if due and due <= now)
    )


# Once the work has been drained


def nothing_is_stuck(history: History, unanswered: list[Request]) -> None:
    require_none(NO_CRASH, "parked", (event.body for event in history.named("engine.parked")))
    live = (one for kind in (Job, Tree, Run, Task) for one in history.live(kind))
    require_none(NOTHING_STUCK, "still live", live)
    require_none(NOTHING_STUCK, "never answered", (one.message for one in unanswered))


def commands_take_effect_once(history: History) -> None:
    commits, number = set(), 0
    for event in history.events:
        number += event.stream == chain.SEALS
        if event.command_id:
            commits.add((event.command_id, number))
    require_unique(
        ONCE, "in more than one commit", (command_id for command_id, _ in sorted(commits))
    )


def chain_verifies(history: History) -> None:
    if fault := verification.verify(history.log, history.log.log_id, 0).fault:
        raise Violation(CHAIN, fault.message)
