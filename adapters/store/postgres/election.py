"""Choosing which of the servers on one PostgreSQL is the writer of a namespace.

The writer holds an advisory lock, and renews a lease that runs by the database's clock. A writer
that is killed loses its lock at once. One that is frozen keeps the lock, and its uncommitted rows
would block the next writer's inserts. So when its lease runs out, a standby ends all its sessions.

The log does not depend on the election for safety. If two writers commit, their seals collide.
"""

import logging
import select
import threading
import time
from contextlib import closing, suppress

import psycopg

from tasktrail.adapters.store.postgres.sessions import END_HOLDERS, Sessions
from tasktrail.adapters.store.postgres.silence import Session
from tasktrail.adapters.store.postgres.tail import Tail
from tasktrail.commands.engine.retrying_log import Deposed

logger = logging.getLogger(__name__)

DEPOSED = "this server is no longer the writer"
_LEASE_S = 3
_RENEW_S = 0.5
_RECONNECT_S = 0.2
_NOW = "(extract(epoch FROM clock_timestamp()) * 1000000)::bigint"
_EXPIRY = f"{_NOW} + {_LEASE_S * 1_000_000}"
# One statement takes the lock and the lease, so no standby sees a new lock with an expired lease.
_TAKE = f"""
    INSERT INTO writer_lease SELECT 1, %(token)s, {_EXPIRY} WHERE pg_try_advisory_lock(%(lock)s)
    ON CONFLICT (id) DO UPDATE SET token = excluded.token, expires = excluded.expires"""
_RENEW = f"UPDATE writer_lease SET expires = {_EXPIRY} WHERE token = %s"


class Election:
    def __init__(self, sessions: Sessions, tail: Tail) -> None:
        self._sessions = sessions
        self._tail = tail
        self._lock_id = sessions.lock_id("writer")
        self._valid_until = 0.0
        self._ended = threading.Event()
        self.has_won = False

    @property
    def is_valid(self) -> bool:
        return time.monotonic() < self._valid_until

    @property
    def is_lost(self) -> bool:
        return self._ended.is_set()

    def try_lock(self, session: Session) -> bool:
        """Try to take the writer's lock on the session that will commit.

        The lock ends with its session, so the winner calls this again whenever it reconnects.
        """
        began = time.monotonic()
        mine = self._sessions.token
        lease = session.execute(f"SELECT token, expires < {_NOW} FROM writer_lease").fetchone()
        holder, has_expired = lease or (None, False)
        if self.has_won and (self.is_lost or self._has_lost_commits(session) or holder != mine):
            self.resign()
            raise Deposed(DEPOSED)
        got_lock = session.execute(_TAKE, {"token": mine, "lock": self._lock_id}).rowcount == 1
        if holder not in (None, mine) and (got_lock or has_expired):
            # End the last writer's sessions. If it is alive, it learns to stop before we serve.
            with suppress(psycopg.errors.InsufficientPrivilege):
                session.execute(END_HOLDERS, [holder])
        elif holder == mine and not got_lock:
            # Our last session broke without PostgreSQL noticing, and still has the lock.
            session.execute(END_HOLDERS, [self._lock_id])
        if got_lock and not self.has_won:
            self._tail.read(session)
            self.has_won = True
            self._valid_until = began + _LEASE_S
            threading.Thread(target=self._keep_lease, name="tasktrail-lease", daemon=True).start()
        return got_lock

    def resign(self) -> None:
        self._valid_until = 0
        self._ended.set()

    def _has_lost_commits(self, session: Session) -> bool:
        if loss := self._tail.loss(session):
            logger.error("%s: %s", self._sessions.schema, loss)
        return loss is not None

    def _keep_lease(self) -> None:
        while not self._ended.is_set():
            try:
                with closing(self._sessions.open("synchronous_commit = off")) as session:
                    # An idle writer must learn of a loss too, since it answers from its memory.
                    if self._has_lost_commits(session):
                        self.resign()
                    self._renew_on(session)
            except psycopg.Error:
                self._valid_until = 0
                self._ended.wait(_RECONNECT_S)

    def _renew_on(self, session: Session) -> None:
        poller = select.poll()
        poller.register(session, select.POLLIN)
        while not self._ended.is_set():
            began = time.monotonic()
            if not session.execute(_RENEW, [self._sessions.token]).rowcount:
                self.resign()
                return
            self._valid_until = began + _LEASE_S
            # Sleep until the next renewal, but wake at once if PostgreSQL ends the session.
            poller.poll(1000 * _RENEW_S)
