"""Valid requests for every route, each with a principal who may send it.

Throughout, `t` is the `Things` that the requests are about.
"""

import hashlib
from typing import NamedTuple

from tasktrail import drafts
from tests.support.populated import NOW, SLOT, encoded
from tests.support.tasks import CASE, EVIDENCE

ERROR = {"code": "c", "message": "m", "retryable": True}
RETRY = {"max_attempts": 2, "initial_backoff_ms": 10, "multiplier": 2, "max_backoff_ms": 100}
SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}}
WEEKLY = {"frequency": "weekly", "interval": 1, "weekdays": ["MO"], "time_of_day": "09:00"}
TRACED = {"traceparent": f"00-{'1' * 32}-{'2' * 16}-01"}
AT_ONCE = {"timeout_s": 0}


class Sample(NamedTuple):
    route: str
    by: str
    fields: dict


def samples(t):
    """The order of the samples is the same for any `t`."""
    return [
        Sample(route, by, fields)
        for by, table in (
            ("alice", _of_the_owner),
            ("worker", _of_the_worker),
            ("local", _of_admins),
        )
        for route, given in table(t).items()
        for fields in (given if isinstance(given, list) else [given])
    ]


def _of_the_owner(t):
    return _on_jobs(t) | _on_trees(t) | _on_tasks(t) | _on_history(t)


def _spawn(t):
    options = {"retry": RETRY, "timeout_s": 60, "priority": 1, "tags": {"a": "b"}}
    limited = {"concurrency_key": "k", "concurrency_limit": 2}
    return {"handler": "h", "input": {"a": 1}, "input_schema": SCHEMA, **options, **limited}


def _on_jobs(t):
    job, asking, place = {"job_id": t.job}, {"job_id": t.asking_job}, {"destination": t.destination}
    return {
        "command.job.spawn": [
            _spawn(t) | place | TRACED,
            {"handler": "h", "dependencies": {"it": t.child}} | place,
            {"handler": "h", "input_blob": t.upload},
        ],
        "command.job.pause": job,
        "command.job.resume": job,
        "command.job.signal": asking | {"name": "s", "payload": 1},
        "command.job.move": {"job_ids": [t.job], "to_version": "1"},
        "command.job.cancel": job,
        "command.job.retry": {"job_id": t.failed_job, "from_step": "step"},
        "command.outbound.settle": {"send_id": t.send, "output": 1},
        "command.blob.put": {
            "digest": hashlib.sha256(b"1").hexdigest(),
            "part": 0,
            "data": encoded(b"1"),
        },
        "query.job.get": [job, asking],
        "query.job.wait": [job | AT_ONCE, asking | AT_ONCE],
        "query.job.list": [{}, {"parent_id": t.job}, {"status": "suspended", "handler": "h"}],
        "query.question.list": [{}, {"to_me": True}, asking],
        "query.audit.positions": {"id": t.job},
        "query.job.steps": job,
        "query.job.beginning": [job, {"job_id": t.call_job}, {"job_id": t.run_job}],
        "query.job.journal": job,
        "query.job.results": job | {"entry": t.entry},
        "query.job.limit": {"job_id": t.limited_job},
        "query.quota.list": [{}, {"owner": t.owner}],
        "query.projections.rows": [
            {"name": "titles"},
            {"name": "titles", "owner": t.owner, "prefix": "job/"},
        ],
        "query.blob.get": {"digest": t.blob, "position": t.blob_position},
        "query.handler.list": [{}, {"name": t.client_tool}],
        "query.handler.workers": {"name": t.client_tool},
        "query.job.graph": [job, job | {"position": t.token}],
        "query.job.stats": {},
        "query.job.stream": [job | AT_ONCE, {"job_id": t.call_job} | AT_ONCE],
        "command.thread.append": place | {"name": f"new {t.key}", "append_id": "a", "entries": [1]},
        "query.thread.read": place | {"name": t.key},
        "query.thread.list": [{}, place],
        "command.token.add": {"digest": "1" * 64, "name": "n", "expires_in_s": 60},
        "command.token.revoke": {"token_id": t.http_token},
        "query.token.list": {},
        "query.access.whoami": {},
        "query.access.list": {},
        "query.server.status": {},
    }


def _chains(t):
    definition = drafts.tool_definition("d", "1", parameters=SCHEMA)
    return [[drafts.message("m", "user"), definition], [drafts.tool_call("t", {"a": 1})]]


