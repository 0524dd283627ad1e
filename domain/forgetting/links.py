"""How an event is tied to things outside its own stream.

A *subject* is a stream together with those that only serve it, such as a tree with its nodes. It is
forgotten whole. The audit index stores these links, so that an erasure can follow them backwards.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, NamedTuple

import orjson

from tasktrail.domain.forgetting.selectors import HoldSet, PolicySet, Traits
from tasktrail.domain.jobs import events as jobs
from tasktrail.domain.jobs import job, outbound
from tasktrail.domain.log import chain, chores
from tasktrail.domain.log.events import Body, Event
from tasktrail.domain.log.parking import Parked
from tasktrail.domain.log.receipts import CommandAccepted
from tasktrail.domain.tasks import contacts, inbound, run, task
from tasktrail.domain.tasks import events as tasks
from tasktrail.domain.threads import thread
from tasktrail.domain.trees import events as trees
from tasktrail.domain.trees import tree
from tasktrail.domain.trees.files import FileRegistered
from tasktrail.domain.usage.budgets import BudgetSet
from tasktrail.domain.usage.requests import RequestRecorded
from tasktrail.domain.usage.usage import UsageRecorded
from tasktrail.domain.wire.canonical import fingerprint

Kind = Literal["part", "alone", "reads", "names", "about"]
"""What a link means.

part: the event's subject is forgotten with the target.
alone: this one event is forgotten with the target, and its stream stays.
reads: the subject reads from the target, and may hold a copy.
names: the event needs this file or blob.
about: a selector may find the event by this tag, owner, contact or file, and a hold by this task.
"""

_FILE_ID = re.compile(rb'"([A-Za-z0-9_-]{43})"')
_NAMED_IN_REPLIES = {
    b"job_id": "job",
    b"tree_id": "tree",
    b"task_id": "task",
    b"thread_id": "thread",
    b"run_key": "run",
    b"send_id": "outbound",
    b"file_id": "file",
    b"trigger_attempt_token": "inbound",
}
_ID = re.compile(rb'"(%b)":"([\w-]+)' % b"|".join(_NAMED_IN_REPLIES))


class Link(NamedTuple):
    kind: Kind
    target: str


def subject_of(stream: str) -> str:
    if stream.startswith("job/"):
        return stream
    kind, _, rest = stream.partition("/")
    match kind:
        case "activation":
            return task.stream(rest.partition("/")[0])
        case "node" | "replay":
            return tree.stream(rest.partition("/")[0])
        case "call" | "request":
            return job.stream(rest)
        case "rate":
            return job.stream(rest.partition("/")[0])
        case "chore" | "part":
            return chores.subject_of(stream)
    return stream


def started_by(event: Event) -> str | None:
    """For the first event of a stream, the subject that has started it."""
    match body := event.body:
        case jobs.Spawned(parent_id=str(job_id)) | trees.Created(parent_job_id=str(job_id)):
            return job.stream(job_id)
        case trees.Created(scope=str(scope)):
            return scope
        case run.Started():
            return task.stream(body.task_id)
        case outbound.Reserved() | UsageRecorded():
            return job.stream(body.job_id)
        case jobs.Spawned(origin=str(origin)):
            return subject_of(origin)
    return None


def wholes_of(event: Event) -> list[str]:
    """The subjects that take this event's subject along when they are forgotten."""
    parent = started_by(event) if event.version == 1 else None
    return [*filter(None, [parent]), *(to for kind, to in links(event) if kind == "part")]


def traits_of(event: Event) -> Traits:
    """A budget, a hold and a policy have the traits of what they cover."""
    body = event.body
    if isinstance(body, BudgetSet | HoldSet | PolicySet):
        tags = frozenset((body.covers.tags or {}).items())
        return Traits(
            body.covers.owner or event.owner, tags, getattr(body.covers, "contact_id", None)
        )
    return Traits(
        event.owner,
        frozenset(event.tags.items()),
        body.__dict__.get("contact_id"),
        body.handler if type(body) is jobs.Spawned else None,
    )


