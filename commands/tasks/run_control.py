"""The handle of a run: pause, resume, interject, stop, and wait for its end."""

from collections.abc import Iterable
from typing import Any

from tasktrail.commands.engine.requests import Hold, Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs import signals
from tasktrail.commands.tasks import agent_jobs, run_end
from tasktrail.commands.tasks.guards import readable_run, record, require_change
from tasktrail.commands.trees import messages
from tasktrail.domain import limits
from tasktrail.domain.jobs import events as jobs
from tasktrail.domain.tasks import run as runs
from tasktrail.domain.tasks import views
from tasktrail.domain.tasks.definition import Description
from tasktrail.domain.tasks.run import Run
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Command, Line, Name, Query, Result, WaitTimeout


class RunCommand(Command):
    run_key: Name


class PauseRun(RunCommand):
    """Hold each job of the run at its next step."""


class ResumeRun(RunCommand):
    """Let a paused run go on."""


class Interject(RunCommand):
    """Give a run a message: an interjection in its tree, or the signal `interject` to its job.

    If a worker has a model, that reads it too, and stops the run if the message asks for that.
    """

    message: Description


class StopRun(RunCommand):
    """Cancel a run and all its work. `state` is how it has ended, which may be otherwise."""

    reason: Line | None = None


class RunStopped(Result):
    state: runs.State


class WaitForRun(Query):
    """As `run.get`, as soon as the run ends or the time is up."""

    run_key: Name
    timeout_s: WaitTimeout = limits.DEFAULT_WAIT_S


def reads_run(log_id: str, principal: str, message: Any) -> Iterable[str]:
    return [runs.stream(message.run_key)]


def _changeable(unit: Unit, run_key: str) -> Run:
    run = readable_run(unit, run_key)
    require_change(unit, run.owner, f"run {run_key}")
    return run


def _active(unit: Unit, run_key: str) -> Run:
    run = _changeable(unit, run_key)
    if not run.live:
        message = f"run {run_key} has already ended as {run.state}"
        raise TasktrailError("conflict", message, "run_key", run.state)
    return run


def set_paused(unit: Unit, command: PauseRun | ResumeRun) -> Reply:
    run, paused = _active(unit, command.run_key), isinstance(command, PauseRun)
    if run.paused != paused:
        cause = record(unit, run, runs.Paused() if paused else runs.Resumed())
        for job in map(unit.known_job, unit.index.scoped_jobs.of(run.stream)):
            if job.paused != paused and job.id != run.supervisor_id:
                unit.record(job, jobs.Paused() if paused else jobs.Resumed(), cause)
    return {}


def interject(unit: Unit, command: Interject) -> Reply:
    run, text = _active(unit, command.run_key), command.message
    if run.job_id:
        signal = signals.SendSignal(job_id=run.job_id, name=runs.INTERJECTION, payload=text)
        signals.signal(unit, signal)
    else:
        messages.say(unit, messages.Say(tree_id=run.tree_id, text=text, on_busy="interject"))
    with unit.because(record(unit, run, runs.Interjected())):
        agent_jobs.classify(unit, run, text)
    return {}


def stop(unit: Unit, command: StopRun) -> Reply:
    run = _changeable(unit, command.run_key)
    if run.live:
        run_end.stop(unit, run, command.reason)
    return {"state": run.state}


def wait(unit: Unit, query: WaitForRun) -> Reply | Hold:
    run, recall = readable_run(unit, query.run_key), unit.world.state.recall
    if run.live and not unit.time_is_up:
        return Hold(run.stream)
    end = views.NOT_ENDED if run.live else views.of_end(recall(run.stream, run.version))
    return {**views.of_start(recall(run.stream, 1)), "paused": run.paused, **end}
