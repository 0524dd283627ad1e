"""The files of signed heads, and of the keys that sign and check them."""

import os
from collections.abc import Sequence
from pathlib import Path

import orjson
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


def signed_head(key: Ed25519PrivateKey, namespace: str, seal: Event, now: int) -> bytes:
    """One line of JSON, without its line feed."""
    return orjson.dumps(SignedHead.sign(seal, namespace, key, now).model_dump())


def read_heads(
    path: Path, log_id: str, namespace: str, keys: Sequence[Ed25519PublicKey] = ()
) -> list[SignedHead]:
    """The heads that this log must agree with, in order. With `keys`, signatures are checked.

    A head of the same namespace but of another log is included. It shows that the log was
    replaced, and verification must then fail.
    """
    heads = []
    for number, line in enumerate(_text_of(path).split("\n"), 1):
        if not line.strip():
            continue
        try:
            head = _parse_head(line)
            if head.log_id == log_id or head.namespace == namespace:
                if keys:
                    head.check_signature(keys)
                heads.append(head)
        except ValueError as error:
            raise TasktrailError("invalid", f"{path}, line {number}: {error}", "heads") from None
    if not heads:
        message = f"{path} has no signed head of namespace {namespace}"
        raise TasktrailError("not_found", message, "heads")
    return sorted(heads, key=lambda head: (head.position, head.signed_at))


def _parse_head(line: str) -> SignedHead:
    try:
        return parse(SignedHead, parse_json(line.encode()))
    except TasktrailError as error:
        problem = line_problem(error)
        raise ValueError(f"this is not a signed head, as `serve` writes them: {problem}") from None
