"""Following the log as it grows, for the eventsourcing library's projection runners."""

import logging
import threading
from collections import deque
from collections.abc import Sequence

from eventsourcing.persistence import ApplicationRecorder, Notification, Subscription

from tasktrail.adapters.store.failures import database_failures
from tasktrail.domain.wire.errors import TasktrailError

logger = logging.getLogger(__name__)

_POLL_S = 0.1
_PAGE_ROWS = 500


class PollingSubscription(Subscription[ApplicationRecorder]):
    """Gives each event after a position, and then waits for the next one until it is stopped.

    The library has no subscription for SQLite. Its subscription for PostgreSQL waits for a NOTIFY,
    which our commits do not send.
    """

    def __init__(
        self, recorder: ApplicationRecorder, gt: int | None = None, topics: Sequence[str] = ()
    ) -> None:
        super().__init__(recorder, gt, topics)
        self._read_upto = gt or 0
        self._unread: deque[Notification] = deque()
        self._stopped = threading.Event()
        self._last_error: str | None = None

    def stop(self) -> None:
        super().stop()
        self._stopped.set()

    def __next__(self) -> Notification:
        while not self._stopped.is_set():
            if self._unread:
                return self._unread.popleft()
            self._try_to_read()
            if not self._unread:
                self._stopped.wait(_POLL_S)
        raise StopIteration

    def _try_to_read(self) -> None:
        """A database that is unavailable is logged once, and tried again at the next poll."""
        try:
            with database_failures():
                self._read_page()
        except TasktrailError as error:
            if not error.retryable:
                raise
            if error.message != self._last_error:
                logger.warning("%s; trying until it works", error.message)
            self._last_error = error.message
        else:
            self._last_error = None

    def _read_page(self) -> None:
        end = self._recorder.max_notification_id() or 0
        if end <= self._read_upto:
            return
        page = self._recorder.select_notifications(
            self._read_upto, _PAGE_ROWS, end, self._topics, inclusive_of_start=False
        )
        self._unread.extend(page)
        # A short page has reached `end`, so the events of other topics are not searched again.
        self._read_upto = page[-1].id if len(page) == _PAGE_ROWS else end
