"""Starting a run, and arming the task's next instance. Callers do all checks first."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs import new_jobs
from tasktrail.commands.jobs.new_jobs import NewJob
from tasktrail.commands.tasks import contacts, instances
from tasktrail.commands.tasks.guards import definition_of, record
from tasktrail.commands.trees import turns
from tasktrail.commands.trees.guards import known_tree
from tasktrail.domain import limits
from tasktrail.domain.jobs import events as jobs
from tasktrail.domain.jobs.handlers import JobKind
from tasktrail.domain.jobs.job import derived_id
from tasktrail.domain.log.events import Event
from tasktrail.domain.tasks import events as e
from tasktrail.domain.tasks import functions, inbound, run
from tasktrail.domain.tasks.definition import JOB_PRIORITIES
from tasktrail.domain.tasks.task import Task, mode_of
from tasktrail.domain.trees import agent, tools
from tasktrail.domain.trees import events as trees
from tasktrail.domain.trees.drafts import draft_of
from tasktrail.domain.trees.tree import stream as tree_stream

_CONTACT_POLICY_PREFIX = "For this contact, where the policy above does not say otherwise: "


@dataclass(slots=True)
class Firing:
    source: e.Source
    has_successor: bool
    next_due: int | None = None
    next_slot: int | None = None
    late: bool = False
    visibility: str | None = None
    received: Event | None = None
    tags: Mapping[str, str] = field(default_factory=dict)


def start(unit: Unit, task: Task, firing: Firing) -> str:
    """Start a run of the armed instance, and return the run's key."""
    armed, overrides = task.armed, instances.overrides_of(unit, task)
    assert armed
    # A run on request leaves the scheduled slot armed, and the overrides stay with that slot.
    slot_stays = firing.source == "explicit" and firing.has_successor and firing.next_due
    slot_overrides = {}
    if slot_stays:
        slot_overrides, overrides = overrides, {}
    definition, received = definition_of(unit, task) | overrides, firing.received
    key = run.run_key(task.id, armed.id, firing.source)
    is_slot = firing.source == "schedule"
    is_usual = not instances.has_own_program(unit, task, overrides)
    recurs = bool(definition.keys() & {"repeat", "trigger"})
    parent = unit.acting if firing.source == "explicit" else None
    started = run.Started(
        task_id=task.id,
        instance_id=armed.id,
        name=definition["name"],
        source_type=firing.source,
        activation_revision=task.revision,
        execution_mode=mode_of(task.revision) if is_usual else "live",
        priority=JOB_PRIORITIES[definition["priority"]],
        scheduled_for=armed.due if is_slot else None,
        visibility_policy=firing.visibility,
        response_policy=definition.get("response_policy"),
        parent_job_id=parent.id if parent else None,
    )
    if received:
        _attach(unit, task, started, received)
    if "entrypoint" in definition:
        started.job_id = derived_id("run job", key)
    else:
        started.tree_id = derived_id("run tree", key)
        started.reviewable = (recurs and is_usual and not parent) or None
    if started.execution_mode == "offline" and unit.settings.subprocesses:
        started.supervisor_id = derived_id("run supervisor", key)

    activated = e.Activated(
        instance_id=armed.id,
        activated_by=firing.source,
        run_key=key,
        started=task.started + is_slot,
        late=firing.late or None,
    )
    with unit.because(record(unit, task, activated)):
        if firing.has_successor:
            instances.arm(unit, task, firing.next_due, firing.next_slot)
        if slot_overrides:
            instances.rearm(unit, task, firing.next_due, firing.next_slot, slot_overrides)
        # The task's tags come first, so the limit never drops them, and their values win.
        tags = dict(islice({**task.tags, **firing.tags, **task.tags}.items(), limits.TAGS))
        event = unit.emit(run.stream(key), started, task.owner, tags)
    with unit.because(event):
        begin = _begin_job if started.job_id else _begin_tree
        handler = begin(unit, task, definition, event)
        if started.supervisor_id:
            _supervise(unit, task, event, handler, definition["offline_timeout_s"])
    return key


def _attach(unit: Unit, task: Task, started: run.Started, received: Event) -> None:
    message = received.body_as(inbound.Received)
    started.inbound_id, started.medium = received.subject, message.medium
    started.source_ref, started.contact_id = message.source_ref, message.contact_id
    contact = contacts.find(unit, task.owner, message.contact_id) if message.contact_id else None
    if contact and started.response_policy:
        started.contact_policy = contact.response_policy
    elif contact:
        started.response_policy = contact.response_policy


def _job_of(unit: Unit, task: Task, started: Event, handler: str, input: Any) -> jobs.Spawned:
    return new_jobs.describe(
        unit,
        handler,
        spawned_by=task.author,
        origin=started.stream,
        scope=started.stream,
        title=started.body_as(run.Started).name,
        input=input,
    )


def _begin_job(unit: Unit, task: Task, definition: dict[str, Any], started: Event) -> str:
    handler, input = definition["entrypoint"], definition.get("input")
    if functions.is_function(handler):
        input = {"name": handler, "arguments": {"input": input}}
        handler = tools.handler_of(tools.SANDBOX)
    spawned = _job_of(unit, task, started, handler, input)
    spawned.objective = definition["description"]
    job_id = started.body_as(run.Started).job_id or ""
    new_jobs.spawn(unit, NewJob(job_id, spawned, task.owner, started.tags))
    return str(handler)


def _begin_tree(unit: Unit, task: Task, definition: dict[str, Any], started: Event) -> str:
    facts, entry = started.body_as(run.Started), definition.get("entry_node", agent.ENTRY_NODE)
    drafts = [draft_of("message", definition["description"], "user")]
    if facts.response_policy:
        drafts.append(draft_of("message", facts.response_policy, "system"))
    if facts.contact_policy:
        drafts.append(draft_of("message", _CONTACT_POLICY_PREFIX + facts.contact_policy, "system"))
    if "input" in definition:
        drafts.append(draft_of("structured", definition["input"], "user") | {"name": "input"})
    if facts.inbound_id:
        event = unit.event(inbound.stream(facts.inbound_id), 1)
        message = event.body_as(inbound.Received)
        data = message.model_dump(include={"medium", "source_ref", "contact_id"})
        data["content"] = unit.inputs.value(message.content, message.content_blob)
        drafts.append(draft_of("structured", data, "user") | {"name": "inbound"})
    tree_id, owner = facts.tree_id or "", unit.rights_of(task.owner)
    created = trees.Created(created_by=task.author, entry_node=entry, scope=started.stream)
    unit.emit(tree_stream(tree_id), created, task.owner, started.tags)
    turns.begin_with(unit, known_tree(unit, tree_id), 1, owner, task.author, drafts, None)
    return tools.handler_of(entry)


def _supervise(unit: Unit, task: Task, started: Event, handler: str, timeout_s: float) -> None:
    """Spawn the job that runs an offline run's subprocess.

    Its handler is named after the run's first handler, so it goes to a worker that has that code.
    """
    facts = started.body_as(run.Started)
    spawned = _job_of(unit, task, started, JobKind.SUPERVISOR.prefix + handler, None)
    spawned.timeout_s, spawned.priority = timeout_s, facts.priority or None
    new_jobs.spawn(unit, NewJob(facts.supervisor_id or "", spawned, task.owner, started.tags))
