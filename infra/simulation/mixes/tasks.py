"""Random commands on tasks, runs and reviews."""

from infra.simulation.mixes.fields import Mix, claim_in_lane, random_owner
from infra.simulation.picker import Fields, Picker
from tasktrail.domain.wire import times


def _timing(pick: Picker) -> Fields:
    schedule = {"schedule": {"start_at": pick.time(-3, 3)}}
    repeat = {"repeat": {"frequency": "minutely", "count": pick.one_of(None, 2, 6)}}
    trigger = {"trigger": {"medium": "m", "judge": pick.one_of(None, "none", "judge")}}
    cleared = {"schedule": None, "repeat": None, "trigger": None}
    return cleared | pick.one_of({}, schedule, repeat, schedule | repeat, trigger)


def _apply(pick: Picker) -> Fields:
    task = (
        _timing(pick) | random_owner(pick) | pick.one_of({"entrypoint": "h"}, {"entry_node": "t"})
    )
    # With `missed="all"`, an endless series would start a hundred runs after a jump of the clock.
    is_endless = task["repeat"] and not task["repeat"]["count"]
    policies = {
        "missed": pick.one_of("once", "skip", "once" if is_endless else "all"),
        "overlap": pick.one_of("allow", "skip"),
    }
    by = task.pop("by", "local")
    return {
        "by": by,
        "tasks": [{"name": pick.one_of(*"abc"), "description": "d"} | task | policies],
    }


def _on_task(pick: Picker) -> Fields:
    return {"task_id": pick.task().id}


def _on_run(pick: Picker) -> Fields:
    return {"run_key": pick.run().key}


def _update_instance(pick: Picker) -> Fields:
    task = pick.task()
    change = pick.one_of(
        {"status": "cancelled"}, {"start_at": pick.time(-2, 3)}, {"start_at": None}, {"input": 1}
    )
    return {"task_id": task.id, "instance_id": task.instances - 1} | change


def _due(pick: Picker) -> Fields:
    task = pick.task(lambda task: task.due or task.last_slot)
    slot = times.rfc3339(pick.one_of(task.due, task.due, task.last_slot) or pick.now)
    return {"task_id": task.id, "scheduled_for": slot, "activation_revision": task.revision}


def _use_token(pick: Picker) -> Fields:
    received = pick.history.named("inbound.received")
    attempt = pick.recent([attempt for event in received for attempt in event.body.attempts])
    return attempt.model_dump(exclude={"judge"})


def _in_review(pick: Picker) -> Fields:
    return {"task_id": pick.task(lambda task: task.submissions_left).id}


def _attach(pick: Picker) -> Fields:
    case = {"equivalence_manifest": {"a": 1}, "anti_oversimplification_checklist": ["a"]}
    return _in_review(pick) | {"entrypoint": "h", "rationale": "r"} | case


def _submit(pick: Picker) -> Fields:
    return _in_review(pick) | {"certification_evidence": {}, "promotion_rationale": "r"}


def _update(pick: Picker) -> Fields:
    return _on_task(pick) | pick.one_of(_timing(pick), {"name": "z"})


def _cancel(pick: Picker) -> Fields:
    return _on_task(pick) | {"stop_active": pick.one_of(True, False)}


def _receive(pick: Picker) -> Fields:
    return {"medium": "m", "source_ref": pick.one_of(*"abcdef")}


def _command_from_a_job(pick: Picker) -> Fields:
    call = pick.keyed()
    return call | {"name": pick.one_of("task.execute", "task.cancel"), "fields": _on_task(pick)}


def _claim_in_a_lane(pick: Picker) -> Fields:
    return claim_in_lane(pick.job(lambda job: job.lane).lane) | {"concurrency": 2}


TASKS: Mix = {
    "command.task.apply": (4, _apply),
    "command.task.update": (1.5, _update),
    "command.task.update_instance": (2, _update_instance),
    "command.task.pause": (0.7, _on_task),
    "command.task.resume": (1.5, _on_task),
    "command.task.cancel": (0.7, _cancel),
    "command.task.delete": (0.7, _on_task),
    "command.task.execute": (1.5, _on_task),
    "command.task.execute with a token": (1.5, _use_token),
    "command.task.due": (2, _due),
    "command.task.waive_certification": (0.7, lambda pick: _on_task(pick) | {"reason": "r"}),
    "command.review.open": (1, _on_task),
    "command.review.attach_entrypoint": (2, _attach),
    "command.review.submit_certification": (3, _submit),
    "command.review.close": (1, _in_review),
    "command.inbound.receive": (2, _receive),
    "command.run.pause": (0.7, _on_run),
    "command.run.resume": (0.7, _on_run),
    "command.run.stop": (0.7, _on_run),
    "command.run.interject": (1, lambda pick: _on_run(pick) | {"message": "m"}),
    "query.run.wait": (0.5, _on_run),
    "command.lease.command": (0.5, _command_from_a_job),
    "command.worker.claim in a lane": (2, _claim_in_a_lane),
}
