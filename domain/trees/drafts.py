"""What a node may hold. A draft is a node that may still lack its id, links and time.

Drafts are checked against the models here, but they stay plain JSON, because a node's id must cover
exactly what was sent.
"""

from collections.abc import Collection, Iterator
from typing import Annotated, Any, Literal

import orjson
from pydantic import AfterValidator, Field

from tasktrail.domain import limits
from tasktrail.domain.wire.errors import Code, TasktrailError
from tasktrail.domain.wire.messages import (
    Base64Digest,
    Line,
    Message,
    Name,
    Party,
    Schema,
    Text,
    ToolName,
    parse,
    without_nulls,
)
from tasktrail.domain.wire.values import BadValue, plain, spell_path

Draft = dict[str, Any]
Path = tuple[str | int, ...]
Role = Literal["system", "user", "assistant", "function"]
ContentType = Literal[
    "message",
    "structured",
    "functioncall",
    "toolresult",
    "error",
    "files",
    "tooldefinition",
    "return",
]
Audience = Literal["chat", "llm", "vector"]
Strategy = Literal["lineage", "flattened"]
SubtaskResults = Literal["terminal-visible", "terminal-nested", "none"]
Chains = Draft | list[Draft] | list[list[Draft]]

VALUE_TYPES = frozenset({"message", "structured", "toolresult", "error"})
"""The types of node that can be the result of a branch."""
NO_ENTRY = "no-entry"
_HIDING: dict[str, Audience] = {"hideChat": "chat", "hideLlm": "llm", "hideVector": "vector"}


class RenderOptions(Message):
    hideChat: bool | None = None
    hideLlm: bool | None = None
    hideVector: bool | None = None
    # Taskyon's own display reads these two. They are kept, and mean nothing here.
    hideInput: bool | None = None
    hideOutput: bool | None = None


def hidden_from(render_options: dict[str, Any] | None) -> list[Audience]:
    return [audience for name, audience in _HIDING.items() if (render_options or {}).get(name)]


def render_options(audiences: Collection[Audience]) -> dict[str, bool] | None:
    """Return the render options that hide a tool's calls from these audiences."""
    if isinstance(audiences, str) or not set(audiences) <= set(_HIDING.values()):
        problem = f"is {audiences!r}, and must list some of chat, llm and vector"
        raise BadValue(problem).refusal("hide_from")
    return {name: True for name, audience in _HIDING.items() if audience in audiences} or None


class _Annotation(Message, extra="allow"):
    type: Literal["url", "document"]


class _Call(Message):
    name: ToolName
    arguments: dict[str, Any] = Field(default={})


class _Definition(Message):
    name: ToolName
    description: Text
    parameters: Schema
    renderOptions: RenderOptions | None = None
    code: str | None = None


class _Content(Message):
    type: ContentType
    data: Any = None
    model_state: dict[str, Any] | None = None


class _Text(_Content):
    data: str


class _Message(_Text):
    ann: list[_Annotation] | None = None


class _CallContent(_Content):
    data: _Call


class _Files(_Content):
    data: list[Base64Digest] = Field(max_length=limits.FILES_IN_NODE)


class _DefinitionContent(_Content):
    data: _Definition


_CONTENTS: dict[str, type[_Content]] = {
    "message": _Message,
    "return": _Text,
    "functioncall": _CallContent,
    "files": _Files,
    "tooldefinition": _DefinitionContent,
}


class _Draft(Message):
    id: Base64Digest | None = None
    role: Role
    content: dict[str, Any]
    name: Line | None = None
    label: list[Name] | None = Field(default=None, max_length=limits.LABELS)
    parentID: Base64Digest | None = None
    priorID: Base64Digest | None = None
    created_at: int | None = Field(default=None, ge=0, lt=2**53)
    authorId: Name | None = None
    acl: list[Party] | None = Field(default=None, max_length=limits.PARTIES)
    sig: Name | None = None


def checked_draft(value: Any, where: Path) -> Draft:
    """Return a validated copy of a draft, or raise an error that names its first bad field."""
    if not isinstance(value, dict):
        raise BadValue("must be a draft: an object with role and content").refusal(*where)
    parse(_Draft, value, where)
    content = {}
    for name, member in value["content"].items():
        try:
            if member is not None or name == "data":
                content[name] = plain(member)
        except BadValue as bad:
            raise bad.refusal(*where, "content", name) from None
    kind = content.get("type")
    model = _CONTENTS.get(kind, _Content) if isinstance(kind, str) else _Content
    parse(model, content, (*where, "content"))
    if "data" not in content:
        raise BadValue("is required").refusal(*where, "content", "data")
    if kind == "tooldefinition" and len(orjson.dumps(content)) > limits.INLINE_VALUE_BYTES:
        problem = f"is larger than {limits.INLINE_VALUE_BYTES // limits.KIB} KiB"
        raise BadValue(problem, "too_large").refusal(*where, "content")
    return {**without_nulls(value), "content": content}


def located(chains: Any, field: str = "chains") -> Iterator[list[tuple[Path, Any]]]:
    """Yield each chain as (path, draft) pairs. `chains` is a draft, a chain or several chains."""
    if not isinstance(chains, list):
        yield [((field,), chains)]
    elif not any(isinstance(item, list) for item in chains):
        if chains:
            yield [((field, number), draft) for number, draft in enumerate(chains)]
    else:
        for number, chain in enumerate(chains):
            if not isinstance(chain, list):
                problem = "must be a list of drafts, as its neighbours are"
                raise BadValue(problem).refusal(field, number)
            yield [((field, number, place), draft) for place, draft in enumerate(chain)]


def require_at_most(count: int, most: int, field: str) -> None:
    if count > most:
        message = f"{field} has {count:,} nodes, and {most:,} is the most at one time"
        raise TasktrailError("too_large", message, field)


def chains_of_at_most(most: int) -> AfterValidator:
    """Make a validator of chains. It keeps their shape, so later errors can give a true path."""

    def check(value: Any) -> Any:
        if value is None:
            return None
        chains = list(located(value))
        require_at_most(sum(len(chain) or 1 for chain in chains), most, "chains")
        copies = [[checked_draft(draft, where) for where, draft in chain] for chain in chains]
        if not isinstance(value, list):
            return copies[0][0]
        return copies[0] if value and not isinstance(value[0], list) else copies

    return AfterValidator(check)


AppendedChains = Annotated[Any, chains_of_at_most(limits.APPENDED_NODES)]
SubtaskChains = Annotated[Any, chains_of_at_most(limits.NODES_AT_ONCE)]


def refusal(where: Path, problem: str, reason: str, code: Code = "invalid") -> TasktrailError:
    field = spell_path(where)
    return TasktrailError(code, f"{field} {problem}", field, reason)


def call_draft(name: str, arguments: dict[str, Any] | None = None) -> Draft:
    data = {"name": name, "arguments": arguments or {}}
    return {"role": "function", "content": {"type": "functioncall", "data": data}}


def draft_of(kind: ContentType, data: Any, role: Role = "system") -> Draft:
    return {"role": role, "content": {"type": kind, "data": data}}
