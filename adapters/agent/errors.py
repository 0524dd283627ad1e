"""The ways in which a model call fails.

An error node's message begins with the name of its class, and later requests go by that name. So
these names are part of the stored format.
"""

from tasktrail.adapters.client.exceptions import NonRetryable, Unrecoverable
from tasktrail.domain.trees import agent
from tasktrail.domain.trees.views import Node


class ModelError(NonRetryable):
    """The reply cannot be used. The message is written for the model, which may try again."""


class RequestRefused(Unrecoverable):
    """The provider will not take this request, however often it is sent."""


class SettingRefused(Unrecoverable):
    """The provider will not take one of the request's settings."""


class RequestTooLong(Unrecoverable):
    """The newest part of the conversation alone does not fit the model's window."""


def is_error_of(node: Node, *kinds: type[Exception]) -> bool:
    data = node.content.data
    if not (node.content.type == "error" and isinstance(data, dict)):
        return False
    names = tuple(f"{kind.__name__}:" for kind in kinds)
    return data.get("tool") == agent.COMPLETION and str(data.get("message")).startswith(names)
