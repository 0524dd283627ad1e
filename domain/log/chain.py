"""The stored bytes of an event, and the hash chain over them.

Each event has a digest. A commit ends with a seal, whose hash covers the digests of the commit's
events and the hash of the seal before it. So a change to any stored event breaks every later seal.
`docs/log-format.md` is the specification.
"""

import struct
from collections.abc import Sequence
from hashlib import sha256
from typing import Any, NamedTuple

import orjson
from pydantic import BaseModel

from tasktrail.domain.log import restrictions
from tasktrail.domain.log.events import ENGINE, Body, Event, load_body

FORMAT_VERSION = 2
"""The version of the format of a store, and of its exports."""
SEALS = "seal"
KEPT = "kept/"
"""A kept event is stored under this prefix, so that no look-up of its stream finds it."""
SALT_BYTES = 16
MARK_BYTES = 4
GENESIS = "00" * 32

_NUMBERS = struct.Struct(">QQIII").pack
_SEAL_NUMBERS = struct.Struct(">QQQq").pack


class Sealed(Body, event="log.sealed"):
    """Ends a commit. Its version in the seal stream is the commit's number."""

    log_id: str
    epoch: int
    hash: str
    marks: str
    """The first bytes of each event's digest. They help to locate a fault, but prove nothing."""


def _present(model: BaseModel) -> dict[str, Any]:
    return {name: value for name, value in model.__dict__.items() if value is not None}


def encode(event: Event, salt: bytes) -> bytes:
    """Return the event's stored bytes. They are three lines: envelope, salt and body."""
    body = event.body
    envelope: dict[str, Any] = {
        "v": len(body.upcasters) + 1,
        "at": event.at,
        "by": event.principal,
        "command": event.command,
    }
    if event.command_id is not None:
        envelope["command_id"] = event.command_id
    if event.cause is not None:
        envelope["cause"] = event.cause
    if event.owner is not None:
        envelope["owner"] = event.owner
    if event.tags:
        envelope["tags"] = event.tags
    if event.restriction:
        envelope["readers"] = event.restriction
    if blob := body.blob():
        envelope["blobs"] = [blob.digest]
    return b"%b\n%b\n%b" % (
        orjson.dumps(envelope),
        salt.hex().encode(),
        orjson.dumps(_present(body), default=_present),
    )


def decode(position: int, stream: str, version: int, name: str, state: bytes) -> Event:
    envelope_text, _, body_text = state.split(b"\n", 2)
    envelope = orjson.loads(envelope_text)
    body = load_body(name, envelope["v"], orjson.loads(body_text))
    owner = envelope.get("owner")
    readers = envelope.get("readers")
    return Event(
        position,
        stream.removeprefix(KEPT),
        version,
        body,
        envelope["at"],
        envelope["by"],
        envelope["command"],
        envelope.get("command_id"),
        envelope.get("cause"),
        owner,
        envelope.get("tags", {}),
        restrictions.from_json(readers) if readers else body.restriction(owner),
        state,
        stream.startswith(KEPT),
    )


def stored_body(state: bytes) -> bytes:
    return state.split(b"\n", 2)[2]


def stored_envelope(state: bytes) -> dict[str, Any]:
    envelope: dict[str, Any] = orjson.loads(state[: state.find(b"\n")])
    return envelope


def named_blobs(state: bytes) -> list[str]:
    """Return the digests of the blobs that an event refers to, without decoding its body."""
    envelope = state[: state.find(b"\n")]
    return orjson.loads(envelope).get("blobs", []) if b'"blobs"' in envelope else []


def digest(position: int, stream: str, version: int, name: str, state: bytes) -> bytes:
    envelope, _, salted_body = state.partition(b"\n")
    stream_bytes, name_bytes = stream.encode(), name.encode()
    numbers = _NUMBERS(position, version, len(stream_bytes), len(name_bytes), len(envelope))
    body_hash = sha256(salted_body).digest()
    return sha256(b"".join((b"E", numbers, stream_bytes, name_bytes, envelope, body_hash))).digest()


def digest_of_row(position: int, stream: str, version: int, name: str, state: bytes) -> bytes:
    return digest(position, stream.removeprefix(KEPT), version, name, state)


def marks(digests: Sequence[bytes]) -> str:
    return b"".join([one[:MARK_BYTES] for one in digests]).hex()


def commit_hash(
    log_id: str, epoch: int, number: int, position: int, at: int, digests: Sequence[bytes]
) -> bytes:
    """Hash one commit. An extract gives only this hash for a commit that it leaves out."""
    header = b"C" + bytes.fromhex(log_id) + _SEAL_NUMBERS(epoch, number, position, at)
    return sha256(header + b"".join(digests)).digest()


def link(previous_hash: str, commit: bytes) -> str:
    return sha256(b"S" + bytes.fromhex(previous_hash) + commit).hexdigest()


class Tip(NamedTuple):
    """The end of a chain of commits: the last seal's position, number and hash."""

    position: int = 0
    number: int = 0
    hash: str = GENESIS

    @classmethod
    def at(cls, seal: Event | None) -> "Tip":
        return cls(seal.position, seal.version, seal.body_as(Sealed).hash) if seal else cls()


def seal(
    previous: Event | Tip | None, digests: Sequence[bytes], log_id: str, epoch: int, at: int
) -> Event:
    """Make the seal of a commit whose events have these digests. `previous` is the last seal."""
    previous = previous if isinstance(previous, Tip) else Tip.at(previous)
    position = previous.position + len(digests) + 1
    number = previous.number + 1
    chained = link(previous.hash, commit_hash(log_id, epoch, number, position, at, digests))
    body = Sealed(log_id=log_id, epoch=epoch, hash=chained, marks=marks(digests))
    event = Event(position, SEALS, number, body, at, ENGINE, "commit", None, None, None, {})
    event.state = encode(event, b"")
    return event


def spell_head(newest_seal: Event) -> str:
    """Return the text that a user keeps elsewhere, to check the log against later."""
    body = newest_seal.body_as(Sealed)
    return f"{body.log_id}:{newest_seal.position}:{body.hash}"