def _on_trees(t):
    tree, place = {"tree_id": t.tree}, {"destination": t.destination}
    node = tree | {"node_id": t.node}
    return {
        "command.tree.append": [
            tree | {"chains": _chains(t), "after": t.node},
            place | {"chains": drafts.attachments([t.file]), "tool_settings": {"t": {"a": 1}}},
            place | {"chains": drafts.tool_call("t", use={"a": t.node}), **tree},
        ],
        "command.tree.say": [tree | {"text": "hi"}, place | {"text": "hi", "files": [t.file]}],
        "command.tree.import": place | {"tasks": [drafts.attachments([t.file]), *_chains(t)[0]]},
        "command.tree.configure": tree | {"tool_settings": {"t": {"a": 2}}},
        "command.tree.replay": place | {"tree_id": t.replay, "live_tools": ["t"]},
        "query.replay.get": {"tree_id": t.replay} | AT_ONCE,
        "query.replay.turns": {"tree_id": t.replay},
        "command.tree.pause": tree,
        "command.tree.resume": tree,
        "command.tree.cancel": [tree | {"node_id": t.call}, tree],
        "command.file.register": [
            place | {"name": "n", "data": encoded(b"1")},
            {"name": "n", "digest": t.upload},
        ],
        "command.author.revoke_key": {"public_key": t.public_key},
        "command.author.register_key": {"public_key": "C" * 43},
        "command.worker.claim": {"worker_id": "w", "handlers": {t.client_tool: "1"}} | AT_ONCE,
        "command.tool.register": {"name": "own", "worker_id": "w", "parameters": SCHEMA},
        "command.tool.withdraw": {"worker_id": "w"},
        "query.tree.get": [tree, tree | {"node_ids": [t.node]}],
        "query.tree.context": [node, node | {"strategy": "flattened", "audience": "llm"}],
        "query.tree.watch": tree | {"position": 0} | AT_ONCE,
        "query.tree.locate": {"node_id": t.node},
        "query.tree.info": tree,
        "query.tree.list": {},
        "query.tree.view": [tree, tree | {"newest_first": True, "position": t.position}],
        "query.tree.turn": tree | {"turn": 1} | AT_ONCE,
        "query.tree.wait": tree | AT_ONCE,
        "query.tree.stream": tree | AT_ONCE,
        "query.audit.request": {"sent_by": t.call_job},
        "query.approval.arguments": {"job_id": t.call_job},
        "query.tool.list": [{}, node],
        "query.file.get": [{"file_id": t.file}, {"file_id": t.file, "owner": t.owner}],
        "query.search.find": [
            {"text": "it", "kind": "task"},
            {"text": "it", "kind": "node"},
            tree | {"text": "it", "kind": "node"},
        ],
    }


def _on_tasks(t):
    task, run, place = {"task_id": t.task}, {"run_key": t.run}, {"destination": t.destination}
    new = {"name": "n", "description": "d", **place}
    weekly = {"schedule": {"start_at": SLOT}, "repeat": [WEEKLY], "timezone": "Europe/Paris"}
    cron = {"repeat": [{"cron": "0 9 * * 1-5", "until": "2030-01-01"}], "deadline": SLOT}
    trigger = {"trigger": {"medium": "m", "from_contact_ids": ["c"], "judge": "none"}}
    where = {"where": [{"field": "task_id", "op": "in", "value": [t.task]}]}
    lists = [{}, task, place, where]
    figures = [{}, {"group_by": ["task_id"], "metric": "max", "field": "task_id"} | where]
    return {
        "command.task.create": [new | weekly, new | {"entrypoint": t.function}],
        "command.task.create_many": {"tasks": [new | cron, new | trigger]},
        "command.task.apply": {"tasks": [new | {"key": t.key}]},
        "command.task.due": task | {"scheduled_for": SLOT, "activation_revision": t.revision},
        "command.task.update_instance": task | {"instance_id": 1, "start_at": "2027-02-01"},
        "command.task.update": task | weekly,
        "command.task.execute": [
            task,
            {"task_id": t.triggered_task, "trigger_attempt_token": t.attempt_token},
        ],
        "command.task.pause": task,
        "command.task.resume": task,
        "command.task.cancel": task | {"stop_active": True},
        "command.task.delete": {"task_id": t.triggered_task},
        "command.run.pause": run,
        "command.run.resume": run,
        "command.run.interject": run | {"message": "m"},
        "command.run.stop": run | {"reason": "r"},
        "command.inbound.receive": [
            {"medium": t.key, "source_ref": "1"},
            {"medium": t.key, "source_ref": "2", "address": "a@example.com"} | place,
        ],
        "command.contact.save": place | {"name": "n", "contact_id": t.contact, "addresses": ["a"]},
        "command.contact.remove": place | {"contact_id": t.contact},
        "command.function.store": place | {"name": "n", "code": "1", "input_schema": SCHEMA},
        "command.review.open": task,
        "command.review.attach_entrypoint": task | {"entrypoint": t.function} | CASE,
        "command.review.submit_certification": task
        | {"certification_evidence": EVIDENCE, "promotion_rationale": "r"},
        "command.review.close": task,
        "query.task.get": [task, {"key": t.key} | place],
        "query.task.list": lists,
        "query.task.aggregate": figures,
        "query.task.instances": task,
        "query.task.preview": [task, {"start_at": SLOT, "repeat": [WEEKLY], "after": NOW}],
        "query.activation.list": [*lists, {"soonest": True}],
        "query.activation.aggregate": figures,
        "query.run.get": run,
        "query.run.wait": run | AT_ONCE,
        "query.run.list": lists,
        "query.run.aggregate": figures,
        "query.outbound.list": lists,
        "query.outbound.aggregate": figures,
        "query.contact.get": place | {"contact_id": t.contact},
        "query.contact.list": [{}, place],
        "query.function.get": {"function_id": t.function},
        "query.usage.get": [{}, {"tree_id": t.tree}],
        "query.usage.aggregate": {"metric": "sum", "field": "input_tokens", "group_by": "model"},
        "query.usage.groups": {"group_by": ["model", "day", "tags.a"]},
        "query.budget.list": [{}, {"tree_id": t.tree}],
        "query.price.list": {},
        "command.budget.set": [
            {"tree_id": t.tree, "tokens": 10**9},
            {"owner": t.owner, "tags": {"a": "b"}, "cost": 1.5, "per": "day"},
        ],
        "command.budget.remove": {"tree_id": t.tree},
    }


