"""Builders of drafts. A draft is plain JSON, so one that is written out by hand does as well."""

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from tasktrail.domain.trees import drafts, ids
from tasktrail.domain.trees.arguments import USE
from tasktrail.domain.trees.drafts import Audience, Draft, Role, draft_of

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey


class NodeFields(TypedDict, total=False):
    name: str
    label: list[str]
    acl: list[str]
    authorId: str
    created_at: int
    parentID: str
    priorID: str


def message(
    text: str,
    role: Role = "assistant",
    *,
    ann: Sequence[Mapping[str, Any]] | None = None,
    **fields: Unpack[NodeFields],
) -> Draft:
    """Text. `ann` lists its sources, each of type `url` or `document`."""
    draft = draft_of("message", text, role)
    if ann is not None:
        draft["content"]["ann"] = list(ann)
    return {**draft, **fields}


def structured(data: Any, role: Role = "assistant", **fields: Unpack[NodeFields]) -> Draft:
    return {**draft_of("structured", data, role), **fields}


def tool_result(data: Any, **fields: Unpack[NodeFields]) -> Draft:
    return {**draft_of("toolresult", data), **fields}


def error(data: Any, **fields: Unpack[NodeFields]) -> Draft:
    return {**draft_of("error", data), **fields}


def attachments(
    file_ids: Sequence[str], role: Role = "user", **fields: Unpack[NodeFields]
) -> Draft:
    """A `files` node."""
    return {**draft_of("files", file_ids, role), **fields}


def chain_end(text: str = "", **fields: Unpack[NodeFields]) -> Draft:
    """A `return` node. Put a chain's output in the node before it."""
    return {**draft_of("return", text), **fields}


def tool_call(
    tool: str,
    arguments: Mapping[str, Any] | None = None,
    *,
    use: Mapping[str, str] | None = None,
    **fields: Unpack[NodeFields],
) -> Draft:
    """A call of a tool. `use` maps an argument's dotted path to the node whose data goes there."""
    given = dict(arguments or {})
    if use:
        given[USE] = {path: f"_t:{source}" for path, source in use.items()}
    return {**drafts.call_draft(tool, given), **fields}


def tool_definition(
    tool: str,
    code: str | None = None,
    *,
    description: str = "",
    parameters: Mapping[str, Any] | None = None,
    hide_from: Collection[Audience] = (),
    **fields: Unpack[NodeFields],
) -> Draft:
    """A stored tool for the nodes that follow. Its `code` runs in the sandbox."""
    data: dict[str, Any] = {
        "name": tool,
        "description": description,
        "parameters": {"type": "object"} if parameters is None else parameters,
    }
    if hide_from:
        data["renderOptions"] = drafts.render_options(hide_from)
    if code is not None:
        data["code"] = code
    return {**draft_of("tooldefinition", data), **fields}


def node_id(draft: Mapping[str, Any]) -> str:
    """The id of the draft as it is. A tree keeps that id if the draft has its time and links."""
    return ids.node_id(drafts.checked_draft(dict(draft), ("draft",)))


def public_key(key: "Ed25519PrivateKey") -> str:
    """The key's public half, in the form that `client.trees.register_key` takes."""
    return ids.base64url(key.public_key().public_bytes_raw())


def sign(draft: Mapping[str, Any], author: str, key: "Ed25519PrivateKey") -> Draft:
    """Sign a draft. The signature covers `priorID` and `parentID`, so set those first."""
    authored = {**draft, "authorId": author}
    signed_id = node_id(authored)
    return {**authored, "id": signed_id, "sig": ids.base64url(key.sign(signed_id.encode()))}
