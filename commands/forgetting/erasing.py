"""The writer's part of an erasure: one commit that ends the live work and lists every event.

Nothing else is decided in that batch, so the next command already finds the events gone. The
server's `Purger` then deletes their rows, and reports each step with a command of this module.
"""

import re
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Self

from pydantic import BaseModel, Field, PrivateAttr, Strict, WithJsonSchema, model_validator

from tasktrail.commands.engine.requests import Decision, Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.forgetting import ending
from tasktrail.commands.forgetting.selecting import Reason, Selecting
from tasktrail.domain import limits
from tasktrail.domain.access.who import ERASER
from tasktrail.domain.forgetting.plan import RETENTION, Plan, outdated
from tasktrail.domain.forgetting.selectors import Rule, hold_stream
from tasktrail.domain.forgetting.views import Erasure
from tasktrail.domain.log import forgetting
from tasktrail.domain.log.forgetting import STREAM, Forgetting
from tasktrail.domain.log.positions import Positions
from tasktrail.domain.wire.canonical import fingerprint
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Command, Count, Done, Name
from tasktrail.domain.wire.paging import batched
from tasktrail.domain.wire.values import BadValue

_ROUNDS_OF_ENDING = 20
_SHORTEST_NAME = 3

_PAIR = WithJsonSchema(
    {"type": "array", "items": {"type": ["integer", "string"]}, "minItems": 2, "maxItems": 2}
)
"""A tuple's own schema has `prefixItems`, which some readers of OpenAPI cannot take."""


class Forget(Command):
    reason: Reason
    dry_run: bool = False
    _plan: Plan | TasktrailError = PrivateAttr()
    """Set by the server. An error waits until the writer has looked for the command's receipt."""
    _policies: Mapping[str, Rule] = PrivateAttr()
    """For retention, the policies that the plan was made under."""

    def content_fingerprint(self, *, without: frozenset[str] = frozenset()) -> str:
        """A receipt stays in the log, and a hash of the selector would say who was erased."""
        return fingerprint(self.reason)


class Erase(Selecting, Forget):
    """Cancel the selected work if it is live, and forget it with all that belongs to it.

    `tags` and `owner` may be given together. `contact_id`, with its `owner`, selects that contact
    and the messages from it. `reason` stays in the log, so it must not say who is erased.
    """

    @model_validator(mode="after")
    def _names_nobody(self) -> Self:
        for name in (
            *(self.tags or {}).values(),
            self.contact_id or (None if self.tags else self.owner),
        ):
            word = rf"(?<!\w){re.escape(name or '')}(?!\w)"
            if len(name or "") >= _SHORTEST_NAME and re.search(word, self.reason, re.IGNORECASE):
                problem = "stays in the log for good, so it must not name who is erased"
                raise BadValue(f"{problem}; give the number of their request").at("reason")
        return self


class Reapply(Forget):
    """Erase from a restored backup what a later erasure took. `roots` are those of its listings."""

    roots: list[Annotated[tuple[Count, Name], Strict(False), _PAIR]] = Field(min_length=1)


def forget(unit: Unit, command: Forget) -> Reply:
    if isinstance(command._plan, TasktrailError):
        raise command._plan
    # The unit may be run again, and then its first events are discarded.
    plan = command._plan.copy()
    if plan.keeps is None:
        unit.caller.require("eraser", unit.command)
    elif command._policies != unit.index.policies:
        raise outdated("a policy has changed")
    _catch_up(unit, plan)
    live = ending.live_streams(unit, plan)
    holds = [
        one.id for one in unit.index.holds.values() if plan.is_held_by(one) or _takes(plan, one.id)
    ]
    reply: Reply = {"erasure_id": None, "cancelled": len(live), "holds": holds, **_sizes(plan)}
    if command.dry_run:
        return reply
    if holds:
        message = f"legal hold {holds[0]} covers some of this, so nothing was erased"
        raise TasktrailError("conflict", message, reason="held")
    if not (plan.positions or plan.kept):
        raise TasktrailError("not_found", "the selector selects nothing, so nothing was erased")
    if plan.keeps is not None and any(map(unit.is_live, plan.needing_it())):
        raise outdated("it is no longer idle")
    _end_and_list(plan, command.reason, reply, _ROUNDS_OF_ENDING, unit)
    return reply


