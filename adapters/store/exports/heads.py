"""The files of signed heads, and of the keys that sign and check them."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import orjson
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from tasktrail.adapters.store.exports.records import line_problem
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.heads import SignedHead
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import parse
from tasktrail.domain.wire.values import parse_json


def generate_keys(path: Path) -> Path:
    """Write a new private key to `path`, and its public key beside it. Return the public path."""
    public_path = Path(f"{path}.pub")
    for file in (path, public_path):
        if os.path.lexists(file):
            raise TasktrailError("conflict", f"{file} exists, and a key is never overwritten")
    key = Ed25519PrivateKey.generate()
    private = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
    public = key.public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo)
    _create(path, private, 0o600)
    _create(public_path, public, 0o644)
    return public_path


def _create(path: Path, data: bytes, mode: int) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _text_of(path: Path) -> str:
    if "PRIVATE KEY-----" in str(path):
        raise TasktrailError("invalid", "give the name of the key's file, and not the key itself")
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise TasktrailError("invalid", f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise TasktrailError("invalid", f"{path} is not UTF-8; save it as UTF-8") from None


def load_signing_key(path: Path) -> Ed25519PrivateKey:
    text = _text_of(path)
    try:
        key = pem.load_pem_private_key(text.encode(), password=None)
    except TypeError:
        raise TasktrailError("invalid", f"{path} has a password; store it without one") from None
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if isinstance(key, Ed25519PrivateKey):
        return key
    problem = "is a public key, not" if "PUBLIC KEY" in text else "is not"
    message = f"{path} {problem} an Ed25519 private key in PEM; `tasktrail audit keygen` makes one"
    raise TasktrailError("invalid", message)


def load_public_key(path: Path) -> Ed25519PublicKey:
    text = _text_of(path)
    try:
        key = pem.load_pem_public_key(text.encode())
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if isinstance(key, Ed25519PublicKey):
        return key
    problem = "is a private key, not" if "PRIVATE KEY" in text else "is not"
    advice = "name the .pub file that `tasktrail audit keygen` made"
    raise TasktrailError("invalid", f"{path} {problem} an Ed25519 public key in PEM; {advice}")


def load_certificates(path: Path) -> list[x509.Certificate]:
    try:
        return list(dict.fromkeys(x509.load_pem_x509_certificates(_text_of(path).encode())))
    except ValueError:
        message = f"{path} has no certificate in PEM; name the authority's root certificate"
        raise TasktrailError("invalid", message) from None


def signed_head(key: Ed25519PrivateKey, namespace: str, seal: Event, now: int) -> bytes:
    return head_line(SignedHead.sign(seal, namespace, key, now))


def head_line(head: SignedHead) -> bytes:
    """One line of JSON, without its line feed."""
    return orjson.dumps(head.model_dump(exclude_none=True))


def append_head(file: Path, head: SignedHead) -> None:
    with file.open("a+b") as heads:
        # An editor or a full disk may have left the last line without its line feed.
        heads.seek(max(0, heads.tell() - 1))
        lead = b"" if heads.read(1) in (b"", b"\n") else b"\n"
        heads.write(lead + head_line(head) + b"\n")
        heads.flush()
        os.fsync(heads.fileno())


def read_heads(
    path: Path, log_id: str, namespace: str, keys: Sequence[Ed25519PublicKey] = ()
) -> list[SignedHead]:
    """The heads that this log must agree with, in order. With `keys`, signatures are checked.

    A head of the same namespace but of another log is included. It shows that the log was
    replaced, and verification must then fail.
    """
    heads = _distinct(
        _heads_in(path, keys, lambda head: head.log_id == log_id or head.namespace == namespace)
    )
    if not heads:
        message = f"{path} has no signed head of namespace {namespace}"
        raise TasktrailError("not_found", message, "heads")
    return heads


def read_all_heads(path: Path) -> list[SignedHead]:
    """The heads of every log, in the order of their positions. No signature is checked."""
    return _distinct(_heads_in(path, (), lambda head: True))


def _heads_in(
    path: Path, keys: Sequence[Ed25519PublicKey], is_wanted: Callable[[SignedHead], bool]
) -> Iterator[SignedHead]:
    for number, line in enumerate(_text_of(path).split("\n"), 1):
        if not line.strip():
            continue
        try:
            if is_wanted(head := _parse_head(line)):
                if keys:
                    head.check_signature(keys)
                yield head
        except ValueError as error:
            raise TasktrailError("invalid", f"{path}, line {number}: {error}", "heads") from None


def _distinct(heads: Iterable[SignedHead]) -> list[SignedHead]:
    """A stamp comes in a later copy of its head. The first copy that has one counts."""
    found: dict[bytes, SignedHead] = {}
    for head in heads:
        known = found.get(text := head.stamped_text())
        if known is None or known.stamp is None:
            found[text] = head
    return sorted(found.values(), key=lambda head: (head.position, head.signed_at))


def _parse_head(line: str) -> SignedHead:
    try:
        return parse(SignedHead, parse_json(line.encode()))
    except TasktrailError as error:
        problem = line_problem(error)
        raise ValueError(f"this is not a signed head, as `serve` writes them: {problem}") from None
