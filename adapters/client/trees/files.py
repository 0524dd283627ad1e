"""The file service, as a client or a job uses it."""

import base64
from collections.abc import Awaitable, Callable

from tasktrail.adapters.client.connection import Fields, Source, once_more_if_lost, validated
from tasktrail.commands.trees.files import RegisterFile
from tasktrail.domain import limits
from tasktrail.domain.trees.views import FileInfo
from tasktrail.domain.wire.errors import TasktrailError


class Files:
    def __init__(self, source: Source, register: Callable[[Fields], Awaitable[Fields]]) -> None:
        self._source = source
        self._register = register

    async def register(
        self, data: bytes, *, name: str, type: str | None = None, destination: str | None = None
    ) -> FileInfo:
        """Store bytes, for `files` nodes to name. The same bytes always give the same id."""
        if not isinstance(data, bytes | bytearray):
            message = f"data must be bytes, not {data.__class__.__name__}"
            raise TasktrailError("invalid", message, "data")
        if len(data) > limits.FILE_BYTES:
            message = f"data has {len(data):,} bytes, and {limits.FILE_BYTES:,} is the most"
            raise TasktrailError("too_large", message, "data")
        about = {"name": name, "type": type, "destination": destination}
        fields = validated(RegisterFile, about | {"data": ""})
        if len(data) <= limits.INLINE_VALUE_BYTES:
            return FileInfo(
                **await self._register(fields | {"data": base64.b64encode(data).decode()})
            )

        async def upload_and_register() -> Fields:
            digest = await self._source.upload(bytes(data))
            return await self._register(fields | {"data": None, "digest": digest})

        return FileInfo(**await once_more_if_lost(upload_and_register))

    async def get(self, file_id: str, *, owner: str | None = None) -> FileInfo:
        """A file's name, type and size. An auditor can name another `owner`."""
        fields = {"file_id": file_id, "owner": owner}
        return FileInfo(**await self._source.query("file.get", fields))

    async def read(self, file_id: str, *, owner: str | None = None) -> bytes:
        blob = (await self.get(file_id, owner=owner)).data_blob
        return await self._source.download(blob.model_dump()) if blob else b""
