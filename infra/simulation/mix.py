"""The random commands. To add one, give its route a weight and a function that makes its fields."""

from collections.abc import Callable
from typing import Any

from infra.simulation.scene import Fields, Scene, lease_of
from tasktrail import drafts
from tasktrail.domain import limits
from tasktrail.domain.jobs.handlers import OFFLINE, Handler
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.wire import times

Mix = dict[str, tuple[float, Callable[[Scene], Fields]]]

HANDLERS = {"h": "1", "judge": "1", "tool:t": "1"}
SUPERVISORS = {OFFLINE + name: "1" for name in ("h", "tool:t")}
VERSIONED = ("h", "tool:t")
VERSIONS = ("1", "2", "3")
WORKERS = ("w1", "w2")
MEMBER = {"team": "ops", "principal": "alice"}
RETRY = {"max_attempts": 2}
TRACEPARENT = f"00-{'1' * 32}-{'2' * 16}-01"


def _value(s: Scene) -> Any:
    if s.dice.random() < 0.02:
        return str(s.dice.random()) + "x" * limits.INLINE_VALUE_BYTES
    return s.one_of(None, 1, "text", {"a": [1]})


def _error(s: Scene) -> Fields:
    return {"error": {"code": "c", "message": "m", "retryable": s.one_of(True, True, False)}}


def _owned(s: Scene) -> Fields:
    """`by` is the sender, who is otherwise the admin."""
    return s.one_of({}, {}, {"by": "alice", "destination": "team:ops"})


# Jobs


def _spawn(s: Scene) -> Fields:
    options = {"retry": s.one_of(None, RETRY), "priority": s.one_of(None, 1), "timeout_s": 9}
    if s.dice.random() < 0.3:
        options |= {"concurrency_key": s.one_of(*"xxy"), "concurrency_limit": s.one_of(None, 2)}
    return {"handler": "h", "input": _value(s), "tags": {"t": s.one_of(*"ab")}, **options}


def _join(s: Scene, fits: Callable[[Job], object] = lambda job: True) -> Fields:
    return {
        "dependencies": {str(n): s.job(fits).id for n in range(s.dice.randint(1, 3))},
        "condition": s.one_of("all", "any"),
        "failure_policy": s.one_of("require_success", "all_settled"),
    }


def _waits_freely(job: Job) -> bool:
    """Others wait only for what they started. A cycle through a batch or a tree is not refused."""
    return not (job.parent_id or job.origin)


def _spawn_root(s: Scene) -> Fields:
    join_or_owner = _join(s) if s.dice.random() < 0.3 else _owned(s)
    return _spawn(s) | join_or_owner | {"key": s.one_of(None, None, None, "k")}


def _spawn_child(s: Scene) -> Fields:
    call = s.keyed()
    join = _join(s, lambda job: job.parent_id == call["job_id"]) if s.dice.random() < 0.3 else {}
    return call | _spawn(s) | join


def _wait_for_jobs(s: Scene) -> Fields:
    job = s.leased()

    def fits(other: Job) -> bool:
        is_a_peer = other.owner == job.owner and other is not job
        return other.parent_id == job.id or (is_a_peer and _waits_freely(job))

    return lease_of(job) | _join(s, fits) | {"key": s.one_of(*"jkl")}


def _step(s: Scene) -> Fields:
    return s.lease() | {"key": s.one_of(*"ab"), "fingerprint": "f", "ran_us": s.one_of(None, 5)}


def _on_job(s: Scene) -> Fields:
    return {"job_id": s.job().id}


def _retry(s: Scene) -> Fields:
    """Mostly of a job that has something to keep."""
    ended = [job for job in s.history.all(Job) if job.status in ("failed", "cancelled")]
    job = s.recent(s.one_of(ended, *[[job for job in ended if job.journal_end]] * 3))
    trace = s.one_of(None, TRACEPARENT)
    return {"job_id": job.id, "from_step": s.one_of(None, None, None, *"ab"), "traceparent": trace}


def _give_up(s: Scene) -> Fields:
    job = s.job(lambda job: job.lease and job.marks)
    return lease_of(job) | {"error": {"code": "c", "message": "m", "retryable": False}}


def _spawn_again(s: Scene) -> Fields:
    """A retry asks for a child that the job before it had."""
    job = s.job(lambda job: job.lease and job.retry_of)
    spawns = (event.body for event in s.history.named("job.spawned"))
    child = s.recent([one for one in spawns if one.parent_id == job.retry_of and one.key])
    return lease_of(job) | {"key": child.key, "handler": "h", "input": child.input}


