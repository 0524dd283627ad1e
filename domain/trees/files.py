"""Registered files: there is one stream for each owner and file.

The stream usually has one event. It gets another only if the file is registered for readers whom
the earlier events shut out.
"""

from tasktrail.domain.log.events import Blob, Body
from tasktrail.domain.wire.errors import TasktrailError


def stream(owner: str, file_id: str) -> str:
    return f"file/{owner}/{file_id}"


def no_such_file(file_id: str, field: str = "file_id") -> TasktrailError:
    message = f"there is no file {file_id}; register it with file.register"
    return TasktrailError("not_found", message, field, "unknown_file")


class FileRegistered(Body, event="file.registered"):
    name: str
    type: str
    data_blob: Blob | None = None
    """The file's bytes, or None if the file is empty."""

    def blob(self) -> Blob | None:
        return self.data_blob
