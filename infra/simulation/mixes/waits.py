"""Random commands for a job that has several calls open at once."""

from infra.simulation.mixes.fields import MakeFields, Mix, random_error, random_value
from infra.simulation.mixes.jobs import fail_step, sleep, wait_for_jobs
from infra.simulation.picker import Fields, Picker, lease_of
from tasktrail.domain.jobs.job import Job


def _staying(make_fields: MakeFields) -> MakeFields:
    """The same command, but the job keeps its lease and is not suspended."""
    return lambda pick: make_fields(pick) | {"stay": True}


def _ask(pick: Picker) -> Fields:
    """Waits for a signal. A key always has the same options, so repeating it is no conflict."""
    key = pick.one_of(*"nopqrs")
    senders = {"r": ["bob"], "s": ["bob", "local"]}.get(key)
    return pick.lease() | {"key": key, "name": "s", "timeout_s": 300, "senders": senders}


def _answer(pick: Picker) -> Fields:
    """Sends a signal for a recent wait, which may have closed since."""
    asked = pick.recent([one for one in pick.history.named("job.wait_started") if one.body.name])
    aim = {"wait_key": asked.body.key, "wait_position": pick.one_of(None, asked.position)}
    sender = pick.one_of("local", *(asked.body.senders or ()))
    return {"by": sender, "job_id": asked.subject, "name": "s"} | pick.one_of({}, {}, aim)


def _abandon(pick: Picker) -> Fields:
    """Abandons calls that the job has recorded, and sometimes a step that it never reported."""
    job = pick.job(lambda job: job.lease and job.call_records)
    made = [mark.split("\0") for mark in job.call_records]
    calls = [one for one in made if one[0] in ("wait", "step", "send") and one[1]]
    chosen = pick.rng.choices([*calls, *calls, ["step", "b", "1"]], k=pick.one_of(1, 1, 2))
    notes = [
        {"kind": "abandoned", "call": call, "key": key, "version": version or None}
        for call, key, version in chosen
    ]
    return lease_of(job) | {"notes": notes}


def _give_back(pick: Picker) -> Fields:
    """Abandons a wait that has taken a signal, preferably while another wait could take it."""
    leased = [job for job in pick.history.live(Job) if job.lease]
    asking = [job for job in leased if any(wait.signal_name for wait in job.open_waits)]
    jobs = {job.id: job for job in pick.one_of(leased, asking, asking)}
    resolved = pick.history.named("job.wait_resolved")
    taken = pick.recent(
        [one for one in resolved if one.body.signal_version and one.subject in jobs]
    )
    note = {"kind": "abandoned", "call": "wait", "key": taken.body.key}
    return lease_of(jobs[taken.subject]) | {"notes": [note]}


def _report_too_late(pick: Picker) -> Fields:
    notes = pick.history.named("job.call_abandoned")
    abandoned = pick.recent([one for one in notes if one.body.call == "step"])
    job = pick.job(lambda job: job.id == abandoned.subject)
    return lease_of(job) | {"key": abandoned.body.key, "fingerprint": "f"}


def _note(pick: Picker) -> Fields:
    job = pick.leased()
    note = pick.one_of(
        {"kind": "begun", "call": "step"},
        {"kind": "fired", "call": "timeout"},
        {"kind": "refused", "call": "child", "refusal": {"code": "invalid", "message": "m"}},
    )
    return lease_of(job) | {"notes": [note | {"key": pick.one_of(*"ab"), "seen": job.journal_end}]}


def _suspend(pick: Picker) -> Fields:
    job = pick.leased()
    return lease_of(job) | {"journal_end": pick.one_of(0, job.journal_end, job.journal_end)}


def _fail_having_acted(pick: Picker) -> Fields:
    return pick.lease() | random_error(pick) | {"acted_on": pick.one_of([], [["step", "a", "1"]])}


def _reserve(pick: Picker) -> Fields:
    return pick.keyed() | {"use": pick.one_of(*"12"), "fingerprint": pick.one_of(*"fffg")}


def _send_outcome(pick: Picker) -> Fields:
    send_id = pick.recent(pick.history.named("outbound.reserved")).subject
    return {"send_id": send_id} | pick.one_of({"output": random_value(pick)}, random_error(pick))


def _record_send(pick: Picker) -> Fields:
    reserved = pick.recent(pick.history.named("outbound.reserved"))
    job = pick.job(lambda job: job.id == reserved.body.job_id)
    return lease_of(job) | _send_outcome(pick) | {"send_id": reserved.subject}


def _wake(pick: Picker) -> Fields:
    return lease_of(pick.job(lambda job: job.status == "suspended"))


WAITS: Mix = {
    "command.lease.wait_for_signal and stay": (14, _staying(_ask)),
    "command.lease.sleep and stay": (3, _staying(sleep)),
    "command.lease.wait_for_dependencies and stay": (6, _staying(wait_for_jobs)),
    "command.lease.fail_step and stay": (4, _staying(fail_step)),
    "command.lease.suspend": (5, _suspend),
    "command.lease.wake": (2, _wake),
    "command.job.signal for a wait": (12, _answer),
    "command.lease.note to abandon": (6, _abandon),
    "command.lease.note to give a signal back": (20, _give_back),
    "command.lease.complete_step too late": (4, _report_too_late),
    "command.lease.note": (2, _note),
    "command.lease.patch": (1, lambda pick: pick.keyed() | {"applies": pick.one_of(True, False)}),
    "command.lease.record_input": (1, lambda pick: pick.keyed() | {"input": random_value(pick)}),
    "command.lease.continue": (2.5, lambda pick: pick.lease() | {"input": random_value(pick)}),
    "command.lease.fail having acted": (2, _fail_having_acted),
    "command.lease.reserve_send with a use": (2, _reserve),
    "command.lease.record_send": (2, _record_send),
    "command.outbound.settle": (0.7, _send_outcome),
}
