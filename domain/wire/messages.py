"""The bases and field types of everything that is sent to the server or comes back."""

from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar, Generic, TypeVar

import orjson
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    StringConstraints,
    ValidationError,
)
from pydantic_core import ErrorDetails

from tasktrail.domain import limits
from tasktrail.domain.wire.canonical import fingerprint
from tasktrail.domain.wire.errors import Code, TasktrailError, shorten
from tasktrail.domain.wire.values import BadValue, plain, plain_within, spell_path

SLUG = "[a-z0-9_-]{1,64}"
_PATTERNS = {
    "name": (r"^[^\x00]*$", "must not contain U+0000"),
    "slug": (f"^{SLUG}$", "must be 1 to 64 of a-z, 0-9, _ and -"),
    "party": (f"^(team:)?{SLUG}$", "must be a principal or team:<id>, made of a-z, 0-9, _ and -"),
    "destination": (f"^(personal|team:{SLUG})$", "must be personal or team:<id>"),
    "tool": ("^[a-zA-Z0-9_-]{1,128}$", "must be 1 to 128 of a-z, A-Z, 0-9, _ and -"),
    "base64": ("^[A-Za-z0-9_-]{43}$", "must be 32 bytes in unpadded base64url, 43 characters"),
    "traceparent": (
        "^00-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$",
        "must be a W3C traceparent: 00-<32 hex digits>-<16 hex digits>-<2 hex digits>",
    ),
    "digest": ("^[0-9a-f]{64}$", "must be a SHA-256 digest in lower-case hex"),
}
_ADVICE = dict(_PATTERNS.values())
_UNKNOWN = ("extra_forbidden", "unexpected_keyword_argument")


def _schema(value: Any) -> Any:
    if not isinstance(value, dict | bool):
        raise BadValue(
            "must be a JSON Schema: an object such as `Model.model_json_schema()`, true or false"
        )
    return plain_within(value, limits.SCHEMA_BYTES)


def inline_value(value: Any) -> Any:
    """Validate a value that must be small enough to stay in its event."""
    return plain_within(value, limits.INLINE_VALUE_BYTES)


def small_tags(tags: dict[str, str]) -> dict[str, str]:
    if len(tags) > limits.TAGS or len(orjson.dumps(tags)) > limits.TAGS_BYTES:
        problem = f"must be at most {limits.TAGS} tags and {limits.TAGS_BYTES} bytes in all"
        raise BadValue(problem, "too_large")
    return tags


def _time(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    try:
        return datetime.fromisoformat(value.strip().upper())
    except ValueError:
        problem = f"is {shorten(value)!r}; write a time as 2026-03-31 or 2026-03-31T09:00:00Z"
        raise BadValue(problem) from None


def _in_utc(moment: datetime) -> datetime:
    if moment.utcoffset() is None:
        raise BadValue("needs a time zone, as in 2026-03-31T09:00:00Z or datetime.now(UTC)")
    try:
        return moment.astimezone(UTC)
    except OverflowError:
        raise BadValue("must lie between the years 1 and 9999") from None


def without_nulls(value: Any) -> Any:
    """On the wire, null means absent."""
    if isinstance(value, dict) and None in value.values():
        return {name: member for name, member in value.items() if member is not None}
    return value


Name = Annotated[
    str, StringConstraints(min_length=1, max_length=limits.NAME_CHARS, pattern=_PATTERNS["name"][0])
]
Slug = Annotated[str, StringConstraints(pattern=_PATTERNS["slug"][0])]
Party = Annotated[str, StringConstraints(pattern=_PATTERNS["party"][0])]
Parties = Annotated[list[Party], Field(min_length=1, max_length=limits.PARTIES)]
Destination = Annotated[str, StringConstraints(pattern=_PATTERNS["destination"][0])]
Digest = Annotated[str, StringConstraints(pattern=_PATTERNS["digest"][0])]
Base64Digest = Annotated[str, StringConstraints(pattern=_PATTERNS["base64"][0])]
ToolName = Annotated[str, StringConstraints(pattern=_PATTERNS["tool"][0])]
Traceparent = Annotated[str, StringConstraints(pattern=_PATTERNS["traceparent"][0])]
Line = Annotated[str, StringConstraints(max_length=limits.NAME_CHARS)]
Text = Annotated[str, StringConstraints(max_length=limits.TEXT_CHARS)]
Tags = Annotated[dict[Name, Line], AfterValidator(small_tags)]
Value = Annotated[Any, AfterValidator(plain)]
Schema = Annotated[Any, AfterValidator(_schema)]
Time = Annotated[datetime, BeforeValidator(_time)]
Instant = Annotated[Time, AfterValidator(_in_utc), PlainSerializer(datetime.isoformat, str)]
"""A time with a zone. Each instant is dumped in one spelling, so that fingerprints agree."""
Count = Annotated[int, Field(ge=0, lt=2**63)]
Concurrency = Annotated[int, Field(ge=1, lt=2**63)]
Delay = Annotated[float, Field(ge=0, le=limits.DELAY_S)]
Timeout = Annotated[float, Field(gt=0, le=limits.DELAY_S)]
WaitTimeout = Annotated[float, Field(ge=0, le=limits.WAIT_S)]
Nested = BeforeValidator(without_nulls)
AnyCase = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)
OneOrMany = BeforeValidator(lambda given: given if isinstance(given, list) else [given])


