"""The names on NATS, other than those of requests."""

SERVER = "tasktrail-server"
"""The principal, and the NATS user, under which servers speak."""


def inbox_of(principal: str) -> str:
    return f"_INBOX_{principal}"


def feed(namespace: str) -> str:
    """An event's type follows it."""
    return f"tasktrail-feed.{namespace}"


def feed_stream(namespace: str) -> str:
    return f"TASKTRAIL_{namespace}"


def heads(namespace: str) -> str:
    return f"tasktrail-heads.{namespace}"
