"""A tool is a job handler under a reserved name."""

import re

from tasktrail.domain.jobs.handlers import JobKind
from tasktrail.domain.wire.canonical import fingerprint

SANDBOX = "*"
"""The name under which a worker offers to run stored definitions."""
UNRECOVERABLE = "unrecoverable"
BAD_ARGUMENTS = "bad_arguments"
REFUSED = "refused"
"""The code of a call to which an approver has said no."""
ALREADY_MADE = "already_made"
"""The code of a call that repeats an overtaken one."""

_WORD = re.compile(r"[\w-]+", re.ASCII)


def handler_of(tool: str, client: str | None = None) -> str:
    return f"{JobKind.TOOL.prefix}{tool}@{client}" if client else f"{JobKind.TOOL.prefix}{tool}"


def tool_of(handler: str) -> str:
    return handler.removeprefix(JobKind.TOOL.prefix).partition("@")[0]


def error_signature(tool: str, message: str) -> str:
    """Hash an error so that errors which differ only in ids and long numbers are equal."""
    return fingerprint([tool, _WORD.sub(_masked, message)])


def _masked(match: re.Match[str]) -> str:
    word = match[0]
    digits = sum(character.isdigit() for character in word)
    return "#" if digits >= 4 or (digits and len(word) >= 8) or len(word) >= 32 else word
