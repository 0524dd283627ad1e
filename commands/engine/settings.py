"""What the operator of a server decides for its writer."""

from typing import Literal

from tasktrail.domain.jobs.handlers import SpawnableName
from tasktrail.domain.wire.messages import Message


class Settings(Message):
    scheduler: Literal["internal", "external"] = "internal"
    judge: SpawnableName | None = None
    """For the triggers that name none."""
    subprocesses: bool = True
    """False where no other process can reach the server. Offline runs then stay in its worker."""


DEFAULTS = Settings()
