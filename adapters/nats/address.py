"""What a NATS URL says: the servers, the credentials, and the files for TLS."""

import ipaddress
import os
import ssl
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from tasktrail.domain.wire.errors import TasktrailError

DEFAULT_PORT = 4222

_TLS_FILES = ("ca", "cert", "key")
_KEY_FILES = {"creds": "user_credentials", "seed": "nkeys_seed"}
_FORM = "a NATS URL is nats://HOST:PORT, or nats://USER:PASSWORD@HOST:PORT, percent-encoded"


def _invalid(message: str) -> TasktrailError:
    return TasktrailError("invalid", message, "nats")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _split(url: str) -> SplitResult:
    try:
        parts = urlsplit(url if "://" in url else f"nats://{url}")
        # If a login has a raw / or #, the part before it is parsed as the host, and gets printed.
        has_broken_login = "@" in parts.path + parts.fragment
        if (
            parts.scheme in ("nats", "tls")
            and parts.hostname
            and parts.port != 0
            and not has_broken_login
        ):
            return parts
    except ValueError:
        pass
    raise _invalid(_FORM)


@dataclass(frozen=True)
class Address:
    """Credentials and files may be given with any of the servers, and hold for all of them."""

    parts: list[SplitResult] = field(repr=False)
    files: dict[str, str]
    handshake_first: bool | None = None
    """Whether TLS begins before the server's greeting, or None if the URL does not say."""

    @classmethod
    def parse(cls, url: str) -> "Address":
        urls = url.split(",")
        # This means that a login has a raw comma, and was split in two.
        if any("@" in one and "://" not in one for one in urls[1:]):
            raise _invalid(_FORM)
        parts = [_split(one.strip()) for one in urls]
        files = dict(pair for one in parts for pair in parse_qsl(one.query, True))
        handshake_first = files.pop("handshake_first", None)
        if handshake_first not in (None, "true", "false"):
            raise _invalid("the NATS URL's handshake_first is true or false")
        for name, path in files.items():
            if name not in (*_TLS_FILES, *_KEY_FILES):
                raise _invalid(
                    "the options of a NATS URL are ca, cert, key, creds, seed and handshake_first"
                )
            if not os.path.isfile(path):
                # The value is not quoted, in case it is the secret itself and not a file's name.
                raise _invalid(f"the NATS URL's {name} is not a file")
        if files.keys() & _KEY_FILES.keys() and not find_spec("nkeys"):
            raise _invalid("creds and seed need tasktrail[nkeys]")
        return cls(parts, files, None if handshake_first is None else handshake_first == "true")

    @property
    def uses_tls(self) -> bool:
        has_tls_files = any(name in self.files for name in _TLS_FILES)
        has_tls_scheme = any(one.scheme == "tls" for one in self.parts)
        return has_tls_files or has_tls_scheme or bool(self.handshake_first)

    @property
    def servers(self) -> list[str]:
        """The servers' URLs without credentials, so they are safe to print."""
        scheme = "tls" if self.uses_tls else "nats"
        urls = []
        for one in self.parts:
            host = one.netloc.rpartition("@")[2].removesuffix(":")
            urls.append(f"{scheme}://{host}" if one.port else f"{scheme}://{host}:{DEFAULT_PORT}")
        return urls

    def __str__(self) -> str:
        return ",".join(self.servers)

    @property
    def is_local(self) -> bool:
        return all(is_loopback(one.hostname or "") for one in self.parts)

    @property
    def has_credentials(self) -> bool:
        return any(one.username for one in self.parts) or bool(self.files.keys() - {"ca"})

    def options(self) -> dict[str, Any]:
        """The credentials and TLS settings, as options for nats-py's `connect`.

        If they stayed in the URL, nats-py would not use them for the cluster's other servers.
        """
        options: dict[str, Any] = {
            option: self.files[name] for name, option in _KEY_FILES.items() if name in self.files
        }
        for one in self.parts:
            if one.username and one.password is not None:
                options |= {"user": unquote(one.username), "password": unquote(one.password)}
            elif one.username:
                options["token"] = unquote(one.username)
        if self.uses_tls:
            options["tls"] = self._tls_context()
            options["tls_handshake_first"] = bool(self.handshake_first)
        return options

    def _tls_context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.files.get("ca"))
            if "cert" in self.files:
                context.load_cert_chain(self.files["cert"], self.files.get("key"))
        except OSError as error:
            raise _invalid(f"the NATS URL's ca, cert or key cannot be used: {error}") from None
        return context
