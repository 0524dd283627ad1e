"""The names on NATS."""

SERVER = "tasktrail-server"
"""The principal, and the NATS user, under which servers speak."""


def request(namespace: str, principal: str = "*", route: str = ">") -> str:
    """What is left out matches any."""
    return f"tasktrail.{namespace}.{principal}.{route}"


def inbox_of(principal: str) -> str:
    return f"_INBOX_{principal}"


def feed(namespace: str) -> str:
    """An event's type follows it."""
    return f"tasktrail-feed.{namespace}"


def feed_stream(namespace: str) -> str:
    return f"TASKTRAIL_{namespace}"


def heads(namespace: str) -> str:
    return f"tasktrail-heads.{namespace}"