def _on_history(t):
    ids = [{"id": one} for one in (t.job, t.tree, t.task)]
    subjects = {"job_id": t.job, "tree_id": t.tree, "task_id": t.task, "run_key": t.run}
    return {
        "query.audit.log": [
            {},
            {"by": "carol", "since": NOW},
            {"type": "job.spawned"},
            {"cause": t.token},
            {"job_id": t.job, "nested": False, "newest_first": True, "before": t.position},
            *({name: one} for name, one in subjects.items()),
        ],
        "query.audit.why": [
            *ids,
            {"id": t.run},
            {"id": t.tree, "node_id": t.node},
            {"position": t.token},
            {"id": t.tree, "every_cause": True},
        ],
        "query.audit.show": [*ids, {"id": t.tree, "position": t.position}, ids[0] | {"time": NOW}],
    }


def _of_the_worker(t):
    lease = {"job_id": t.job, "token": t.token}
    call = {"job_id": t.call_job, "token": t.call_token}
    tree, step = {"tree_id": t.tree}, lease | {"key": "step", "fingerprint": "f"}
    place, join = {"destination": t.destination}, {"dependencies": {"it": t.child}}
    return {
        "command.handler.register": {"name": "other", "input_schema": SCHEMA, "retry": RETRY}
        | {"concurrency": 2},
        "command.tool.register": {"name": "other", "render_options": {"hideChat": True}},
        "command.worker.heartbeat": {"worker_id": "w", "leases": {t.job: t.token}} | AT_ONCE,
        "query.lease.journal": lease,
        "query.lease.unread": lease,
        "query.lease.results": lease | {"entry": t.entry},
        "query.lease.arguments": call,
        "query.lease.run": {"job_id": t.run_job, "token": t.run_token},
        "query.tree.get": lease | tree,
        "query.audit.request": lease | {"sent_by": t.call_job},
        "command.lease.fail_step": step | {"key": "bad", "attempt": 1, "error": ERROR},
        "command.lease.complete_step": step | {"output": 1},
        "command.lease.spawn": lease | {"key": "child"} | _spawn(t) | join | place,
        "command.lease.spawn_children": lease
        | {"key": "batch", "children": [_spawn(t) | join], "max_concurrency": 1},
        "command.lease.cancel": lease | {"target_id": t.asking_job},
        "command.lease.now": lease | {"key": "now"},
        "command.lease.patch": lease | {"key": "patch", "applies": True},
        "command.lease.record_input": lease | {"key": "step", "input": 1},
        "command.lease.note": lease
        | {"notes": [{"kind": "abandoned", "call": "step", "key": "slow", "version": "1"}]},
        "command.lease.suspend": lease | {"journal_end": 0},
        "command.lease.wake": lease,
        "command.lease.reserve_send": lease | {"key": "send", "fingerprint": "f", "use": "1"},
        "command.lease.record_send": lease | {"send_id": t.send, "error": ERROR},
        "command.lease.append_to_thread": lease | {"name": "n", "append_id": "a", "entries": [1]},
        "command.lease.take_room": lease | {"key": "room", "model": "m", "cost": 0.01},
        "command.lease.give_room_back": lease | {"key": "room"},
        "command.lease.reserve": lease | {"key": "ask", "model": "m", "cost": 0.01},
        "command.lease.record_usage": lease | {"key": "u", "model": "m", "output_tokens": 1},
        "command.lease.complete_model_step": lease
        | {"key": "asked", "fingerprint": "f", "usage": {"key": "v", "model": "m"}},
        "command.lease.record_request": lease | {"pieces": ["{}"], "digest": "3" * 64},
        "command.lease.register_file": lease | {"name": "n", "data": encoded(b"2")} | place,
        "command.lease.append": lease | tree | {"key": "append", "chains": _chains(t)},
        "command.lease.say": lease | tree | {"key": "say", "text": "hi"},
        "command.lease.command": [
            lease | {"key": "task", "name": "task.pause", "fields": {"task_id": t.task}},
            lease | {"key": "run", "name": "run.stop", "fields": {"run_key": t.run}},
        ],
        "command.lease.stream": call | tree | {"node_id": t.call, "text": "more"},
        "command.lease.begin_call": call,
        "command.lease.call_tool": call | {"key": "tool", "name": "t", "arguments": {"a": 1}},
        "command.lease.await_approval": call
        | {"key": "call-approval", "approvers": ["alice"], "stay": True},
        "command.lease.end_call": [call | {"value": 1}, call | {"chains": _chains(t)}],
        "command.lease.cancel_tree": lease | tree | {"key": "cancel"},
        "command.lease.wait_for_dependencies": lease | {"key": "join"} | join,
        "command.lease.wait_for_tree": lease | tree | {"key": "tree", "turn": 1},
        "command.lease.wait_for_signal": lease
        | {"key": "signal", "name": "s", "payload_schema": SCHEMA, "senders": ["alice"]},
        "command.lease.sleep": lease | {"key": "sleep", "seconds": 5},
        "command.lease.release": lease,
        "command.lease.continue": lease | {"input": {"a": 1}},
        "command.lease.succeed": lease | {"output": 1},
        "command.lease.fail": lease | {"error": ERROR},
        "command.worker.leave": {"worker_id": "w"},
    }


