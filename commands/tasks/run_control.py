"""Steering a run: pause, resume, interject, stop, and wait for its end."""

from tasktrail.commands.engine import declare
from tasktrail.commands.engine.requests import Hold, Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs import signals
from tasktrail.commands.tasks import agent_jobs, run_end
from tasktrail.commands.tasks.guards import RUN_OWNER, RUN_READER, record
from tasktrail.commands.trees import messages
from tasktrail.domain import limits
from tasktrail.domain.jobs import events as jobs
from tasktrail.domain.tasks import run as runs
from tasktrail.domain.tasks import views
from tasktrail.domain.tasks.definition import Description
from tasktrail.domain.tasks.run import Run
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Command, Done, Line, Name, Query, Result, WaitTimeout


class RunCommand(Command):
    run_key: Name


class PauseRun(RunCommand):
    """Hold each job of the run at its next step."""


class ResumeRun(RunCommand):
    """Let a paused run go on."""


class Interject(RunCommand):
    """Send a message to a run. A tree gets it as an interjection, a job as the signal `interject`.

    If a worker has a model, the model reads the message too, and stops the run if it asks for that.
    """

    message: Description


class StopRun(RunCommand):
    """Cancel a run and all its work. If it had already ended, `state` says how."""

    reason: Line | None = None


class RunStopped(Result):
    state: runs.State


class WaitForRun(Query):
    """Wait until the run ends or `timeout_s` passes, and then answer like `run.get`."""

    run_key: Name
    timeout_s: WaitTimeout = limits.DEFAULT_WAIT_S


def _require_active(run: Run) -> None:
    if not run.live:
        message = f"run {run.key} has already ended as {run.state}"
        raise TasktrailError("conflict", message, "run_key", run.state)


@declare.command("run.pause", who=RUN_OWNER, returns=Done, open_to_jobs=True)
def pause(unit: Unit, command: PauseRun, run: Run) -> Reply:
    return _set_paused(unit, run, True)


@declare.command("run.resume", who=RUN_OWNER, returns=Done, open_to_jobs=True)
def resume(unit: Unit, command: ResumeRun, run: Run) -> Reply:
    return _set_paused(unit, run, False)


def _set_paused(unit: Unit, run: Run, paused: bool) -> Reply:
    _require_active(run)
    if run.paused != paused:
        cause = record(unit, run, runs.Paused() if paused else runs.Resumed())
        for job in map(unit.known_job, unit.index.scoped_jobs.of(run.stream)):
            if job.paused != paused and job.id != run.supervisor_id:
                unit.record(job, jobs.Paused() if paused else jobs.Resumed(), cause)
    return {}


@declare.command("run.interject", who=RUN_OWNER, returns=Done, open_to_jobs=True)
def interject(unit: Unit, command: Interject, run: Run) -> Reply:
    _require_active(run)
    text = command.message
    if run.job_id:
        signal = signals.SendSignal(job_id=run.job_id, name=runs.INTERJECTION, payload=text)
        signals.signal(unit, signal)
    else:
        messages.say(unit, messages.Say(tree_id=run.tree_id, text=text, on_busy="interject"))
    with unit.because(record(unit, run, runs.Interjected())):
        agent_jobs.classify(unit, run, text)
    return {}


@declare.command("run.stop", who=RUN_OWNER, returns=RunStopped, open_to_jobs=True)
def stop(unit: Unit, command: StopRun, run: Run) -> Reply:
    if run.live:
        run_end.stop(unit, run, command.reason)
    return {"state": run.state}


@declare.query("run.wait", who=RUN_READER, returns=views.RunInfo, may_hold=True)
def wait(unit: Unit, query: WaitForRun, run: Run) -> Reply | Hold:
    if run.live and not unit.time_is_up:
        return Hold(run.stream)
    end = views.NOT_ENDED if run.live else views.end_fields(unit.event(run.stream, run.version))
    return {**views.start_fields(unit.event(run.stream, 1)), "paused": run.paused, **end}