def _registered(s: Scene, name: str) -> str:
    [handler] = [one for one in s.history.all(Handler) if one.name == name]
    return s.one_of(*handler.versions)


def _claim(s: Scene) -> Fields:
    return {
        "worker_id": s.one_of(*WORKERS),
        "handlers": HANDLERS | SUPERVISORS | {name: _registered(s, name) for name in VERSIONED},
        "concurrency": s.one_of(2, 6, 20),
        "timeout_s": s.one_of(0, 20),
    }


WORK: Mix = {
    "command.worker.claim": (12, _claim),
    "command.worker.leave": (0.3, lambda s: {"worker_id": s.one_of(*WORKERS)}),
    "command.lease.succeed": (4, lambda s: s.lease(tool=False) | {"output": _value(s)}),
    "command.lease.fail": (2, lambda s: s.lease() | _error(s)),
    "command.lease.release": (0.5, Scene.lease),
    "command.lease.end_call": (3, lambda s: s.lease(tool=True) | {"value": _value(s)}),
    "engine.lease_expiry": (2, lambda s: s.lease() | {"reached_worker": s.one_of(True, False)}),
    "engine.timer": (0.5, lambda s: lease_of(s.job(lambda job: job.lease and job.lease.timeout_s))),
    "command.job.cancel": (1, _on_job),
    "command.team.add_member": (0.6, lambda s: MEMBER),
    "command.team.remove_member": (0.3, lambda s: MEMBER),
}

JOBS: Mix = {
    "command.job.spawn": (5, _spawn_root),
    "command.job.pause": (1, _on_job),
    "command.job.resume": (1, _on_job),
    "command.job.signal": (2, lambda s: _on_job(s) | {"name": "s", "payload": _value(s)}),
    "query.job.wait": (1, _on_job),
    "command.lease.spawn": (3, _spawn_child),
    "command.lease.spawn_children": (
        1.5,
        lambda s: s.keyed() | {"children": [_spawn(s)] * 3, "max_concurrency": s.one_of(1, 2)},
    ),
    "command.lease.cancel": (0.5, lambda s: s.lease() | {"target_id": s.job().id}),
    "command.lease.complete_step": (5, lambda s: _step(s) | {"output": _value(s)}),
    "command.lease.fail_step": (
        3,
        lambda s: _step(s) | _error(s) | {"attempt": s.one_of(1, 1, 2), "retry": RETRY},
    ),
    "command.lease.wait_for_dependencies": (7, _wait_for_jobs),
    "command.lease.wait_for_signal": (2, lambda s: s.keyed() | {"name": "s", "timeout_s": 30}),
    "command.lease.sleep": (1, lambda s: s.keyed() | {"seconds": s.one_of(0, 5)}),
    "command.lease.now": (0.5, Scene.keyed),
    "command.lease.reserve_send": (0.5, Scene.keyed),
    "command.lease.record_usage": (0.5, lambda s: s.keyed() | {"model": "m", "input_tokens": 1}),
}

RETRIES: Mix = {
    "command.job.retry": (14, _retry),
    "command.lease.fail for good": (8, _give_up),
    "command.lease.spawn again": (25, _spawn_again),
}

# Calls that are open side by side


def _staying(make_fields: Callable[[Scene], Fields]) -> Callable[[Scene], Fields]:
    return lambda s: make_fields(s) | {"stay": True}


def _ask(s: Scene) -> Fields:
    """A key always has the same options, so that a repeat finds its wait."""
    key = s.one_of(*"nopqrs")
    senders = {"r": ["bob"], "s": ["bob", "local"]}.get(key)
    return s.lease() | {"key": key, "name": "s", "timeout_s": 300, "senders": senders}


def _answer(s: Scene) -> Fields:
    """For a wait that has been opened, and may be closed by now."""
    asked = s.recent([one for one in s.history.named("job.wait_started") if one.body.name])
    aim = {"wait_key": asked.body.key, "wait_position": s.one_of(None, asked.position)}
    sender = s.one_of("local", *(asked.body.senders or ()))
    return {"by": sender, "job_id": asked.subject, "name": "s"} | s.one_of({}, {}, aim)


def _abandon(s: Scene) -> Fields:
    """Calls that are open or have their outcome, and now and then one that was never reported."""
    job = s.job(lambda job: job.lease and job.marks)
    made = [mark.split("\0") for mark in job.marks]
    calls = [one for one in made if one[0] in ("wait", "step", "send") and one[1]]
    chosen = s.dice.choices([*calls, *calls, ["step", "b", "1"]], k=s.one_of(1, 1, 2))
    notes = [
        {"kind": "abandoned", "call": call, "key": key, "version": version or None}
        for call, key, version in chosen
    ]
    return lease_of(job) | {"notes": notes}


