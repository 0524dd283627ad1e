"""`inbound.receive`: offering a message to the tasks whose triggers match it.

A trigger has two stages. First its medium and contacts are compared with the message, here. Each
task that passes gets a token. Then a judge decides whether the message is what the task is about,
and if so sends `task.execute` with the token.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import orjson
from pydantic import model_validator

from tasktrail.commands.access import quotas
from tasktrail.commands.engine import declare
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs.spawning import inherited_tags
from tasktrail.commands.tasks import contacts, executing, firing, judges
from tasktrail.commands.tasks.candidates import attempts_of, record_message
from tasktrail.commands.tasks.guards import (
    author_has_left,
    defined,
    is_sent_by_run_of,
    known_task,
    record,
)
from tasktrail.domain import limits
from tasktrail.domain.access.who import ANYONE
from tasktrail.domain.tasks import events as e
from tasktrail.domain.tasks import inbound
from tasktrail.domain.tasks.definition import NO_JUDGE, ContactId, Medium
from tasktrail.domain.tasks.task import Task
from tasktrail.domain.wire import times
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Command, Destination, Name, Result, Tags, Value
from tasktrail.domain.wire.values import BadValue


class Receive(Command):
    """Offer a message to the triggers of the caller and its teams, or of one `destination`.

    The sender is a `contact_id`, or an `address` that is looked up in each owner's contacts. A
    repeat with the same `medium` and `source_ref` gives the same tokens, and its content is
    ignored. A repeat also restarts any judge that has failed.
    """

    medium: Medium
    source_ref: Name
    contact_id: ContactId | None = None
    address: Name | None = None
    content: Value = None
    destination: Destination | None = None
    tags: Tags | None = None

    @model_validator(mode="after")
    def _one_sender(self) -> "Receive":
        if self.contact_id and self.address:
            raise BadValue("cannot stand beside contact_id").at("address")
        return self


class Candidate(Result):
    """A task whose trigger matches. If `judge` is null, the caller decides whether to execute it.

    `run_key` is set once the token has been used.
    """

    task_id: str
    trigger_attempt_token: str
    judge: str | None
    run_key: str | None


class Candidates(Result):
    candidates: list[Candidate]


@declare.command("inbound.receive", who=ANYONE, returns=Candidates, open_to_jobs=True)
def receive(unit: Unit, command: Receive) -> Reply:
    streams = _streams_by_owner(unit, command)
    unit.load(streams.values())

    first_owner = next(iter(streams))
    if unit.exists(streams[first_owner]):
        for name in streams.values():
            judges.restart_failed(unit, name)
    else:
        _offer_to_owners(unit, command, streams, first_owner)

    return {"candidates": [one for name in streams.values() for one in _candidates(unit, name)]}


def _streams_by_owner(unit: Unit, command: Receive) -> dict[str, str]:
    """Each owner has its own copy of the message. The caller or the destination comes first."""
    caller = unit.caller
    first = caller.owner_for(command.destination)
    owners = [first] if command.destination else [first, *sorted(caller.parties - {first})]
    return {
        owner: inbound.stream(inbound.inbound_id(owner, command.medium, command.source_ref))
        for owner in owners
    }


def _offer_to_owners(
    unit: Unit, command: Receive, streams: dict[str, str], first_owner: str
) -> None:
    tags = inherited_tags(unit.acting, command.tags or {})
    # A team may already have the message from another member.
    owners = [owner for owner, name in streams.items() if not unit.exists(name)]
    senders = {owner: _sender(unit, owner, command) for owner in owners}
    matches = {owner: _matches(unit, owner, command, senders[owner]) for owner in owners}
    _require_room(unit, command, [task for tasks in matches.values() for task in tasks])

    for owner, tasks in matches.items():
        # A team sees a member's message only if one of the team's tasks matches it.
        if tasks or owner == first_owner:
            _offer(unit, streams[owner], owner, command, senders[owner], tasks, tags)


def _require_room(unit: Unit, command: Receive, tasks: list[Task]) -> None:
    if len(tasks) > limits.CANDIDATES:
        message = f"more than {limits.CANDIDATES:,} triggers match; narrow them by contact"
        raise TasktrailError("too_large", message, "medium")
    unit.load_events((task.stream, task.definition_version) for task in tasks)
    definitions = (defined(unit, task).definition for task in tasks)
    trees = sum("entrypoint" not in one and _judge(unit, one) == NO_JUDGE for one in definitions)
    if trees and trees * len(orjson.dumps(command.content)) > limits.COPIED_MESSAGE_BYTES:
        message = f"content is too large to begin {trees} trees at once; send less of it"
        raise TasktrailError("too_large", message, "content")


def _judge(unit: Unit, definition: dict[str, Any]) -> str | None:
    return definition["trigger"].get("judge") or unit.settings.judge


def _sender(unit: Unit, owner: str, command: Receive) -> str | None:
    return (
        contacts.id_for_address(unit, owner, command.address)
        if command.address
        else command.contact_id
    )


def _matches(unit: Unit, owner: str, command: Receive, sender: str | None) -> list[Task]:
    passing = unit.index.triggers.passing(owner, command.medium, sender)
    return [
        known_task(unit, task_id) for task_id in passing if not is_sent_by_run_of(unit, task_id)
    ]


def _offer(
    unit: Unit,
    name: str,
    owner: str,
    command: Receive,
    sender: str | None,
    tasks: list[Task],
    tags: dict[str, str],
) -> None:
    attempts = [
        inbound.Attempt(
            task_id=task.id,
            trigger_attempt_token=inbound.token(name, unit.new_id()),
            judge=_judge(unit, defined(unit, task).definition),
        )
        for task in tasks
        if not author_has_left(unit, task)
    ]
    content, blob = unit.inline_or_blob(command.content)
    body = inbound.Received(
        medium=command.medium,
        source_ref=command.source_ref,
        contact_id=sender,
        address=command.address,
        content=content,
        content_blob=blob,
        attempts=attempts,
        expires=unit.now + times.span(limits.ATTEMPT_TOKEN_S),
    )
    received = record_message(unit, name, body, owner, tags)
    judged: dict[str, list[inbound.Attempt]] = defaultdict(list)
    with unit.because(received):
        for task in tasks:
            if author_has_left(unit, task):
                record(unit, task, e.Skipped(reason=firing.REVOKED, source_ref=body.source_ref))
        for attempt in attempts:
            task = known_task(unit, attempt.task_id)
            if attempt.judge == NO_JUDGE and firing.overlaps(unit, task):
                record(unit, task, e.Skipped(reason="overlap", source_ref=body.source_ref))
            elif attempt.judge and not quotas.has_room(unit, owner):
                record(unit, task, e.Skipped(reason="quota", source_ref=body.source_ref))
            elif attempt.judge == NO_JUDGE:
                executing.start_for_message(unit, task, received, {})
            elif attempt.judge:
                judged[attempt.judge].append(attempt)
        for judge, cases in judged.items():
            judges.ask(unit, judge, received, command.content, cases)


def _candidates(unit: Unit, name: str) -> Iterator[Reply]:
    if found := unit.find(name, inbound.Inbound):
        for attempt in attempts_of(unit, name).values():
            yield attempt.model_dump() | {"run_key": found.runs.get(attempt.task_id)}
