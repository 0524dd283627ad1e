"""A connection to PostgreSQL that never waits for ever on a silent network.

A fixed deadline cannot tell a lost connection from a long statement. TCP's keepalives cannot
either, since a proxy answers them. So when a call has heard nothing for a second, PostgreSQL is
asked over a new connection whether it is working on that call. If it is, the call waits on.
"""

from typing import Any, NoReturn, Protocol, TypeVar

import psycopg
from psycopg.abc import PQGen

T = TypeVar("T")

TICK_S = 0.1
"""Silence is counted in waits of this length, so a pause of our own process does not count."""
_TICKS_BEFORE_ASKING = 10
_TICKS_BETWEEN_QUESTIONS = 20
_TICKS_FOR_A_LATE_REPLY = 10


class Owner(Protocol):
    def is_working_on(self, session: "Session") -> bool: ...

    def distrust(self) -> None: ...


class Session(psycopg.Connection[Any]):
    owner: Owner | None = None
    """It is None while the session is set up. Until then, no statement takes long."""
    pid = 0

    def wait(self, gen: PQGen[T], interval: float = TICK_S, *more: Any, **options: Any) -> T:
        """psycopg waits here for every statement, commit and COPY."""
        try:
            return super().wait(self._watched(gen), TICK_S, *more, **options)
        except psycopg.errors.ReadOnlySqlTransaction as error:
            self.give_up(str(error))
        except psycopg.OperationalError:
            if self.closed:
                self._warn_owner()
            raise

    def _watched(self, steps: PQGen[T]) -> PQGen[T]:
        silence = Silence(self)
        try:
            wanted = next(steps)
            while True:
                ready = yield wanted
                silence.note(bool(ready))
                wanted = steps.send(ready)
        except StopIteration as end:
            result: T = end.value
            return result

    def give_up(self, problem: str) -> NoReturn:
        """Fail as a broken connection does, so that the caller tries again on a new one."""
        self.pgconn.finish()
        self._warn_owner()
        raise psycopg.OperationalError(problem)

    def _warn_owner(self) -> None:
        owner, self.owner = self.owner, None
        if owner:
            owner.distrust()


class Silence:
    """How long one call has heard nothing."""

    __slots__ = ("_is_overdue", "_session", "_ticks_left")

    def __init__(self, session: Session) -> None:
        self._session = session
        self._ticks_left = _TICKS_BEFORE_ASKING
        self._is_overdue = False

    def note(self, has_moved: bool) -> None:
        """Call this after each wait of at most `TICK_S`. It raises if the connection is lost."""
        if has_moved:
            self._ticks_left, self._is_overdue = _TICKS_BEFORE_ASKING, False
            return
        self._ticks_left -= 1
        if self._ticks_left:
            return
        session = self._session
        if self._is_overdue:
            session.give_up("the connection has gone silent")
        if session.owner and session.owner.is_working_on(session):
            self._ticks_left = _TICKS_BETWEEN_QUESTIONS
        else:
            # The statement may have ended just now, with its reply still on the way.
            self._ticks_left, self._is_overdue = _TICKS_FOR_A_LATE_REPLY, True