def _give_back(s: Scene) -> Fields:
    """Abandon a wait that has taken a signal, mostly while another is open that could take it."""
    leased = [job for job in s.history.live(Job) if job.lease]
    asking = [job for job in leased if any(wait.signal_name for wait in job.open_waits)]
    jobs = {job.id: job for job in s.one_of(leased, asking, asking)}
    resolved = s.history.named("job.wait_resolved")
    taken = s.recent([one for one in resolved if one.body.signal_version and one.subject in jobs])
    note = {"kind": "abandoned", "call": "wait", "key": taken.body.key}
    return lease_of(jobs[taken.subject]) | {"notes": [note]}


def _report_too_late(s: Scene) -> Fields:
    notes = s.history.named("job.call_abandoned")
    abandoned = s.recent([one for one in notes if one.body.call == "step"])
    job = s.job(lambda job: job.id == abandoned.subject)
    return lease_of(job) | {"key": abandoned.body.key, "fingerprint": "f"}


def _note(s: Scene) -> Fields:
    job = s.leased()
    note = s.one_of(
        {"kind": "begun", "call": "step"},
        {"kind": "fired", "call": "timeout"},
        {"kind": "refused", "call": "child", "refusal": {"code": "invalid", "message": "m"}},
    )
    return lease_of(job) | {"notes": [note | {"key": s.one_of(*"ab"), "seen": job.journal_end}]}


def _suspend(s: Scene) -> Fields:
    job = s.leased()
    return lease_of(job) | {"journal_end": s.one_of(0, job.journal_end, job.journal_end)}


def _fail_having_acted(s: Scene) -> Fields:
    return s.lease() | _error(s) | {"acted_on": s.one_of([], [["step", "a", "1"]])}


def _reserve(s: Scene) -> Fields:
    return s.keyed() | {"use": s.one_of(*"12"), "fingerprint": s.one_of(*"fffg")}


def _send_outcome(s: Scene) -> Fields:
    send_id = s.recent(s.history.named("outbound.reserved")).subject
    return {"send_id": send_id} | s.one_of({"output": _value(s)}, _error(s))


def _record_send(s: Scene) -> Fields:
    reserved = s.recent(s.history.named("outbound.reserved"))
    job = s.job(lambda job: job.id == reserved.body.job_id)
    return lease_of(job) | _send_outcome(s) | {"send_id": reserved.subject}


WAITS: Mix = {
    "command.lease.wait_for_signal and stay": (14, _staying(_ask)),
    "command.lease.sleep and stay": (3, _staying(JOBS["command.lease.sleep"][1])),
    "command.lease.wait_for_dependencies and stay": (6, _staying(_wait_for_jobs)),
    "command.lease.fail_step and stay": (4, _staying(JOBS["command.lease.fail_step"][1])),
    "command.lease.suspend": (5, _suspend),
    "command.lease.wake": (2, lambda s: lease_of(s.job(lambda job: job.status == "suspended"))),
    "command.job.signal for a wait": (12, _answer),
    "command.lease.note to abandon": (6, _abandon),
    "command.lease.note to give a signal back": (20, _give_back),
    "command.lease.complete_step too late": (4, _report_too_late),
    "command.lease.note": (2, _note),
    "command.lease.patch": (1, lambda s: s.keyed() | {"applies": s.one_of(True, False)}),
    "command.lease.record_input": (1, lambda s: s.keyed() | {"input": _value(s)}),
    "command.lease.continue": (2.5, lambda s: s.lease() | {"input": _value(s)}),
    "command.lease.fail having acted": (2, _fail_having_acted),
    "command.lease.reserve_send with a use": (2, _reserve),
    "command.lease.record_send": (2, _record_send),
    "command.outbound.settle": (0.7, _send_outcome),
}

# Deploys


def _deploy(name: str) -> Callable[[Scene], Fields]:
    return lambda s: _limited(name)(s) | {"version": s.one_of(*VERSIONS)}


def _roll_back(s: Scene) -> Fields:
    return {"name": s.one_of(*VERSIONED), "version": s.one_of(*VERSIONS)}


def _move(s: Scene) -> Fields:
    job = s.job(lambda job: job.handler in VERSIONED)
    by_version = {"handler": job.handler, "version": job.handler_version or "1"}
    return s.one_of({"job_ids": [job.id]}, by_version) | {"to_version": _registered(s, job.handler)}


