"""The real writer on a real store, with no server. The test runs each batch and sets the time."""

import random
from collections import deque

import orjson

from tasktrail import TasktrailError
from tasktrail.adapters.server import codec, registry
from tasktrail.adapters.store.database import Store
from tasktrail.commands.access.roles import APPOINT_FIRST_ADMIN, AppointFirstAdmin
from tasktrail.commands.engine.requests import Request
from tasktrail.commands.engine.writer import Writer
from tasktrail.commands.jobs.expiry import EXPIRE_LEASE, LostLease
from tasktrail.commands.rules import RULES
from tasktrail.domain.log import chain
from tasktrail.domain.wire import times
from tasktrail.projections.audit import verification


def request(name, principal="local", /, **fields):
    decision = registry.ENDPOINTS.get(f"command.{name}") or registry.find(f"query.{name}")
    message = codec.decode(decision.message, orjson.dumps(fields))
    return Request(decision, principal, message, fields.get("command_id"), time_is_up=True)


def expiry(lease, *, reached_worker=True, silent_us=0):
    lost = LostLease(**lease, reached_worker=reached_worker, silent_us=silent_us)
    return Request(EXPIRE_LEASE, "@engine", lost)


class BareWriter:
    def __init__(self, db, rules=RULES, **options):
        self.db = db
        self.now = times.span(1_800_000_000)
        self._rules, self._options = rules, options
        self._random = random.Random(db + str(options))
        self.store = None
        self.restart()
        self.batch(Request(APPOINT_FIRST_ADMIN, "@engine", AppointFirstAdmin(principal="local")))
        self.send("handler.register", name="h")

    def restart(self):
        """Restarts the writer without taking a checkpoint, as a crash would."""
        self.close()
        self.store = Store(self.db, create=True)
        self.writer = Writer(
            self.store.log,
            self.store.snapshots,
            self._rules,
            now=self.now,
            entropy=self._random.randbytes,
            pause=lambda: None,
            **self._options,
        )

    def close(self):
        if self.store:
            self.store.close()

    def batch(self, *requests):
        """Runs the requests together, and returns the result or the error of each."""
        queue, answers = deque(requests), {}
        while True:
            self.commit = self.writer.run_batch(queue, self.now)
            answers |= {outcome.request: outcome.answer for outcome in self.commit.outcomes}
            if not self.writer.queued and all(one in answers for one in requests):
                return [answers[one] for one in requests]

    def send(self, name, principal="local", /, **fields):
        [answer] = self.batch(request(name, principal, **fields))
        if isinstance(answer, TasktrailError):
            raise answer
        return answer

    def advance(self, seconds):
        self.now += times.span(seconds)
        self.batch()

    def spawn(self, **fields):
        return self.send("job.spawn", **{"handler": "h", **fields})["job_id"]

    def claim(self, worker_id="w", concurrency=100):
        """Claims jobs of the handler `h`, and returns their leases."""
        claims = self.send(
            "worker.claim", worker_id=worker_id, handlers={"h": "1"}, concurrency=concurrency
        )
        return [{"job_id": claim["job_id"], "token": claim["token"]} for claim in claims["jobs"]]

    def job(self, job_id):
        return self.send("job.wait", job_id=job_id)

    def events(self, name=None):
        return [chain.decode(*row) for row in self.store.log.rows() if name in (None, row[3])]

    def verify(self, head=None):
        kept = verification.KeptHead.parse(head) if head else None
        with Store(self.db) as store:
            return verification.verify(store.log, store.log.log_id, 0, kept)
