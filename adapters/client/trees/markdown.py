"""A tree as a Markdown document. Users' text goes in code blocks, so it is never read as markup."""

import re
from collections.abc import Iterator

import orjson

from tasktrail.adapters.client.trees.nesting import NodeView, Place, in_reading_order
from tasktrail.domain.trees import placeholders


def document(tree_id: str, top: list[list[NodeView]]) -> str:
    places = list(in_reading_order(top))
    numbers = {place.view.node.id: number for number, place in enumerate(places, 1)}
    values = {place.view.node.id: place.view.node.content.data for place in places}
    blocks = [f"# Tree {tree_id}"]
    for place in places:
        content = place.view.node.content
        blocks += [_heading(place.view, numbers), "".join(_position(place, numbers))]
        if content.type == "message":
            blocks.append(_fenced(placeholders.fill(content.data, values), "text"))
        elif content.data != "":
            blocks.append(_fenced_json(content.data))
        if content.ann:
            blocks.append(_fenced_json(content.ann))
    return "\n\n".join(blocks) + "\n"


def _heading(view: NodeView, numbers: dict[str, int]) -> str:
    node = view.node
    what = f"{node.role} {node.content.type}"
    if node.content.type == "functioncall":
        what = f"call of `{node.content.data['name']}` ({view.state})"
    return f"## {numbers[node.id]}. {what}"


def _position(place: Place, numbers: dict[str, int]) -> Iterator[str]:
    node = place.view.node
    yield f"Node `{node.id}`"
    if node.parentID in numbers:
        yield f", under {numbers[node.parentID or '']}"
    if node.priorID in numbers:
        verb = "forks after" if place.opens == "fork" else "after"
        yield f", {verb} {numbers[node.priorID or '']}"
    yield "."


def _fenced_json(value: object) -> str:
    return _fenced(orjson.dumps(value, option=orjson.OPT_INDENT_2).decode(), "json")


def _fenced(text: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
