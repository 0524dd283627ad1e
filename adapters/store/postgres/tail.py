"""Noticing that the database has lost the writer's newest commits.

That happens when an asynchronous replica is promoted, or a backup is restored under a running
server. The writer's next commit would collide with nothing, and leave a hole in the log.
"""

from tasktrail.adapters.store.postgres.silence import Session
from tasktrail.domain.log.reader import Row

_NEWEST = "SELECT notification_id, state FROM events ORDER BY 1 DESC LIMIT 1"
_FIRST_FROM = (
    "SELECT notification_id, state FROM events WHERE notification_id >= %s ORDER BY 1 LIMIT 1"
)


class Tail:
    """The position and the bytes of the newest seal that the writer knows to be in the log."""

    def __init__(self) -> None:
        self._seal: tuple[int, bytes] | None = None

    def read(self, session: Session) -> None:
        self._seal = session.execute(_NEWEST).fetchone()

    def move_to(self, row: Row) -> None:
        self._seal = row[0], row[4]

    def loss(self, session: Session) -> str | None:
        """Say what is lost, if anything is. Once is enough: a session outlives no failover."""
        if (seal := self._seal) is None:
            return None
        found = session.execute(_FIRST_FROM, [seal[0]]).fetchone()
        # A later position means that the seal has been purged since.
        if found and (found == seal or found[0] > seal[0]):
            return None
        return (
            f"the database has lost acknowledged commits, up to position {seal[0]}, as when an "
            "asynchronous replica is promoted; treat this as a restore from a backup"
        )


def is_stored(session: Session, row: Row) -> bool:
    return session.execute(_FIRST_FROM, [row[0]]).fetchone() == (row[0], row[4])
