"""Taskyon's two export shapes: a list of drafts, and `{version, contents, tasks}`."""

from collections.abc import Iterable
from typing import Any, Literal

from pydantic import Field

from tasktrail.domain import limits
from tasktrail.domain.trees.drafts import Draft, checked_draft, refusal, require_at_most
from tasktrail.domain.trees.ids import content_ref
from tasktrail.domain.wire.errors import shorten
from tasktrail.domain.wire.messages import Base64Digest, Message, Name, parse
from tasktrail.domain.wire.values import BadValue, compact_json


class PackedFile(Message):
    id: Base64Digest
    name: Name
    type: Name | None = None
    data: str


class Archive(Message):
    version: Literal[1]
    contents: dict[str, dict[str, Any]]
    tasks: list[dict[str, Any]]
    leafID: str | None = None
    # The remaining fields are Tasktrail's own. Taskyon ignores them.
    entry_node: Any = None
    tool_settings: Any = None
    files: list[PackedFile] = Field(default=[])


def drafts_of(archive: Archive) -> list[Draft]:
    """Turn the archive's tasks into drafts, by replacing each `contentRef` with its content."""
    require_at_most(len(archive.tasks), limits.NODES_AT_ONCE, "tasks")
    contents: dict[str, tuple[Any, int]] = {}
    drafts, room = [], limits.REQUEST_BYTES
    for number, task in enumerate(archive.tasks):
        where = ("tasks", number, "contentRef")
        reference = task.get("contentRef")
        if not isinstance(reference, str) or reference not in archive.contents:
            problem = f"is {shorten(repr(reference))}, which is not among the contents"
            raise refusal(where, problem, "bad_content_ref")
        if "content" in task:
            raise refusal(where, "stands beside a content; give only one", "bad_content_ref")
        if reference not in contents:
            stand_in = {"role": "system", "content": archive.contents[reference]}
            content = checked_draft(stand_in, where[:2])["content"]
            if content_ref(content) != reference:
                raise refusal(where, "is not the hash of its content", "bad_content_ref")
            contents[reference] = content, len(compact_json(content))
        content, size = contents[reference]
        # Many tasks can name one content, so a small file can stand for a huge tree.
        if (room := room - size) < 0:
            problem = f"hold more than {limits.REQUEST_BYTES // limits.MIB} MiB of content"
            raise BadValue(problem, "too_large").refusal("tasks")
        fields = {name: value for name, value in task.items() if name != "contentRef"}
        drafts.append(fields | {"content": content})
    return drafts


def read(document: Any) -> tuple[list[Any], Archive | None]:
    """Return the drafts of a document of either shape, and the `Archive` if it is one."""
    if isinstance(document, list):
        return document, None
    if not isinstance(document, dict):
        problem = "must be a list of drafts, or an object with version, contents and tasks"
        raise BadValue(problem).refusal("the archive")
    archive = parse(Archive, document)
    return drafts_of(archive), archive


def write(nodes: Iterable[Draft]) -> dict[str, Any]:
    contents, tasks = {}, []
    for node in nodes:
        reference = content_ref(node["content"])
        contents[reference] = node["content"]
        fields = {name: value for name, value in node.items() if name != "content"}
        tasks.append(fields | {"contentRef": reference})
    return {"version": 1, "contents": contents, "tasks": tasks}
