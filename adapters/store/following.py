"""A read-only view of the log, for programs that are built on the eventsourcing library."""

import os
from collections.abc import Sequence
from typing import Any
from uuid import UUID

from eventsourcing.application import Application
from eventsourcing.persistence import (
    ApplicationRecorder,
    JSONTranscoder,
    Mapper,
    Notification,
    ProgrammingError,
    StoredEvent,
    Subscription,
)
from eventsourcing.utils import Environment, EnvType

from tasktrail.adapters.store.database import Store
from tasktrail.adapters.store.log import EventMapper
from tasktrail.domain.audit.views import EventInfo
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.projections.own import public_fields

_MAX_PAGE_ROWS = 1000


class LoggedEvent(EventInfo):
    """An `EventInfo` that also has the two names by which the library knows an event."""

    @property
    def originator_id(self) -> str:
        return self.stream

    @property
    def originator_version(self) -> int:
        return self.version


class TasktrailLog(Application[str]):
    """The log of one namespace, as an application that can be read and followed but not written.

    `TASKTRAIL_DB` and `TASKTRAIL_NAMESPACE` name the log. They are taken from `env`, or else from
    the process's environment. A server may be running on the same database.
    """

    log_section_size = _MAX_PAGE_ROWS

    def __init__(self, env: EnvType | None = None) -> None:
        settings = {**os.environ, **(env or {})}
        if not settings.get("TASKTRAIL_DB"):
            message = "set TASKTRAIL_DB to the log's database, as in sqlite:///trail.db"
            raise TasktrailError("invalid", message, "db")
        namespace = settings.get("TASKTRAIL_NAMESPACE") or "default"
        self._store = Store(settings["TASKTRAIL_DB"], namespace)
        # Followers keep their position under this name, so each namespace needs its own.
        self.name: str = f"tasktrail_{namespace}"
        super().__init__()

    def construct_env(self, name: str, env: EnvType | None = None) -> Environment:
        return self._store.log.construct_env(name)

    def construct_mapper(self) -> Mapper[str]:
        return _LoggedEventMapper(self._store.log.mapper)

    def construct_recorder(self) -> ApplicationRecorder:
        return _ReadOnlyRecorder(self._store.log.recorder)

    def blob(self, digest: str) -> bytes | None:
        """The large value, as JSON, or the file that an event names by its digest."""
        return self._store.log.blob(digest)

    def close(self) -> None:
        super().close()
        self._store.close()


def _read_only() -> ProgrammingError:
    return ProgrammingError("Tasktrail's log is read-only here; send a command to change it")


class _LoggedEventMapper(Mapper[str]):
    def __init__(self, mapper: EventMapper) -> None:
        super().__init__(JSONTranscoder())
        self._mapper = mapper

    def to_domain_event(self, stored_event: StoredEvent) -> LoggedEvent:
        return LoggedEvent.model_validate(public_fields(self._mapper.to_domain_event(stored_event)))

    def to_stored_event(self, domain_event: Any) -> StoredEvent:
        raise _read_only()


class _ReadOnlyRecorder(ApplicationRecorder):
    def __init__(self, recorder: ApplicationRecorder) -> None:
        self._recorder = recorder

    def insert_events(self, stored_events: Sequence[StoredEvent], **kwargs: Any) -> None:
        raise _read_only()

    def select_events(self, originator_id: UUID | str, **bounds: Any) -> Sequence[StoredEvent]:
        return self._recorder.select_events(originator_id, **bounds)

    def select_notifications(self, *bounds: Any, **options: Any) -> Sequence[Notification]:
        return self._recorder.select_notifications(*bounds, **options)

    def max_notification_id(self) -> int | None:
        return self._recorder.max_notification_id()

    def subscribe(
        self, gt: int | None = None, topics: Sequence[str] = ()
    ) -> Subscription[ApplicationRecorder]:
        return self._recorder.subscribe(gt, topics)
