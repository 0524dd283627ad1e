"""The simulation passes, gives the same log for a seed, and catches each planted fault."""

import os
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from itertools import count
from types import SimpleNamespace

import pytest

from infra.cli_process import ROOT
from infra.simulation import __main__ as program
from infra.simulation import driver
from infra.simulation.checks import violations
from infra.simulation.checks.violations import Violation
from infra.simulation.faults import CHANCES
from infra.simulation.mixes.deploys import DEPLOYS
from infra.simulation.mixes.flow import FLOW
from infra.simulation.mixes.jobs import JOBS
from infra.simulation.mixes.limits import LIMITS
from infra.simulation.mixes.retries import RETRIES
from infra.simulation.mixes.tasks import TASKS
from infra.simulation.mixes.themes import EVERYTHING, FORGETTING_THEMES, THEMES
from infra.simulation.mixes.trees import TREES
from infra.simulation.mixes.waits import WAITS
from infra.simulation.seeds import simulations
from infra.simulation.simulation import Simulation
from tasktrail import TasktrailError
from tasktrail.adapters.store import purging
from tasktrail.adapters.store.database import Store
from tasktrail.adapters.store.forgetting import tombstones
from tasktrail.commands.access import quotas
from tasktrail.commands.engine import staging, writer
from tasktrail.commands.engine.index import index
from tasktrail.commands.engine.index.jobs import Batches, LeasesByWorker
from tasktrail.commands.engine.index.ready import ReadyJobs
from tasktrail.commands.engine.retrying_log import RetryingLog
from tasktrail.commands.engine.state import State
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs import (
    control,
    debouncing,
    kept_outcomes,
    lifecycle,
    notes,
    signals,
    steps,
)
from tasktrail.commands.jobs import reactions as job_reactions
from tasktrail.commands.reactions import REACTIONS
from tasktrail.commands.tasks import firing, run_start
from tasktrail.domain.forgetting.plan import Plan
from tasktrail.domain.forgetting.selectors import Selector
from tasktrail.domain.jobs import events as jobs
from tasktrail.domain.jobs.events import LIVE, TRANSITIONS
from tasktrail.domain.jobs.job import CallRecord, Job, Wait
from tasktrail.domain.log import chain
from tasktrail.domain.log.events import event_types
from tasktrail.domain.trees import events as trees
from tasktrail.domain.trees.tree import Tree
from tasktrail.projections.engine.projection import RowChanges


def test_the_seeds_pass_and_reach_every_fault_and_most_events_of_jobs_trees_and_tasks():
    faults, events = Counter(), set()
    for _, simulation in simulations(range(1, 1 + 2 * len(THEMES))):
        simulation.run()
        faults += simulation.faults.counts
        events |= {event.name for event in simulation.history.events}
    assert faults.keys() == CHANCES.keys() - {"crash between steps of a purge"}
    kinds = ("job.", "tree.", "node.", "task.", "run.", "activation.", "inbound.")
    possible = {name for name in event_types() if name.startswith(kinds)}
    # A change to the writer changes the random draws, so these few seeds may miss any rare event.
    assert len(possible - events) < len(possible) / 6, possible - events


def test_the_seeds_that_forget_pass(full):
    faults, is_retention = Counter(), set()
    for _, simulation in simulations(range(1, 46) if full else [2, 3, 44], 3, forgets=True):
        simulation.run()
        faults += simulation.faults.counts
        is_retention |= {one.body.retention for one in simulation.history.named("erasure.begun")}
    assert is_retention == {True, None} and faults["crash between steps of a purge"]


def test_a_seed_passes_on_each_database(db):
    with Store(db, create=True) as store:
        simulation = Simulation(THEMES.index(EVERYTHING), store, project=True, turns=40)
        simulation.run()
    assert simulation.history.named("job.succeeded") and simulation.faults.counts


def test_a_seed_gives_the_same_log_after_any_other_seed():
    logs = []
    for _, simulation in simulations([6, 13, 6]):
        simulation.run()
        logs.append([event.state for event in simulation.history.events])
    assert logs[0] == logs[2] != logs[1]


def test_seeds_give_the_same_logs_in_another_process(capsys):
    options = ["--first", "5", "--seeds", "3"]
    command = [sys.executable, "-m", "infra.simulation", *options]
    environment = os.environ | {"PYTHONHASHSEED": "random"}
    printed = subprocess.check_output(command, cwd=ROOT, env=environment, text=True)
    assert program.main(options) == 0
    assert printed.split("digest")[1] == capsys.readouterr().out.split("digest")[1]


