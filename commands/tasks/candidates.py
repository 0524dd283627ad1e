"""Recording which tasks an inbound message was offered to.

An audit extract selects events by tag, for example those of one customer. A message can match the
tasks of several customers, so each task's id is recorded only under tags that the task has too.
"""

from collections import defaultdict
from collections.abc import Mapping

from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.tasks.guards import known_task
from tasktrail.domain.log.events import Event
from tasktrail.domain.tasks.inbound import Attempt, Inbound, Offered, Received


def record_message(
    unit: Unit, stream: str, message: Received, owner: str, tags: Mapping[str, str]
) -> Event:
    """Record the message, with a further event for each group of tasks that lack some tag."""
    by_shared_tags: dict[frozenset[tuple[str, str]], list[Attempt]] = defaultdict(list)
    for attempt in message.attempts:
        shared = tags.items() & known_task(unit, attempt.task_id).tags.items()
        by_shared_tags[frozenset(shared)].append(attempt)
    with_all_tags = by_shared_tags.pop(frozenset(tags.items()), [])
    body = message.model_copy(update={"attempts": with_all_tags})
    received = unit.emit(stream, body, owner, tags)
    for pairs, attempts in by_shared_tags.items():
        unit.emit(stream, Offered(attempts=attempts), owner, dict(sorted(pairs)), received)
    return received


def attempts_of(unit: Unit, stream: str) -> dict[str, Attempt]:
    """The message's attempts by task id, or none if the message was never received."""
    if (message := unit.find(stream, Inbound)) is None:
        return {}
    refs = [(stream, version) for version in range(1, message.offered_through + 1)]
    unit.load_events(refs)
    attempts: dict[str, Attempt] = {}
    for ref in refs:
        body = unit.event(*ref).body
        assert isinstance(body, Received | Offered)
        attempts |= {attempt.task_id: attempt for attempt in body.attempts}
    return attempts


def agreeing_tags(tags: Mapping[str, str], others: Mapping[str, str]) -> dict[str, str]:
    """`tags`, without those to which `others` gives a different value."""
    return {name: value for name, value in tags.items() if others.get(name, value) == value}
