"""The names of our subjects and streams on NATS."""

SERVER = "tasktrail-server"
"""The principal, and the NATS user, under which servers speak."""


def request(namespace: str, principal: str = "*", route: str = ">") -> str:
    """A part that is not given becomes a wildcard."""
    return f"tasktrail.{namespace}.{principal}.{route}"


def inbox_of(principal: str) -> str:
    return f"_INBOX_{principal}"


def feed(namespace: str) -> str:
    """The prefix of the feed's subjects. Each event's type is added to it."""
    return f"tasktrail-feed.{namespace}"


def feed_stream(namespace: str) -> str:
    return f"TASKTRAIL_{namespace}"


def heads(namespace: str) -> str:
    return f"tasktrail-heads.{namespace}"
