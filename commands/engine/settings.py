"""What the operator of a server decides for its writer."""

from typing import Literal

from tasktrail.domain.jobs.handlers import SpawnableName
from tasktrail.domain.wire.messages import Message


class Settings(Message):
    scheduler: Literal["internal", "external"] = "internal"
    judge: SpawnableName | None = None
    """The handler that judges messages for triggers that do not name a judge of their own."""
    subprocesses: bool = True
    """False if no other process can reach the server. Offline runs then execute in the worker."""


DEFAULTS = Settings()