# Targets that are not subjects.


def blob_target(digest: str) -> str:
    return f"blob/{digest}"


def file_target(file_id: str) -> str:
    return f"file/{file_id}"


def tag_target(name: str, value: str) -> str:
    return f"tag/{fingerprint([name, value])}"


def owner_target(owner: str) -> str:
    return f"owner/{owner}"


def contact_target(owner: str | None, contact_id: str) -> str:
    return f"contact/{owner}/{contact_id}"


def redefinition_target(task_stream: str) -> str:
    return f"redefinition/{task_stream}"


def _instance_target(task_id: str, instance_id: int) -> str:
    return f"instance/{task_id}/{instance_id}"


def _effect_target(position: int | None) -> str:
    return f"effect/{position}"


def _batch_target(batch_id: str) -> str:
    return f"batch/{batch_id}"


def other_names(event: Event) -> list[str]:
    """Further targets that stand for this event's subject, where a link cannot know its id."""
    if type(body := event.body) is run.Started:
        return [_instance_target(body.task_id, body.instance_id)]
    if type(body) is jobs.Spawned and body.batch_id:
        return [_batch_target(body.batch_id)]
    return [_effect_target(event.position)] if type(body) is inbound.Received else []


def links(event: Event) -> Iterable[Link]:
    find = _FINDERS.get(type(event.body))
    found = find(event, event.body) if find else ()
    blob = event.body.blob()
    return [*found, Link("names", blob_target(blob.digest))] if blob else found


def links_of_receipt(event: Event) -> Iterator[Link]:
    """For the receipt of a command that caused no event, and so cannot be found through one."""
    yield Link("about", owner_target(event.principal))
    for field, value in _ID.findall(chain.stored_body(event.state)):
        yield Link("alone", f"{_NAMED_IN_REPLIES[field]}/{value.decode()}")
    if contact_id := event.body_as(CommandAccepted).result.get("contact_id"):
        yield Link("alone", contact_target(None, contact_id))


def _files_in(text: bytes) -> list[Link]:
    """Users keep a file's id anywhere in their values, so whatever looks like one counts."""
    return [Link("names", file_target(one.decode())) for one in _FILE_ID.findall(text)]


def _value(event: Event, body: Body) -> list[Link]:
    return _files_in(event.state)


def _joined(join: jobs.Join | None) -> list[Link]:
    return [Link("reads", job.stream(one)) for one in join.dependencies.values()] if join else []


def _spawned(event: Event, body: jobs.Spawned) -> list[Link]:
    earlier = [Link("part", job.stream(body.retry_of))] if body.retry_of else []
    return [*earlier, *_joined(body.join), *_files_in(event.state)]


def _wait(event: Event, body: jobs.WaitStarted) -> list[Link]:
    if body.kind == "tree" and body.subject:
        return [Link("reads", tree.stream(body.subject.partition("/")[0]))]
    return _joined(body.join) + (_files_in(event.state) if body.details else [])


def _request(event: Event, body: RequestRecorded) -> list[Link]:
    return [Link("reads", job.stream(one)) for one, _ in body.sources if one != event.subject]


def _send(event: Event, body: outbound.Reserved) -> list[Link]:
    return [Link("part", job.stream(body.job_id))] if event.version > 1 else []


def _tree(event: Event, body: trees.Created) -> list[Link]:
    original = [Link("part", tree.stream(body.replay_of))] if body.replay_of else []
    return original + _files_in(event.state)


def _node(event: Event, body: trees.NodeAppended) -> list[Link]:
    return _files_in(orjson.dumps(body.content))


def _entries(event: Event, body: thread.Appended) -> list[Link]:
    writer = [Link("reads", job.stream(body.job_id))] if body.job_id else []
    return writer + _files_in(event.state)


def _file(event: Event, body: FileRegistered) -> list[Link]:
    return [Link("about", file_target(event.stream.rpartition("/")[2]))]


