"""Letting a request in: whose shares it uses, and how much of them, until it is answered."""

from collections.abc import Callable
from functools import cache, lru_cache

from pydantic import BaseModel

from tasktrail.adapters.server.request_tasks import Respond
from tasktrail.adapters.server.shares import Account, Pool, Portion, give_back
from tasktrail.adapters.server.writing.leases import Leases
from tasktrail.commands.engine.requests import Decision
from tasktrail.domain import limits
from tasktrail.domain.access.access import Access
from tasktrail.domain.access.endpoints import Endpoint

_COVERED_BYTES = 4 * limits.KIB
"""A request's place stands for this much memory, so a small one need not be counted twice."""
_PLACES_OF_A_TASK = 3
"""A wait in a task of its own takes about three times the memory of one in the writer."""


class Ticket:
    """What a request holds. Calling it sends the reply, and gives all of that back."""

    __slots__ = ("_memory", "_place", "_pool", "_respond", "account", "followers")

    def __init__(self, account: Account, place: Portion, memory: Pool, respond: Respond) -> None:
        self.account = account
        self._place: Portion | None = place
        self._pool = memory
        self._memory: Portion | None = None
        self._respond = respond
        self.followers: tuple[Callable[[bytes], None], ...] = ()
        """These are given the reply too."""

    def hold(self, memory: int) -> None:
        """Hold this many bytes from now on, or raise `overloaded`."""
        if self._memory:
            give_back(self._memory)
            self._memory = None
        if memory > _COVERED_BYTES:
            # The heaviest requests count as half of the pool. One fits, and a second does not.
            self._memory = self._pool.take(self.account, min(memory, limits.QUEUED_BYTES // 2))

    def __call__(self, reply: bytes) -> None:
        if self._place is None:
            return
        shares, name, amount = self._place
        shares.give_back(name, amount)
        self._place = None
        if self._memory:
            self.hold(0)
        for follower in self.followers:
            follower(reply)
        self._respond(reply)


class Admission:
    def __init__(self, leases: Leases) -> None:
        self._leases = leases
        self._queue = Pool("the server's queue", limits.QUEUED_REQUESTS)
        self._queries = Pool("the server's open queries", limits.QUEUED_REQUESTS)
        self._waits = Pool("the server's open waits", limits.HELD_REQUESTS)
        self._memory = Pool("the server's memory for requests", limits.QUEUED_BYTES)

    def account(self, access: Access, principal: str, route: str, job_id: object) -> Account:
        """A worker acts for many owners, so what it sends for a job counts as that owner's."""
        if type(job_id) is str and (owner := self._leases.owner_of(job_id, principal)):
            return _of_jobs(owner)
        roles = access.roles.get(principal)
        if not roles or not ("admin" in roles or "worker" in roles):
            return _without_reserve(principal)
        # A worker's claims and heartbeats go on whatever else its principal sends.
        is_workers_own = route.startswith("command.worker.")
        return _of_workers(principal) if is_workers_own else _with_reserve(principal)

    def admit(self, account: Account, endpoint: Endpoint, respond: Respond) -> Ticket:
        if isinstance(endpoint, Decision):
            place = (self._waits if endpoint.may_hold else self._queue).take(account)
        elif _may_wait(endpoint.message):
            place = self._waits.take(account, _PLACES_OF_A_TASK)
        else:
            place = self._queries.take(account)
        return Ticket(account, place, self._memory, respond)


@cache
def _may_wait(message: type[BaseModel]) -> bool:
    return "timeout_s" in message.model_fields


# Finding an account in a cache takes less time than making one.
@lru_cache(maxsize=1024)
def _without_reserve(principal: str) -> Account:
    return Account(principal)


@lru_cache(maxsize=1024)
def _with_reserve(principal: str) -> Account:
    return Account(principal, principal)


@lru_cache(maxsize=1024)
def _of_workers(principal: str) -> Account:
    return Account(principal, f"workers of {principal}")


@lru_cache(maxsize=1024)
def _of_jobs(owner: str) -> Account:
    return Account(owner, f"jobs of {owner}")
