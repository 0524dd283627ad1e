"""Removing our secrets from a server's error text, since servers quote what they are sent."""

import re
from base64 import b64encode
from collections.abc import Iterable
from urllib.parse import parse_qsl, unquote, urlsplit

_MASK = "…"
_UNMISTAKABLE_CHARS = 8
_SECRET_NAME = re.compile(r"key|token|secret|pass|pwd|auth|cred|cookie|sig", re.IGNORECASE)
_AS_A_CREDENTIAL = (
    r"(?i:bearer|key|token|secret|password)(?: provided| is)?[ :='\"`]{1,4}|[A-Za-z]:"
)


def masked(text: str, secrets: Iterable[str | None]) -> str:
    # Replace the longest first, since one secret may contain another.
    for secret in sorted(set(filter(None, secrets)), key=len, reverse=True):
        if len(secret) >= _UNMISTAKABLE_CHARS:
            text = text.replace(secret, _MASK)
        else:
            # A short key such as `ollama` or `1` is also ordinary text, so it is masked only where
            # the words before it show that it is a credential.
            lead = _AS_A_CREDENTIAL if secret.isalpha() or secret.isdigit() else r"(?<!\w)"
            text = re.sub(rf"({lead}){re.escape(secret)}(?!\w)", rf"\1{_MASK}", text)
    return text


def sounds_secret(name: str) -> bool:
    """Whether the name of a variable, an option or a parameter suggests that it holds a secret."""
    return bool(_SECRET_NAME.search(name))


def secrets_in_url(url: str) -> list[str]:
    """The secrets in a URL, both as they were typed and as a server receives them."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return [url]
    found = [value for name, value in parse_qsl(parts.query) if sounds_secret(name)]
    if typed := parts.password or parts.username:
        login = unquote(f"{parts.username}:{parts.password or ''}")
        found += [typed, unquote(typed), b64encode(login.encode()).decode()]
    return found


def has_readable_host(url: str) -> bool:
    """Whether the URL has a valid host and port.

    An unescaped / ? or # in a password ends the host early, and a library's error would then quote
    part of the password as the port.
    """
    try:
        parts = urlsplit(url)
        return bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def fits_a_header(value: str) -> bool:
    """Whether the value is valid in an HTTP header. A library's error would quote it if not."""
    return value.isascii() and value.isprintable() and value == value.strip()