def _definition(event: Event, body: tasks.Updated) -> list[Link]:
    later = [Link("about", redefinition_target(event.stream))] if event.version > 1 else []
    return later + _value(event, body)


def _instance(
    event: Event, body: tasks.Armed | tasks.Activated | tasks.InstanceEnded
) -> list[Link]:
    return [Link("alone", _instance_target(event.subject, body.instance_id)), *_value(event, body)]


def _fired(event: Event, body: tasks.Fired) -> list[Link]:
    return [Link("alone", run.stream(body.run_key))] if body.run_key else []


def _skipped(event: Event, body: tasks.Skipped) -> list[Link]:
    return [Link("alone", _effect_target(event.cause))] if body.source_ref else []


def _review(event: Event, body: tasks.ReviewOpened) -> list[Link]:
    return [Link("reads", run.stream(body.run_key))] if body.run_key else []


def _run(event: Event, body: run.Started) -> list[Link]:
    return [Link("part", inbound.stream(body.inbound_id))] if body.inbound_id else []


def _offered(event: Event, body: inbound.Offered | inbound.Received) -> list[Link]:
    return [Link("reads", task.stream(attempt.task_id)) for attempt in body.attempts]


def _received(event: Event, body: inbound.Received) -> list[Link]:
    sender = _contact(event, body) if body.contact_id else []
    return [*sender, *_offered(event, body), *_value(event, body)]


def _contact(
    event: Event, body: contacts.Saved | contacts.Removed | inbound.Received
) -> list[Link]:
    return [Link("about", contact_target(event.owner, body.contact_id or ""))]


def _rule(event: Event, body: BudgetSet | HoldSet | PolicySet) -> list[Link]:
    covers = body.covers
    found = [Link("about", tag_target(*tag)) for tag in (covers.tags or {}).items()]
    if covers.owner:
        found.append(Link("about", owner_target(covers.owner)))
    if contact_id := getattr(covers, "contact_id", None):
        found.append(Link("about", contact_target(covers.owner, contact_id)))
    if isinstance(body, BudgetSet) and covers.tree_id:
        found.append(Link("part", tree.stream(covers.tree_id)))
    return found


def _part(event: Event, body: chores.PartStored) -> list[Link]:
    """The parts of a batch have a copy of each child's input, so they go with any of them."""
    return [Link("alone", _batch_target(body.batch_id))] if body.batch_id else []


def _parked(event: Event, body: Parked) -> list[Link]:
    return [Link("alone", subject_of(body.stream))]


_FINDERS: dict[type[Body], Callable[[Event, Any], list[Link]]] = {
    jobs.Spawned: _spawned,
    jobs.WaitStarted: _wait,
    jobs.StepCompleted: _value,
    jobs.Kept: _value,
    jobs.Debounced: _value,
    jobs.Continued: _value,
    jobs.Signalled: _value,
    jobs.Succeeded: _value,
    jobs.FileUsed: _value,
    RequestRecorded: _request,
    outbound.Reserved: _send,
    outbound.Recorded: _value,
    trees.Created: _tree,
    trees.Configured: _value,
    trees.NodeAppended: _node,
    trees.TurnQueued: _value,
    thread.Appended: _entries,
    FileRegistered: _file,
    tasks.Created: _definition,
    tasks.Updated: _definition,
    tasks.Armed: _instance,
    tasks.Rearmed: _instance,
    tasks.Activated: _instance,
    tasks.InstanceEnded: _instance,
    tasks.Fired: _fired,
    tasks.Skipped: _skipped,
    tasks.ReviewOpened: _review,
    run.Started: _run,
    inbound.Received: _received,
    inbound.Offered: _offered,
    contacts.Saved: _contact,
    contacts.Removed: _contact,
    BudgetSet: _rule,
    HoldSet: _rule,
    PolicySet: _rule,
    Parked: _parked,
    chores.PartStored: _part,
}