def test_the_program_names_the_seed_that_fails(monkeypatch, capsys):
    a_seal_over_other_bytes(monkeypatch)
    assert program.main(["--first", "7", "--seeds", "1"]) == 1
    assert "seed 7 failed" in capsys.readouterr().err


def around(patch, owner, name, replacement):
    original = getattr(owner, name)
    patch.setattr(owner, name, lambda *given, **named: replacement(original, *given, **named))


def a_release_that_crashes(patch):
    patch.setattr(lifecycle, "release", lambda unit, job: 1 / 0)


def a_failed_commit_taken_for_stored(patch):
    def commit(self, events, blobs):
        with suppress(TasktrailError):
            self._log.append(events, blobs)

    around(
        patch,
        RetryingLog,
        "commit",
        lambda real, self, events, blobs: (commit if events[1:] else real)(self, events, blobs),
    )


def receipts_that_hold_no_result(patch):
    around(patch, writer.Writer, "_write_receipt", lambda real, self, sent, _: real(self, sent, {}))


def a_repeat_that_is_executed(patch):
    def answer(real, self, sent):
        if self._receipt(sent):
            unit = Unit(self.world, sent.principal, sent.decision.name, sent.command_id)
            with suppress(Exception):
                staging.run(
                    self.world, REACTIONS, unit, lambda u: sent.decision.handler(u, sent.message)
                )
        return real(self, sent)

    around(patch, writer.Writer, "_answer_from_receipt", answer)


def an_ended_job_that_is_cancelled(patch):
    patch.setitem(TRANSITIONS, jobs.Cancelled, (LIVE | set(jobs.ENDS.values()), "cancelled"))

    def family(real, unit, job):
        found = real(unit, job)
        is_top = not (job.parent_id or job.origin)
        return found._replace(live=[job.id]) if is_top and not found.live else found

    around(patch, control, "_family", family)
    # Otherwise the index, which counts that job's end twice, would give it away first.
    patch.setattr(driver, "memory_follows_the_log", lambda *_: None)


def a_step_that_is_forgotten(patch):
    patch.setattr(steps, "step_record", lambda job, step: CallRecord("f", 0, 0, settled=False))


def a_call_that_finishes_twice(patch):
    def emit(real, unit, stream, body, *rest, **named):
        if isinstance(body, trees.CallFinished):
            real(unit, stream, body, *rest, **named)
        return real(unit, stream, body, *rest, **named)

    def apply(real, tree, event):
        if isinstance(event.body, trees.CallFinished) and event.body.node_id not in tree.calls:
            tree.version = event.version
        else:
            real(tree, event)

    around(patch, Unit, "emit", emit)
    around(patch, Tree, "apply", apply)


def a_call_that_ignores_its_prior(patch):
    def emit(real, unit, stream, body, *rest, **named):
        if isinstance(body, trees.CallOpened):
            body.after = None
        return real(unit, stream, body, *rest, **named)

    around(patch, Unit, "emit", emit)


def a_slot_that_stays_armed(patch):
    def on_timer(real, unit, task):
        run_start.start(unit, task, run_start.Firing("schedule", True, task.due))
        real(unit, task)

    around(patch, firing, "on_timer", on_timer)


def a_retry_that_keeps_nothing(patch):
    patch.setattr(kept_outcomes, "outcomes_to_keep", lambda *_: [])


def a_suspension_with_no_open_wait(patch):
    around(patch, lifecycle, "release", lambda real, unit, job: lifecycle.suspend(unit, job))


def a_job_that_wakes_only_for_its_last_wait(patch):
    def record(real, unit, job, body, *cause):
        if not (isinstance(body, jobs.Queued) and job.waits):
            return real(unit, job, body, *cause)
        return None

    around(patch, Unit, "record", record)


def a_returned_signal_that_is_not_offered(patch):
    patch.setattr(notes, "_offer_unread", lambda *_: None)


def a_backoff_that_any_wait_ends(patch):
    patch.setattr(Wait, "holds_job", False)


def a_signal_that_stays_unread(patch):
    def resolved(real, job, at, body):
        unread = dict(job.signals)
        real(job, at, body)
        if not any(wait.signal_name for wait in job.open_waits):
            job.signals = unread

    around(patch, Job, "_wait_resolved", resolved)


def a_late_answer_that_is_kept(patch):
    patch.setattr(signals, "_require_keepable", lambda caller, job, _: signals.still_live(job))


def an_abandoned_step_that_goes_on(patch):
    patch.setattr(steps, "note_key", lambda *_: "no such note")


def a_move_that_is_forgotten(patch):
    def apply_other(real, job, event):
        if not isinstance(event.body, jobs.Moved):
            real(job, event)

    around(patch, Job, "_apply_other", apply_other)


def one_more(limit):
    return None if limit is None else limit + 1


