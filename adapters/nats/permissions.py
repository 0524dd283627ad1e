"""The part of a nats-server configuration that keeps each user to its own principal."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import orjson

from tasktrail.adapters.nats import subjects

_DISCOVERY = "$SRV.>"


def authorization(
    passwords: Mapping[str, str], auditors: Collection[str], namespaces: Collection[str]
) -> str:
    """`passwords` has an entry for each principal, and one for the user `subjects.SERVER`."""
    users = []
    for name, password in passwords.items():
        publish = [*(subjects.request(one, name) for one in namespaces), _DISCOVERY]
        subscribe = [f"{subjects.inbox_of(name)}.>"]
        if name == subjects.SERVER:
            publish += [f"{subjects.inbox_of(principal)}.>" for principal in passwords]
            publish += [subject for one in namespaces for subject in _feed_writer_subjects(one)]
            subscribe += [*(f"tasktrail.{one}.>" for one in namespaces), _DISCOVERY]
        elif name in auditors:
            publish += [subject for one in namespaces for subject in _feed_reader_subjects(one)]
            subscribe += map(subjects.heads, namespaces)
        permissions: dict[str, Any] = {"publish": publish, "subscribe": subscribe}
        users.append({"user": name, "password": password, "permissions": permissions})
    return f"authorization: {orjson.dumps({'users': users}, option=orjson.OPT_INDENT_2).decode()}\n"


def _feed_writer_subjects(namespace: str) -> Iterator[str]:
    stream = subjects.feed_stream(namespace)
    yield from (f"{subjects.feed(namespace)}.>", subjects.heads(namespace))
    # The server never updates or deletes the stream, but an operator may, with the same login.
    for verb in ("INFO", "CREATE", "MSG.GET", "MSG.DELETE", "UPDATE", "DELETE"):
        yield f"$JS.API.STREAM.{verb}.{stream}"


def _feed_reader_subjects(namespace: str) -> Iterator[str]:
    stream = subjects.feed_stream(namespace)
    yield from (f"$JS.API.STREAM.INFO.{stream}", f"$JS.API.CONSUMER.CREATE.{stream}")
    for verb in ("CREATE", "DURABLE.CREATE", "INFO", "MSG.NEXT", "DELETE"):
        yield f"$JS.API.CONSUMER.{verb}.{stream}.>"
    for prefix in ("$JS.ACK", "$JS.FC"):
        # Newer servers put a domain and an account's hash before the stream's name.
        yield from (f"{prefix}.{stream}.>", f"{prefix}.*.*.{stream}.>")