class Message(BaseModel):
    """Something that a caller sends. Types are exact, and an unknown field is refused."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, defer_build=True)

    keeps_nulls: ClassVar[bool] = False
    """True for an update, where null clears a field."""

    def content_fingerprint(self, *, without: frozenset[str] = frozenset()) -> str:
        """Hash the message's content. Spelled-out defaults and the order of keys do not count."""
        fields = self.model_dump(
            exclude_defaults=not self.keeps_nulls, exclude_unset=self.keeps_nulls
        )
        return fingerprint_of(fields, without)


def fingerprint_of(dumped: dict[str, Any], without: frozenset[str]) -> str:
    """As `Message.content_fingerprint`, for a caller that has dumped the message already."""
    return fingerprint({k: v for k, v in dumped.items() if k != "command_id" and k not in without})


class Command(Message):
    command_id: Name | None = None
    # This is tracing data and not part of the request, so dumps and fingerprints leave it out.
    traceparent: Traceparent | None = Field(default=None, exclude=True)


class Query(Message):
    stale: bool = False


class ListQuery(Query):
    cursor: Name | None = None
    limit: int = Field(default=limits.DEFAULT_PAGE_ITEMS, ge=1, le=limits.PAGE_ITEMS)


class Leased(Query):
    """A query that a job's code can make too. With `job_id` and `token`, it acts as the owner."""

    job_id: Name | None = None
    token: Count | None = None


class LeaseQuery(Leased):
    job_id: Name
    token: Count


class Identity(Message):
    """The namespace and principal of a caller. Both become tokens of a NATS subject."""

    namespace: Slug = "default"
    principal: Slug = "local"


class Result(BaseModel):
    """Something that comes back. A newer server may add fields, so unknown ones are ignored."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Refusal(Result):
    """`code` is for programs, and `message` for people. A refusal has changed nothing."""

    code: Code
    message: str
    retryable: bool
    field: str | None = None
    reason: str | None = None


Item = TypeVar("Item")


class Page(Result, Generic[Item]):
    """Part of a list. Pass `next` as the `cursor` to go on."""

    items: list[Item]
    next: str | None


M = TypeVar("M", bound=BaseModel)


def parse(model: type[M], fields: Any, where: tuple[str | int, ...] = ()) -> M:
    """Validate a request, or a part of one, or raise the error that names its first bad field."""
    given = fields if getattr(model, "keeps_nulls", False) else without_nulls(fields)
    try:
        message: M = model.__pydantic_validator__.validate_python(given)
    except ValidationError as error:
        problems = error.errors(include_url=False)
        # A misspelt field is both unknown and missing, and the misspelling is the better clue.
        problem = min(problems, key=lambda p: p["type"] not in _UNKNOWN)
        problem["loc"] = (*where, *problem["loc"])
        raise _refusal(problem) from None
    return message


def _refusal(problem: ErrorDetails) -> TasktrailError:
    context = problem.get("ctx", {})
    if isinstance(bad := context.get("error"), BadValue):
        return bad.refusal(*problem["loc"])
    field = spell_path(problem["loc"])
    match problem["type"]:
        case kind if kind in _UNKNOWN:
            return TasktrailError("invalid", f"unknown field {field!r}", field)
        case "missing":
            return TasktrailError("invalid", f"{field} is required", field)
        case "string_pattern_mismatch":
            return TasktrailError(
                "invalid", f"{field} {_ADVICE.get(context['pattern'], problem['msg'])}", field
            )
        case kind if kind.endswith("_type"):
            given = type(problem["input"]).__name__
            return TasktrailError("invalid", f"{field}: {problem['msg']}, not {given}", field)
        case "string_too_long" | "too_long":
            return TasktrailError("too_large", f"{field}: {problem['msg']}", field)
    return TasktrailError("invalid", f"{field or 'the request'}: {problem['msg']}", field or None)


class Done(Result):
    """An empty result."""
