"""The six stages of the demo, and the checks that make it a proof."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from infra.demonstration.app import HOLD_VARIABLE, NOTES_VARIABLE, Note, read_notes
from infra.demonstration.display import History, counted, heading, print_report, say
from infra.demonstration.engines import Engine
from infra.exiting import Failure

StepId = tuple[str, str]
"""A job's id and a step's key."""

POLL_S = 0.1
COMMIT_TIMEOUT_S = 60


def committed_steps(engine: Engine) -> set[StepId]:
    events = engine.events("log", "--type", "job.step_completed")
    return {(event["stream"].removeprefix("job/"), event["body"]["key"]) for event in events}


def steps_of(notes: Sequence[Note]) -> set[StepId]:
    return {(note.job_id, note.key) for note in notes}


def work_until_killed(engine: Engine, notes: Path) -> set[StepId]:
    """Returns the steps that had been committed when the process died."""
    process = engine.start_work({NOTES_VARIABLE: str(notes), HOLD_VARIABLE: "1"})
    while not any(note.held for note in read_notes(notes)):
        if engine.has_ended():
            process.kill()
            say("   The job ended with no file to work on, so there was no work to interrupt.")
            return committed_steps(engine)
        time.sleep(POLL_S)

    # In a small folder nothing may be committed yet, and then there would be nothing to prove.
    let_through = steps_of([note for note in read_notes(notes) if not note.held])
    deadline = time.monotonic() + COMMIT_TIMEOUT_S
    while missing := let_through - committed_steps(engine):
        if time.monotonic() > deadline:
            raise Failure(f"{counted(len(missing), 'step')} ran and never reached the log")
    process.kill()

    committed = committed_steps(engine)
    cut_off = steps_of(read_notes(notes)) - committed
    say(f"   Sent SIGKILL to {engine.working_process} (pid {process.pid}).")
    say(f"   Steps committed: {len(committed):,}")
    say(f"   Steps held between their work and their commit, to be cut off: {len(cut_off):,}")
    return committed


def work_to_the_end(engine: Engine, notes: Path) -> dict[str, Any]:
    engine.start_work({NOTES_VARIABLE: str(notes)})
    while not engine.has_ended():
        time.sleep(POLL_S)
    return engine.job()


def check_steps(
    committed: set[StepId], before: Sequence[Note], after: Sequence[Note], files: int
) -> None:
    """`before` and `after` are the callbacks that ran in the first process and in the second."""
    both = [*before, *after]
    twice = steps_of(before) & steps_of(after)
    say(f"   Callbacks run: {len(before):,} by the first process, {len(after):,} by the second")
    say(f"   Committed steps that ran again: {len(twice & committed):,} of {len(committed):,}")
    say(f"   Uncommitted steps that ran again, as they must: {len(twice - committed):,}")

    if unseen := committed - steps_of(before):
        raise Failure(f"the log has {counted(len(unseen), 'step')} that no callback noted")
    if twice & committed:
        raise Failure(f"{counted(len(twice & committed), 'committed step')} ran again")
    if lost := steps_of(before) - committed - twice:
        raise Failure(f"{counted(len(lost), 'uncommitted step')} never ran again")
    if len({(note.job_id, note.key, note.idempotency_key) for note in both}) != len(steps_of(both)):
        raise Failure("a step ran again under another idempotency key")
    # Work that was repeated under new job ids would slip past the checks above.
    jobs = len({note.job_id for note in both})
    if jobs != files + 1:
        raise Failure(f"{jobs:,} jobs ran steps, for one report on {counted(files, 'file')}")


def show_history(engine: Engine, job_id: str) -> None:
    events = engine.events("log", "--job", job_id)
    history = History(job_id, events)
    heading(f"4. The job's history, abridged from {len(events):,} events (audit log --job)")
    history.print_abridged()

    interrupted = {event["stream"] for event in events if event["type"] == "job.lease_expired"}
    ends = [event for event in events if event["type"] == "job.succeeded"]
    end = next((event for event in ends if event["stream"] in interrupted), ends[-1])
    which = "a job that the kill interrupted" if end["stream"] in interrupted else "the job"
    heading(f"5. Why {which} succeeded, newest cause first (audit why {end['position']})")
    for event in engine.events("why", str(end["position"])):
        history.print_event(event)


def rebuild_and_verify(engine: Engine, job: dict[str, Any]) -> None:
    for command in ("projections rebuild", "projections verify", "audit verify"):
        say(f"   {command + ':':<21}{engine.run(*command.split()).splitlines()[0]}")
    if engine.job() != job:
        raise Failure("the rebuilt projections show the job differently")


def demonstrate(engine: Engine, place: Path) -> None:
    before, after = place / "first-process.jsonl", place / "second-process.jsonl"
    heading("1. Start one child job for each file, and kill the process halfway")
    committed = work_until_killed(engine, before)

    heading("2. Start it again, and let the same job finish")
    job = work_to_the_end(engine, after)
    print_report(job["output"])

    heading("3. Compare the log with a file in which every callback noted that it ran")
    check_steps(committed, read_notes(before), read_notes(after), job["output"]["files"])

    show_history(engine, job["job_id"])

    heading("6. Rebuild the projections from the log, and verify both")
    rebuild_and_verify(engine, job)
