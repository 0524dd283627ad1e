"""How a large value is named in a reply, and fetched in parts."""

from tasktrail.domain.wire.messages import Result


class BlobRef(Result):
    """Stands in for a large value. Pass `digest` and `position` to `blob.get`."""

    digest: str
    size: int
    position: int


class BlobPart(Result):
    data: str
    parts: int
