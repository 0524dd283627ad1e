"""The one error that crosses the wire."""

from typing import Any, Literal

Code = Literal[
    "invalid",
    "not_found",
    "forbidden",
    "conflict",
    "stale",
    "too_large",
    "overloaded",
    "unavailable",
    "internal",
]


class TasktrailError(Exception):
    """A refusal. `code` is for programs, `message` for people."""

    def __init__(
        self, code: Code, message: str, field: str | None = None, reason: str | None = None
    ) -> None:
        super().__init__(code, message, field, reason)
        self.code = code
        self.message = message
        self.field = field
        self.reason = reason

    def __str__(self) -> str:
        return self.message

    @property
    def retryable(self) -> bool:
        """Whether the same request may succeed later."""
        return self.code in ("overloaded", "unavailable")

    @classmethod
    def from_wire(cls, wire: dict[str, Any]) -> "TasktrailError":
        return cls(wire["code"], wire["message"], wire.get("field"), wire.get("reason"))

    def to_wire(self) -> dict[str, Any]:
        wire = {
            "code": self.code,
            "message": self.message,
            "retryable": self.retryable,
            "field": self.field,
            "reason": self.reason,
        }
        return {name: value for name, value in wire.items() if value is not None}


def shorten(text: str, chars: int = 200) -> str:
    """Shorten text for an error message, and escape what UTF-8 cannot encode."""
    text = text.encode(errors="backslashreplace").decode()
    return f"{text[: chars // 2]}…{text[1 - chars // 2 :]}" if len(text) > chars else text
