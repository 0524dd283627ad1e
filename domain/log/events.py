"""What an event is: a typed body, with its place in the log, its time and its cause."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import NoneType
from typing import Any, ClassVar, Protocol, TypeVar, get_args

from pydantic import BaseModel, ConfigDict

from tasktrail.domain.log.restrictions import Restriction
from tasktrail.domain.wire.errors import TasktrailError

ENGINE = "@engine"
"""The principal of timers and lease expiries. No caller can have this name."""

_BODIES: dict[str, type["Body"]] = {}


class Blob(BaseModel):
    """A value that is too large for its event, and is stored under its SHA-256."""

    digest: str
    size: int


class Body(BaseModel):
    """The fields of one kind of event. A subclass gives its stored name as `event=`.

    To change a released body, append to `upcasters` a function from the old fields to the new. The
    body's schema version is the number of upcasters plus one.
    """

    model_config = ConfigDict(extra="forbid")

    event_name: ClassVar[str]
    upcasters: ClassVar[tuple[Callable[[dict[str, Any]], dict[str, Any]], ...]] = ()

    def __init_subclass__(cls, event: str | None = None, **options: Any) -> None:
        """Register the class under its event name. A class without one is only a base class."""
        super().__init_subclass__(**options)
        if event:
            cls.event_name = event
            _BODIES[event] = cls

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        """A field that is None is not stored, so it must be None again when it is read back."""
        for name, field in cls.model_fields.items():
            may_be_none = field.annotation is Any or NoneType in get_args(field.annotation)
            if may_be_none and field.default is not None:
                raise TypeError(f"{cls.__name__}.{name} can be None, so it needs the default None")

    def blob(self) -> Blob | None:
        return None

    def restriction(self, owner: str) -> Restriction | None:
        """Return the restriction that the body implies. Format 1 has none in the envelope."""
        return None


def unchanged(fields: dict[str, Any]) -> dict[str, Any]:
    """The upcaster for a new version that only adds optional fields."""
    return fields


def event_types() -> Mapping[str, type[Body]]:
    return _BODIES


def load_body(name: str, schema_version: int, fields: dict[str, Any]) -> Body:
    kind = _BODIES.get(name)
    if kind is None or schema_version > len(kind.upcasters) + 1:
        message = f"event {name} (version {schema_version}) is from a newer Tasktrail; upgrade"
        raise TasktrailError("conflict", message, reason="newer_format")
    for upcast in kind.upcasters[schema_version - 1 :]:
        fields = upcast(fields)
    body: Body = kind.__pydantic_validator__.validate_python(fields)
    return body


B = TypeVar("B", bound=Body)


@dataclass(slots=True)
class Event:
    position: int
    stream: str
    version: int
    body: Body
    at: int
    principal: str
    command: str
    command_id: str | None
    cause: int | None
    owner: str | None
    tags: Mapping[str, str]
    restriction: Restriction | None = None
    state: bytes = b""
    """The stored bytes, which the chain covers."""
    kept: bool = False
    """True if retention has forgotten the event's stream, and has kept the event for totals."""

    @property
    def name(self) -> str:
        return self.body.event_name

    @property
    def subject(self) -> str:
        """The id of what the event is about: its stream without the kind."""
        return self.stream.partition("/")[2]

    def body_as(self, kind: type[B]) -> B:
        assert isinstance(self.body, kind), f"event {self.position} is not {kind.event_name}"
        return self.body

    # The event store knows streams and versions by these two names.

    @property
    def originator_id(self) -> str:
        return self.stream

    @property
    def originator_version(self) -> int:
        return self.version


class Aggregate(Protocol):
    """The state that results from applying one stream's events in order."""

    version: int

    @property
    def live(self) -> bool:
        """Whether the aggregate has work under way. The writer keeps live ones in memory."""

    def apply(self, event: Event) -> None: ...


@dataclass(slots=True)
class StatelessAggregate:
    """The aggregate of a stream about which the writer needs to know only that it exists."""

    version: int = 0

    @property
    def live(self) -> bool:
        return False

    def apply(self, event: Event) -> None:
        self.version = event.version
