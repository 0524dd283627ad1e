"""A secret that was typed wrongly, or is quoted back to us, is in no error and no traceback."""

import traceback
from pathlib import Path

import pytest

from tasktrail import Model
from tasktrail.adapters.nats.address import Address
from tasktrail.adapters.store.exports.heads import load_signing_key
from tasktrail.adapters.store.postgres.sessions import connection_options
from tasktrail.adapters.worker.masking import masked, secrets_in_url
from tests.support.expecting import refused

HEAD, TAIL = "4711", "hunter"


def assert_refused_discreetly(saying, read, *arguments):
    with refused("invalid", saying) as caught:
        read(*arguments)
    printed = "".join(traceback.format_exception(caught.value, limit=0))
    assert HEAD not in printed and TAIL not in printed


@pytest.mark.parametrize("raw", ["%", "%00", "%ff", " ", "@", "/", "@x/", "/?"])
def test_a_database_password_that_is_not_percent_encoded(raw):
    url = f"postgresql://ann:{HEAD}{raw}{TAIL}@127.0.0.1/shop"
    assert_refused_discreetly("percent-encode", connection_options, url)


@pytest.mark.parametrize("raw", ["%", "&", "&x=", "="])
def test_a_database_password_among_the_options(raw):
    url = f"postgresql://127.0.0.1/shop?password={HEAD}{raw}{TAIL}"
    assert_refused_discreetly("percent-encode", connection_options, url)


def test_an_encoded_password_and_an_at_sign_in_an_option_arrive():
    options = connection_options("postgresql://:a%25%40%2F@127.0.0.1:5432/shop?user=ann@example")
    assert (options["password"], options["user"]) == ("a%@/", "ann@example")


@pytest.mark.parametrize("user", ["ann:", ""])
@pytest.mark.parametrize("raw", ["/", "#", "?", ",", "[", "?ca="])
def test_a_nats_login_that_is_not_percent_encoded(user, raw):
    assert_refused_discreetly(
        "NATS URL", Address.parse, f"nats://{user}{HEAD}{raw}{TAIL}@127.0.0.1"
    )


def test_a_nats_address_prints_no_login():
    address = Address.parse(f"nats://127.0.0.1:1,nats://ann:{TAIL}@127.0.0.1:2")
    assert str(address) == "nats://127.0.0.1:1,nats://127.0.0.1:2" and TAIL not in repr(address)


def test_a_key_in_the_place_of_its_file():
    assert_refused_discreetly("not a file", Address.parse, f"nats://127.0.0.1?seed={TAIL * 60}")
    pem = Path(f"-----BEGIN PRIVATE KEY-----\n{TAIL}\n-----END PRIVATE KEY-----")
    assert_refused_discreetly("not the key itself", load_signing_key, pem)


def test_a_models_key_or_url_that_could_not_be_sent():
    assert_refused_discreetly("line break", Model, "m", "http://127.0.0.1", f"{TAIL}\n")
    assert_refused_discreetly("percent-encode", Model, "m", f"http://ann:{TAIL}/x@127.0.0.1")


@pytest.mark.parametrize(
    ("key", "said", "kept"),
    [
        ("sk-0123456789", "sent:xsk-0123456789y", "sent:x…y"),
        ("k3y", "you sent k3y, not k3ys", "you sent …, not k3ys"),
        ("a", "a maximum of 4 images; Bearer a", "a maximum of 4 images; Bearer …"),
        ("1", "limit 1 of 4,100; key=1", "limit 1 of 4,100; key=…"),
        ("ollama", "try ollama pull; key provided: 'ollama'", "try ollama pull; key provided: '…'"),
    ],
)
def test_a_key_is_masked_and_a_short_one_mangles_nothing_else(key, said, kept):
    assert masked(said, [key]) == kept


def test_a_password_in_a_models_url_is_masked_in_each_spelling():
    secrets = secrets_in_url("http://ann:open%20sesame@127.0.0.1/v1")
    assert masked("open%20sesame, open sesame, YW5uOm9wZW4gc2VzYW1l", secrets) == "…, …, …"
