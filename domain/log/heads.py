"""A server's signed statement of the log's newest seal. `docs/log-format.md` specifies it."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, ClassVar, Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pydantic import Field

from tasktrail.domain.log import chain
from tasktrail.domain.log.events import Event
from tasktrail.domain.wire import times
from tasktrail.domain.wire.messages import Count, Digest, Message, Slug

LogId = Annotated[str, Field(pattern="^[0-9a-f]{32}$")]

# The prefix keeps any other text that the key has signed from passing for a head.
_PREFIX = "tasktrail signed head 1"


def _statement(log_id: str, namespace: str, position: int, seal_hash: str, at: str) -> bytes:
    return "\n".join((_PREFIX, log_id, namespace, str(position), seal_hash, at)).encode()


class SignedHead(Message):
    kind: ClassVar[str] = "signed head"

    log_id: LogId
    namespace: Slug
    position: Count
    hash: Digest
    signed_at: Annotated[str, Field(pattern="^[0-9-]{10}T[0-9:.]{15}Z$")]
    signature: Annotated[str, Field(pattern="^[0-9a-f]{128}$")]
    stamp: Annotated[str, Field(pattern="^[A-Za-z0-9+/]+={0,2}$")] | None = None
    """An RFC 3161 authority's response for `stamped_text`, in base64."""

    @classmethod
    def sign(cls, seal: Event, namespace: str, key: Ed25519PrivateKey, now: int) -> Self:
        body = seal.body_as(chain.Sealed)
        at = str(times.rfc3339(now))
        signature = key.sign(_statement(body.log_id, namespace, seal.position, body.hash, at))
        return cls(
            log_id=body.log_id,
            namespace=namespace,
            position=seal.position,
            hash=body.hash,
            signed_at=at,
            signature=signature.hex(),
        )

    def stamped_text(self) -> bytes:
        """What an authority stamps. It has the signature, which is thereby dated too."""
        return self._signed_text() + b"\n" + self.signature.encode()

    def _signed_text(self) -> bytes:
        return _statement(self.log_id, self.namespace, self.position, self.hash, self.signed_at)

    def check_signature(self, keys: Iterable[Ed25519PublicKey]) -> None:
        """Raises `ValueError` unless one of the keys signed it."""
        for key in keys:
            with suppress(InvalidSignature):
                return key.verify(bytes.fromhex(self.signature), self._signed_text())
        raise ValueError("the signature is wrong: the head was changed, or another key signed it")
