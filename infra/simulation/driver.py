"""Drives the real writer: restarts it when it dies, and resends requests until it answers."""

from collections import deque
from contextlib import suppress
from dataclasses import replace
from random import Random

import orjson

from infra.simulation.checks.violations import NOTHING_LOST, Violation
from infra.simulation.checks.writer import is_stored, memory_follows_the_log
from infra.simulation.faults import Crash, Faults, FaultyLog, SynchronousSnapshots
from infra.simulation.history import History
from infra.simulation.picker import Fields
from tasktrail.adapters.server import codec
from tasktrail.adapters.server.registry import ENDPOINTS
from tasktrail.adapters.store.database import Store
from tasktrail.commands.access.roles import APPOINT_FIRST_ADMIN
from tasktrail.commands.engine.requests import Commit, Reply, Request
from tasktrail.commands.engine.retrying_log import Deposed
from tasktrail.commands.engine.writer import Writer
from tasktrail.commands.jobs.expiry import EXPIRE_LEASE, TIME_OUT
from tasktrail.commands.rules import RULES
from tasktrail.domain.log import forgetting, receipts
from tasktrail.domain.log.events import ENGINE

_SENT_BY_THE_SERVER = {
    f"engine.{decision.name}": decision
    for decision in (APPOINT_FIRST_ADMIN, EXPIRE_LEASE, TIME_OUT)
}
_NO_JOBS = {"jobs": []}
"""The reply to a claim that a later claim has replaced. It has no receipt, so it may not repeat."""


def request(route: str, fields: Fields, command_id: str | None = None) -> Request:
    if decision := _SENT_BY_THE_SERVER.get(route):
        return Request(decision, ENGINE, decision.message(**fields))
    decision, fields = ENDPOINTS[route], dict(fields)
    principal = fields.pop("by", "local")
    if command_id and route.startswith("command."):
        fields["command_id"] = command_id
    message = codec.decode(decision.message, orjson.dumps(fields))
    time_is_up = fields.get("timeout_s") == 0
    return Request(decision, principal, message, fields.get("command_id"), time_is_up=time_is_up)


def resent(sent: Request) -> Request:
    return replace(sent, answered=False, held_on=None)


class WriterDriver:
    def __init__(self, store: Store, history: History, faults: Faults, rng: Random) -> None:
        self._store = store
        self._history = history
        self._faults = faults
        self._entropy = rng.randbytes
        self._writer: Writer | None = None
        self.unanswered: list[Request] = []
        self.acknowledged: dict[str, tuple[Request, Reply]] = {}
        """By `command_id`."""

    def stop(self) -> None:
        self._writer = None

    def checkpoint(self, *, whole: bool) -> None:
        """Unless it is `whole`, later batches and crashes come between its slices."""
        if self._writer:
            self._writer.world.wants_checkpoint = True
            self._writer.checkpoint(force=whole)

    def send(self, requests: list[Request], now: int) -> None:
        """Runs batches until each request is answered or held, and no timer is due."""
        self.unanswered += requests
        queue = deque(requests)
        while True:
            try:
                if self._writer is None:
                    self.unanswered = list(map(resent, self.unanswered))
                    queue = deque(self.unanswered)
                    self._writer = self._start(now)
                elif self._faults.occurs("rival writer"):
                    self._depose(self._writer, queue, now)
                    continue
                self._check_commit(self._writer.run_batch(queue, now))
                self._writer.checkpoint()
            except (Crash, Deposed):
                self.stop()
                continue
            if not (queue or self._writer.has_backlog or self._is_due(self._writer, now)):
                memory_follows_the_log(self._history, self._writer.world)
                return

    def _start(self, now: int) -> Writer:
        return Writer(
            FaultyLog(self._store, self._faults),
            SynchronousSnapshots(self._store.transactions, self._store.log.between_appends),
            replace(RULES, reactions=self._faults.reactions()),
            now=now,
            entropy=self._entropy,
            pause=self._faults.pause,
        )

    def _depose(self, deposed: Writer, queue: deque[Request], now: int) -> None:
        """Starts a rival writer, and then lets the old one try to commit its batch."""
        with suppress(Crash):
            self._start(now)
        self._check_commit(deposed.run_batch(queue, now))
        self.stop()

    def _is_due(self, writer: Writer, now: int) -> bool:
        due = writer.next_timer()
        return due is not None and due <= now

    def _is_retired(self, sent: Request, answer: object) -> bool:
        receipt = receipts.stream(sent.principal, sent.command_id or "")
        is_refused = getattr(answer, "reason", None) == forgetting.RETIRED
        return is_refused and receipt in self._history.forgotten_streams

    def _check_commit(self, commit: Commit) -> None:
        is_stored(self._history, commit)
        for sent, answer, _ in commit.outcomes:
            self.unanswered.remove(sent)
            if sent.command_id in self.acknowledged:
                first = self.acknowledged[sent.command_id][1]
                if answer != first and not self._is_retired(sent, answer):
                    finding = f"{sent.decision.name} gave {first}, and its repeat {answer!r}"
                    raise Violation(NOTHING_LOST, finding)
            elif sent.command_id and isinstance(answer, dict) and answer != _NO_JOBS:
                self.acknowledged[sent.command_id] = sent, answer
