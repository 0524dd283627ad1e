"""The server's part of forgetting, a step at a time: planning, retiring and purging."""

from collections.abc import Callable
from copy import copy
from functools import partial
from itertools import count
from typing import Any, TypeVar

from infra.simulation.driver import WriterDriver
from infra.simulation.faults import LOG_ID, Faults
from infra.simulation.mixes.forgetting import random_selector
from infra.simulation.picker import Picker
from tasktrail.adapters.store import purging
from tasktrail.adapters.store.database import Store
from tasktrail.commands.engine.requests import Request
from tasktrail.commands.forgetting import erasing
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.forgetting.plan import RETENTION
from tasktrail.domain.forgetting.selectors import Rule
from tasktrail.domain.log.events import ENGINE
from tasktrail.domain.log.forgetting import Forgetting
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Done, Query
from tasktrail.projections.audit.index import AuditIndex
from tasktrail.projections.catalog import PROJECTIONS
from tasktrail.projections.engine.generations import Generations
from tasktrail.projections.engine.lookups import Lookup, run_lookup
from tasktrail.projections.engine.projector import Projector
from tasktrail.projections.engine.query_context import QueryContext
from tasktrail.projections.forgetting import selecting
from tasktrail.projections.forgetting.families import Families
from tasktrail.projections.forgetting.retiring import Retiring, Sweep

T = TypeVar("T")
_AUDITOR = Caller(ENGINE, frozenset(), frozenset(["auditor"]))
_KEPT_TYPES = frozenset[str]().union(*(kind.keeps for kind in PROJECTIONS))


class Forgetter:
    def __init__(self, store: Store, pick: Picker, faults: Faults, driver: WriterDriver) -> None:
        store.log.log_id = LOG_ID  # A purge hashes whole commits, which takes the log's id.
        self._store = store
        self._pick, self._history = pick, pick.history
        self._faults = faults
        self._driver = driver
        self._generations = Generations(store.generations.transactions, self._history.log)
        self._projector = Projector(self._generations, [AuditIndex])
        self._numbers = count()
        self._sweep = Sweep({})
        self._planned: Request | None = None
        self._deleted: int | None = None
        """The listing whose rows are gone, and that the writer has yet to hear of."""

    def turn(self) -> list[Request]:
        """What the server sends in this turn. A plan may wait for some turns, and so go stale."""
        rng, requests = self._pick.rng, []
        if self._planned is None and rng.random() < 0.5:
            self._planned = self._erasure() if rng.random() < 0.4 else self._round_of_retention()
        if self._planned and rng.random() < 0.5:
            requests, self._planned = [self._planned], None
        for _ in range(rng.randint(0, 3)):
            if reports := self._purge_a_step():
                return requests + reports
        return requests

    def finish(self, send: Callable[[list[Request]], None]) -> None:
        while self._history.live(Forgetting):
            send(self._purge_a_step())

    def retire_all(self, send: Callable[[list[Request]], None]) -> None:
        """Sweeps twice, since a sweep that was under way ends first."""
        for _ in range(2):
            while request := self._round_of_retention():
                send([request])
                self.finish(send)

    def _read(self, work: Callable[[QueryContext], T]) -> T:
        self._projector.refresh()
        position, log = self._projector.catch_up(), self._history.log

        def handler(context: QueryContext, query: Query) -> dict[str, Any]:
            return {"found": work(context)}

        lookup = Lookup("plan", Query, Done, handler, [AuditIndex], sees_hidden=True)
        context = QueryContext(_AUDITOR, log, LOG_ID, position, self._pick.now)
        found: T = run_lookup(self._generations, lookup, Query(), context)[0]["found"]
        return found

    def _erasure(self) -> Request | None:
        reason, selector = f"request {next(self._numbers)}", random_selector(self._pick)
        command = erasing.Erase(reason=reason, **selector)
        try:
            command._plan = self._read(partial(selecting.plan_for, selector=command.selector))
        except TasktrailError as error:
            if error.code not in ("not_found", "invalid"):
                raise
            return None
        self._history.selectors[reason] = selector
        return Request(erasing.ERASE, "local", command, reason)

    def _round_of_retention(self) -> Request | None:
        rules = self._history.live(Rule)
        if not (policies := {one.id: copy(one) for one in rules if one.days}):
            return None
        if policies != self._sweep.policies:
            self._sweep = Sweep(policies)
        holds, is_live = [one for one in rules if not one.days], self._history.state.live
        plan = self._read(
            lambda context: Retiring(
                context, self._sweep, holds, _KEPT_TYPES, is_live.__contains__
            ).next_plan()
        )
        if plan is None:
            self._sweep.begin()
            return None
        self._history.sweeps[plan.position] = self._pick.now
        # The writer may refuse the round. If it does not, the next sweep finds nothing there.
        self._sweep.put_off_round()
        command = erasing.Forget(reason=RETENTION)
        command._plan, command._policies = plan, policies
        return Request(erasing.RETIRE, ENGINE, command)

    def _purge_a_step(self) -> list[Request]:
        """Takes the next step in the store, or returns the report that is due to the writer."""
        if self._faults.occurs("crash between steps of a purge"):
            self._driver.stop()
            self._deleted = None
        if listings := self._history.log.unpurged():
            listing = listings[0]
            if self._store.snapshots.position() < listing.position:
                self._driver.checkpoint(whole=True)
            elif self._deleted != listing.version:
                purging.purge(self._store, listing)
                self._deleted = listing.version
            else:
                return [Request(erasing.PURGED, ENGINE, erasing.Step(version=listing.version))]
            return []
        for state in self._history.live(Forgetting):
            if loose := self._store.blobs.loose():
                self._delete_blobs(loose)
            else:
                step = erasing.Step(version=state.unfinished[0])
                return [Request(erasing.FINISHED, ENGINE, step)]
        return []

    def _delete_blobs(self, loose: dict[str, int]) -> None:
        named = self._read(lambda context: Families(context).named_blobs(loose))
        self._store.blobs.settle_loose(loose, named)