def a_handler_that_runs_one_too_many(patch):
    around(patch, ReadyJobs, "limit_handler", lambda real, r, name, n: real(r, name, one_more(n)))


def an_owner_who_runs_one_too_many(patch):
    around(patch, ReadyJobs, "limit_owner", lambda real, r, owner, n: real(r, owner, one_more(n)))


def a_concurrency_key_that_is_ignored(patch):
    def spawned(real, job, *given):
        real(job, *given)
        job.concurrency_key = None

    around(patch, Job, "_spawned", spawned)


def a_handler_that_starts_one_too_many(patch):
    around(patch, ReadyJobs, "limit_starts", lambda real, r, name, n: real(r, name, one_more(n)))


def a_rate_key_that_is_ignored(patch):
    def spawned(real, job, *given):
        real(job, *given)
        job.rate_key = None

    around(patch, Job, "_spawned", spawned)


def a_delay_that_is_cut_short(patch):
    def wait_started(real, job, event, body):
        real(job, event, body)
        if body.kind == "delay":
            job.delay.until = event.at

    around(patch, Job, "_wait_started", wait_started)


def a_spawn_that_does_not_merge(patch):
    patch.setattr(debouncing, "waiting_job", lambda *_: None)


def a_batch_that_is_never_full(patch):
    patch.setattr(Batches, "is_full", lambda *_: False)


def a_quota_of_jobs_that_is_ignored(patch):
    patch.setattr(quotas, "require_jobs", lambda *_: None)


def a_quota_of_tasks_that_is_ignored(patch):
    patch.setattr(quotas, "require_each", lambda *_: None)


def an_owner_who_is_not_seated_again(patch):
    def seat(real, ready, owner):
        if ready._is_owner_full(owner):
            real(ready, owner)

    around(patch, ReadyJobs, "_apply_owner_limit", seat)


def a_waiter_that_is_not_woken(patch):
    others = [one for one in REACTIONS[jobs.Succeeded] if one is not job_reactions.wake_waiters]
    patch.setitem(REACTIONS, jobs.Succeeded, others)


def a_timer_that_is_not_set(patch):
    patch.setattr(index.Index, "_set_timer", lambda *_: None)


def a_held_query_that_is_not_woken(patch):
    patch.setattr(writer.Writer, "_wake_held", lambda self: None)


def a_discarded_unit_that_leaves_a_trace(patch):
    def discard(state, keep):
        del state.staged[keep:]
        return []

    patch.setattr(State, "discard", discard)


def an_index_that_keeps_ended_leases(patch):
    around(patch, LeasesByWorker, "track", lambda real, self, job: job.lease and real(self, job))


def a_projection_with_a_state_of_its_own(patch):
    numbers = count()

    def insert(real, rows, table, key, row):
        if "audit" not in table.name or next(numbers):
            real(rows, table, key, row)

    around(patch, RowChanges, "insert", insert)


def a_projection_that_misses_changes(patch):
    patch.setattr(RowChanges, "update", lambda *_, **__: None)


def a_seal_over_other_bytes(patch):
    careless = vars(chain) | {"digest": lambda *row: chain.digest(*row[:4], b"")}
    patch.setattr(writer, "chain", SimpleNamespace(**careless))


def a_plan_that_misses_new_work(patch):
    patch.setattr(Plan, "selects", lambda *_: False)


def a_selector_that_ignores_the_values_of_tags(patch):
    def selects(real, selector, traits):
        return real(selector, traits) or bool(selector.tags and traits.tags)

    around(patch, Selector, "selects", selects)


def a_hold_that_is_ignored(patch):
    patch.setattr(Plan, "is_held_by", lambda *_: False)


def a_purge_that_deletes_a_blob_in_use(patch):
    def purge(real, store, listing):
        real(store, listing)
        with store.transactions.writing() as connection:
            connection.exec_driver_sql("DELETE FROM blobs")

    around(patch, purging, "purge", purge)


def a_key_that_leaves_no_tombstone(patch):
    def add(real, connection, streams, listing):
        real(connection, [one for one in streams if not one.startswith("job/")], listing)

    around(patch, tombstones, "add", add)


