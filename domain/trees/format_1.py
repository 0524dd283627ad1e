"""Working out restrictions for a log that was written in format 1.

In format 1 only a node kept its `acl`, and what a call caused was not restricted. An upgrade
derives the restrictions that those events would have today. They only ever shut readers out, so
nobody outside a tree's owner gains access by the upgrade.
"""

from collections.abc import Iterable

from tasktrail.domain.jobs import events as jobs
from tasktrail.domain.jobs import job
from tasktrail.domain.jobs.outbound import Reserved
from tasktrail.domain.log import restrictions
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.restrictions import Restriction, narrowed
from tasktrail.domain.trees import events as e
from tasktrail.domain.trees import node, tree
from tasktrail.domain.usage.usage import UsageRecorded


def derive_restrictions(events: Iterable[Event]) -> dict[int, Restriction]:
    """Return the restrictions that events lack, by position.

    `events` are the events of format 1, from the first node that has an `acl`.
    """
    history, found = _History(), {}
    for event in events:
        restriction = history.follow(event)
        if restriction and restriction != event.restriction:
            found[event.position] = restriction
    return found


class _History:
    def __init__(self) -> None:
        self._streams: dict[str, Restriction] = {}
        """The restriction of each stream. For a call's node, that of all that it causes."""
        self._senders: dict[int | None, Restriction] = {}
        """The restriction of each claim and queued turn, by position. Their nodes inherit it."""
        self._without_outcome: set[str] = set()

    def follow(self, event: Event) -> Restriction | None:
        body = event.body
        if isinstance(body, e.NodeAppended):
            return self._follow_node(event, body)
        if event.stream.startswith("tree/") and (node_id := body.__dict__.get("node_id")):
            return self._follow_call(event, node.stream(event.subject, node_id))
        if event.version == 1 and (inherited := self._streams.get(_source(event))):
            self._streams[event.stream] = inherited
        found = self._streams.get(event.stream)
        if isinstance(body, e.TurnQueued):
            found = narrowed(found, self._senders.get(event.cause))
        if found and isinstance(body, jobs.Claimed | e.TurnQueued):
            self._senders[event.position] = found
        return found

    def _follow_call(self, event: Event, call: str) -> Restriction | None:
        if isinstance(event.body, e.CallOpened) and call in self._streams:
            self._without_outcome.add(call)
        elif isinstance(event.body, e.CallEnded):
            self._without_outcome.discard(call)
        return self._streams.get(call)

    def _follow_node(self, event: Event, body: e.NodeAppended) -> Restriction | None:
        tree_id, node_id = node.identity(event.stream)
        found = narrowed(self._streams.get(tree.stream(tree_id)), self._senders.get(event.cause))
        parent = node.stream(tree_id, body.node.get("parentID", ""))
        if parent in self._without_outcome or event.command == "tree.import":
            found = narrowed(found, self._streams.get(parent))
        own = event.restriction
        is_call = body.type == "functioncall"
        if own and is_call and restrictions.hides_from(own, event.owner or ""):
            found = narrowed(
                found, (restrictions.tied_to_call(own[0], node.job_id_of(tree_id, node_id)),)
            )
        if is_call and (effects := restrictions.within(found, event.owner or "")):
            self._streams[event.stream] = effects
        return narrowed(found, own)


def _source(first: Event) -> str:
    """Return the stream of whatever started the stream that begins with this event."""
    match body := first.body:
        case jobs.Spawned(parent_id=str(job_id)) | e.Created(parent_job_id=str(job_id)):
            return job.stream(job_id)
        case jobs.Spawned(origin=str(origin)):
            return origin
        case Reserved() | UsageRecorded():
            return job.stream(body.job_id)
        case e.CallPrepared():
            return job.stream(first.subject)
    return ""