def _takes(plan: Plan, hold_id: str) -> bool:
    return hold_stream(hold_id) in plan.subjects


def _catch_up(unit: Unit, plan: Plan) -> None:
    plan.follow(unit.events_after(plan.position))
    unit.load(plan.files_to_check)
    if any(map(unit.exists, plan.files_to_check)):
        raise outdated("it has begun to use another file")


def _sizes(plan: Plan) -> Reply:
    return {"events": len(plan.positions), "counts": dict(sorted((+plan.counts).items()))}


def _end_and_list(plan: Plan, reason: str, reply: Reply, rounds_left: int, unit: Unit) -> None:
    """An end has reactions, whose events are forgotten too. So list only once all is quiet."""
    plan.follow(unit.events_after(plan.position))
    if live := ending.live_streams(unit, plan):
        assert rounds_left, f"{live[0]} does not end"
        for stream in live:
            ending.end(unit, stream)
        unit.follow_up = partial(_end_and_list, plan, reason, reply, rounds_left - 1)
        return

    ending.mend_shared(unit, plan)
    unit.find(STREAM, Forgetting)
    parts = list(batched(sorted(plan.positions | plan.kept | plan.seals), limits.FORGOTTEN_AT_ONCE))
    begun = forgetting.Begun(
        reason=reason, retention=plan.keeps is not None or None, listings=len(parts), **_sizes(plan)
    )
    event = unit.emit(STREAM, begun)
    for part in reversed(parts):
        unit.emit(STREAM, _listing(plan, part, event.version, reason), cause=event)
    unit.end_batch_and_evict(plan.streams)
    unit.request_checkpoint()
    reply |= {"erasure_id": event.version, **_sizes(plan)}


def _listing(plan: Plan, part: list[int], erasure_id: int, reason: str) -> forgetting.Listing:
    return forgetting.Listing(
        erasure_id=erasure_id,
        reason=reason,
        positions=Positions.of(one for one in part if one not in plan.kept).ranges,
        kept=Positions.of(one for one in part if one in plan.kept).ranges or None,
        roots=[(one, plan.roots[one]) for one in part if one in plan.roots] or None,
    )


class Step(BaseModel):
    version: int = 0
    """That of a listing, or of an `erasure.begun`."""


def _purged(unit: Unit, step: Step) -> Reply:
    state = unit.find(STREAM, Forgetting)
    if state and step.version in state.listings:
        listing = unit.event(STREAM, step.version)
        erasure_id = listing.body_as(forgetting.Listing).erasure_id
        purged = forgetting.Purged(erasure_id=erasure_id, listing=step.version)
        unit.emit(STREAM, purged, cause=listing)
    return {}


def _finished(unit: Unit, step: Step) -> Reply:
    state = unit.find(STREAM, Forgetting)
    if state and step.version in state.unfinished:
        begun = unit.event(STREAM, step.version)
        finished = forgetting.Finished(
            erasure_id=step.version,
            requested_by=begun.principal,
            begun_at=begun.at,
            **begun.body.model_dump(include={"reason", "events", "counts"}),
        )
        unit.emit(STREAM, finished, cause=begun)
    return {}


def _checkpoint(unit: Unit, step: Step) -> Reply:
    unit.request_checkpoint()
    return {}


def _unfinished(unit: Unit, step: Step) -> Reply:
    state = unit.find(STREAM, Forgetting) or Forgetting()
    deleting = set(state.listings.values())
    return {"purged": [one for one in state.unfinished if one not in deleting]}


ERASE = Decision("data.erase", Erase, Erasure, forget, who=ERASER)
REAPPLY = Decision("data.reapply", Reapply, Erasure, forget, who=ERASER)
RETIRE = Decision(RETENTION, Forget, Erasure, forget)
PURGED = Decision("purge", Step, Done, _purged)
FINISHED = Decision("purge", Step, Done, _finished)
CHECKPOINT = Decision("checkpoint", Step, Done, _checkpoint)
UNFINISHED = Decision("look", Step, Done, _unfinished)