PLANTED = {
    a_release_that_crashes: (violations.NO_CRASH, JOBS),
    a_failed_commit_taken_for_stored: (violations.NOTHING_LOST, JOBS),
    receipts_that_hold_no_result: (violations.NOTHING_LOST, JOBS),
    a_repeat_that_is_executed: (violations.ONCE, JOBS),
    an_ended_job_that_is_cancelled: (violations.ONE_END, JOBS),
    a_step_that_is_forgotten: (violations.ONE_STEP_RESULT, JOBS),
    a_call_that_finishes_twice: (violations.ONE_CALL_RESULT, TREES),
    a_call_that_ignores_its_prior: (violations.IN_ORDER, TREES),
    a_slot_that_stays_armed: (violations.ONE_RUN, TASKS),
    a_retry_that_keeps_nothing: (violations.KEPT, JOBS | RETRIES),
    a_suspension_with_no_open_wait: (violations.CAN_WAKE, JOBS),
    a_job_that_wakes_only_for_its_last_wait: (violations.CAN_WAKE, JOBS | WAITS),
    a_returned_signal_that_is_not_offered: (violations.CAN_WAKE, JOBS | WAITS),
    a_backoff_that_any_wait_ends: (violations.FULL_BACKOFF, JOBS | WAITS),
    a_signal_that_stays_unread: (violations.READ_ONCE, JOBS | WAITS),
    a_late_answer_that_is_kept: (violations.RIGHT_WAIT, JOBS | WAITS),
    an_abandoned_step_that_goes_on: (violations.ABANDONED, JOBS | WAITS),
    a_move_that_is_forgotten: (violations.SAME_VERSION, JOBS | DEPLOYS),
    a_handler_that_runs_one_too_many: (violations.WITHIN_LIMITS, JOBS | LIMITS),
    an_owner_who_runs_one_too_many: (violations.WITHIN_LIMITS, JOBS | LIMITS),
    a_concurrency_key_that_is_ignored: (violations.WITHIN_LIMITS, JOBS),
    a_handler_that_starts_one_too_many: (violations.WITHIN_RATE, JOBS | RETRIES | FLOW),
    a_rate_key_that_is_ignored: (violations.WITHIN_RATE, JOBS | RETRIES | FLOW),
    a_delay_that_is_cut_short: (violations.NOT_EARLY, JOBS | RETRIES | FLOW),
    a_spawn_that_does_not_merge: (violations.MERGED, JOBS | RETRIES | FLOW),
    a_batch_that_is_never_full: (violations.WITHIN_LIMITS, JOBS),
    a_quota_of_jobs_that_is_ignored: (violations.WITHIN_LIMITS, JOBS | LIMITS),
    a_quota_of_tasks_that_is_ignored: (violations.WITHIN_LIMITS, TASKS | LIMITS),
    an_owner_who_is_not_seated_again: (violations.REBUILT, JOBS | LIMITS),
    a_waiter_that_is_not_woken: (violations.NOTHING_STUCK, JOBS),
    a_timer_that_is_not_set: (violations.NOTHING_STUCK, JOBS),
    a_held_query_that_is_not_woken: (violations.NOTHING_STUCK, JOBS),
    a_discarded_unit_that_leaves_a_trace: (violations.REBUILT, JOBS),
    an_index_that_keeps_ended_leases: (violations.REBUILT, JOBS),
    a_projection_with_a_state_of_its_own: (violations.PROJECTED, JOBS),
    a_projection_that_misses_changes: (violations.PROJECTED, JOBS),
    a_seal_over_other_bytes: (violations.CHAIN, JOBS),
}


@pytest.mark.parametrize("plant", PLANTED, ids=lambda plant: plant.__name__)
def test_a_planted_fault_is_caught_by_its_check(monkeypatch, plant):
    check, theme = PLANTED[plant]
    plant(monkeypatch)
    seeds = range(THEMES.index(theme), 1000, len(THEMES))[1:]
    # In some seeds, another check comes upon the fault first.
    caught = []
    for _, simulation in simulations(seeds, 1 if check == violations.PROJECTED else 1000):
        try:
            simulation.run()
        except Violation as violation:
            caught.append(violation.check)
            if violation.check == check or len(caught) == 5:
                break
    assert check in caught


@pytest.mark.parametrize(
    ("plant", "check"),
    [
        (a_hold_that_is_ignored, violations.HELD),
        *(
            pytest.param(*case, marks=pytest.mark.full)
            for case in [
                (a_plan_that_misses_new_work, violations.ALL_GOES),
                (a_selector_that_ignores_the_values_of_tags, violations.NOTHING_ELSE),
                (a_purge_that_deletes_a_blob_in_use, violations.UNCHANGED),
                (a_key_that_leaves_no_tombstone, violations.NOT_AGAIN),
            ]
        ),
    ],
)
def test_a_planted_fault_of_forgetting_is_caught_by_its_check(monkeypatch, plant, check):
    plant(monkeypatch)
    seeds = range(len(FORGETTING_THEMES), 200, len(FORGETTING_THEMES))
    with pytest.raises(Violation) as caught:
        for _, simulation in simulations(seeds, 1000, forgets=True):
            simulation.run()
    assert caught.value.check == check
