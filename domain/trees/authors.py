"""The keys that authors sign nodes with: one stream for each principal."""

from dataclasses import dataclass, field

from tasktrail.domain.log.events import Body, Event
from tasktrail.domain.trees.ids import from_base64url


def stream(principal: str) -> str:
    return f"author/{principal}"


class KeyRegistered(Body, event="author.key_registered"):
    public_key: str


class KeyRevoked(Body, event="author.key_revoked"):
    public_key: str


@dataclass(slots=True)
class Author:
    version: int = 0
    keys: list[str] = field(default_factory=list)

    @property
    def live(self) -> bool:
        return False

    def apply(self, event: Event) -> None:
        self.version = event.version
        match event.body:
            case KeyRegistered(public_key=key):
                self.keys.append(key)
            case KeyRevoked(public_key=key):
                self.keys.remove(key)

    def has_signed(self, node_id: str, signature: str) -> bool:
        # Loaded here, since clients import this module too and most nodes have no signature.
        from cryptography.exceptions import InvalidSignature
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

        for key in self.keys:
            try:
                verifier = Ed25519PublicKey.from_public_bytes(from_base64url(key))
                verifier.verify(from_base64url(signature), node_id.encode())
            except (InvalidSignature, ValueError):
                continue
            return True
        return False
