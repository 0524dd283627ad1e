"""Setting and lifting legal holds and retention policies."""

from pydantic import Field

from tasktrail.commands.engine import declare
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.forgetting.selecting import ByTraits, Reason, Selecting
from tasktrail.domain import limits
from tasktrail.domain.access.who import ADMIN, ERASER
from tasktrail.domain.forgetting import selectors
from tasktrail.domain.forgetting.selectors import Rule, hold_stream, policy_stream
from tasktrail.domain.log.forgetting import Missing
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Command, Done, Name, Result


class SetHold(Selecting):
    """Keep the selected work, and any that comes later, from erasure and from retention."""

    reason: Reason


class HoldStarted(Result):
    hold_id: str


class ReleaseHold(Command):
    """End a legal hold. Other holds on the same work stay."""

    hold_id: Name


class _Policy(ByTraits):
    handler: Name | None = None


class SetPolicy(_Policy):
    """Forget each family of work once it has been finished or idle for `days`.

    Without `tags`, `owner` or `handler`, it is for all work that no other policy covers. Where
    several cover a family, the longest applies. Setting it again changes its days.
    """

    days: float = Field(gt=0, le=limits.RETENTION_DAYS)


class PolicyStarted(Result):
    policy_id: str


class RemovePolicy(_Policy):
    """Remove a policy by its id, or by the `tags`, `owner` and `handler` that it was set with."""

    policy_id: Name | None = None


def _require_room(rules: dict[str, Rule], what: str) -> None:
    if len(rules) >= limits.RULES:
        raise TasktrailError("too_large", f"there are {limits.RULES:,} {what} already")


@declare.command("hold.set", who=ERASER, returns=HoldStarted)
def set_hold(unit: Unit, command: SetHold) -> Reply:
    covers = command.selector
    if (stream := covers.stream) and not unit.exists(stream):
        kind, _, name = stream.partition("/")
        raise Missing(f"there is no {kind} {name!r}", f"{kind}_id", stream)
    _require_room(unit.index.holds, "legal holds")
    hold_id = unit.new_id()
    unit.emit(hold_stream(hold_id), selectors.HoldSet(covers=covers, reason=command.reason))
    return {"hold_id": hold_id}


@declare.command("hold.release", who=ADMIN, returns=Done)
def release_hold(unit: Unit, command: ReleaseHold) -> Reply:
    if command.hold_id not in unit.index.holds:
        raise TasktrailError("not_found", f"there is no hold {command.hold_id!r}", "hold_id")
    unit.emit(hold_stream(command.hold_id), selectors.HoldReleased())
    return {}


@declare.command("retention.set", who=ERASER, returns=PolicyStarted)
def set_policy(unit: Unit, command: SetPolicy) -> Reply:
    covers = command.selector
    earlier = unit.find(policy_stream(covers.id), Rule)
    if not (earlier and earlier.live):
        _require_room(unit.index.policies, "retention policies")
    unit.emit(policy_stream(covers.id), selectors.PolicySet(covers=covers, days=command.days))
    return {"policy_id": covers.id}


@declare.command("retention.remove", who=ERASER, returns=Done)
def remove_policy(unit: Unit, command: RemovePolicy) -> Reply:
    if command.policy_id and command.selector != selectors.EVERYTHING:
        raise TasktrailError("invalid", "give policy_id or a selector, and not both", "policy_id")
    policy_id = command.policy_id or command.selector.id
    if policy_id not in unit.index.policies:
        raise TasktrailError(
            "not_found", "there is no such policy; see retention.list", "policy_id"
        )
    unit.emit(policy_stream(policy_id), selectors.PolicyRemoved())
    return {}
