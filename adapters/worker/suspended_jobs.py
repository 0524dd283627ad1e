"""What a worker keeps of its suspended jobs, in case it claims them again."""

import asyncio

from cachetools import LRUCache

from tasktrail.adapters.client.connection import Fields
from tasktrail.adapters.worker.invocation import Invocation
from tasktrail.adapters.worker.replay.journal import Journal
from tasktrail.domain import limits


class SuspendedJobs:
    """Keeps the whole invocation of some jobs, and only the journal of the others.

    A held invocation continues where it stopped, so a job with many waits is not replayed after
    each one. If another worker has run the job meanwhile, it replays only what that one has added.
    """

    def __init__(self, hold_s: float) -> None:
        self._hold_s = hold_s
        self._invocations: dict[str, tuple[Invocation, asyncio.TimerHandle, int]] = {}
        self._bytes = 0
        self._journals: LRUCache[str, Journal] = LRUCache(
            limits.CACHED_JOURNAL_BYTES, getsizeof=lambda journal: journal.size
        )

    def keep(self, invocation: Invocation) -> bool:
        """Hold the invocation and return True, or keep only its journal and return False."""
        lease, replay = invocation.lease, invocation.replay
        # A short history replays quickly, and ending frees whatever the handler has acquired.
        is_worth_it = replay.calls_made >= limits.HELD_AFTER_CALLS or len(replay.branches.live) > 1
        if not (self._hold_s and is_worth_it and invocation.offer.may_be_held) or lease.draining:
            self._keep_journal(lease.job_id, lease.journal)
            return False
        lease.mark_suspended()
        expiry = asyncio.get_running_loop().call_later(self._hold_s, self.drop, lease.job_id)
        self._invocations[lease.job_id] = invocation, expiry, lease.journal.size
        self._bytes += lease.journal.size
        while len(self._invocations) > 1 and (
            len(self._invocations) > limits.HELD_INVOCATIONS
            or self._bytes > limits.CACHED_JOURNAL_BYTES
        ):
            self.drop(next(iter(self._invocations)))
        return True

    def _keep_journal(self, job_id: str, journal: Journal) -> None:
        if journal.size <= self._journals.maxsize:
            self._journals[job_id] = journal
        else:
            self._journals.pop(job_id, None)

    def _take(self, job_id: str) -> Invocation:
        invocation, expiry, size = self._invocations.pop(job_id)
        expiry.cancel()
        self._bytes -= size
        return invocation

    def drop(self, job_id: str) -> None:
        """End a held invocation, and keep its journal."""
        lease = self._take(job_id).lease
        lease.end()
        self._keep_journal(job_id, lease.journal)

    def drop_all(self) -> None:
        for job_id in list(self._invocations):
            self.drop(job_id)

    def invocation_for(self, claim: Fields) -> Invocation | None:
        job_id = claim["job_id"]
        if job_id not in self._invocations:
            return None
        lease = self._invocations[job_id][0].lease
        is_same_run = all(lease.claim[name] == claim[name] for name in ("attempt", "journal_start"))
        if is_same_run and not lease.has_ended:
            return self._take(job_id)
        self.drop(job_id)
        return None

    def journal_for(self, claim: Fields) -> Journal:
        journal = self._journals.pop(claim["job_id"], None)
        is_current = journal and journal.start == claim["journal_start"]
        return journal if journal and is_current else Journal(claim["journal_start"])