def _of_admins(t):
    role, member = {"principal": "dave", "role": "auditor"}, {"principal": "dave", "team": "ops"}
    return {
        "command.role.grant": role,
        "command.role.revoke": role,
        "command.handler.rollback": {"name": "h", "version": "1"},
        "command.team.add_member": member,
        "command.team.remove_member": member,
        "command.quota.set": {"owner": t.owner, "live_jobs": 20_000, "running_jobs": None},
        "command.price.set": {"model": "m", "input": 1, "output": 2.5},
        "command.price.remove": {"model": "m"},
        "command.task.waive_certification": {"task_id": t.task, "reason": "r"},
        "command.parked.retry": {"parked_id": t.parked},
        "command.projections.rebuild": {"names": ["handlers"]},
        "command.projections.verify": {"names": ["handlers"]},
        "command.audit.verify": {},
        "command.token.add": {"digest": "2" * 64, "name": "n", "principal": "dave"},
        "query.worker.list": {},
        "query.parked.list": {},
        "query.projections.status": {},
        "query.operation.get": {"operation_id": t.operation} | AT_ONCE,
        "query.audit.head": {},
        "command.data.erase": {"tags": {"a": "nobody's"}, "reason": "r", "dry_run": True},
        "command.data.reapply": {"roots": [[1, "0" * 16]], "reason": "r", "dry_run": True},
        "command.hold.set": {"tags": {"a": "held"}, "reason": "r"},
        "command.hold.release": {"hold_id": t.hold},
        "command.retention.set": {"handler": "unused", "days": 30},
        "command.retention.remove": {"handler": "unused"},
        "query.erasure.get": {"erasure_id": t.erasure} | AT_ONCE,
        "query.erasure.list": {},
        "query.hold.list": {},
        "query.retention.list": {},
        "query.data.space": {},
        "query.data.ledger": {},
        "query.audit.log": {"bookkeeping": True},
    }
