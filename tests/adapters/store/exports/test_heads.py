import json
import stat

import pytest
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tasktrail.adapters.store.exports import heads
from tasktrail.domain.log import chain
from tests.support.expecting import refused

KEY = Ed25519PrivateKey.from_private_bytes(bytes(range(32)))
LOG_ID, OTHER_LOG_ID = "0" * 32, "1" * 32
FIRST = chain.seal(None, [], LOG_ID, 1, 0)
SECOND = chain.seal(FIRST, [], LOG_ID, 2, 0)
LINE = heads.signed_head(KEY, "default", FIRST, 0)


@pytest.fixture
def read(tmp_path):
    def read_heads(data, keys=None):
        (tmp_path / "heads").write_bytes(data)
        return heads.read_heads(tmp_path / "heads", LOG_ID, "default", keys or [KEY.public_key()])

    return read_heads


def test_a_new_key_is_private_and_has_its_public_key_beside_it(tmp_path):
    public = heads.generate_keys(tmp_path / "key")

    assert stat.S_IMODE((tmp_path / "key").stat().st_mode) == 0o600
    assert heads.load_signing_key(tmp_path / "key").public_key() == heads.load_public_key(public)


@pytest.mark.parametrize("name", ["key", "key.pub"])
def test_a_key_is_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text("mine")

    with refused("conflict", "never overwritten"):
        heads.generate_keys(tmp_path / "key")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "mine"}


def test_a_bad_key_file_is_refused_by_its_cause(tmp_path):
    def saved(key, encryption):
        path = tmp_path / "saved"
        path.write_bytes(key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, encryption))
        return path

    public = heads.generate_keys(tmp_path / "key")

    with refused("invalid", "No such file"):
        heads.load_signing_key(tmp_path / "nothing")
    with refused("invalid", "is a public key"):
        heads.load_signing_key(public)
    with refused("invalid", "is a private key"):
        heads.load_public_key(tmp_path / "key")
    with refused("invalid", "has a password"):
        heads.load_signing_key(saved(KEY, pem.BestAvailableEncryption(b"secret")))
    with refused("invalid", "is not an Ed25519 private key"):
        heads.load_signing_key(saved(ec.generate_private_key(ec.SECP256R1()), pem.NoEncryption()))


def test_heads_are_read_in_any_order_and_however_they_were_saved(read):
    later = heads.signed_head(KEY, "default", SECOND, 1)

    found = read(b"\xef\xbb\xbf" + later + b"\r\n\r\n " + LINE)

    assert [head.position for head in found] == [1, 2]


def test_another_log_counts_only_in_this_namespace(read):
    other = chain.seal(None, [], OTHER_LOG_ID, 1, 0)
    elsewhere, here = (heads.signed_head(KEY, name, other, 0) for name in ("shop", "default"))

    assert [head.log_id for head in read(elsewhere + b"\n" + here)] == [OTHER_LOG_ID]
    with refused("not_found", "no signed head of namespace default"):
        read(elsewhere)


@pytest.mark.parametrize(
    "change",
    [
        {"log_id": OTHER_LOG_ID},
        {"namespace": "shop"},
        {"position": 2},
        {"hash": SECOND.body.hash},
        {"signed_at": "1970-01-01T00:00:00.000001Z"},
    ],
    ids=lambda change: min(change),
)
def test_the_signature_covers_every_field(read, change):
    with refused("invalid", "line 2: the signature is wrong"):
        read(LINE + b"\n" + json.dumps(json.loads(LINE) | change).encode())


def test_a_file_may_span_a_change_of_key(read):
    new = Ed25519PrivateKey.generate()
    both = LINE + b"\n" + heads.signed_head(new, "default", SECOND, 1)

    assert len(read(both, [KEY.public_key(), new.public_key()])) == 2
    with refused("invalid", "line 1: the signature is wrong"):
        read(both, [new.public_key()])


def test_a_torn_line_is_named(read):
    with refused("invalid", "line 2: this is not a signed head"):
        read(LINE + b"\n" + LINE[:50])