DEPLOYS: Mix = {
    "command.handler.register a version": (3, _deploy("h")),
    "command.tool.register a version": (1, _deploy("t")),
    "command.handler.rollback": (2, _roll_back),
    "command.job.move": (5, _move),
}

# Limits


def _set_quota(s: Scene) -> Fields:
    """Mostly near what is in use, so that it is soon reached."""
    owner = s.one_of("local", "local", "team:ops")
    live = sum(job.owner == owner for job in s.history.live(Job))
    kind, limit = s.one_of(
        ("live_jobs", s.one_of(None, live // 2, live + 1, live + 1, live + 2)),
        ("running_jobs", s.one_of(None, 0, 1, 2, 3)),
        ("live_tasks", s.one_of(None, 0, 1, 2)),
    )
    return {"owner": owner, kind: limit}


def _limited(name: str) -> Callable[[Scene], Fields]:
    return lambda s: {"name": name, "concurrency": s.one_of(None, 1, 2, 3)}


LIMITS: Mix = {
    "command.quota.set": (4, _set_quota),
    "command.handler.register": (1.5, _limited("h")),
    "command.tool.register": (1, _limited("t")),
    "query.job.limit": (0.3, _on_job),
    "query.quota.list": (0.2, lambda s: {}),
}

# Trees


def _chains(s: Scene) -> Fields:
    call = drafts.tool_call
    nodes = [call("t"), call("t"), call("unknown"), drafts.message("m", "user")]
    chains = [s.dice.choices(nodes, k=s.dice.randint(1, 3)) for _ in range(s.one_of(1, 1, 2))]
    return {"chains": chains, "on_error": s.one_of("continue", "stop")}


def _append(s: Scene) -> Fields:
    if s.one_of(True, False):
        return _chains(s) | _owned(s) | {"entry_node": "t"}
    tree_id, node_id = s.node()
    return _chains(s) | {"tree_id": tree_id, "after": s.one_of(None, node_id)}


def _on_tree(s: Scene) -> Fields:
    return {"tree_id": s.tree().id}


def _cancel_call(s: Scene) -> Fields:
    tree = s.tree(lambda tree: tree.calls)
    return {"tree_id": tree.id, "node_id": s.one_of(None, *tree.calls)}


def _wait_for_tree(s: Scene) -> Fields:
    job = s.leased()
    tree = s.tree(lambda tree: _waits_freely(job) or tree.parent_job_id == job.id)
    turn = s.one_of(None, tree.turns or None)
    return lease_of(job) | {"key": s.one_of(*"tu"), "tree_id": tree.id, "turn": turn}


def _say(s: Scene) -> Fields:
    on_busy = s.one_of("queue", "interject", "fork", "cancel")
    return _on_tree(s) | {"text": "hi", "on_busy": on_busy}


def _subtasks(s: Scene) -> Fields:
    return s.lease(tool=True) | _chains(s) | {"take_interjections": s.one_of(True, False)}


TREES: Mix = {
    "command.tree.append": (3, _append),
    "command.tree.say": (3, _say),
    "command.tree.cancel": (1, _cancel_call),
    "command.tree.pause": (0.7, _on_tree),
    "command.tree.resume": (1, _on_tree),
    "query.tree.wait": (0.5, _on_tree),
    "command.lease.begin_call": (1, lambda s: s.lease(tool=True)),
    "command.lease.end_call with subtasks": (5, _subtasks),
    "command.lease.call_tool": (1, lambda s: s.keyed() | {"name": "t"}),
    "command.lease.append": (2, lambda s: s.keyed() | _chains(s) | {"entry_node": "t"}),
    "command.lease.wait_for_tree": (8, lambda s: _wait_for_tree(s) | s.one_of({}, {"stay": True})),
    "command.lease.wait_for_signal": JOBS["command.lease.wait_for_signal"],
}

# Tasks


def _timing(s: Scene) -> Fields:
    schedule = {"schedule": {"start_at": s.time(-3, 3)}}
    repeat = {"repeat": {"frequency": "minutely", "count": s.one_of(None, 2, 6)}}
    trigger = {"trigger": {"medium": "m", "judge": s.one_of(None, "none", "judge")}}
    cleared = {"schedule": None, "repeat": None, "trigger": None}
    return cleared | s.one_of({}, schedule, repeat, schedule | repeat, trigger)


def _apply(s: Scene) -> Fields:
    task = _timing(s) | _owned(s) | s.one_of({"entrypoint": "h"}, {"entry_node": "t"})
    # A series that has no end would make up for a long leap of the clock with a hundred runs.
    is_endless = task["repeat"] and not task["repeat"]["count"]
    policies = {
        "missed": s.one_of("once", "skip", "once" if is_endless else "all"),
        "overlap": s.one_of("allow", "skip"),
    }
    by = task.pop("by", "local")
    return {"by": by, "tasks": [{"name": s.one_of(*"abc"), "description": "d"} | task | policies]}


def _on_task(s: Scene) -> Fields:
    return {"task_id": s.task().id}


def _on_run(s: Scene) -> Fields:
    return {"run_key": s.run().key}


def _update_instance(s: Scene) -> Fields:
    task = s.task()
    change = s.one_of(
        {"status": "cancelled"}, {"start_at": s.time(-2, 3)}, {"start_at": None}, {"input": 1}
    )
    return {"task_id": task.id, "instance_id": task.instances - 1} | change


def _due(s: Scene) -> Fields:
    task = s.task(lambda task: task.due or task.last_slot)
    slot = times.rfc3339(s.one_of(task.due, task.due, task.last_slot) or s.now)
    return {"task_id": task.id, "scheduled_for": slot, "activation_revision": task.revision}


def _use_token(s: Scene) -> Fields:
    received = s.history.named("inbound.received")
    attempt = s.recent([attempt for event in received for attempt in event.body.attempts])
    return attempt.model_dump(exclude={"judge"})


def _in_review(s: Scene) -> Fields:
    return {"task_id": s.task(lambda task: task.submissions_left).id}


def _attach(s: Scene) -> Fields:
    case = {"equivalence_manifest": {"a": 1}, "anti_oversimplification_checklist": ["a"]}
    return _in_review(s) | {"entrypoint": "h", "rationale": "r"} | case


def _submit(s: Scene) -> Fields:
    return _in_review(s) | {"certification_evidence": {}, "promotion_rationale": "r"}


TASKS: Mix = {
    "command.task.apply": (4, _apply),
    "command.task.update": (1.5, lambda s: _on_task(s) | s.one_of(_timing(s), {"name": "z"})),
    "command.task.update_instance": (2, _update_instance),
    "command.task.pause": (0.7, _on_task),
    "command.task.resume": (1.5, _on_task),
    "command.task.cancel": (0.7, lambda s: _on_task(s) | {"stop_active": s.one_of(True, False)}),
    "command.task.delete": (0.7, _on_task),
    "command.task.execute": (1.5, _on_task),
    "command.task.execute with a token": (1.5, _use_token),
    "command.task.due": (2, _due),
    "command.task.waive_certification": (0.7, lambda s: _on_task(s) | {"reason": "r"}),
    "command.review.open": (1, _on_task),
    "command.review.attach_entrypoint": (2, _attach),
    "command.review.submit_certification": (3, _submit),
    "command.review.close": (1, _in_review),
    "command.inbound.receive": (2, lambda s: {"medium": "m", "source_ref": s.one_of(*"abcdef")}),
    "command.run.pause": (0.7, _on_run),
    "command.run.resume": (0.7, _on_run),
    "command.run.stop": (0.7, _on_run),
    "command.run.interject": (1, lambda s: _on_run(s) | {"message": "m"}),
    "query.run.wait": (0.5, _on_run),
    "command.lease.command": (
        0.5,
        lambda s: (
            s.keyed() | {"name": s.one_of("task.execute", "task.cancel"), "fields": _on_task(s)}
        ),
    ),
    "command.worker.claim in a lane": (
        2,
        lambda s: in_lane(s.job(lambda job: job.lane).lane) | {"concurrency": 2},
    ),
}


def in_lane(lane: str | None) -> Fields:
    return {"worker_id": lane, "lane": lane, "handlers": HANDLERS, "timeout_s": 0}


EVERYTHING = JOBS | TREES | TASKS | RETRIES | LIMITS | WAITS | DEPLOYS
THEMES = [
    JOBS,
    TREES,
    TASKS,
    JOBS | RETRIES,
    JOBS | LIMITS,
    TASKS | LIMITS,
    EVERYTHING,
    JOBS | TREES | RETRIES,
    JOBS | TASKS | RETRIES,
    TREES | TASKS,
    TREES | LIMITS,
    JOBS | WAITS,
    JOBS | WAITS | RETRIES,
    JOBS | TREES | WAITS,
    JOBS | DEPLOYS,
]
"""Seeds take these in turn, beside `WORK`, since a narrow mix goes deeper than a wide one."""
