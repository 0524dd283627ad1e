"""The causes of an event besides the one that it records.

An event records only what set it off. If that ended a wait, the work that waited is a cause too.
The log already implies these links, so they are found for events of any age.
"""

from collections.abc import Iterator
from itertools import islice, takewhile

from tasktrail.domain.jobs import events as jobs
from tasktrail.domain.jobs import job
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.reader import Log, Ref
from tasktrail.domain.trees import events as trees
from tasktrail.domain.trees import node, tree
from tasktrail.domain.wire.paging import chunks

_SEARCHED_EVENTS = 1000
_EVENTS_AT_ONCE = 256
_JOINED_JOBS = 20


def other_causes(log: Log, event: Event) -> list[Event]:
    """Newest first. This does not check who may read them."""
    found = {
        one.position: one
        for one in _candidates(log, event)
        if one.position < event.position and one.position != event.cause
    }
    return [found[position] for position in sorted(found, reverse=True)]


def awaited_work(log: Log, event: Event) -> list[str]:
    """If the event ends a wait, the streams of the jobs or the tree whose results it has taken."""
    if not isinstance(resolved := event.body, jobs.WaitResolved):
        return []
    for asked in _stored(log, (event.stream, resolved.asked_version)):
        if isinstance(wait := asked.body, jobs.WaitStarted | jobs.Spawned) and wait.join:
            return _joined(wait.join, resolved)
        if isinstance(wait, jobs.WaitStarted) and wait.subject and resolved.decided_by:
            return [tree.stream(wait.subject.partition("/")[0])]
    return []


def _joined(join: jobs.Join, resolved: jobs.WaitResolved) -> list[str]:
    job_ids = [resolved.decided_by] if resolved.decided_by else join.dependencies.values()
    if resolved.outcome not in ("joined", "join_failed") or len(job_ids) > _JOINED_JOBS:
        return []
    return [job.stream(job_id) for job_id in job_ids]


def _candidates(log: Log, event: Event) -> Iterator[Event]:
    cause = next(iter(log.at([event.cause])), None) if event.cause else None
    match body := event.body:
        case jobs.WaitResolved():
            for asked in _stored(log, (event.stream, body.asked_version)):
                yield asked
                yield from _awaited(log, asked, body)
            yield from _last_answer(log, event.stream, event.version, after=body.asked_version)
        case jobs.Admitted():
            yield from _stored(log, (event.stream, 1))
        case trees.CallStarted() if not (cause and isinstance(cause.body, trees.CallOpened)):
            yield from _stored(log, (node.stream(event.subject, body.node_id), 1))
        case trees.NodeAppended(node={"priorID": prior_id}):
            tree_id, _ = node.identity(event.stream)
            for prior in _stored(log, (node.stream(tree_id, prior_id), 1)):
                if prior.body_as(trees.NodeAppended).node.get("role") == "user":
                    yield prior
        case _ if cause and isinstance(cause.body, jobs.Claimed):
            yield from _last_answer(log, cause.stream, _version_in_job(log, cause, event))


def _stored(log: Log, ref: Ref) -> Iterator[Event]:
    yield from log.recall([ref]).values()


def _awaited(log: Log, asked: Event, resolved: jobs.WaitResolved) -> Iterator[Event]:
    """The results that a wait has taken. They may have been there before it began."""
    wait = asked.body
    if not isinstance(wait, jobs.WaitStarted | jobs.Spawned):
        return
    if wait.join:
        yield from log.newest(_joined(wait.join, resolved)).values()
    elif isinstance(wait, jobs.WaitStarted) and wait.subject and resolved.decided_by:
        yield from _stored(log, (node.stream(wait.subject, resolved.decided_by), 1))


def _version_in_job(log: Log, claim: Event, event: Event) -> int:
    """The version that the event has in the claimed job's stream, or would have had there."""
    if event.stream == claim.stream:
        return event.version
    later = islice(log.stream(claim.stream, claim.version), _SEARCHED_EVENTS)
    between = takewhile(lambda one: one.position < event.position, later)
    return claim.version + sum(1 for _ in between) + 1


def _last_answer(log: Log, stream: str, before: int, after: int = 0) -> Iterator[Event]:
    """The job's last answered wait between two versions, unless the claim leads there anyway.

    A wait that is answered at once, or while the job is awake, causes no claim.
    """
    earlier = range(before - 1, after, -1)[:_SEARCHED_EVENTS]
    for versions in chunks(earlier, _EVENTS_AT_ONCE):
        found = log.recall([(stream, version) for version in versions])
        for one in filter(None, (found.get((stream, version)) for version in versions)):
            if isinstance(one.body, jobs.Queued) and not after:
                return
            if isinstance(one.body, jobs.WaitResolved) and one.body.outcome != "abandoned":
                yield one
                return
