"""Setting and reading quotas, and refusing work that would exceed one."""

from collections import Counter
from collections.abc import Iterable
from typing import ClassVar, get_args

from tasktrail.commands.engine import declare
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.domain.access import quotas
from tasktrail.domain.access.who import ADMIN, ANY_READER
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Command, Count, ListQuery, Page, Party
from tasktrail.domain.wire.paging import page

_KINDS: tuple[quotas.Kind, ...] = get_args(quotas.Kind)


class SetQuota(Command):
    """Set the quotas of a principal or `team:<id>`.

    Null removes a limit. A limit that is left out stays as it is.
    """

    keeps_nulls: ClassVar[bool] = True

    owner: Party
    live_jobs: Count | None = None
    running_jobs: Count | None = None
    live_tasks: Count | None = None


class ListQuotas(ListQuery):
    """List quotas and how much of each is used.

    Without `owner`, it lists the caller, its teams, and every owner with a quota that the caller
    may read.
    """

    owner: Party | None = None


@declare.command("quota.set", who=ADMIN, returns=quotas.QuotaInfo)
def set_quota(unit: Unit, command: SetQuota) -> Reply:
    found = unit.find(quotas.stream(command.owner), quotas.Quota)
    before = found.limits if found else {}
    given = command.model_dump(exclude_unset=True)
    wanted = {kind: given.get(kind, before.get(kind)) for kind in _KINDS}
    limits = {kind: limit for kind, limit in wanted.items() if limit is not None}
    if limits != before:
        unit.emit(quotas.stream(command.owner), quotas.QuotaSet(limits=limits), command.owner)
    return _describe(unit, command.owner)


@declare.query("quota.list", who=ANY_READER, returns=Page[quotas.QuotaInfo])
def list_quotas(unit: Unit, query: ListQuotas) -> Reply:
    caller = unit.caller
    owners = {query.owner} if query.owner else {*caller.parties, *unit.index.quotas}
    visible = (one for one in sorted(owners) if one > (query.cursor or "") and caller.may_read(one))
    return page(((owner, _describe(unit, owner)) for owner in visible), query.limit)


def _describe(unit: Unit, owner: str) -> Reply:
    limits = unit.index.quotas.get(owner, {})
    return {"owner": owner} | {
        kind: {"used": unit.index.used(owner, kind), "limit": limits.get(kind)} for kind in _KINDS
    }


def has_room(unit: Unit, owner: str, kind: quotas.Kind = "live_jobs", count: int = 1) -> bool:
    limits = unit.index.quotas.get(owner)
    if not (limits and count and kind in limits):
        return True
    return unit.index.used(owner, kind) + count <= limits[kind]


def require_jobs(unit: Unit, owner: str, count: int = 1) -> None:
    if not has_room(unit, owner, "live_jobs", count):
        raise _refusal(unit, owner, "live_jobs", count)


def require_each(unit: Unit, kind: quotas.Kind, owners: Iterable[str]) -> None:
    """Require room for one more job or task for each entry of `owners`, which may repeat."""
    for owner, count in Counter(owners).items():
        if not has_room(unit, owner, kind, count):
            raise _refusal(unit, owner, kind, count)


def _refusal(unit: Unit, owner: str, kind: quotas.Kind, count: int) -> TasktrailError:
    message = (
        f"{owner} uses {unit.index.used(owner, kind):,} of its {kind} quota of "
        f"{unit.index.quotas[owner][kind]:,}, which leaves no room for {count:,} more; "
        "wait for some to end, or ask an admin to raise the quota"
    )
    # Inside a job the error must not be retryable. The worker would retry for ever, and the job
    # itself may be what fills the quota.
    in_job = unit.command.startswith("lease.")
    return TasktrailError("too_large" if in_job else "overloaded", message, reason=quotas.REASON)
